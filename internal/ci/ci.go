// Package ci runs a project's declared checks and reports on them to people,
// programs and models. It never edits, fixes or retries.
//
// Whether the checks may run at all is the caller's decision: see Runner.Refusal.
package ci

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/launcher/spec"
)

// Check is one declared check.
type Check = spec.Check

// Runner runs the checks of one workspace.
type Runner struct {
	Checks    []Check  `json:"checks"`
	Workspace string   `json:"workspace"`
	Env       []string `json:"env"`     // of the checks and of git; this process's when nil
	LogDir    string   `json:"log_dir"` // made if need be; gets one file for each check that runs
	Jobs      int      `json:"jobs"`    // checks at a time; 1 when less

	// AfterProfile is shell text that runs between the user's profile and each check.
	AfterProfile string `json:"after_profile,omitempty"`

	// For a sandbox, which can neither write LogDir nor read the shell's start-up
	// files: CreateLog stands in for os.CreateTemp there, and NoProfile skips them.
	CreateLog func(pattern string) (*os.File, error) `json:"-"`
	NoProfile bool                                   `json:"no_profile,omitempty"`
	// Shell, if not empty, is the path of the bash that runs the checks, and git too.
	Shell string `json:"-"`
	// AlsoChanged, if not nil, lists files that count as changed whatever git says. After an error, all checks run.
	AlsoChanged func() ([]string, error) `json:"-"`
	// Wrap puts the checks, and git, into a sandbox; nil for none.
	Wrap proc.Wrapper `json:"-"`

	// Refusal, if not empty, says why the checks may not run and how to allow
	// them. Every run then ends in Unconfirmed, with this message.
	Refusal string `json:"refusal,omitempty"`
}

// Event says that a check has started or has its result.
type Event struct {
	Index, Total int // its place among the checks of this run
	Name         string
	Result       *Result // nil at the start
}

// Run runs the named checks, or with no name all that the changed files call
// for, and reports in declared order. When ctx ends, so do the running checks,
// and they and the waiting ones fail. observe may be nil; it is called for one
// event at a time.
func (r Runner) Run(ctx context.Context, names []string, observe func(Event)) Report {
	checks, stopped := r.choose(names)
	if stopped != nil {
		return *stopped
	}
	var mu sync.Mutex
	tell := func(i int, result *Result) {
		mu.Lock()
		defer mu.Unlock()
		if observe != nil {
			observe(Event{i, len(checks), checks[i].Name, result})
		}
	}
	changed := sync.OnceValues(func() ([]string, error) { return r.changedFiles(ctx) })
	results := make([]Result, len(checks))
	// All skips are settled first, since a check may change files.
	for i, check := range checks {
		if len(names) == 0 && len(patterns(check.Glob)) > 0 {
			if files, err := changed(); err == nil && !touches(check.Glob, files) {
				results[i] = Result{Name: check.Name, Passed: true, Skipped: true, Cause: "no changed file matches " + line(check.Glob)}
			}
		}
	}
	slots := make(chan struct{}, min(max(r.Jobs, 1), len(checks)))
	var running sync.WaitGroup
	for i, check := range checks {
		if results[i].Skipped {
			tell(i, &results[i])
			continue
		}
		slots <- struct{}{}
		tell(i, nil)
		running.Go(func() {
			results[i] = r.execute(ctx, check)
			tell(i, &results[i])
			<-slots
		})
	}
	running.Wait()
	return newReport(results)
}

// choose returns the checks that names ask for, or the report that says why none runs.
func (r Runner) choose(names []string) ([]Check, *Report) {
	if r.Refusal != "" {
		return nil, refuse(Unconfirmed, r.Refusal)
	}
	for _, name := range names {
		if !slices.ContainsFunc(r.Checks, func(c Check) bool { return c.Name == name }) {
			return nil, refuse(UnknownCheck, fmt.Sprintf(`there is no check "%s"; %s`, label(name), r.listing()))
		}
	}
	if len(r.Checks) == 0 {
		return nil, &Report{OK: true, Passed: true, ErrorType: NoChecks, Message: r.listing(), Checks: []Result{}}
	}
	return slices.DeleteFunc(slices.Clone(r.Checks), func(c Check) bool {
		return len(names) > 0 && !slices.Contains(names, c.Name)
	}), nil
}

// listing names the checks, in at most about 4 KiB.
func (r Runner) listing() string {
	if len(r.Checks) == 0 {
		return "no checks are configured: declare them as [[ci]] entries in .agentrun.toml"
	}
	var names []string
	size := 0
	for i, check := range r.Checks {
		if size > 4<<10 {
			names = append(names, fmt.Sprintf("and %d more", len(r.Checks)-i))
			break
		}
		names = append(names, label(check.Name))
		size += len(names[i]) + len(", ")
	}
	return "the checks are: " + strings.Join(names, ", ")
}
