package state

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

const maxGitFile = 1 << 20

// Physical returns path as an absolute path with no symbolic links, as far as
// it exists.
func Physical(path string) string {
	if !filepath.IsAbs(path) {
		// Not filepath.Abs: it would fold ".." into a $PWD that holds links.
		wd, err := os.Getwd()
		if err != nil {
			return filepath.Clean(path)
		}
		path = wd + "/" + path
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	parent, name := filepath.Split(filepath.Clean(path))
	if name == "" {
		return parent
	}
	return filepath.Join(Physical(parent), name)
}

// Workspace returns the physical path of the git work tree that holds dir, or
// of dir itself when there is none. A linked worktree or a submodule is a
// workspace of its own.
func Workspace(dir string) string {
	dir = Physical(dir)
	for at := dir; ; at = filepath.Dir(at) {
		if gitDir(at) != "" {
			return at
		}
		if at == filepath.Dir(at) {
			return dir
		}
	}
}

// gitDir returns the repository that root/.git is or points to. Like git, it
// passes over a .git folder that has no HEAD.
func gitDir(root string) string {
	path := filepath.Join(root, ".git")
	info, err := os.Stat(path)
	if err != nil {
		return ""
	}
	if !info.IsDir() {
		return pointer(path, "gitdir:")
	}
	if _, err := os.Lstat(filepath.Join(path, "HEAD")); os.IsNotExist(err) {
		return ""
	}
	return path
}

// pointer reads a file of git's that holds prefix and a path.
func pointer(file, prefix string) string {
	data, _ := ReadLimited(file, maxGitFile)
	target, ok := strings.CutPrefix(string(data), prefix)
	if target = strings.TrimSpace(target); !ok || target == "" {
		return ""
	}
	if filepath.IsAbs(target) {
		return target
	}
	return filepath.Join(filepath.Dir(file), target)
}

// GitRemote returns the URL of the workspace's remote "origin", else of its
// first remote, else "". It reads the repository's own config file and follows
// no includes. The credentials of an HTTP URL are left out.
func GitRemote(workspace string) string {
	repo := gitDir(workspace)
	if repo == "" {
		return ""
	}
	repo = cmp.Or(pointer(filepath.Join(repo, "commondir"), ""), repo)
	data, _ := ReadLimited(filepath.Join(repo, "config"), maxGitFile)
	url := remoteURL(string(data))
	if scheme, rest, ok := strings.Cut(url, "://"); ok && strings.HasPrefix(scheme, "http") {
		host, _, _ := strings.Cut(rest, "/")
		return scheme + "://" + rest[strings.LastIndexByte(host, '@')+1:]
	}
	return url
}

func remoteURL(config string) string {
	var first, remote string
	for line := range strings.Lines(strings.TrimPrefix(config, "\ufeff")) {
		line = strings.TrimSpace(line)
		if header, ok := strings.CutPrefix(line, "["); ok {
			header, line, _ = strings.Cut(header, "]")
			remote = ""
			if i := strings.IndexAny(header, " \t."); i > 0 && strings.EqualFold(header[:i], "remote") {
				remote = strings.Trim(header[i+1:], " \t\"")
			}
		}
		key, value, _ := strings.Cut(line, "=")
		if remote == "" || !strings.EqualFold(strings.TrimSpace(key), "url") {
			continue
		}
		if remote == "origin" {
			return gitValue(value)
		}
		first = cmp.Or(first, gitValue(value))
	}
	return first
}

// gitValue removes a config value's quotes, escapes and trailing comment.
func gitValue(s string) string {
	var out []byte
	quoted := false
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && i+1 < len(s):
			i++
			out = append(out, s[i])
		case !quoted && (c == '#' || c == ';'):
			i = len(s)
		default:
			out = append(out, c)
		}
	}
	return strings.TrimSpace(string(out))
}
