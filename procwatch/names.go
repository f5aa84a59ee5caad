package procwatch

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
)

// name gives each new daemon the name of the server that it best resembles.
// What runs is seldom what was configured: npx retitles itself, uvx and sh -c
// exec another program, and a script appears behind its interpreter.
func (w *Watcher) name(tops []*member) {
	if len(tops) == 0 {
		return
	}
	running := map[string]bool{}
	for _, m := range w.members {
		if m.top == m {
			running[m.server] = true
		}
	}
	var unnamed []*member
	for _, m := range tops {
		environ := environOf(m.PID)
		best := 0
		for _, s := range w.session.Servers {
			score := 2 * resemblance(s, m.argv)
			if score == 0 && !m.unmarked {
				w.readStartScript(s)
				if w.scriptMentions(s, m.argv) {
					score = 1
				}
			}
			if score == 0 {
				continue
			}
			// Of two servers that are configured alike, take the one not yet running.
			if !running[s.Name] {
				score++
			}
			score += 2 * sharedVariables(s, environ)
			if score > best {
				best = score
				m.server = s.Name
			}
		}
		running[m.server] = true
		if m.server == "" && !m.likelyHelper() {
			unnamed = append(unnamed, m)
		}
	}
	w.nameByElimination(unnamed, running)
}

// maxStartScript bounds a server's start script that is read.
const maxStartScript = 64 << 10

// readStartScript notes the identifying words of a server's command, if that is a script. It reads it once.
func (w *Watcher) readStartScript(s Server) {
	if _, read := w.scriptWords[s.Name]; read {
		return
	}
	var mentioned []string
	for _, word := range append([]string{s.Command}, s.Args[:min(1, len(s.Args))]...) {
		text, _ := disk.ReadLimited(disk.Absolute(workingDirectory(w.session.Agent), word), maxStartScript)
		if bytes.HasPrefix(text, []byte("#!")) || filepath.Ext(word) == ".sh" {
			mentioned = append(mentioned, identifyingWords([]string{string(text)})...)
		}
	}
	w.scriptWords[s.Name] = mentioned
}

// scriptMentions reports whether a server's start script has every identifying word
// of a command line. Such a script usually ends by becoming that command.
func (w *Watcher) scriptMentions(s Server, argv []string) bool {
	have := identifyingWords(argv)
	return len(have) > 0 && countAmong(have, w.scriptWords[s.Name]) == len(have)
}

// countAmong returns how many of words are among others.
func countAmong(words, others []string) (n int) {
	for _, word := range words {
		if slices.Contains(others, word) {
			n++
		}
	}
	return n
}

// nameByElimination names a daemon whose wrapper script has become something
// else: by the variables that it was given, or as the only candidate left.
func (w *Watcher) nameByElimination(unnamed []*member, running map[string]bool) {
	for _, m := range unnamed {
		var idle, marked []string
		environ := environOf(m.PID)
		for _, s := range w.session.Servers {
			if s.Command == "" || running[s.Name] {
				continue
			}
			idle = append(idle, s.Name)
			if len(s.Env) > 0 && sharedVariables(s, environ) == len(s.Env) {
				marked = append(marked, s.Name)
			}
		}
		onlyMatchLeft := len(idle) == 1 && len(unnamed) == 1
		switch {
		case len(marked) == 1:
			m.server = marked[0]
		case onlyMatchLeft && (m.settled() || w.judging):
			m.server = idle[0]
		}
		running[m.server] = true
	}
}

func (w *Watcher) configured(m *member) bool {
	return slices.ContainsFunc(w.session.Servers, func(s Server) bool { return resemblance(s, m.argv) > 0 })
}

func sharedVariables(s Server, environ []string) int {
	n := 0
	for name, value := range s.Env {
		if slices.Contains(environ, name+"="+value) {
			n++
		}
	}
	return n
}

// resemblance scores a command line against a server's; 0 is no match.
func resemblance(s Server, argv []string) int {
	if s.Command == "" || len(argv) == 0 {
		return 0
	}
	configured := append([]string{s.Command}, s.Args...)
	// A space in the program's folder does not start another word.
	want := identifyingWords(append([]string{filepath.Base(s.Command)}, s.Args...))
	have := identifyingWords(argv)
	if len(want) == 0 {
		if slices.Equal(argv[1:], s.Args) && filepath.Base(argv[0]) == filepath.Base(s.Command) {
			return 1
		}
		return 0
	}
	found := countAmong(want, have)
	// A shell's string holds more than the program that it ends up as.
	isPartOfScript := proc.IsShellCommand(configured) && found > 0 && countAmong(have, want) == len(have)
	if found < len(want) && !isPartOfScript {
		return 0
	}
	return 1 + found + countAmong(configured, argv)
}

// identifyingWords returns the words of a command that say which server it is: not the
// runners, their options, or the folders of a path.
func identifyingWords(argv []string) []string {
	const runners = " npx npm exec x bunx bun pnpm pnpx yarn dlx uvx uv tool run pipx env node nodejs python python3 "
	var words []string
	for _, arg := range argv {
		for _, word := range strings.FieldsFunc(arg, func(r rune) bool { return strings.ContainsRune(" \t\n;&|'\"", r) }) {
			word = filepath.Base(word)
			if at := strings.LastIndexByte(word, '@'); at > 0 {
				word = word[:at] // a version
			}
			isOption := strings.HasPrefix(word, "-") || strings.Contains(word, "=")
			isRunner := word == "" || strings.Contains(runners, " "+word+" ") || getopt.IsShell(word)
			if !isOption && !isRunner {
				words = append(words, word)
			}
		}
	}
	return words
}
