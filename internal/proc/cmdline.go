package proc

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
)

// IsShellCommand reports whether argv is a shell running a command string.
func IsShellCommand(argv []string) bool {
	if len(argv) < 3 {
		return false
	}
	name := filepath.Base(argv[0])
	if !getopt.IsShell(name) {
		return false
	}
	o := getopt.Shell(name, argv[1:])
	return o.Has("c") && len(o.Operands) > 0
}

// SessionFolderPrefix and a session's id are the name of its private folder.
const SessionFolderPrefix = "agentrun-"

// MonitoredSession returns the id of the session that a process is the monitor of, or "".
// A monitor's command line is `agentrun monitor DESCRIPTOR GUARD FOLDER`.
func MonitoredSession(name string, argv []string) string {
	if name != "agentrun" || len(argv) != 5 || argv[1] != "monitor" {
		return ""
	}
	return strings.TrimPrefix(filepath.Base(argv[4]), SessionFolderPrefix)
}

// Matches reports whether a user's pattern matches a command line. A shell never
// matches by its command string, which merely mentions what it runs.
func Matches(patterns []*regexp.Regexp, argv []string) bool {
	if len(patterns) == 0 || len(argv) == 0 || IsShellCommand(argv) {
		return false
	}
	text := strings.Join(argv, " ")
	return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(text) })
}

// ShellQuote returns argv as a command that sh, bash, zsh and fish read alike.
func ShellQuote(argv ...string) string {
	quoted := make([]string, len(argv))
	for i, arg := range argv {
		plain := "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,+"
		if strings.HasPrefix(arg, "-") {
			plain += "=" // elsewhere it could make an assignment
		}
		if arg != "" && strings.Trim(arg, plain) == "" {
			quoted[i] = arg
			continue
		}
		quoted[i] = "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(arg) + "'"
	}
	return strings.Join(quoted, " ")
}
