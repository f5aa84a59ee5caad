package preflight

import (
	"fmt"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
)

// checkPlace refuses a session that has nowhere to be.
func checkPlace(r *run) (problems []diag.Problem) {
	if r.Management {
		return nil
	}
	if r.FolderBase == "" {
		problems = found(diag.Error, "there is no writable folder for the session's socket", "point TMPDIR at one; in a container, mount a volume or a tmpfs")
	}
	if r.Dir == "" && r.Agent != "" {
		problems = append(problems, found(diag.Error, "the working directory has been deleted", "cd to one that exists")...)
	}
	return problems
}

func checkSnapshots(r *run) []diag.Problem {
	why := r.whyNoSnapshots()
	if why == "" {
		return nil
	}
	return found(diag.Warning, "no snapshots, so this session cannot be undone: "+why, "start in a project's folder")
}

// checkNesting warns of what a session inside another has asked for in vain.
func checkNesting(r *run) (problems []diag.Problem) {
	asked := &r.Spec
	granted := r.Guard
	cannot := func(what string) {
		problems = append(problems, found(diag.Warning, "this session is inside another, so it cannot "+what, "start it from outside any session")...)
	}
	// The default mode asks for nothing.
	if granted.Mode != asked.Guard && string(asked.Guard) != asked.Guard.Scale().Default {
		cannot("have a weaker guard than " + string(granted.Mode))
	}
	if granted.Role != asked.Role {
		cannot("be a reconciler")
	}
	if granted.Ticket != asked.Authorization {
		cannot("have the operator's authorisation")
	}
	return problems
}

// noteUnsupervised names whatever will run outside the session, or without the filter.
func noteUnsupervised(r *run) (problems []diag.Problem) {
	const outside = "outside agentrun's supervision"
	if r.Purpose == agent.Dispatching && r.unsupervised == nil {
		return note("this command talks to the agent's background service, each of whose sessions is started through agentrun")
	}
	if r.Management {
		return note("this is a management command: it, and any daemon or session that it starts, runs " + outside +
			", with the whole environment unfiltered and with none of agentrun's options")
	}
	if keep := r.Spec.Keep; len(keep) > 0 {
		problems = note("--keep: what matches " + strings.Join(keep, " or ") + " runs on after the session, " + outside)
	}
	if r.Facts.EndHooks && r.Facts.HasHooks && !r.Facts.NoTools {
		problems = append(problems, note("what a hook of yours detaches after the last tool call runs on after the session, "+outside)...)
	}
	for _, s := range r.Servers {
		var where string
		switch {
		case s.URL != "":
			where = "as a service of its own"
		case s.InContainer():
			where = "in a container"
		default:
			continue
		}
		message := fmt.Sprintf("the MCP server %q runs %s, %s", s.Name, where, outside)
		problems = append(problems, diag.Problem{Level: diag.Note, Path: s.Source, Line: s.Line, Message: message})
	}
	return problems
}

// checkOutputCap refuses a run whose answer is expected not to fit.
func checkOutputCap(r *run) []diag.Problem {
	request := &r.Spec
	if request.ExpectOutput <= request.MaxOutput {
		return nil
	}
	return []diag.Problem{{
		Level:   diag.Error,
		Message: fmt.Sprintf("--expect-output is %d bytes, and --max-output lets agentrun hold only %d for a slow reader", request.ExpectOutput, request.MaxOutput),
		Fix:     "raise --max-output: " + r.retry("--max-output SIZE"),
	}}
}
