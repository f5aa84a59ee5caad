// Package recipe works out which shell commands make and just would run for a goal.
// It runs none of them. Every target counts as out of date, and what cannot be worked
// out is [text.Unknown].
//
// It serves the kill classifier, and is not part of the documented API.
package recipe

import (
	"strings"

	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// maxDepth bounds nested expansions, includes and prerequisites.
const maxDepth = 64

// Host is told what a build does.
type Host interface {
	// Run is given one command of a recipe.
	Run(script string)
	// RunProgram is given a recipe that starts with "#!".
	RunProgram(source string)
	// Output returns what a command prints.
	Output(script string) string
	// ReadFile returns a file's contents, if they are known.
	ReadFile(name string) (string, bool)
	// Within calls body with another folder as the present one.
	Within(dir string, body func())
	// Getenv returns a variable of the environment, or text.Unknown.
	Getenv(name string) string
	Setenv(name, value string)
	// Spend charges for work on so many bytes. It ends an evaluation that takes too much.
	Spend(bytes int)
}

// logicalLines splits a file into lines, and keeps one that ends in a backslash together with the next.
func logicalLines(source string) (lines []string) {
	var line strings.Builder
	for _, part := range text.Lines(strings.ReplaceAll(source, "\r\n", "\n")) {
		line.WriteString(part)
		if backslashes := len(part) - len(strings.TrimRight(part, `\`)); backslashes%2 == 1 {
			line.WriteByte('\n')
			continue
		}
		lines = append(lines, line.String())
		line.Reset()
	}
	return append(lines, line.String())
}

// indexOutside returns the index of the first of chars that is in no brackets, or -1.
func indexOutside(s, chars string) int {
	depth := 0
	for i := range len(s) {
		switch c := s[i]; {
		case depth == 0 && strings.IndexByte(chars, c) >= 0:
			return i
		case c == '(' || c == '{':
			depth++
		case (c == ')' || c == '}') && depth > 0:
			depth--
		}
	}
	return -1
}

// cutOutside is strings.Cut at a separator that is in no brackets.
func cutOutside(s, separator string) (before, after string, found bool) {
	at := indexOutside(s, separator)
	if at < 0 {
		return s, "", false
	}
	return s[:at], s[at+1:], true
}

// firstWord splits a line after its first word.
func firstWord(line string) (word, rest string) {
	line = strings.TrimSpace(line)
	at := strings.IndexAny(line, " \t")
	if at < 0 {
		return line, ""
	}
	return line[:at], strings.TrimSpace(line[at:])
}

// oneLine is a command's output as a variable holds it.
func oneLine(output string) string { return strings.Join(strings.Fields(output), " ") }
