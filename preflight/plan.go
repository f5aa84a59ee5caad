// Package preflight checks a [Plan] before anything is spawned, and reports all
// that is wrong with it at once, each with its place and a fix.
//
// Package launcher makes the plan of a claude or codex session. A Plan built by
// hand gets the checks that need no agent: binary and arg-max.
//
// Preflight knows the agents' files and flags as of the versions that it is
// tested with. It starts no MCP server and contacts no model service, so it
// cannot tell that a key has expired.
package preflight

import "github.com/agentrun/agentrun/internal/plan"

// Plan is exactly what a launch will run.
type Plan struct {
	// Agent is "claude" or "codex"; "" for any other program.
	Agent string
	// Version is the agent's, where its installation says.
	Version string
	// Management says that the arguments ask for something other than a session,
	// such as a login. They and the environment are passed on as they are.
	Management bool

	Binary string
	Argv   []string
	Dir    string
	Env    []string
	// Dropped names the variables that the agent does not get.
	Dropped []string
	// Files are the private files that exist while the session runs.
	Files []string
	// Servers are the MCP servers that will start.
	Servers []Server
	// Credential says which credential will pay; "" if none was found.
	Credential string

	// Detail is opaque. It carries what planning found to the checks, and is nil in a
	// Plan that is built by hand.
	Detail *plan.Sealed[*plan.Plan]
}

// Server is a configured MCP server.
type Server struct {
	Name   string `json:"name"`
	Source string `json:"source"` // a file or a flag
}
