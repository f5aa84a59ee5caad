package held

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/history/gitrepo"
)

// gitTime bounds one run of git.
const gitTime = 10 * time.Second

func runGit(git gitrepo.Git, gitDir, input string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), gitTime)
	defer cancel()
	return git.Output(ctx, git.Command(gitDir, args...), strings.NewReader(input))
}

// gitValues has git itself read a configuration, since any other parser could be told another story.
func gitValues(git gitrepo.Git, text []byte) (values map[string][]string, err error) {
	values = map[string][]string{}
	if len(text) == 0 {
		return values, nil
	}
	listing, err := runGit(git, os.DevNull, string(text), "config", "--list", "--null", "--no-includes", "--file", "-")
	for setting := range strings.SplitSeq(listing, "\x00") {
		name, value, hasValue := strings.Cut(setting, "\n")
		if !hasValue {
			value = "true"
		}
		if name != "" {
			values[name] = append(values[name], value)
		}
	}
	return values, err
}

// gitFilter says whether a setting may get these values. With none, it is removed.
type gitFilter func(name string, values []string) bool

func anySetting(string, []string) bool { return true }

// applyGitChanges makes in onto those changes from base to changed that pass. isWhole says that all did.
// scratch is a folder that no session can write.
func applyGitChanges(git gitrepo.Git, base, changed, onto []byte, passes gitFilter, scratch string) (result []byte, isWhole bool) {
	before, errBefore := gitValues(git, base)
	after, errAfter := gitValues(git, changed)
	if errBefore != nil || errAfter != nil {
		return onto, false
	}
	names := slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after)))
	slices.Sort(names)
	names = slices.DeleteFunc(slices.Compact(names), func(name string) bool { return slices.Equal(before[name], after[name]) })
	passing := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !passes(name, after[name]) })
	isWhole = len(passing) == len(names)
	if isWhole && string(onto) == string(base) {
		return changed, true
	}
	if len(passing) == 0 {
		return onto, isWhole
	}
	result, err := setGitValues(git, onto, passing, after, scratch)
	if err != nil {
		return onto, false
	}
	return result, isWhole
}

func setGitValues(git gitrepo.Git, text []byte, names []string, values map[string][]string, scratch string) ([]byte, error) {
	dir, err := os.MkdirTemp(scratch, "agentrun-git")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	file := filepath.Join(dir, "config")
	if err := os.WriteFile(file, text, 0o600); err != nil {
		return nil, err
	}
	for _, name := range names {
		_, _ = runGit(git, os.DevNull, "", "config", "--file", file, "--unset-all", "--", name) // it fails if there is none
		for _, value := range values[name] {
			if _, err := runGit(git, os.DevNull, "", "config", "--file", file, "--add", "--", name, value); err != nil {
				return nil, err
			}
		}
	}
	return os.ReadFile(file)
}

// The settings that run nothing and lead nowhere, without their subsections. Those of a new
// repository are what `git init`, `git clone` and `git submodule` write.
const (
	harmlessSettings = `branch.merge branch.rebase branch.description branch.vscode-merge-base branch.gh-merge-base
		remote.fetch remote.gh-resolved user.name user.email pull.rebase pull.ff push.default push.autosetupremote
		core.repositoryformatversion core.filemode core.logallrefupdates core.ignorecase core.symlinks core.precomposeunicode
		core.autocrlf core.sparsecheckout core.sparsecheckoutcone index.sparse extensions.worktreeconfig submodule.active lfs.repositoryformatversion`
	namesOfRemotes        = "branch.remote branch.pushremote"
	newRepositorySettings = "core.bare extensions.objectformat extensions.refstorage remote.tagopt remote.mirror remote.promisor remote.partialclonefilter init.defaultbranch"
)

