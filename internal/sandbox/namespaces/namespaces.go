// Package namespaces gives a sandbox its own user, mount, pid, ipc and network namespaces.
//
// A Go program cannot join a user namespace, since it has several threads. So a helper, the
// holder, is started in them, and does there what the sandbox's owner asks:
//
//	owner             the monitor, or `agentrun ci`; outside
//	├ holder          has the capabilities; outside the pid namespace, and so out of the sandbox's sight
//	│ ├ init          pid 1 inside: builds the view and collects orphans. When it ends, all inside does
//	│ └ a command     such as a project's hook
//	├ agent           forked by the holder, as the owner's own child
//	└ relay           stands for such a command towards code that expects an ordinary child
//
// The holder ends when its socket to the owner closes, and init when its pipe from the holder does.
package namespaces

import "github.com/agentrun/agentrun/internal/sandbox/mounts"

// The arguments, after the subcommand that enters a sandbox, that name the helpers.
const (
	holderVerb = "holder"
	initVerb   = "init"
	relayVerb  = "relay"
)

// Setup says which namespaces are wanted.
type Setup struct {
	Namespace mounts.Namespace
	// OwnNetwork asks for a network with nothing but a loopback of its own.
	OwnNetwork bool
	// UID and GID are the user's, which a new user namespace does not know.
	UID, GID int
}

// Command is a run of agentrun's binary inside.
type Command struct {
	Argv, Env []string
	Dir       string
	// Descriptors has the sender's descriptor for each number that the command gets.
	Descriptors map[int]int
	// Terminal is the sender's descriptor of the terminal whose foreground the command gets; 0 for none.
	Terminal int
}
