package options

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/ci"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/detail"
	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/terminal"
	"github.com/agentrun/agentrun/launcher"
)

func sessionCheck(c config.Check) detail.Check {
	return detail.Check{Name: c.Name, Command: c.Command, Glob: c.Glob, Timeout: c.Timeout}
}

func runnerChecks(checks []detail.Check) []ci.Check {
	converted := make([]ci.Check, len(checks))
	for i, c := range checks {
		converted[i] = ci.Check(c)
	}
	return converted
}

// settleChecks finds the checks that may run without asking. Inside a session
// those are the ones that the session was given: an agent can edit files, set
// variables and pass flags, so none of them counts there.
func (o *Options) settleChecks(d *detail.Spec, c *config.Config) {
	if len(c.Checks) == 0 {
		return
	}
	allowed := func(check config.Check) bool { return !check.Project || c.ProjectTrusted || o.AllowProjectCI }
	if outer, inside := monitor.Enclosing(); inside {
		session, _ := outer.Client.Checks()
		allowed = func(check config.Check) bool { return slices.Contains(session.Approved, sessionCheck(check)) }
	}
	for _, check := range c.Checks {
		if allowed(check) {
			d.Checks = append(d.Checks, sessionCheck(check))
		} else {
			d.ChecksRefused = true
		}
	}
}

// ConfirmChecks shows the project's checks that may not run yet, and asks, if
// there is a person at a terminal to answer. scope completes "Allow them ...?".
func ConfirmChecks(d *detail.Spec, c *config.Config, scope string) {
	if !d.ChecksRefused || !terminal.CanAsk(os.Stdin, os.Stderr) {
		return
	}
	if _, inside := monitor.Enclosing(); inside {
		return // the terminal may be one that the agent made
	}
	var all, theirs []detail.Check
	for _, check := range c.Checks {
		if all = append(all, sessionCheck(check)); check.Project {
			theirs = append(theirs, sessionCheck(check))
		}
	}
	fmt.Fprintf(os.Stderr, "agentrun: %s is not trusted, and declares these checks:\n%s\nAllow them %s? (`agentrun trust` ends the question) [y/N] ",
		redact.Printable(c.ProjectFile), strings.TrimRight(ci.Describe(runnerChecks(theirs)), "\n"), scope)
	answer := make([]byte, 256)
	n, _ := os.Stdin.Read(answer)
	if word := strings.ToLower(strings.TrimSpace(string(answer[:n]))); word == "y" || word == "yes" {
		d.Checks, d.ChecksRefused = all, false
	}
}

const (
	refusedOutside = "this project is not trusted, so its checks were not run; read .agentrun.toml, and then run `agentrun trust` or pass --allow-project-ci"
	refusedInside  = "the user did not approve these checks for this session, and that cannot be done from inside it; " +
		"the user can run `agentrun trust` outside it, or start the session with --allow-project-ci"
)

// Runner returns the runner for `agentrun ci` with these names, or for the
// run_ci tool. With ask, a person at a terminal may approve a project's checks.
func (o *Options) Runner(names []string, ask bool) (ci.Runner, error) {
	outer, inside := monitor.Enclosing()
	if inside {
		return o.sessionRunner(outer.Client, names)
	}
	spec, c, err := o.Spec("bash", nil)
	if err != nil {
		return ci.Runner{}, err
	}
	if ask && needsMore(spec.Detail.Checks, names) {
		ConfirmChecks(spec.Detail, c, "this once")
	}
	// Only the environment is wanted. A sandbox's would name folders and a proxy that no session has made.
	spec.Plain, spec.Guard, spec.Sandbox, spec.Net = true, "off", "off", "open"
	spec.Detail.LoginShell = c.Sandbox == "off"
	l, err := launcher.Prepare(context.Background(), spec)
	if err != nil {
		return ci.Runner{}, err
	}
	dir, _ := state.Locate(os.Getenv)
	r := ci.Runner{Checks: runnerChecks(spec.Detail.Checks), Workspace: state.Workspace("."), Env: l.Plan.Env, LogDir: logDir(dir)}
	if spec.Detail.ChecksRefused && needsMore(spec.Detail.Checks, names) {
		r.Refusal = refusedOutside
	} else if len(r.Checks) > 0 {
		TellWithheld(l.Plan, "agentrun --env-allow NAME ci")
	}
	return r, nil
}

// sessionRunner runs what the session was launched with, whatever the files say
// now. In another workspace, such as a worktree, it runs that one's checks if
// they are the same.
func (o *Options) sessionRunner(client monitor.Client, names []string) (ci.Runner, error) {
	session, err := client.Checks()
	if err != nil {
		return ci.Runner{}, err
	}
	r := approvedRunner(session)
	r.Workspace = state.Workspace(".")
	approved, refused := session.Approved, session.Refused
	if elsewhere := r.Workspace != string(session.Workspace); elsewhere || len(approved) == 0 {
		c, err := o.Config()
		if err != nil && elsewhere {
			return ci.Runner{}, err
		}
		if err == nil {
			var d detail.Spec
			o.settleChecks(&d, c)
			approved, refused = d.Checks, d.ChecksRefused || (refused && !elsewhere)
			r.Checks = runnerChecks(approved)
		}
	}
	if refused && needsMore(approved, names) {
		r.Refusal = refusedInside
	}
	return r, nil
}

// needsMore reports whether a run of names could take a check that is not approved.
func needsMore(approved []detail.Check, names []string) bool {
	return len(names) == 0 || slices.ContainsFunc(names, func(name string) bool {
		return !slices.ContainsFunc(approved, func(c detail.Check) bool { return c.Name == name })
	})
}

func logDir(dir state.Dir) string {
	if dir == "" {
		return os.TempDir()
	}
	_, _ = dir.Ensure(state.CILogs) // the runner reports a log that it cannot write
	return dir.Path(state.CILogs)
}

// ToolRunner returns the runner behind run_ci. In a session it offers what was
// approved, in the session's workspace.
func (o *Options) ToolRunner() (ci.Runner, error) {
	if outer, inside := monitor.Enclosing(); inside {
		if session, err := outer.Client.Checks(); err != nil || len(session.Approved) > 0 {
			return approvedRunner(session), err
		}
	}
	return o.Runner(nil, false)
}

func approvedRunner(session monitor.Checks) ci.Runner {
	return ci.Runner{
		Checks: runnerChecks(session.Approved), Workspace: string(session.Workspace),
		Env: monitor.Strings[string](session.Env), LogDir: logDir(state.Dir(session.State)),
	}
}
