package gitrepo

import "strings"

// Setting is one line of a git config file. In
//
//	[remote "origin"]
//		URL = x
//
// the Key is "remote.url", the Subsection "origin" and the Value "x".
type Setting struct{ Key, Subsection, Value string }

// Settings returns those settings of a config file that have a value. It reads as
// much of git's syntax as paths and URLs need: no continued lines, and no includes.
func Settings(text string) []Setting {
	var settings []Setting
	var section, subsection string
	for line := range strings.Lines(strings.TrimPrefix(text, "\ufeff")) {
		line = strings.TrimSpace(line)
		if header, ok := strings.CutPrefix(line, "["); ok {
			header, line, _ = strings.Cut(header, "]")
			section, subsection = splitHeader(header)
		}
		name, raw, _ := strings.Cut(line, "=")
		value := unquote(raw)
		if value == "" || strings.ContainsAny(name, "#;") {
			continue
		}
		key := strings.ToLower(section + "." + strings.TrimSpace(name))
		settings = append(settings, Setting{Key: key, Subsection: subsection, Value: value})
	}
	return settings
}

// splitHeader reads both `remote "origin"` and the older `remote.origin`.
func splitHeader(header string) (section, subsection string) {
	at := strings.IndexAny(header, " \t.")
	if at < 0 {
		return header, ""
	}
	return header[:at], strings.Trim(header[at+1:], " \t\"")
}

// unquote removes a value's quotes, escapes and trailing comment.
func unquote(raw string) string {
	var value []byte
	quoted := false
	for i := 0; i < len(raw); i++ {
		switch c := raw[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\' && i+1 < len(raw):
			i++
			value = append(value, raw[i])
		case !quoted && (c == '#' || c == ';'):
			return strings.TrimSpace(string(value))
		default:
			value = append(value, c)
		}
	}
	return strings.TrimSpace(string(value))
}
