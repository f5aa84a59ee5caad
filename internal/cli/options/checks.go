package options

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/ci"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/launcher/spec"
)

// ApprovedChecks returns the checks that may run without asking, and whether there are
// others. Inside a session those are the ones that the session was given: an agent can
// edit files, set variables and pass flags, so none of them counts there.
func ApprovedChecks(c *config.Config) (approved []spec.Check, refused bool) {
	if len(c.Declared) == 0 {
		return nil, false
	}
	allowed := func(check config.Check) bool { return !check.Project || c.ProjectTrusted || c.AllowProjectCI }
	if outer, inside := session.Enclosing(); inside {
		given, _ := outer.Client.Checks()
		allowed = func(check config.Check) bool { return slices.Contains(given.Approved, check.Check) }
	}
	for _, check := range c.Declared {
		if allowed(check) {
			approved = append(approved, check.Check)
		} else {
			refused = true
		}
	}
	return approved, refused
}

// ConfirmChecks shows the project's checks that may not run yet, and asks, if
// there is a person at a terminal to answer. scope completes "Allow them ...?".
func ConfirmChecks(request *spec.Spec, c *config.Config, scope string) {
	if !request.Project.HasRefusedChecks || !terminal.CanAsk(os.Stdin, os.Stderr) {
		return
	}
	if _, inside := session.Enclosing(); inside {
		return // the terminal may be one that the agent made
	}
	var all, projects []spec.Check
	for _, check := range c.Declared {
		all = append(all, check.Check)
		if check.Project {
			projects = append(projects, check.Check)
		}
	}
	fmt.Fprintf(os.Stderr, "agentrun: %s is not trusted, and declares these checks:\n%s\n",
		redact.Printable(c.Project.File), strings.TrimRight(ci.Describe(projects), "\n"))
	if voice.Confirm("Allow them " + scope + "? (`agentrun trust` ends the question)") {
		request.Checks = all
		request.Project.HasRefusedChecks = false
	}
}
