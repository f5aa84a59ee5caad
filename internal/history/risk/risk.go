// Package risk notices changes to the files that say what will run later, outside any
// sandbox: git's hooks and configuration, the agents' settings and hooks, and the like.
package risk

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
)

// maxFiles bounds the files that are watched in one folder.
const maxFiles = 500

// What the files do.
const (
	gitHook       = "git runs it as a hook"
	gitConfig     = "git runs the commands that it names"
	nestedConfig  = "git runs the commands that it names, in that folder"
	redirects     = "git takes its hooks and configuration from where it points"
	agentSettings = "an agent runs the hooks and servers that it names, and takes its permissions from it"
	agentHook     = "an agent may run it as a hook"
)

// byName has the files that matter in any folder of the workspace.
var byName = map[string]string{
	".mcp.json":      "an agent starts the servers that it names",
	".envrc":         "direnv runs it in your shell",
	".agentrun.toml": "agentrun runs its hooks and checks once you trust it",
}

// Risk is one such file that has changed.
type Risk struct {
	Path    string `json:"path"`
	Message string `json:"message"`
}

// Watch is the files that are watched, and what was in them at the start.
type Watch struct {
	// HasUsersConfig is false in a Watch of version 1, which left out git's configuration outside the workspace.
	HasUsersConfig bool `json:"has_users_config,omitempty"`

	Workspace string `json:"workspace"`
	// Dir is the working directory, and Settings are the agent's own files outside the workspace.
	Dir      string   `json:"dir"`
	Settings []string `json:"settings,omitempty"`
	// Repositories are those within the workspace.
	Repositories []string `json:"repositories,omitempty"`
	// Before has the digest of each file that existed.
	Before map[string]string `json:"before"`
	// Does says what each of those does, which decides how it is digested.
	Does map[string]string `json:"does,omitempty"`
}

// Begin returns a Watch that starts now.
func Begin(git gitrepo.Git, workspace, dir string, settings []string) Watch {
	w := Watch{HasUsersConfig: true, Workspace: workspace, Dir: dir, Settings: settings, Before: map[string]string{}, Does: map[string]string{}}
	w.record(w.files(git))
	return w
}

func (w Watch) record(files map[string]string) {
	for path, does := range files {
		if sum := digest(path, does); sum != "" {
			w.Before[path] = sum
			w.Does[path] = does
		}
	}
}

// BeginOn returns a Watch that also looks, from now on, at these repositories within the workspace.
func (w Watch) BeginOn(git gitrepo.Git, repositories []string) Watch {
	known := w.files(git)
	wider := w.With(repositories)
	added := wider.files(git)
	maps.DeleteFunc(added, func(path, _ string) bool { return known[path] != "" })
	wider.Before = maps.Clone(w.Before)
	wider.Does = maps.Clone(w.Does)
	wider.record(added)
	return wider
}

// With returns a Watch that also looks at these repositories. What was not watched before counts as added.
func (w Watch) With(repositories []string) Watch {
	w.Repositories = slices.Concat(w.Repositories, repositories)
	slices.Sort(w.Repositories)
	w.Repositories = slices.Compact(w.Repositories)
	return w
}

// Risks returns the files that are no longer as they were. changed are the paths, within
// the workspace, of other files that are known to have changed.
func (w Watch) Risks(git gitrepo.Git, changed []string) []Risk {
	if w.Before == nil {
		return nil
	}
	files := w.files(git)
	for path := range w.Before {
		files[path] = cmp.Or(w.Does[path], files[path], "it was a hook, or a setting that says what runs")
	}
	found := map[string]Risk{}
	for path, does := range files {
		now := digest(path, does)
		before := w.Before[path]
		how := "changed: "
		if before == "" {
			how = "added: "
		} else if now == "" {
			how = "removed: "
		}
		isUsersConfig := does == gitConfig && w.shown(path) == path
		wasUnwatched := before == "" && isUsersConfig && !w.HasUsersConfig
		// An agent removes the worktree that it has worked in.
		isWorkspacesOwn := w.shown(path) != path || does == redirects
		wentWithWorkspace := now == "" && isWorkspacesOwn && !disk.Exists(w.Workspace)
		if now != before && !wasUnwatched && !wentWithWorkspace {
			found[path] = Risk{w.shown(path), how + does}
		}
	}
	for _, inner := range changed {
		path := filepath.Join(w.Workspace, inner)
		if does := purposeOf(inner); does != "" && files[path] == "" {
			found[path] = Risk{inner, "changed: " + does}
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Risk) int { return strings.Compare(a.Path, b.Path) })
}

func (w Watch) shown(path string) string { return strings.TrimPrefix(path, w.Workspace+"/") }

