package options

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/ci"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/plan"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/terminal"
)

func sessionCheck(c config.Check) session.Check {
	return session.Check{Name: c.Name, Command: c.Command, Glob: c.Glob, Timeout: c.Timeout}
}

// RunnerChecks returns a session's checks in the form in which package ci takes them.
func RunnerChecks(checks []session.Check) []ci.Check {
	converted := make([]ci.Check, len(checks))
	for i, c := range checks {
		converted[i] = ci.Check(c)
	}
	return converted
}

// ApprovedChecks returns the checks that may run without asking, and whether there are
// others. Inside a session those are the ones that the session was given: an agent can
// edit files, set variables and pass flags, so none of them counts there.
func ApprovedChecks(c *config.Config) (approved []session.Check, refused bool) {
	if len(c.Checks) == 0 {
		return nil, false
	}
	allowed := func(check config.Check) bool { return !check.Project || c.ProjectTrusted || c.AllowProjectCI }
	if outer, inside := session.Enclosing(); inside {
		given, _ := outer.Client.Checks()
		allowed = func(check config.Check) bool { return slices.Contains(given.Approved, sessionCheck(check)) }
	}
	for _, check := range c.Checks {
		if allowed(check) {
			approved = append(approved, sessionCheck(check))
		} else {
			refused = true
		}
	}
	return approved, refused
}

// ConfirmChecks shows the project's checks that may not run yet, and asks, if
// there is a person at a terminal to answer. scope completes "Allow them ...?".
func ConfirmChecks(request *plan.Request, c *config.Config, scope string) {
	if !request.ChecksRefused || !terminal.CanAsk(os.Stdin, os.Stderr) {
		return
	}
	if _, inside := session.Enclosing(); inside {
		return // the terminal may be one that the agent made
	}
	var all, projects []session.Check
	for _, check := range c.Checks {
		all = append(all, sessionCheck(check))
		if check.Project {
			projects = append(projects, sessionCheck(check))
		}
	}
	fmt.Fprintf(os.Stderr, "agentrun: %s is not trusted, and declares these checks:\n%s\n",
		redact.Printable(c.ProjectFile), strings.TrimRight(ci.Describe(RunnerChecks(projects)), "\n"))
	if voice.Confirm("Allow them " + scope + "? (`agentrun trust` ends the question)") {
		request.Checks = all
		request.ChecksRefused = false
	}
}
