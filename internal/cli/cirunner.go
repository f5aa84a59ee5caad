package cli

import (
	"context"
	"os"
	"slices"

	"github.com/agentrun/agentrun/internal/ci"
	"github.com/agentrun/agentrun/internal/cli/findings"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/spec"
	"github.com/agentrun/agentrun/preflight"
)

const (
	refusedOutside = "this project is not trusted, so its checks were not run; read .agentrun.toml, and then run `agentrun trust` or pass --allow-project-ci"
	refusedInside  = "the user did not approve these checks for this session, and that cannot be done from inside it; " +
		"the user can run `agentrun trust` outside it, or start the session with --allow-project-ci"
)

// checkRun is what a runner of the project's checks is wanted for.
type checkRun struct {
	names []string // all checks when empty
	// mayAsk lets a person at a terminal approve a project's checks.
	mayAsk bool
	// forTool is for run_ci, which in a session stays in the session's workspace.
	forTool bool
}

// needsMore reports whether the run could take a check that is not approved.
func (run checkRun) needsMore(approved []spec.Check) bool {
	return len(run.names) == 0 || slices.ContainsFunc(run.names, func(name string) bool {
		return !slices.ContainsFunc(approved, func(c spec.Check) bool { return c.Name == name })
	})
}

// openRunner returns the runner of the checks, inside the sandbox if the options ask for
// one. The caller calls release when it is done with the runner.
func openRunner(o *options.Options, run checkRun) (r ci.Runner, release func(), err error) {
	if outer, inside := session.Enclosing(); inside {
		return openRunnerInSession(o, run, outer.Client)
	}
	planned, err := planChecks(o, run)
	if err != nil {
		return r, nil, err
	}
	request := &planned.Spec
	r = ci.Runner{Checks: request.Checks, Workspace: planned.Place.Workspace, Env: planned.Environment.Passed, LogDir: logDir(planned.Place.State)}
	if request.Project.HasRefusedChecks && run.needsMore(request.Checks) {
		r.Refusal = refusedOutside
	} else if len(r.Checks) > 0 {
		findings.TellWithheld(planned, "agentrun --env-allow NAME ci")
	}
	return confine(r, planned)
}

func planChecks(o *options.Options, run checkRun) (*preflight.Plan, error) {
	request, c, err := o.Request(ci.Shell, nil)
	if err != nil {
		return nil, err
	}
	if run.mayAsk && run.needsMore(request.Checks) {
		options.ConfirmChecks(&request, c, "this once")
	}
	return preflight.ForChecks(request)
}

// confine puts a runner into the plan's sandbox, if that has one.
func confine(r ci.Runner, planned *preflight.Plan) (_ ci.Runner, release func(), err error) {
	report := preflight.Check(context.Background(), planned)
	findings.Print(report)
	if report.Err() != nil {
		return r, nil, diag.Exit(diag.ExitRefused)
	}
	if !planned.Confines() {
		return r, func() {}, nil
	}
	var log *journal.Writer
	if planned.Place.State != "" {
		log = journal.Open(planned.Place.State, "", r.Workspace)
	}
	r.NoProfile = planned.Sandbox.Policy.ConfinesFiles()
	r.Wrap, release, err = planned.Sandbox.Enforce(planned.Place.State, log)
	return r, release, err
}

// openRunnerInSession runs what the session was launched with, whatever the files say
// now, since the agent can edit those.
func openRunnerInSession(o *options.Options, run checkRun, client session.Client) (r ci.Runner, release func(), err error) {
	given, err := client.Checks()
	if err != nil {
		return r, nil, err
	}
	r = ci.Runner{
		Checks: given.Approved, Workspace: string(given.Workspace),
		Env: session.Strings[string](given.Env), LogDir: logDir(state.Dir(given.State)),
	}
	if !run.forTool || len(given.Approved) == 0 {
		r.Workspace = gitrepo.Root(".")
		approved, refused, err := checksIn(o, r.Workspace, given)
		if err != nil {
			return r, nil, err
		}
		r.Checks = approved
		if refused && run.needsMore(approved) {
			r.Refusal = refusedInside
		}
	}
	if given.Sandboxed {
		r.CreateLog = client.CreateLog
		r.NoProfile = true
	}
	if given.Sandboxed || !o.Given("sandbox") {
		return r, func() {}, nil
	}
	planned, err := planChecks(o, checkRun{})
	if err != nil {
		return r, nil, err
	}
	return confine(r, planned)
}

// checksIn returns the checks that a session may run in a workspace, and whether there are
// others. In another workspace than its own, such as a worktree, those are that one's
// checks, where they are the same as the session's.
func checksIn(o *options.Options, workspace string, given session.ApprovedChecks) (approved []spec.Check, refused bool, err error) {
	elsewhere := workspace != string(given.Workspace)
	if !elsewhere && len(given.Approved) > 0 {
		return given.Approved, given.Refused, nil
	}
	c, err := o.Config()
	if err != nil && elsewhere {
		return nil, false, err
	}
	if err != nil {
		return given.Approved, given.Refused, nil
	}
	approved, refused = options.ApprovedChecks(c)
	return approved, refused || (given.Refused && !elsewhere), nil
}

func logDir(dir state.Dir) string {
	if dir == "" {
		return os.TempDir()
	}
	_, _ = dir.Ensure(state.CILogs) // the runner reports a log that it cannot write
	return dir.Path(state.CILogs)
}
