package launcher

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/state"
)

// confinement is a planned sandbox.
type confinement struct {
	policy string // as JSON; "" when nothing is confined
	temp   string // the private temporary folder
	files  bool   // file rules are in force
}

// planSandbox decides the sandbox and returns env as it must be inside. An
// agent's command must have been composed, since that names its model's host.
func (l *Launch) planSandbox(env []string) []string {
	spec, p := &l.spec, l.Plan
	if spec.Sandbox == "off" {
		if spec.Net == sandbox.NetAllowlist {
			l.report(agent.CheckSandbox, agent.Error, "--net=allowlist is enforced by the sandbox, which is off", "add --sandbox")
		}
		return env
	}
	l.confined.temp = filepath.Join(cmp.Or(writable(spec.getenv("TMPDIR"), "/tmp"), filepath.Dir(l.folder)), monitor.TempName(l.id))
	plan := sandbox.Decide(l.sandboxRequest(env), sandbox.Probe(), sandbox.Disk())
	for _, problem := range plan.Problems {
		l.report(agent.CheckSandbox, agent.Error, problem.Message, problem.Fix)
	}
	for _, line := range plan.Missing {
		l.report(agent.CheckSandbox, agent.Warning, "not enforced: "+line, "")
	}
	for _, line := range slices.Concat(plan.Enforced, plan.Open) {
		l.report(agent.CheckSandbox, agent.Note, line, "")
	}
	if policy, err := json.Marshal(plan.Policy); err == nil && plan.Policy.Landlock > 0 {
		l.confined.policy, l.confined.files = string(policy), plan.Policy.ConfinesFiles()
	}
	env = slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		name, _, _ := strings.Cut(pair, "=")
		dropped := slices.Contains(plan.DropEnv, name)
		if dropped {
			p.Dropped = append(p.Dropped, name)
		}
		return dropped
	})
	slices.Sort(p.Dropped)
	return setVariables(env, plan.SetEnv...)
}

func (l *Launch) sandboxRequest(env []string) sandbox.Request {
	spec, p, d := &l.spec, l.Plan, l.Plan.Detail
	home, _ := state.Home(spec.getenv)
	req := sandbox.Request{
		Mode: spec.Sandbox, Net: spec.Net, Workspace: l.workspace, Dir: p.Dir, Home: home, Env: env,
		Programs: [][]string{{p.Binary}}, StateDirs: d.Facts.StateDirs, StateFiles: d.Facts.StateFiles, Endpoints: d.Command.Endpoints,
		Helper: spec.Helper, Temp: l.confined.temp, Runtime: l.folder,
		AllowRead: slices.Clone(spec.AllowRead), AllowWrite: slices.Clone(spec.AllowWrite), AllowHosts: spec.AllowHosts, AllowPorts: spec.AllowPorts,
	}
	if l.state != "" {
		req.Own = append(req.Own, string(l.state))
	}
	if config := cmp.Or(spec.getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")); filepath.IsAbs(config) {
		req.Own = append(req.Own, filepath.Join(config, "agentrun"), filepath.Join(config, "agentrun", "config.toml"))
	}
	reads := slices.Clone(d.Facts.Reads)
	for _, s := range d.Facts.Servers {
		reads = append(reads, s.Source)
		if program := s.Program(p.Dir, env); s.Trusted && s.Command != "" && program != "" {
			req.Programs = append(req.Programs, append([]string{program}, s.Expanded(env).Args...))
		}
	}
	for _, path := range reads {
		if _, err := os.Stat(path); err == nil && filepath.IsAbs(path) {
			req.AllowRead = append(req.AllowRead, path)
		}
	}
	if r := spec.Detail.Rehearsal; r != nil {
		req.AllowWrite = append(req.AllowWrite, r.Folder)
	}
	return req
}
