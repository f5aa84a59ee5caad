package claude

import (
	"slices"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
)

const (
	// envFileVariable names a script that claude runs before each command, after the shell's start-up files.
	envFileVariable = "CLAUDE_ENV_FILE"
	// withholdingFile is the name of agentrun's script.
	withholdingFile = "withheld.sh"
)

// composeWithholding takes back the withheld variables that the shell's start-up files export.
func (s *setup) composeWithholding(d *agent.Draft, settings *settingsArgument) {
	names := slices.DeleteFunc(slices.Clone(d.KeptFromShells), func(name string) bool {
		_, source := s.variable(noEnvironment, name)
		return source != "" // the user's settings give it a value on purpose
	})
	if len(names) == 0 {
		return
	}
	script := proc.ShellReset(d.Env, names...)
	theirs, source := s.variable(environ.Getter(d.Env), envFileVariable)
	if theirs == "" {
		script += "unset " + envFileVariable + "\n"
	} else {
		script += "export " + envFileVariable + "=" + proc.ShellQuote(theirs) + "\n"
		script += `[ ! -f "$` + envFileVariable + `" ] || . "$` + envFileVariable + `"` + "\n"
	}
	path := d.AddFile(withholdingFile, []byte(script))
	d.SetEnv = append(d.SetEnv, envFileVariable+"="+path)
	if source != "" && s.takesSettings() { // the user's settings would beat the environment
		settings.setIn("env", envFileVariable, path)
	}
}
