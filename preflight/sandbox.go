package preflight

import (
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/sandbox/exposure"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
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
	agents []agentReading
	// isInSandbox says that another session's sandbox is around this one.
	isInSandbox bool
	secrets     secrets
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
		Program: needs.program, NoTools: request.NoTools, IsInSandbox: needs.isInSandbox, Past: exposure.Read(place.State), State: place.State, Secrets: needs.secrets.list,
		Helper: place.Helper, Own: ownFiles(request, place, home), Temp: place.temp(id), Runtime: place.folder(id),
	}
	if place.State != "" && !needs.isInSandbox && disk.Unwritable(string(place.State)) == "" {
		req.Project = sandbox.ProjectOf(place.State, place.Workspace)
	}
	if needs.isInSandbox && request.Net == mode.NetAuto { // its allowlist holds here too
		req.Spec.Net = mode.NetOpen
	}
	for _, a := range registry.All() {
		req.Agent.ProjectFiles = append(req.Agent.ProjectFiles, strings.Fields(a.Traits().ProjectFiles)...)
		req.Agent.SavedProjectFiles = append(req.Agent.SavedProjectFiles, strings.Fields(a.Traits().SavedProjectFiles)...)
		if name := a.Traits().CertificateVariable; name != "" {
			req.Offers = append(req.Offers, environ.Get(env, name))
			req.Agent.CertificateVariables = append(req.Agent.CertificateVariables, name)
		}
	}
	for i, a := range needs.agents {
		a.addTo(&req, i > 0)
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
		req.Agent.Chosen = agent.ChosenSandbox{}
	}
	kernel := landlock.Probe()
	if limit, err := strconv.Atoi(request.Getenv(abiVariable)); err == nil && limit < kernel.Landlock {
		kernel.Landlock = max(limit, 0)
		kernel.WhyNot = abiVariable + " switches Landlock off"
	}
	decided := sandbox.Decide(req, kernel, sandbox.Disk())
	decided.Problems = append(decided.Problems, needs.secrets.faults...)
	return &decided
}

// addTo asks for what an agent needs. A guest's folder is the user's to allow.
func (v agentReading) addTo(req *sandbox.Request, isGuest bool) {
	needs := &req.Agent
	facts := v.facts
	if isGuest {
		needs.Guests[v.agent.Name()] = facts.Folder
	} else {
		needs.Guests = map[string]agent.Folder{}
		needs.Folder = facts.Folder
		needs.Shells = facts.Shells
		needs.Name = v.agent.Name()
		needs.Servers = facts.Servers
		needs.Chosen = facts.Chosen
		// A key that the user passes by name, or that is a stand-in, is meant for the tools too.
		needs.Keys = slices.DeleteFunc(slices.Clone(facts.Keys), func(name string) bool { return environ.MatchesAny(req.Spec.EnvAllow, name) })
		needs.StateFiles = facts.StateFiles
		needs.Mirror = facts.Mirror
		needs.Settings = facts.Settings
		req.NoTools = facts.NoTools
	}
	needs.Uses = append(needs.Uses, v.uses(req.Env)...)
	needs.Endpoints = append(needs.Endpoints, v.endpoints(req.Env)...)
	for _, server := range facts.Servers {
		what := fmt.Sprintf("the MCP server %q", server.Name)
		if filepath.IsAbs(server.Source) && !slices.Contains(facts.StateFiles, server.Source) {
			req.Offers = append(req.Offers, server.Source)
			req.Wants = append(req.Wants, sandbox.Want{What: "the file that declares " + what, Path: server.Source})
		}
		if address := server.Expanded(req.Env).URL; server.Trusted && isWebAddress(address) {
			needs.Endpoints = append(needs.Endpoints, address)
		} else if address != "" {
			req.Wants = append(req.Wants, sandbox.Want{What: what, URL: address})
		}
	}
	// These open a whole account to every tool, so only the user can allow them.
	for _, path := range agent.CredentialFiles(facts.Needs, req.Env, req.Home) {
		req.Wants = append(req.Wants, sandbox.Want{What: "the model provider's credential", Path: path})
	}
	req.Env = environ.With(req.Env, facts.Proxy...)
}

func isWebAddress(text string) bool {
	u, err := url.Parse(text)
	if err == nil {
		_, _, err = proxy.HostPort(u)
	}
	return err == nil
}

// addStoredTerms gives the request the sandbox of the conversation that it resumes, and the project's saved grants.
func (p *Plan) addStoredTerms() (err error) {
	if terms, found := p.resumedTerms(); found && !p.Spec.LeavesSandbox {
		p.resumesSandbox = p.Spec.Sandbox == mode.SandboxOff
		terms.AddTo(&p.Spec)
		if p.Place, err = findPlace(&p.Spec); err != nil {
			return err
		}
	}
	if p.Spec.Sandbox == mode.SandboxOff {
		return nil
	}
	p.terms = sandbox.TermsOf(p.Spec)
	grants, err := sandbox.ProjectOf(p.State, p.Workspace).Grants()
	grants.AddTo(&p.Spec)
	return err
}

// conversationID matches an argument that is one, alone or as a flag's value.
var conversationID = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(^|=)([0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$`) })

// resumedTerms returns the sandbox of the conversation that the arguments name or, if they name none, of the
// latest one here. Which one the user then picks, only the agent's first hook call shows.
func (p *Plan) resumedTerms() (terms sandbox.Terms, found bool) {
	if p.Known == nil || !p.Known.Resumes(p.Spec.Args) {
		return terms, false
	}
	id := sandbox.Latest(p.Agent, p.Dir)
	for _, arg := range p.Spec.Args {
		if match := conversationID().FindStringSubmatch(arg); match != nil {
			id = match[2]
			break
		}
	}
	return sandbox.ConversationTerms(p.State, id)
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
