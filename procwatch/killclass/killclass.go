// Package killclass judges a shell command by the processes that it would
// signal. It evaluates the command against a process table and runs none of it.
//
// It reads text: the command, and the shell scripts, package scripts, make and just
// recipes, and Python and JavaScript files that it runs. So it does not see a kill made
// inside a compiled program or an imported module. It does not expand globs, and it
// assumes that every signal would be permitted. It guards against accidents and is no
// security boundary.
//
// Beside the rules in docs/kill-guard.md, these hold:
//
//   - What the command itself starts is a job, whatever its name: $!, %1, jobs -p, children
//     of $$, and a background program that a later pattern matches.
//   - The command's own shell is never a target, but a -f pattern that matches it gets a warning.
//   - Text that does not parse is judged as far as it can be, and a build that is too large is
//     followed as far as it can be. Neither is allowed if it holds a word such as kill.
//   - A test on a lookup's results narrows them. In a Python or Node file every call counts,
//     and in a recipe every target is out of date.
//   - An option that chooses by what the table lacks, such as pkill's --older, is taken to
//     match where it stands beside a pattern.
//   - Time is linear in the command's size. One that expands out of proportion is over the limit.
package killclass

import (
	"runtime"
	"strings"

	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass/shell"
)

// The limits on input. A command that passes MaxCommand or MaxDepth is denied;
// a file over MaxFile counts as unreadable. Up to MaxSkimmed, such a script is
// still searched for a word such as kill, which makes the command ambiguous.
const (
	MaxCommand = shell.MaxCommand // bytes
	MaxFile    = shell.MaxFile    // bytes
	MaxSkimmed = shell.MaxSkimmed // bytes
	MaxDepth   = shell.MaxDepth   // nested commands, wrappers and substitutions
)

// Verdict is what should happen to a command.
type Verdict string

// The verdicts.
const (
	Allow     Verdict = "allow"
	Deny      Verdict = "deny"
	Ambiguous Verdict = "ambiguous" // it may signal something, and whom is not known
)

// The classes of a denial. Other verdicts have none.
const (
	BroadProcessKill = "broad_process_kill"
	AgentKill        = "agent_kill"
	ManualDaemonKill = "manual_daemon_kill"
	// NeighbourKill is for a job of another session.
	NeighbourKill = "neighbour_kill"
	// OverLimit is for a command too large or too deep to check. It may hold no kill.
	OverLimit = "over_limit"
)

// Input is a command and the world that it would run in.
type Input struct {
	Command string
	// Dir is the shell's working directory.
	Dir string
	// Env holds the NAME=value pairs that the shell is known to start with.
	// Other variables are unknown, not empty.
	Env []string
	// Agent is the pid of the shell's parent. If it is 0, that is the agent
	// whose parent is a supervisor.
	Agent int
	// Table returns the processes, oldest first. It is called only if the
	// verdict needs it, and at most once with each argument. Listens and
	// Connects are used only if ports is true. An empty table counts as one
	// that could not be read. So, except on Linux, do the ports of a table with none.
	Table func(ports bool) []procwatch.Process
	// ReadFile reads a pid file or a script by its absolute path. It should
	// refuse all but regular files of at most MaxSkimmed bytes. It may be nil.
	ReadFile func(path string) ([]byte, error)
	// ListFolder returns the names in a folder, by its absolute path. It serves to find
	// the packages of a workspace, and may be nil.
	ListFolder func(path string) []string
	// ContainerNames returns the ids and names that the container of a docker or podman
	// client may go by, or nothing if they are not known. It may be nil.
	ContainerNames func(client procwatch.Process) []string
}

// Result is the judgement of a command.
type Result struct {
	Verdict Verdict `json:"verdict"`
	Class   string  `json:"class"`
	// Targets are the pids in the table that would be signalled. It is never nil.
	Targets []int `json:"targets"`
	// Reason explains the verdict. It names processes by pid, server and
	// program, and never quotes their arguments.
	Reason string `json:"reason"`
	// Warning tells the model that its pattern matches its own shell.
	Warning string `json:"warning,omitempty"`
	// Foreign is set if a command that is not denied signals other people's processes.
	Foreign bool `json:"foreign,omitempty"`
	// SanctionedRecovery is set if a command with a kill in it speaks of
	// reconnecting. It never changes the verdict.
	SanctionedRecovery bool `json:"sanctioned_recovery"`
}

// Classify judges a command.
func Classify(in Input) Result { return classify(in, runtime.GOOS) }

func classify(in Input, system string) Result {
	// A dry run without the table finds out whether there is a kill at all.
	j := &judge{Input: in, dryRun: true}
	err := j.evaluate()
	if err == nil && j.maySignal {
		j = &judge{Input: in, system: system}
		err = j.evaluate()
	}
	if err != nil {
		return Result{Verdict: Deny, Class: OverLimit, Targets: []int{}, Reason: "The command cannot be checked for kills: " +
			err.Error() + ".\nSplit it into simpler commands, and write large contents with the file tools."}
	}
	result := j.verdict()
	result.SanctionedRecovery = len(j.kills) > 0 && strings.Contains(strings.ToLower(in.Command), "reconnect")
	return result
}
