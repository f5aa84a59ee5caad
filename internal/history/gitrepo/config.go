package gitrepo

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
)

// Setting is one line of git's configuration. In
//
//	[remote "origin"]
//		URL = x
//
// the Key is "remote.url", the Subsection "origin" and the Value "x".
type Setting struct {
	Key, Subsection, Value string
	// File is the one that has the line.
	File string
}

// IsInclude reports whether the setting names another file of settings.
func (s Setting) IsInclude() bool { return s.Key == "include.path" || s.Key == "includeif.path" }

// Config is a list of settings, of which a later one overrides an earlier.
type Config []Setting

// Get returns the value that counts for a key; "" if it has none.
func (c Config) Get(key string) (value string) {
	for _, s := range c {
		if s.Key == key {
			value = s.Value
		}
	}
	return value
}

// Config returns all that holds in a repository: the system's settings, the user's and its own, with their includes.
func (g Git) Config(r Repository) Config {
	if answer := g.asked[r]; answer != nil {
		return answer()
	}
	return parseListing(g.ask(cmp.Or(r.Dir, os.DevNull), nil, "config", "--list", "--null", "--show-origin"))
}

// AskConfig begins to read a repository's configuration, and returns a Git whose Config gives that reading.
func (g Git) AskConfig(r Repository) Git {
	answer := sync.OnceValue(func() Config { return g.Config(r) })
	go answer()
	return Git{program: g.program, env: g.env, asked: map[Repository]func() Config{r: answer}}
}

// Parse returns those settings in the text of one file that have one of the keys. It follows no include.
func Parse(env []string, workspace, text string, keys []string) Config {
	lowered := strings.ToLower(text)
	isMentioned := func(key string) bool { return strings.Contains(lowered, key[strings.IndexByte(key, '.')+1:]) }
	if !slices.ContainsFunc(keys, isMentioned) { // which saves most launches a process
		return nil
	}
	out := Find(env, workspace).ask(os.DevNull, strings.NewReader(text), "config", "--list", "--null", "--show-origin", "--no-includes", "--file", "-")
	return slices.DeleteFunc(parseListing(out), func(s Setting) bool { return s.Value == "" || !slices.Contains(keys, s.Key) })
}

// parseListing reads pairs of "file:PATH\x00" and "NAME\nVALUE\x00". A name with no value means true.
func parseListing(out string) (config Config) {
	for fields := strings.Split(out, "\x00"); len(fields) > 2; fields = fields[2:] {
		name, value, hasValue := strings.Cut(fields[1], "\n")
		if !hasValue {
			value = "true"
		}
		section, rest, _ := strings.Cut(name, ".")
		dot := strings.LastIndexByte(rest, '.')
		config = append(config, Setting{
			Key: section + "." + rest[dot+1:], Subsection: rest[:max(dot, 0)], Value: value, File: strings.TrimPrefix(fields[0], "file:"),
		})
	}
	return config
}

// Path returns the path that a setting's value names, where a relative one starts from dir.
func (g Git) Path(dir, value string) string {
	if rest, isInHome := strings.CutPrefix(value, "~/"); isInHome {
		return filepath.Join(environ.Get(g.env, "HOME"), rest)
	}
	return disk.Absolute(dir, value)
}

// UsersFiles returns the files that may hold the user's own settings.
func (g Git) UsersFiles() []string {
	if file := environ.Get(g.env, "GIT_CONFIG_GLOBAL"); file != "" {
		return []string{file}
	}
	base := cmp.Or(environ.Get(g.env, "XDG_CONFIG_HOME"), "~/.config")
	return []string{g.Path("/", "~/.gitconfig"), g.Path("/", base+"/git/config")}
}

// Remote returns the URL of the workspace's remote "origin", else of its
// first remote, else "". The credentials of an HTTP URL are left out.
func Remote(workspace string) string {
	r := Open(workspace)
	if r.Dir == "" {
		return ""
	}
	out := Find(os.Environ(), workspace).ask(r.Dir, nil, "config", "--list", "--null", "--show-origin", "--includes", "--file", filepath.Join(r.Common, "config"))
	var origin, first string
	for _, s := range parseListing(out) {
		if s.Key != "remote.url" || s.Subsection == "" {
			continue
		}
		first = cmp.Or(first, s.Value)
		if s.Subsection == "origin" {
			origin = cmp.Or(origin, s.Value)
		}
	}
	url := cmp.Or(origin, first)
	if scheme, rest, ok := strings.Cut(url, "://"); ok && strings.HasPrefix(scheme, "http") {
		host, _, _ := strings.Cut(rest, "/")
		return scheme + "://" + rest[strings.LastIndexByte(host, '@')+1:]
	}
	return url
}
