package agent

// HostedCommand is the command of agentrun's through which a [Dispatcher] starts its own processes.
// The agent's name, its program and that program's arguments follow.
const HostedCommand = "__hosted"

// Dispatcher is an agent that keeps sessions in a background service, and starts those through a program of our choice.
type Dispatcher interface {
	// Dispatch returns the arguments and the further variables for a command line that is [Dispatching].
	Dispatch(site Site, version string, h Handover) (args, env []string, err error)
	// Host says what to make of a process that the agent is starting. It may wait for a session's task.
	Host(args, env []string) (Hosted, error)
}

// Handover is what a background session needs in order to be launched as the command that began it was.
type Handover struct {
	// Helper is the agentrun binary, and Options are its variables, as NAME=value, and then the words before the agent's name.
	Helper  string
	Options []string
	// Folder is where files can be kept that outlast the command.
	Folder string
}

// Service starts a background service, as arguments of the agent's program and further variables.
type Service struct{ Args, Env []string }

// HostedKind is the kind of a process that a [Dispatcher] starts.
type HostedKind int

// The kinds.
const (
	// HostedHelper runs no tool.
	HostedHelper HostedKind = iota
	HostedService
	HostedSession
)

// Hosted is such a process. All but Kind are for a session.
type Hosted struct {
	Kind HostedKind
	// Options are agentrun's, and Args the agent's, without what an earlier session of agentrun's had added.
	Options, Args []string
	// Dir is "" for the present one.
	Dir string
	// Env is the whole environment, and Needed the pairs of it by which the session finds the service.
	Env, Needed []string
}
