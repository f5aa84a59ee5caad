package preflight

import (
	"context"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"

	"github.com/agentrun/agentrun/internal/diag"
)

// check is one check: a name that users know, and the functions that find its problems.
type check struct {
	name    diag.Check
	finders []finder
}

// finder looks at one aspect of a plan. It leaves the Check of its problems unset.
type finder func(*run) []diag.Problem

// checks lists every check, in the order in which they run and report. Those that may
// start the agent come last, and do not if an earlier one has failed.
func checks() []check {
	return []check{
		{diag.CheckBinary, []finder{checkBinary}},
		{diag.CheckArgMax, []finder{fromAgent, checkArgMax}},
		{diag.CheckConfig, []finder{checkIgnoredKeys, checkHookTools, checkSystem, checkMisplacedOptions, checkBarredVariables, checkProjectsVariables, fromAgent}},
		{diag.CheckEnvironment, []finder{noteInherit, noteAddedVariables}},
		{diag.CheckConfigDir, []finder{checkEmptyConfigDir, fromAgent}},
		{diag.CheckMCPConfig, []finder{fromAgent, checkServers}},
		{diag.CheckMCPWalkup, []finder{fromAgent, checkServers}},
		{diag.CheckMCP, []finder{checkMCPPolicy}},
		{diag.CheckOutputCap, []finder{checkOutputCap}},
		{diag.CheckAuth, []finder{fromAgent, checkAuth}},
		{diag.CheckSession, []finder{checkPlace, checkSnapshots, checkNesting, checkDetaching, checkRequiredChecks, checkResumption, fromAgent, noteUnsupervised}},
		{diag.CheckContamination, []finder{checkContamination}},
		{diag.CheckShield, []finder{checkShield}},
		{diag.CheckSandbox, []finder{checkSandbox, checkResuming, fromAgent}},
		{diag.CheckContainer, []finder{fromAgent, checkContainer}},
		{diag.CheckGuard, []finder{noteTicket, noteVerified, fromAgent, checkGuard}},
	}
}

// Names returns the names of the checks, in the order in which they run.
func Names() []string {
	var names []string
	for _, c := range checks() {
		names = append(names, string(c.name))
	}
	return names
}

// run is one pass over a plan.
type run struct {
	*Plan
	ctx context.Context
	// current is the check that is running.
	current diag.Check
	// failed says that an error has stopped the launch already, so that the agent is
	// not started just to ask it something.
	failed bool
}

// applies reports whether a check has anything to say about this kind of plan.
func (r *run) applies(name diag.Check) bool {
	aboutTheProgram := name == diag.CheckBinary || name == diag.CheckArgMax
	switch {
	case r.ID == "": // built by hand
		return aboutTheProgram
	case r.checksOnly:
		return name == diag.CheckSandbox
	case r.Management:
		return aboutTheProgram || name == diag.CheckOutputCap || name == diag.CheckSession
	}
	return true
}

func (p *Plan) isAskedToSkip(name diag.Check) bool {
	return p.Spec.SkipPreflight || slices.Contains(p.Spec.SkipChecks, string(name))
}

// skips reports whether a check's errors are turned into warnings. A session inside a guarded
// one cannot have a weaker guard, and no sandbox starts but the one asked for.
func (r *run) skips(name diag.Check) bool {
	switch {
	case !r.isAskedToSkip(name), r.Management, r.checksOnly:
		return false
	case name == diag.CheckGuard:
		return !r.Guard.OuterGuarded
	case name == diag.CheckSandbox:
		return !slices.ContainsFunc(checkSandbox(r), func(p diag.Problem) bool { return p.Level == diag.Error })
	}
	return true
}

// Check runs every check on the plan. The errors of those that its Spec skips
// become warnings. It may start the agent briefly, to ask it about its hooks.
func Check(ctx context.Context, p *Plan) Report {
	r := &run{Plan: p, ctx: ctx}
	report := Report{Findings: []Finding{}}
	var skipped []string
	for _, c := range checks() {
		skips := r.skips(c.name)
		if skips {
			skipped = append(skipped, string(c.name))
		}
		if r.applies(c.name) {
			report.Findings = append(report.Findings, r.find(c, skips)...)
		}
	}
	if len(skipped) > 0 {
		report.Findings = append(report.Findings, Finding{Check: "preflight", Level: Warning, Message: skipNotice(skipped)})
	}
	return report
}

// find runs one check. With lenient, its errors are warnings.
func (r *run) find(c check, lenient bool) []Finding {
	r.current = c.name
	var findings []Finding
	for _, finder := range c.finders {
		for _, p := range finder(r) {
			if p.Level == diag.Error && lenient {
				p.Level = diag.Warning
			}
			r.failed = r.failed || p.Level == diag.Error
			findings = append(findings, Finding{
				Check: string(c.name), Level: p.Level, Message: p.Message, Path: p.Path, Line: p.Line, Column: p.Col, Fix: p.Fix, code: p.Code,
			})
		}
	}
	return findings
}

func skipNotice(skipped []string) string {
	if len(skipped) == len(checks()) {
		return "skipping preflight: no check can stop this launch"
	}
	return "skipping " + strings.Join(skipped, ", ") + ": errors there will not stop this launch"
}

// fromAgent returns what the agent's own package has found for the current check, in its
// arguments and files. Only that package knows them.
func fromAgent(r *run) []diag.Problem {
	all := slices.Concat(r.Facts.Problems, r.Command.Problems)
	return slices.DeleteFunc(all, func(p diag.Problem) bool { return p.Check != r.current })
}

// retry returns the command that starts this program with these options of agentrun's.
func (r *run) retry(options string) string { return diag.Retry(r.Agent, options) }

// found returns one problem that has no place.
func found(level diag.Level, message, fix string) []diag.Problem {
	return []diag.Problem{{Level: level, Message: message, Fix: fix}}
}

func note(message string) []diag.Problem { return found(diag.Note, message, "") }

// Level is how much a finding matters.
type Level = diag.Level

// The levels. Only an Error stops a launch, and a launch does not show a Note.
const (
	Error   = diag.Error
	Warning = diag.Warning
	Note    = diag.Note
)

// Finding is one thing that a check has to say. It never holds a variable's value.
type Finding struct {
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	Path    string `json:"path"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Fix     string `json:"fix"`

	code int // the exit code, if not the usual one
}

// Error gives the finding as path:line:column: message.
func (f Finding) Error() string {
	return (&diag.Problem{Message: f.Message, Path: f.Path, Line: f.Line, Col: f.Column}).Error()
}

// LowersProtection reports whether the finding is a warning that the guard,
// the shield, the sandbox or supervision itself does less than usual.
func (f Finding) LowersProtection() bool {
	protections := []diag.Check{diag.CheckSession, diag.CheckShield, diag.CheckSandbox, diag.CheckGuard}
	return f.Level == Warning && slices.Contains(protections, diag.Check(f.Check))
}

// Report is the findings of every check, in the order of the checks.
type Report struct {
	Findings []Finding
}

// Err returns a *multierror.Error of the findings that are errors; nil if there are none.
func (r Report) Err() error {
	var all *multierror.Error
	for _, f := range r.Findings {
		if f.Level == Error {
			all = multierror.Append(all, f)
		}
	}
	return all.ErrorOrNil()
}

// ExitCode is 0 if the launch may go on; 127 or 126 if the program is missing
// or cannot be executed; and otherwise 125.
func (r Report) ExitCode() int {
	code := 0
	for _, f := range r.Findings {
		if f.Level == Error {
			code = max(code, f.code, diag.ExitRefused)
		}
	}
	return code
}