// harmlessGit returns the filter for the configuration at a path. A remote of a repository that
// the user works in is not harmless: a push would go there, and the next sandbox could reach it.
func (g *Guard) harmlessGit(path string) gitFilter {
	isNew := !g.wasThere[path]
	isNested := isNew && !g.isAtTop(path)
	isAmong := func(list, key string) bool { return slices.Contains(strings.Fields(list), key) }
	return func(name string, values []string) bool {
		key := name[:strings.IndexByte(name, '.')+1] + name[strings.LastIndexByte(name, '.')+1:]
		each := func(isFine func(string) bool) bool {
			return !slices.ContainsFunc(values, func(value string) bool { return !isFine(value) })
		}
		switch {
		case isAmong(harmlessSettings, key):
			return true
		case isAmong(namesOfRemotes, key):
			return each(func(value string) bool { return !strings.ContainsAny(value, ":/") })
		case key == "submodule.url", isNested && key == "remote.url":
			return each(func(value string) bool { return !strings.Contains(value, "::") && !strings.HasPrefix(value, "-") })
		case isNew && key == "core.worktree" && slices.Contains(g.inGit(path), "modules"):
			return each(func(value string) bool {
				return !filepath.IsAbs(value) && isWithinAny(g.Roots, filepath.Join(filepath.Dir(path), value))
			})
		}
		return isNew && isAmong(newRepositorySettings, key)
	}
}

// pointsAtGuarded reports whether a .git or commondir file names a git directory whose own files are guarded.
func (g *Guard) pointsAtGuarded(path string, v Version) bool {
	written := strings.TrimPrefix(strings.TrimRight(string(v.Data), "\r\n"), "gitdir: ")
	target := written
	if !filepath.IsAbs(target) {
		target = filepath.Dir(path) + "/" + written
	}
	physical, err := filepath.EvalSymlinks(target)
	// A link on the way could be led elsewhere afterwards, and so could a folder that a later .. leaves.
	isPlain := err == nil && physical == filepath.Clean(target) && filepath.Clean(written) == strings.TrimSuffix(written, "/")
	// A bare repository is guarded only while it has a HEAD, and git asks for none in a common directory.
	if !v.isFile() || !isPlain || g.inGit(physical+"/config") == nil {
		return false
	}
	g.watchLate(physical)
	return g.isGitConfig(physical+"/config") && g.isGuardedTree(physical+"/hooks")
}

// admitRepository reports whether a folder has nothing that git would run if it had a HEAD, and if so takes its configuration as it is.
func (g *Guard) admitRepository(dir string) bool {
	isHarmless := isAbsent(dir + "/" + commonDir)
	if hooks := dir + "/hooks"; !isAbsent(hooks) {
		isListed := eachFile(hooks, "", func(inner string) { isHarmless = isHarmless && strings.HasSuffix(inner, ".sample") })
		isHarmless = isHarmless && isListed
	}
	for _, name := range gitConfigs() {
		path := dir + "/" + name
		config := read(path)
		if !isHarmless || isAbsent(path) || config.Mode.IsDir() {
			continue
		}
		_, isWhole := applyGitChanges(g.git, nil, config.Data, nil, g.harmlessGit(path), g.Session)
		isPlain := config.isFile() && !config.isCut
		// A new file in its place is one that nobody has open.
		isHarmless = isPlain && isWhole && write(path, config) == nil
		g.accepted[path] = config
	}
	return isHarmless
}

// linkedRepositories returns the folders that a repository's index names as repositories of their own. git looks into each.
func (g *Guard) linkedRepositories(root string) (dirs []string) {
	const gitLink = "160000 "
	listing, _ := runGit(g.git, gitrepo.Open(root).Dir, "", "ls-files", "--stage", "-z")
	for entry := range strings.SplitSeq(listing, "\x00") {
		if _, name, _ := strings.Cut(entry, "\t"); strings.HasPrefix(entry, gitLink) && filepath.IsLocal(name) {
			dirs = append(dirs, filepath.Join(root, name))
		}
	}
	return dirs
}
