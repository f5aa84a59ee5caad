package launcher

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/state"
)

// confinement is a planned sandbox.
type confinement struct {
	policy  string   // as JSON; "" when nothing is confined
	temp    string   // the private temporary folder
	files   bool     // file rules are in force
	proxied []string // the variables that lead to the allowlist's proxy
}

// planSandbox decides the sandbox and returns env as it must be inside. An
// agent's command must have been composed, since that names its model's host.
func (l *Launch) planSandbox(env []string) []string {
	spec, p := &l.spec, l.Plan
	if spec.Sandbox == "off" {
		if spec.Net == sandbox.NetAllowlist {
			l.report(agent.CheckSandbox, agent.Error, "--net=allowlist is enforced by the sandbox, which is off", "add --sandbox: "+agent.Retry(p.Agent, "--sandbox"))
		}
		return env
	}
	if l.folder == "" || p.Dir == "" {
		l.report(agent.CheckSandbox, agent.Error, "the sandbox needs a working directory, and a place for temporary files", "start in a project, with a writable TMPDIR")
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
	if len(plan.Problems) == 0 { // or nothing will be enforced, since nothing will start
		for _, w := range plan.Warnings {
			l.report(agent.CheckSandbox, agent.Warning, w.Message, w.Fix)
		}
		for _, line := range slices.Concat(plan.Enforced, plan.Open) {
			l.report(agent.CheckSandbox, agent.Note, line, "")
		}
	}
	if policy, err := json.Marshal(plan.Policy); err == nil && runtime.GOOS == "linux" {
		l.confined.policy, l.confined.files, l.confined.proxied = string(policy), plan.Policy.ConfinesFiles(), plan.Policy.ProxyVariables()
		p.Detail.Sandbox = &plan
	}
	l.explainStateFiles()
	for _, name := range plan.DropEnv {
		if _, set := environ.Lookup(env, name); set {
			p.Dropped = append(p.Dropped, name)
		}
	}
	slices.Sort(p.Dropped)
	// No --env-allow would bring these back, so the model is not told that it would.
	p.Detail.Withheld = slices.DeleteFunc(p.Detail.Withheld, func(name string) bool { return slices.Contains(plan.DropEnv, name) })
	return plan.Environ(env)
}

// lackShield reports that a sandbox must do without the signal shield.
func (l *Launch) lackShield(why string) {
	if message := "the agent and its daemons cannot be shielded from signals: " + why; l.spec.Sandbox == sandbox.ModeBestEffort {
		l.report(agent.CheckSandbox, agent.Warning, "not enforced: "+message, "")
	} else {
		l.report(agent.CheckSandbox, agent.Error, message, "run without that protection: "+agent.Retry(l.Plan.Agent, "--sandbox=best-effort"))
	}
}

// explainStateFiles covers an agent's first run. To let it make a file directly
// in HOME, the sandbox would have to let it make any.
func (l *Launch) explainStateFiles() {
	d := l.Plan.Detail
	for _, file := range d.Facts.StateFiles {
		if _, err := os.Stat(file); err == nil || !l.confined.files || slices.Contains(d.Facts.StateDirs, filepath.Dir(file)) {
			continue
		}
		level := agent.Warning
		if d.Facts.Headless {
			level = agent.Note
		}
		l.report(agent.CheckSandbox, level, file+" does not exist and cannot be made in the sandbox, so "+l.Plan.Agent+" will forget its first-run answers",
			"run "+l.Plan.Agent+" once without --sandbox, or set "+d.Agent.Variables(nil, nil).ConfigDir+" to a folder for all its state")
	}
}

func (l *Launch) sandboxRequest(env []string) sandbox.Request {
	spec, p, d := &l.spec, l.Plan, l.Plan.Detail
	home, _ := state.Home(spec.getenv)
	req := sandbox.Request{
		Mode: spec.Sandbox, Net: spec.Net, Workspace: l.workspace, Dir: p.Dir, Home: home, Env: environ.With(env, d.Facts.Proxy...),
		Programs: [][]string{{p.Binary}}, StateDirs: d.Facts.StateDirs, StateFiles: d.Facts.StateFiles, Endpoints: d.Command.Endpoints,
		Helper: spec.Helper, Temp: l.confined.temp, Runtime: l.folder, Offers: slices.Clone(d.Facts.Instructions),
		AllowRead: slices.Clone(spec.AllowRead), AllowWrite: slices.Clone(spec.AllowWrite), AllowHosts: spec.AllowHosts, AllowPorts: spec.AllowPorts,
		Wants: credentialFiles(d.Facts.Needs, env, home),
	}
	if l.state != "" {
		req.Own = append(req.Own, string(l.state))
	}
	// Both places: a launch with other variables would read the other one.
	for _, config := range []string{spec.getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")} {
		if filepath.IsAbs(config) {
			req.Own = append(req.Own, filepath.Join(config, "agentrun"), filepath.Join(config, "agentrun", "config.toml"))
		}
	}
	for _, s := range d.Facts.Servers {
		what := fmt.Sprintf("the MCP server %q", s.Name)
		if filepath.IsAbs(s.Source) {
			req.Offers = append(req.Offers, s.Source)
			req.Wants = append(req.Wants, sandbox.Want{What: "the file that declares " + what, Path: s.Source})
		}
		switch program, expanded := s.Program(p.Dir, env), s.Expanded(env); {
		case s.URL != "":
			req.Wants = append(req.Wants, sandbox.Want{What: what, URL: expanded.URL})
		case s.Command != "" && program != "":
			req.Wants = append(req.Wants, sandbox.Want{What: "the program of " + what, Path: program})
			if s.Trusted {
				req.Programs = append(req.Programs, append([]string{program}, expanded.Args...))
			}
		}
	}
	for _, h := range spec.Hooks[len(spec.Hooks)-spec.Detail.ProjectHooks:] {
		req.Programs = append(req.Programs, h.Argv)
	}
	// These are on the command line or in the environment, and so the user's own choice.
	for _, path := range d.Facts.Reads {
		if _, err := os.Stat(path); err == nil && filepath.IsAbs(path) {
			req.AllowRead = append(req.AllowRead, path)
		}
	}
	for _, path := range d.Facts.Credentials {
		req.Wants = append(req.Wants, sandbox.Want{What: "a credential in " + p.Agent + "'s settings", Path: path})
	}
	for _, path := range d.Facts.Writes {
		req.Wants = append(req.Wants, sandbox.Want{What: "a path in " + p.Agent + "'s arguments", Path: path, Write: true})
	}
	if r := spec.Detail.Rehearsal; r != nil {
		req.AllowWrite = append(req.AllowWrite, r.Folder)
	}
	return req
}

// credentialFiles returns where a cloud provider's SDK will look, going by the
// variables that the session needs. They open a whole account to every tool, so
// only the user can allow them.
func credentialFiles(needs, env []string, home string) (wants []sandbox.Want) {
	for _, c := range []struct {
		need, inHome string
		files, keys  []string // variables that name a file, and that make any file needless
	}{
		{"AWS_*", ".aws", []string{"AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"},
			[]string{"AWS_ACCESS_KEY_ID", "AWS_BEARER_TOKEN_BEDROCK"}},
		{"GOOGLE_APPLICATION_CREDENTIALS", ".config/gcloud/application_default_credentials.json", []string{"GOOGLE_APPLICATION_CREDENTIALS"}, nil},
		{"AZURE_*", ".azure", []string{"AZURE_FEDERATED_TOKEN_FILE", "AZURE_CLIENT_CERTIFICATE_PATH"}, []string{"AZURE_CLIENT_SECRET", "ANTHROPIC_FOUNDRY_API_KEY"}},
	} {
		if !slices.Contains(needs, c.need) || slices.ContainsFunc(c.keys, func(name string) bool { return environ.Get(env, name) != "" }) {
			continue
		}
		var paths []string
		for _, name := range c.files {
			if path := environ.Get(env, name); filepath.IsAbs(path) {
				paths = append(paths, path)
			}
		}
		if len(paths) == 0 && home != "" {
			paths = []string{filepath.Join(home, c.inHome)}
		}
		for _, path := range paths {
			wants = append(wants, sandbox.Want{What: "the model provider's credential", Path: path})
		}
	}
	return wants
}
