// Package diag holds the one form in which agentrun says that something is wrong:
// a message, its place, and the fix.
package diag

import "fmt"

// Level is how much a Problem matters.
type Level string

// The levels. Only an Error stops a launch, and only `agentrun preflight` shows a Note.
const (
	Error   Level = "error"
	Warning Level = "warning"
	Note    Level = "note"
)

// The exit codes that only a session has.
const (
	ExitChecksFailed = 122
	ExitContaminated = 123
	ExitTimedOut     = 124
)

// The exit codes for work that agentrun did not do.
const (
	// ExitRefused is for every refusal, failure and usage error of agentrun's.
	ExitRefused = 125
	// ExitNotExecutable and ExitNotFound are a shell's codes for a program that cannot start.
	ExitNotExecutable = 126
	ExitNotFound      = 127
)

// Problem is something to tell the user. Only Message is required.
type Problem struct {
	Message string
	// Fix says what the user can do about it.
	Fix string
	// Path is the file, flag or variable at fault. Line and Col count from 1.
	Path      string
	Line, Col int

	// Check and Level are for a problem that preflight reports.
	Check Check
	Level Level
	// Code is the exit code that the problem calls for, if that is not ExitRefused.
	Code int

	cause error
}

// Errorf returns a Problem with this fix. The message is formatted by fmt.Errorf,
// and wraps what that would wrap.
func Errorf(fix, format string, args ...any) error {
	cause := fmt.Errorf(format, args...)
	return &Problem{Message: cause.Error(), Fix: fix, cause: cause}
}

// Error returns the problem as path:line:column: message, without the fix.
func (p *Problem) Error() string {
	if p.Path == "" {
		return p.Message
	}
	place := p.Path
	for _, n := range []int{p.Line, p.Col} {
		if n > 0 {
			place += fmt.Sprint(":", n)
		}
	}
	return place + ": " + p.Message
}

// Unwrap returns the error that [Errorf] formatted; nil for any other Problem.
func (p *Problem) Unwrap() error { return p.cause }

// Exit is an error that only carries an exit code, for when all has been said.
type Exit int

func (e Exit) Error() string { return fmt.Sprint("exit status ", int(e)) }

// Retry returns the command that starts the named agent with these options of
// agentrun's. A fix gives the whole command, since a shell alias leaves no place
// for the options. An empty name stands for a program that is no agent.
func Retry(agentName, options string) string {
	if agentName == "" {
		agentName = "run -- PROGRAM"
	}
	return "agentrun " + options + " " + agentName
}

// Check names one of preflight's checks. Users give these names to --skip-check.
type Check string

// The checks. Package preflight says what each looks at.
const (
	CheckBinary        Check = "binary"
	CheckArgMax        Check = "arg-max"
	CheckConfig        Check = "config"
	CheckEnvironment   Check = "environment"
	CheckConfigDir     Check = "config-dir"
	CheckMCPConfig     Check = "mcp-config"
	CheckMCPWalkup     Check = "mcp-walkup"
	CheckMCP           Check = "mcp"
	CheckOutputCap     Check = "output-cap"
	CheckAuth          Check = "auth"
	CheckSession       Check = "session"
	CheckContamination Check = "contamination"
	CheckShield        Check = "shield"
	CheckSandbox       Check = "sandbox"
	CheckContainer     Check = "container"
	CheckGuard         Check = "guard"
)
