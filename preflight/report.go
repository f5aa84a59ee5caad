package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/go-multierror"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/detail"
)

// Level is how much a finding matters.
type Level string

// The levels. Only an Error stops a launch, and a launch does not show a Note.
const (
	Error   Level = agent.Error
	Warning Level = agent.Warning
	Note    Level = agent.Note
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
	place := f.Path
	for _, n := range []int{f.Line, f.Column} {
		if n > 0 && place != "" {
			place += fmt.Sprint(":", n)
		}
	}
	return strings.TrimPrefix(place+": "+f.Message, ": ")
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
			code = max(code, f.code, 125)
		}
	}
	return code
}

// check is one check. Besides what run finds, it reports the problems that
// planning filed under its name.
type check struct {
	name string
	run  func(*run) []Finding
}

// run is one pass over a plan.
type run struct {
	*Plan
	ctx context.Context
	// failed says that an earlier check has stopped the launch, so that the
	// agent is not started just to ask it something.
	failed bool
}

func checks() []check {
	return []check{
		{"binary", checkBinary},
		{agent.CheckArgMax, checkArgMax},
		{agent.CheckConfig, nil},
		{agent.CheckEnvironment, nil},
		{agent.CheckConfigDir, nil},
		{agent.CheckMCPConfig, checkServers(agent.CheckMCPConfig)},
		{agent.CheckMCPWalkup, checkServers(agent.CheckMCPWalkup)},
		{"mcp", checkMCPPolicy},
		{"output-cap", checkOutputCap},
		{agent.CheckAuth, checkAuth},
		{agent.CheckSession, checkSupervision},
		{"contamination", nil},
		{"shield", nil},
		{agent.CheckSandbox, nil},
		{agent.CheckContainer, checkContainer},
		{agent.CheckGuard, checkGuard},
	}
}

// Names returns the names of the checks, in the order in which they run.
func Names() []string {
	var names []string
	for _, c := range checks() {
		names = append(names, c.name)
	}
	return names
}

// Check runs every check on the plan. The errors of the checks named in skip
// become warnings. It may start the agent briefly, to ask it about its hooks.
func Check(ctx context.Context, plan *Plan, skip ...string) Report {
	copied := *plan
	if copied.Detail == nil {
		copied.Detail = &detail.Plan{}
	}
	r, d := &run{Plan: &copied, ctx: ctx}, copied.Detail
	report := Report{Findings: []Finding{}}
	var skipped []string
	for _, c := range checks() {
		// A session inside a guarded one cannot have a weaker guard.
		skips := slices.Contains(skip, c.name) && (c.name != agent.CheckGuard || !d.Nested)
		// Nor does a sandbox start that is not the one asked for.
		skips = skips && !slices.ContainsFunc(d.Problems, func(p agent.Problem) bool {
			return c.name == agent.CheckSandbox && p.Check == c.name && p.Level == agent.Error
		})
		if skips {
			skipped = append(skipped, c.name)
		}
		add := func(findings ...Finding) {
			for _, f := range findings {
				if f.Check = c.name; f.Level == Error && skips {
					f.Level = Warning
				}
				r.failed = r.failed || f.Level == Error
				report.Findings = append(report.Findings, f)
			}
		}
		for _, p := range slices.Concat(d.Problems, d.Facts.Problems, d.Command.Problems) {
			if p.Check == c.name {
				add(Finding{Level: Level(p.Level), Message: p.Message, Path: p.Path, Line: p.Line, Column: p.Col, Fix: p.Fix})
			}
		}
		if c.run != nil {
			add(c.run(r)...)
		}
	}
	if message := "skipping preflight: no check can stop this launch"; len(skipped) > 0 {
		if len(skipped) < len(checks()) {
			message = "skipping " + strings.Join(skipped, ", ") + ": errors there will not stop this launch"
		}
		report.Findings = append(report.Findings, Finding{Check: "preflight", Level: Warning, Message: message})
	}
	return report
}
