package config

import (
	"path/filepath"
	"slices"
)

// Narrowed is what an untrusted project asks to take away from a launch. Only
// the launch can tell whether the user's own set-up depends on it.
type Narrowed struct {
	EnvMode string // "" if the project leaves it as it is
	EnvDeny []string
	MCP     string // the same
}

// wish is one valid value in an untrusted project's file.
type wish struct {
	key  *Key
	text string
	at   place
}

// takeWish keeps a value that tightens its key, to be granted once all other
// sources are known. A mistake is reported whether or not the value is used.
func (l *loader) takeWish(w wish) {
	var wanted Config
	if !l.set(&wanted, w.key, w.text, w.at) {
		return
	}
	if w.key.Tighten == Add {
		l.wishes = append(l.wishes, w)
		return
	}
	if w.key.Kind != Choice {
		l.ignore(w.key.Name)
		return
	}
	rank := func(c *Config) int { return slices.Index(w.key.Choices, *w.key.field(c).(*string)) }
	switch step := rank(&wanted) - rank(l.config); {
	case step == 0: // repeating what is in force asks for nothing
	case step > 0 && w.key.Tighten == Stricter:
		l.wishes = append(l.wishes, w)
	default:
		l.ignore(w.key.Name)
	}
}

// grantWishes applies the values that tighten in effect too.
func (l *loader) grantWishes() {
	c := l.config
	for _, w := range l.wishes {
		switch name := w.key.Name; {
		case w.key.Kind == Choice && slices.Contains(l.given, name):
			// A variable or a flag beats any file.
		case name == "protect" && c.MaxMemory > 0:
			l.ignore(name) // what is protected is not weighed
		case name == "guard" && w.text == "audit" && c.Sandbox != "off":
			l.ignore(name) // in a sandbox the shield refuses kills under off, but not under audit
		case name == "env":
			c.Narrowed.EnvMode = w.text
		case name == "env_deny":
			c.Narrowed.EnvDeny = append(c.Narrowed.EnvDeny, w.text)
		case name == "mcp":
			c.Narrowed.MCP = w.text
		default:
			l.set(c, w.key, w.text, w.at)
		}
	}
}

// loadEnclosingProject loads the settings and hooks of the nearest trusted project
// above an untrusted file. Otherwise a file in a vendored folder would switch off
// the hooks and the sandbox of the project around it.
func (l *loader) loadEnclosingProject(below string) {
	c := l.config
	for dir := filepath.Dir(below); dir != filepath.Dir(dir); {
		path := nearestProject(filepath.Dir(dir))
		if path == "" {
			return
		}
		// The faults of a file that is not in force are nobody's concern.
		quiet := loader{getenv: l.getenv, config: c}
		if f, _ := quiet.readProject(path); f.trusted {
			ownChecks := slices.Clone(c.Checks)
			c.ProjectTrusted = true
			l.loadFile(f.path, f.data, true)
			c.Checks = ownChecks // checks belong to the nearest project
			return
		}
		dir = filepath.Dir(path)
	}
}
