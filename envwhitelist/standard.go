package envwhitelist

import (
	"slices"
	"strings"
)

func standard(name, value string) bool {
	switch {
	case isProxy(name), isBase(name):
		// A proxy's password is needed to reach the model at all.
		return true
	case holdsLogin(value):
		return false
	case isTerminal(name), isTLS(name), isDesktop(name), isSSHOrGit(name), isToolchain(name), isCloud(name):
		return true
	default:
		return (inFamily(name) || isLocation(name, value)) && !soundsSecret(name)
	}
}

func inFamily(name string) bool {
	return slices.ContainsFunc([]string{
		"LC_", "XDG_", "LESS_TERMCAP_", "WEZTERM_", "ALACRITTY_", "GHOSTTY_", "KONSOLE_", "GNOME_TERMINAL_",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// isLocation recognises JAVA_HOME, PYENV_ROOT, NVM_DIR and the endless rest,
// by both their name and their value.
func isLocation(name, value string) bool {
	return strings.HasPrefix(value, "/") && slices.ContainsFunc([]string{
		"_HOME", "_ROOT", "_DIR", "_PATH", "_PREFIX", "_CACHE",
	}, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// soundsSecret keeps a family or a suffix from admitting a secret. People put
// tokens in LC_* variables, for one, because ssh forwards those.
func soundsSecret(name string) bool {
	name = strings.ToUpper(name) + "_"
	return slices.ContainsFunc([]string{
		"TOKEN", "SECRET", "PASS", "KEY", "CRED", "AUTH", "COOKIE", "PRIVATE", "WEBHOOK", "_PAT_", "_PWD_", "_DSN_", "_JWT_",
	}, func(word string) bool { return strings.Contains(name, word) })
}

// holdsLogin reports whether value has a URL with a password or a token before
// its host, as a private package index often does. ssh://user@host has neither.
func holdsLogin(value string) bool {
	for {
		before, rest, ok := strings.Cut(value, "://")
		if !ok {
			return false
		}
		host := rest
		if end := strings.IndexAny(rest, "/ "); end >= 0 {
			host = rest[:end]
		}
		if login, _, ok := strings.Cut(host, "@"); ok && (strings.Contains(login, ":") || !strings.HasSuffix(before, "ssh")) {
			return true
		}
		value = rest
	}
}
