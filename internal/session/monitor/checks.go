package monitor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/ci"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// afterChecks is the prompt of a run that follows a failed check, ahead of the report.
const afterChecks = "When you stopped, agentrun ran the project's checks, and not all of them pass. Find the cause and fix it. " +
	"Do not weaken, skip or delete a test or a check to make it pass; if you cannot fix the cause, say so. " +
	"Then give your final answer for the whole task again, since it replaces your earlier one.\n\n"

// shownLines is how much of a failed check's output the user is shown.
const shownLines = 8

// errRunAll has a runner of checks pass over their globs.
var errRunAll = errors.New("the changed files do not say which checks to run")

// approvedChecks returns the project's checks, and how the session runs them. A check runs
// what the agent has written, so in a sandbox it gets no more than the agent's commands do.
func (m *monitor) approvedChecks() session.ApprovedChecks {
	order := m.order
	env := m.confinedEnv()
	checks := session.ApprovedChecks{
		Approved: order.Spec.Checks, Refused: order.Spec.Project.HasRefusedChecks, Withholding: order.Withholding,
		Workspace: session.Text(order.Workspace), State: session.Text(order.State), Sandboxed: order.InOuterSandbox,
	}
	if m.box != nil {
		policy := m.box.Policy()
		env = environ.Without(env, policy.Tools.Keys...)
		checks.Sandboxed = checks.Sandboxed || policy.ConfinesFiles()
		checks.Shell = session.Text(policy.ToolShells()[ci.Shell])
	}
	checks.Env = session.Strings[session.Text](env)
	return checks
}

// createCheckLog makes a file among the logs of checks, where the session can read it. box may be nil.
func createCheckLog(dir state.Dir, box *confinement, pattern string) (*os.File, error) {
	folder := []string{state.CILogs}
	if box != nil {
		folder = box.logs
	}
	path, err := dir.Ensure(folder...)
	if err != nil {
		return nil, err
	}
	return os.CreateTemp(path, pattern) // refuses a pattern with a separator
}

// runChecks runs the required checks. It returns the prompt with which the agent goes on; "" if it does not.
func (r *runs) runChecks(ctx context.Context) (prompt string) {
	r.doing = "its checks ran"
	runner := r.checkRunner(ctx, r.tracker.BeginChecking())
	report := runner.Run(ctx, nil, nil)
	hasRun := slices.ContainsFunc(report.Checks, func(result ci.Result) bool { return !result.Skipped })
	if !hasRun { // skips alone are no pass
		runner.AlsoChanged = func() ([]string, error) { return nil, errRunAll }
		report = runner.Run(ctx, nil, nil)
	}
	if ctx.Err() != nil {
		return "" // a check that was interrupted says nothing of the work
	}
	verdict, failed := r.verdictOn(report)
	r.failed = failed
	r.tracker.SetVerdict(verdict)
	if len(failed) == 0 {
		r.account.Log(journal.Event{Kind: journal.KindChecks, Detail: report.Message})
		r.closingLines = []string{"checks: " + report.Message}
		return ""
	}
	const longestList = 200
	failure := "failed the check " + failed[0]
	if len(failed) > 1 {
		failure = "failed the checks " + strings.Join(failed, ", ")
	}
	failure = redact.Clip(failure, longestList)
	r.account.Log(journal.Event{Kind: journal.KindChecks, Detail: failure + "; " + report.Message})

	allowed := r.order.Spec.RequireChecks.Turns
	obstacle := r.whyNoResumption()
	if r.moreTurns < allowed && obstacle == "" {
		r.moreTurns++
		r.limits = limitsInARow{}
		r.tracker.SetVerdict(history.Verdict{Result: history.NotRun, MoreTurns: r.moreTurns, Checks: []history.Check{}})
		r.say(ctx, "the work %s; %s gets the report, and turn %d of %d to fix that", failure, r.agent.Name(), r.moreTurns, allowed)
		return afterChecks + report.ForModel()
	}
	r.account.update(func(o *session.Outcome) { o.FailedChecks = failed })
	r.ending = failure
	if r.moreTurns > 0 {
		r.ending += fmt.Sprintf(" after %d more turn(s)", r.moreTurns)
	}
	if r.moreTurns < allowed {
		r.ending += fmt.Sprintf(", and %s cannot be resumed, since %s", r.agent.Name(), obstacle)
	}
	r.closingLines = append(failureLines(verdict), fmt.Sprintf("the work %s; see `agentrun report %s`", r.ending, r.order.ID))
	return ""
}

// checkRunner returns the runner of the checks in a work tree.
func (r *runs) checkRunner(ctx context.Context, tree string) ci.Runner {
	env := session.Strings[string](r.checks.Env)
	runner := ci.Runner{
		Checks: slices.Clone(r.checks.Approved), Workspace: tree, Env: env, NoProfile: r.checks.Sandboxed, Wrap: r.child.underShield,
		Shell:        environ.LookPath(environ.Get(env, "PATH"), ci.Shell),
		CreateLog:    func(pattern string) (*os.File, error) { return createCheckLog(r.order.State, r.box, pattern) },
		AfterProfile: r.checks.Withholding,
	}
	// git does not list what the agent has committed to the trunk.
	runner.AlsoChanged = func() ([]string, error) {
		files, err := r.tracker.ChangedFiles(ctx, tree)
		if err == nil && len(files) == 0 { // it may have been asked to fix a check, and have done nothing
			err = errRunAll
		}
		return files, err
	}
	if r.box != nil {
		runner.Wrap = r.box.Run
	}
	for i, check := range runner.Checks {
		if slices.Contains(r.failed, check.Name) { // only a pass clears a failure, and a skip does not
			runner.Checks[i].Glob = ""
		}
	}
	return runner
}

// verdictOn returns the record of a run of all checks, and the names of those that failed.
func (r *runs) verdictOn(report ci.Report) (verdict history.Verdict, failed []string) {
	verdict = history.Verdict{Result: history.Passed, MoreTurns: r.moreTurns, Checks: []history.Check{}}
	for i, result := range report.Checks {
		verdict.Checks = append(verdict.Checks, history.Check{
			Name: result.Name, Command: redact.String(r.checks.Approved[i].Command), Passed: result.Passed, Skipped: result.Skipped,
			ExitCode: result.ExitCode, Summary: result.String(), LastLines: result.LastLines(shownLines), Log: result.Log,
		})
		if !result.Passed {
			verdict.Result = history.Failed
			failed = append(failed, result.Name)
		}
	}
	return verdict, failed
}

// failureLines shows the first few checks that failed. In a container, nobody may get to see their logs.
func failureLines(verdict history.Verdict) (lines []string) {
	const enough = 3 * shownLines
	for _, check := range verdict.Checks {
		if check.Passed || len(lines) > enough {
			continue
		}
		lines = append(lines, check.Summary)
		for _, line := range check.LastLines {
			lines = append(lines, "  | "+line)
		}
	}
	return lines
}
