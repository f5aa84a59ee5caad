package plan

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/config/mode"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/state"
)

// sandboxNeeds is what the program of a launch needs inside a sandbox.
type sandboxNeeds struct {
	program   string // a path, or a name on PATH
	agentName string
	facts     agent.Facts
	endpoints []string
}

func needsOf(program Program, facts agent.Facts, endpoints []string) sandboxNeeds {
	return sandboxNeeds{program: program.Binary, agentName: program.AgentName(), facts: facts, endpoints: endpoints}
}

// decideSandbox plans the sandbox of the session with this id. It returns nil if the
// sandbox is off, or the launch lacks a working directory or a place for its files.
func decideSandbox(request *Request, place Place, id string, needs sandboxNeeds, env []string) *sandbox.Plan {
	if request.Sandbox == mode.SandboxOff || place.FolderBase == "" || place.Dir == "" {
		return nil
	}
	home, _ := state.Home(request.getenv)
	facts := needs.facts
	req := sandbox.Request{
		Mode: request.Sandbox, Net: request.Net, Workspace: place.Workspace, Dir: place.Dir, Home: home, Env: environ.With(env, facts.Proxy...),
		Programs: [][]string{{needs.program}}, StateDirs: facts.StateDirs, StateFiles: facts.StateFiles, Endpoints: needs.endpoints,
		Helper: place.Helper, Own: ownFiles(request, place, home), Temp: place.temp(id), Runtime: place.folder(id),
		AllowRead: slices.Clone(request.AllowRead), AllowWrite: slices.Clone(request.AllowWrite), AllowHosts: request.AllowHost, AllowPorts: request.AllowPort,
		Offers: slices.Clone(facts.Instructions),
	}
	// These open a whole account to every tool, so only the user can allow them.
	for _, path := range agent.CredentialFiles(facts.Needs, env, home) {
		req.Wants = append(req.Wants, sandbox.Want{What: "the model provider's credential", Path: path})
	}
	for _, a := range registry.All() {
		if name := a.Traits().CertificateVariable; name != "" {
			req.Offers = append(req.Offers, environ.Get(env, name))
		}
	}
	for _, server := range facts.Servers {
		addServer(&req, server, env)
	}
	for _, h := range request.Hooks[len(request.Hooks)-request.ProjectHooks:] {
		req.Programs = append(req.Programs, h.Argv)
	}
	// These are on the command line or in the environment, and so the user's own choice.
	for _, path := range facts.Reads {
		if filepath.IsAbs(path) && disk.Exists(path) {
			req.AllowRead = append(req.AllowRead, path)
		}
	}
	for _, path := range facts.Credentials {
		req.Wants = append(req.Wants, sandbox.Want{What: "a credential in " + needs.agentName + "'s settings", Path: path})
	}
	for _, path := range facts.Writes {
		req.Wants = append(req.Wants, sandbox.Want{What: "a path in " + needs.agentName + "'s arguments", Path: path, Write: true})
	}
	if request.Rehearsal != nil {
		req.AllowWrite = append(req.AllowWrite, request.Rehearsal.Folder)
	}
	decided := sandbox.Decide(req, landlock.Probe(), sandbox.Disk())
	return &decided
}

// Confines reports whether a sandbox is put to work. At best effort on a system other
// than Linux one is planned, and there is nothing to enforce it with.
func (p *Plan) Confines() bool { return p.Sandbox != nil && runtime.GOOS == "linux" }

// ownFiles returns agentrun's state and configuration, which a sandbox must not write.
func ownFiles(request *Request, place Place, home string) []string {
	var own []string
	if place.State != "" {
		own = append(own, string(place.State))
	}
	// Both places: a launch with other variables would read the other one.
	for _, config := range []string{request.getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")} {
		if filepath.IsAbs(config) {
			own = append(own, filepath.Join(config, "agentrun"), filepath.Join(config, "agentrun", "config.toml"))
		}
	}
	return own
}

// addServer asks for what an MCP server needs. Only a trusted one's program is opened.
func addServer(req *sandbox.Request, server agent.Server, env []string) {
	what := fmt.Sprintf("the MCP server %q", server.Name)
	if filepath.IsAbs(server.Source) {
		req.Offers = append(req.Offers, server.Source)
		req.Wants = append(req.Wants, sandbox.Want{What: "the file that declares " + what, Path: server.Source})
	}
	expanded := server.Expanded(env)
	if server.URL != "" {
		req.Wants = append(req.Wants, sandbox.Want{What: what, URL: expanded.URL})
		return
	}
	program := server.Program(req.Dir, env)
	if server.Command == "" || program == "" {
		return
	}
	req.Wants = append(req.Wants, sandbox.Want{What: "the program of " + what, Path: program})
	if server.Trusted {
		req.Programs = append(req.Programs, append([]string{program}, expanded.Args...))
	}
}
