package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/ci"
	"github.com/agentrun/agentrun/internal/cli/findings"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/version"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/spec"
	"github.com/agentrun/agentrun/preflight"
)

func ciCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "ci", Before: inWorkspace, Usage: "run the project's checks", ArgsUsage: "[--json] [--jobs N] [--allow-project-ci] [NAME...]",
		Flags:       append(o.Flags(false), jsonFlag(), &cli.IntFlag{Name: "jobs", Aliases: []string{"j"}, Value: 1, Usage: "run up to `N` checks side by side"}),
		Description: "Exits 0 if the checks passed, 1 if one failed, and 125 if they were refused.\n\nExamples:\n  agentrun ci\n  agentrun ci --json test",
		Action:      withOptions(o, runChecks),
	}
}

func runChecks(c *cli.Context, o *options.Options) error {
	names, err := checkNames(c)
	if err != nil {
		return err
	}
	if c.Int("jobs") < 1 {
		return options.Misuse(c, "--jobs must be 1 or more")
	}
	proc.SetTitle("ci")
	runner, release, err := openRunner(o, checkRun{names: names, mayAsk: true})
	if err != nil {
		return err
	}
	defer release()
	runner.Jobs = c.Int("jobs")
	ctx, _ := interruptible() // an interrupted check is a failed one
	if c.Bool("json") {
		report := runner.Run(ctx, names, nil)
		_, err = os.Stdout.Write(report.JSON())
		return cmp.Or(err, error(diag.Exit(report.ExitCode())))
	}
	display := ci.NewDisplay(os.Stdout)
	report := runner.Run(ctx, names, display.Observe)
	display.Finish(report)
	if report.ErrorType == ci.NoChecks {
		voice.Say("%s: %s", report.ErrorType, report.Message)
	} else if report.ErrorType != "" {
		voice.Fail(errors.New(string(report.ErrorType) + ": " + report.Message))
	}
	return diag.Exit(report.ExitCode())
}

// checkNames returns the operands, and applies the options among them, which
// the parser leaves alone once it has met a name.
func checkNames(c *cli.Context) (names []string, err error) {
	flags := words.Only(c.Command.Flags, "json", "jobs", "allow-project-ci")
	for rest := c.Args().Slice(); len(rest) > 0; {
		var w words.Word
		w, rest = words.Next(flags, rest)
		switch {
		case w.Kind == words.Operand:
			names = append(names, w.Text)
		case w.Flag == nil:
			return nil, options.Misuse(c, "unexpected option %s among the names of checks", w.Text)
		default:
			if err := w.Apply(c); err != nil {
				return nil, options.Misuse(c, "%q is no value for --%s", w.Value, w.Flag.Names()[0])
			}
		}
	}
	return names, nil
}

func mcpCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "mcp", Usage: "serve the run_ci tool over stdio; a session starts this itself", Flags: o.Flags(false),
		Action: taking(0, withOptions(o, serveChecks)),
	}
}

func serveChecks(c *cli.Context, o *options.Options) error {
	proc.SetTitle("mcp")
	runner, release, err := openRunner(o, checkRun{forTool: true})
	if err != nil {
		return err
	}
	defer release()
	ctx, finish := interruptible()
	return finish(ci.Serve(ctx, runner, version.String(), os.Stdin, os.Stdout))
}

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
	r = ci.Runner{Checks: request.Checks, Workspace: planned.Workspace, Env: planned.Passed, LogDir: logDir(planned.State)}
	r.AfterProfile = planned.WithholdingScript()
	if request.Project.HasRefusedChecks && run.needsMore(request.Checks) {
		r.Refusal = refusedOutside
	} else if len(r.Checks) > 0 {
		findings.TellWithheld(findings.UntoldWithheld(planned), "agentrun --env-allow NAME ci")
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
	if planned.State != "" {
		log = journal.Open(planned.State, "", r.Workspace)
	}
	r.NoProfile = planned.Sandbox.Policy.ConfinesFiles()
	r.Wrap, release, err = planned.Sandbox.Enforce(log, func(message string) { voice.Warn("%s", message) })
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
		Env: session.Strings[string](given.Env), AfterProfile: given.Withholding, LogDir: logDir(state.Dir(given.State)),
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
	if run.forTool { // a command of the agent's has come through that shell already
		r.Shell = string(given.Shell)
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
