package proctree

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// shellOptions is how a shell's options take their values.
type shellOptions struct {
	short    string   // the letters that take one
	long     []string // the long options that take one
	attached bool     // the rest of a letter's word is its value, as in -oerrexit
}

var shells = map[string]shellOptions{
	"sh":   {short: "oO", long: []string{"--rcfile", "--init-file"}},
	"bash": {short: "oO", long: []string{"--rcfile", "--init-file"}},
	"dash": {short: "o"},
	"ksh":  {short: "o", attached: true},
	"zsh":  {short: "o", attached: true, long: []string{"--emulate"}},
	"fish": {short: "Cdfop", attached: true, long: []string{"--init-command", "--debug", "--debug-output", "--features", "--profile", "--profile-startup"}},
}

// IsShellCommand reports whether argv is a shell running a command string.
func IsShellCommand(argv []string) bool {
	if len(argv) < 3 {
		return false
	}
	shell, known := shells[filepath.Base(argv[0])]
	// The shell's options end at a script's name; a -c after that is the script's.
	for i := 1; known && i < len(argv)-1; i++ {
		switch arg := argv[i]; {
		case arg == "--command":
			return true
		case slices.Contains(shell.long, arg):
			i++
		case arg == "--" || strings.IndexAny(arg, "-+") != 0:
			return false
		case !strings.HasPrefix(arg, "--"):
			command, values := shell.letters(arg[1:])
			if command {
				return true
			}
			i += values
		}
	}
	return false
}

// letters reads a word of short options: whether -c is one, and how many of the next words are values.
func (o shellOptions) letters(word string) (command bool, values int) {
	for at, letter := range word {
		switch {
		case letter == 'c':
			return true, 0
		case !strings.ContainsRune(o.short, letter):
		case o.attached && at < len(word)-1:
			return false, 0
		default:
			values++
		}
	}
	return false, values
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
