package agent

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
)

// Problem returns one that is placed at the server's entry.
func (s Server) Problem(level diag.Level, message, fix string) diag.Problem {
	return diag.Problem{Check: s.Check, Level: level, Path: s.Source, Line: s.Line, Message: message, Fix: fix}
}

// Refer notes that the entry refers to a variable. A required one has no default.
func (s *Server) Refer(name string, required bool) {
	// A name goes into a list of globs, where "*" would pass everything.
	if name == "" || strings.ContainsAny(name, `*?[]\=`) {
		return
	}
	if !slices.Contains(s.Refs, name) {
		s.Refs = append(s.Refs, name)
	}
	if required && !slices.Contains(s.Required, name) {
		s.Required = append(s.Required, name)
	}
}

// expandRefs expands ${NAME} and ${NAME:-default} as an .mcp.json means them: the default
// stands in only for an unset variable, and an unset one without it stays.
func expandRefs(text string, lookup func(name string, hasDefault bool) (string, bool)) string {
	var out strings.Builder
	for {
		before, rest, opened := strings.Cut(text, "${")
		ref, after, closed := strings.Cut(rest, "}")
		if !opened || !closed {
			return out.String() + text
		}
		name, fallback, hasDefault := strings.Cut(ref, ":-")
		value, ok := lookup(name, hasDefault)
		switch {
		case !ok && hasDefault:
			value = fallback
		case !ok:
			value = "${" + ref + "}"
		}
		out.WriteString(before + value)
		text = after
	}
}

// Expanded returns the server as it starts in env.
func (s Server) Expanded(env []string) Server {
	expand := func(text string) string {
		return expandRefs(text, func(name string, _ bool) (string, bool) { return environ.Lookup(env, name) })
	}
	s.Command = expand(s.Command)
	s.URL = expand(s.URL)
	s.Args = slices.Clone(s.Args)
	s.Env = maps.Clone(s.Env)
	for i, arg := range s.Args {
		s.Args[i] = expand(arg)
	}
	for name, value := range s.Env {
		s.Env[name] = expand(value)
	}
	return s
}

// Program returns the file that a stdio server runs; "" if there is none.
func (s Server) Program(dir string, env []string) string {
	s = s.Expanded(env)
	dir = disk.Absolute(dir, s.Dir)
	candidates := []string{disk.Absolute(dir, s.Command)}
	if !strings.Contains(s.Command, "/") {
		path, own := s.Env["PATH"]
		if !own {
			path = environ.Get(env, "PATH")
		}
		candidates = nil
		for _, folder := range filepath.SplitList(path) {
			candidates = append(candidates, disk.Absolute(dir, filepath.Join(folder, s.Command)))
		}
	}
	for _, candidate := range candidates {
		if IsProgram(candidate) {
			return candidate
		}
	}
	return ""
}

// IsProgram reports whether path leads to a regular file that someone may execute.
func IsProgram(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// Server is a configured MCP server.
type Server struct {
	Name    string
	Source  string // a file or a flag
	Line    int
	Check   diag.Check // the preflight check that speaks for the source
	Command string
	Args    []string
	Dir     string
	Env     map[string]string
	URL     string
	// Refs are the variables that the entry refers to; Required, those of them
	// that have no default.
	Refs, Required []string
	Trusted        bool
}
