package codex

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
)

// setForCommands starts the key of a variable that codex sets for each command.
const setForCommands = "shell_environment_policy.set."

// composeWithholding takes back the withheld variables that the shell's start-up files export.
//
// codex runs a command in a login shell. Or it starts a shell that replays what a login shell once
// exported, puts back the variables that its configuration sets, and then becomes a plain shell. So each
// variable is set there, and the shell that runs the command resets them after its start-up files.
func (s *setup) composeWithholding(d *draft) {
	theirs := s.config.Shell.Set
	names := slices.DeleteFunc(slices.Clone(d.KeptFromShells), func(name string) bool {
		_, isSetOnPurpose := theirs[name]
		return isSetOnPurpose
	})
	if len(names) == 0 {
		return
	}
	for _, name := range names {
		d.add(setting(setForCommands+name, environ.Get(d.Env, name)))
	}
	env := d.Env
	for name, value := range theirs {
		env = environ.With(env, name+"="+value)
	}
	reset := proc.ShellReset(env, names...)
	switch filepath.Base(s.Found.Shells[0]) {
	case "sh": // it reads no file that could be ours, so it must not read the user's
		d.add(setting("allow_login_shell", false))
	case "zsh":
		// zsh reads this file before the others, so a trap waits for the command.
		trap := `[[ $ZSH_EVAL_CONTEXT != cmdarg* ]] || {` + "\n" + reset + "trap - DEBUG\n}"
		script := skipReplay("ZSH_EXECUTION_STRING") + proc.ShellReset(env, "ZDOTDIR") +
			`[ ! -f "${ZDOTDIR:-$HOME}/.zshenv" ] || . "${ZDOTDIR:-$HOME}/.zshenv"` + "\n" +
			"trap " + proc.ShellQuote(trap) + " DEBUG\n"
		d.add(setting(setForCommands+"ZDOTDIR", filepath.Dir(d.AddFile(agent.StartUpFolder+"/.zshenv", []byte(script)))))
	default: // codex uses bash in place of any other shell
		script := skipReplay("BASH_EXECUTION_STRING") + proc.ShellReset(env, "BASH_ENV") +
			`[ ! -f "${BASH_ENV-}" ] || . "$BASH_ENV"` + "\n" + reset
		d.add(setting(setForCommands+"BASH_ENV", d.AddFile(agent.StartUpFolder+"/bash", []byte(script))))
	}
}

// skipReplay returns a line that ends a start-up file in the shell that only replays a login.
// The shell keeps the text of its -c in the named variable.
func skipReplay(variable string) string {
	return "case ${" + variable + "-} in __CODEX_SNAPSHOT*) return 0 ;; esac\n"
}

// accountsShell returns the calling user's shell in /etc/passwd; "" if the user is not there.
func accountsShell() string {
	// The numbers of the fields.
	const (
		uid   = 2
		shell = 6
	)
	accounts, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(accounts)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) > shell && fields[uid] == strconv.Itoa(os.Getuid()) {
			return fields[shell]
		}
	}
	return ""
}
