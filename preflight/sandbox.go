package preflight

import (
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

// abiVariable caps the Landlock ABI that is used, to try what an older kernel would do.
const abiVariable = "AGENTRUN_LANDLOCK_ABI"

// sandboxNeeds is what the program of a launch needs inside a sandbox.
type sandboxNeeds struct {
	program string // a path, or a name on PATH
	// agents has the one that is launched, and then those that it may hand work to; none for another program.
	agents  []agentReading
	origins *sandbox.Origins
	secrets secrets
}

// decideSandbox plans the sandbox of the session with this id. It returns nil if the
// sandbox is off, or the launch lacks a working directory or a place for its files.
func decideSandbox(request *spec.Spec, place Place, id string, needs sandboxNeeds, env []string) *sandbox.Plan {
	if request.Sandbox == mode.SandboxOff || place.FolderBase == "" || place.Dir == "" {
		return nil
	}
	home, _ := state.Home(request.Getenv)
	req := sandbox.Request{
		Spec: *request, Workspace: place.Workspace, Dir: place.Dir, Home: home, Env: env,
		Program: needs.program, NoTools: request.NoTools, Origins: needs.origins, Secrets: needs.secrets.list,
		Helper: place.Helper, Own: ownFiles(request, place, home), Temp: place.temp(id), Runtime: place.folder(id),
	}
	if place.State != "" {
		req.Sealed = place.State.Path(state.Snapshots)
	}
	for _, a := range registry.All() {
		if name := a.Traits().CertificateVariable; name != "" {
			req.Offers = append(req.Offers, environ.Get(env, name))
			req.Agent.CertificateVariables = append(req.Agent.CertificateVariables, name)
		}
	}
	var doubtedProxies []string
	for i, a := range needs.agents {
		a.addTo(&req, i > 0)
		doubtedProxies = append(doubtedProxies, a.doubtedProxies...)
	}
	site := agent.Site{Dir: place.Dir, Getenv: environ.Getter(env)}
	for _, h := range request.Hooks {
		if h.Project {
			use := agent.Use{What: "a file of the hook " + h.Name, Sources: []string{request.Project.File}}
			req.Agent.Uses = append(req.Agent.Uses, site.ArgvUses(use, h.Argv)...)
		}
	}
	if request.Rehearsal != nil {
		req.Spec.AllowWrite = append(slices.Clone(request.AllowWrite), request.Rehearsal.Folder)
	}
	kernel := landlock.Probe()
	if limit, err := strconv.Atoi(request.Getenv(abiVariable)); err == nil && limit < kernel.Landlock {
		kernel.Landlock = max(limit, 0)
		kernel.WhyNot = abiVariable + " switches Landlock off"
	}
	decided := sandbox.Decide(req, kernel, sandbox.Disk())
	decided.Problems = append(decided.Problems, needs.secrets.faults...)
	// Only a setting that the proxy would follow matters.
	doubtedProxies = slices.DeleteFunc(doubtedProxies, func(name string) bool { return !slices.Contains(decided.Policy.ProxyVariables(), name) })
	if len(doubtedProxies) > 0 {
		decided.Problems = append(decided.Problems, diag.Problem{
			Message: "the agent's settings have a new " + strings.Join(doubtedProxies, " and ") + ", which a sandboxed agent could have put there",
			Fix:     "if it is yours, export it with the same value in your shell",
		})
	}
	return &decided
}

// addTo asks for what an agent needs. A guest's folder is the user's to allow.
func (v agentReading) addTo(req *sandbox.Request, isGuest bool) {
	needs := &req.Agent
	facts := v.facts
	if isGuest {
		needs.Guests = append(needs.Guests, v.agent.Name())
		needs.GuestDirs = append(needs.GuestDirs, facts.StateDirs...)
	} else {
		needs.StateDirs = facts.StateDirs
		needs.StateFiles = facts.StateFiles
		needs.Mirror = facts.Mirror
		needs.Settings = facts.Settings
		req.NoTools = facts.NoTools
	}
	needs.Uses = append(needs.Uses, v.uses(req.Env)...)
	own, doubted := v.endpoints(req.Env)
	needs.Endpoints = append(needs.Endpoints, own...)
	needs.DoubtedEndpoints = append(needs.DoubtedEndpoints, doubted...)
	for _, server := range facts.Servers {
		what := fmt.Sprintf("the MCP server %q", server.Name)
		if filepath.IsAbs(server.Source) && !slices.Contains(facts.StateFiles, server.Source) {
			req.Offers = append(req.Offers, server.Source)
			req.Wants = append(req.Wants, sandbox.Want{What: "the file that declares " + what, Path: server.Source})
		}
		if server.URL != "" {
			req.Wants = append(req.Wants, sandbox.Want{What: what, URL: server.Expanded(req.Env).URL})
		}
	}
	// These open a whole account to every tool, so only the user can allow them.
	for _, path := range agent.CredentialFiles(facts.Needs, req.Env, req.Home) {
		req.Wants = append(req.Wants, sandbox.Want{What: "the model provider's credential", Path: path})
	}
	req.Env = environ.With(req.Env, facts.Proxy...)
}

// Confines reports whether a sandbox is put to work. At best effort on a system other
// than Linux one is planned, and there is nothing to enforce it with.
func (p *Plan) Confines() bool { return p.Sandbox != nil && runtime.GOOS == "linux" }

// ownFiles returns agentrun's state and configuration, which a sandbox must not write.
func ownFiles(request *spec.Spec, place Place, home string) []string {
	var own []string
	if place.State != "" {
		own = append(own, string(place.State))
	}
	// Both places: a launch with other variables would read the other one.
	for _, config := range []string{request.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")} {
		if filepath.IsAbs(config) {
			own = append(own, filepath.Join(config, "agentrun"), filepath.Join(config, "agentrun", "config.toml"))
		}
	}
	return own
}