// purposeOf says what a file anywhere in the workspace does; "" if it is not one that matters.
func purposeOf(path string) string {
	for _, a := range registry.All() {
		for name := range strings.FieldsSeq(a.Traits().ProjectSettings) {
			if strings.Contains("/"+path+"/", "/"+name+"/") {
				return agentSettings
			}
		}
	}
	return byName[filepath.Base(path)]
}

// files returns what each file does, by its path. Some do not exist.
func (w Watch) files(git gitrepo.Git) map[string]string {
	files := map[string]string{}
	for _, folder := range w.Repositories {
		root := filepath.Join(w.Workspace, folder)
		// A linked worktree has the hooks and the configuration of its main one.
		if repository := gitrepo.Open(root); repository.Dir != "" && repository.Dir == repository.Common {
			addGitDir(git, files, root, repository, nestedConfig)
		}
	}
	for _, path := range w.Settings {
		addTree(files, path, agentSettings, agentHook)
	}
	for _, dir := range slices.Compact([]string{w.Workspace, w.Dir}) {
		for name, does := range byName {
			files[filepath.Join(dir, name)] = does
		}
		for _, a := range registry.All() {
			for name := range strings.FieldsSeq(a.Traits().ProjectSettings) {
				addTree(files, filepath.Join(dir, name), agentSettings, agentHook)
			}
		}
	}
	w.addRepository(git, files)
	return files
}

func (w Watch) addRepository(git gitrepo.Git, files map[string]string) {
	repository := gitrepo.Open(w.Workspace)
	for _, path := range git.UsersFiles() {
		files[path] = gitConfig
	}
	if repository.Dir == "" {
		addConfig(git, files, w.Workspace, repository)
		return
	}
	files[filepath.Join(w.Workspace, ".git")] = redirects
	files[filepath.Join(repository.Dir, "commondir")] = redirects
	files[filepath.Join(repository.Dir, "config.worktree")] = gitConfig
	// Installing husky switches these on, and changes none of them.
	addTree(files, filepath.Join(w.Workspace, ".husky"), gitHook, gitHook)
	addGitDir(git, files, w.Workspace, repository, gitConfig)
	for _, dir := range submoduleDirs(repository.Common) {
		addGitDir(git, files, "", gitrepo.Repository{Dir: dir, Common: dir}, gitConfig)
	}
}

// submoduleDirs returns the git directories of a repository's submodules, and of theirs. A submodule's name may have slashes.
func submoduleDirs(gitDir string) (dirs []string) {
	queue := []string{filepath.Join(gitDir, "modules")}
	for i := 0; i < min(len(queue), maxFiles); i++ {
		entries, _ := os.ReadDir(queue[i])
		for _, entry := range entries {
			path := filepath.Join(queue[i], entry.Name())
			if disk.Exists(filepath.Join(path, "HEAD")) {
				dirs = append(dirs, path)
				path = filepath.Join(path, "modules")
			}
			queue = append(queue, path)
		}
	}
	return dirs
}

// addGitDir adds a repository's hooks, and its configuration as doing configDoes.
// root is its work tree, or "" for a submodule's, which says itself where that is.
func addGitDir(git gitrepo.Git, files map[string]string, root string, repository gitrepo.Repository, configDoes string) {
	files[filepath.Join(repository.Common, "config")] = configDoes
	addTree(files, filepath.Join(repository.Common, "hooks"), gitHook, gitHook)
	addConfig(git, files, root, repository)
}

// addConfig adds every file of settings that holds in a repository, and the folder of hooks that they name.
func addConfig(git gitrepo.Git, files map[string]string, root string, repository gitrepo.Repository) {
	config := git.Config(repository)
	for _, s := range config {
		file := filepath.Clean(s.File)
		files[file] = cmp.Or(files[file], gitConfig)
		if s.IsInclude() {
			files[git.Path(filepath.Dir(s.File), s.Value)] = gitConfig
		}
	}
	if hooks := config.Get("core.hookspath"); hooks != "" {
		root = cmp.Or(root, git.Path(repository.Dir, config.Get("core.worktree")))
		// husky names .husky/_, whose scripts run those of the same names in .husky.
		addTree(files, strings.TrimSuffix(git.Path(root, hooks), "/_"), gitHook, gitHook)
	}
}

// addTree adds a path as doing asFile or, if it is a folder, the files below it as doing inFolder.
func addTree(files map[string]string, root, asFile, inFolder string) {
	files[root] = asFile
	disk.Walker{Limit: maxFiles}.Walk(root, func(entry disk.Entry) (enter bool) {
		if !entry.IsDir() && !strings.HasSuffix(entry.Path, ".sample") {
			files[entry.Path] = inFolder
		}
		return true
	})
}
