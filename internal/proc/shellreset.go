package proc

import (
	"strings"

	"github.com/agentrun/agentrun/internal/environ"
)

// ShellReset returns lines for sh, bash or zsh that give each of names the value that it has in env, and
// unset those that env lacks. A variable that the shell holds read-only is left, and stops nothing.
func ShellReset(env []string, names ...string) string {
	var script strings.Builder
	for _, name := range names {
		statement := "unset " + name
		if value, isSet := environ.Lookup(env, name); isSet {
			statement = "export " + name + "=" + ShellQuote(value)
		}
		script.WriteString("eval " + ShellQuote(statement) + " 2>/dev/null || true\n")
	}
	return script.String()
}
