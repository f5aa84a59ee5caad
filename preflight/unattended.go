package preflight

import (
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/session"
)

// isHeadlessTask reports whether an agent works, with nobody at a terminal, on a task of the user's own.
func (p *Plan) isHeadlessTask() bool {
	isOursToRun := p.Spec.Batch || p.Spec.Rehearsal != nil
	isConversation := p.Known != nil && !p.Management && !p.Hosting
	return isConversation && p.Facts.Headless && !isOursToRun
}

func (p *Plan) requiresChecks() bool { return p.Spec.RequireChecks.On && p.isHeadlessTask() }

// wantsResumption reports whether an option may have the agent started again.
func (p *Plan) wantsResumption() bool {
	mendsChecks := p.requiresChecks() && p.Spec.RequireChecks.Turns > 0
	return p.isHeadlessTask() && (p.Spec.MaxWait > 0 || mendsChecks)
}

// whyNoResumption names what keeps a headless agent from being started again; "" if nothing does.
func (p *Plan) whyNoResumption() string {
	if p.Facts.Converses {
		return "a program that converses with the agent"
	}
	return p.Command.Resumption.WhyNot
}

// finishing returns what the monitor does when the agent has exited.
func (p *Plan) finishing() session.Finishing {
	f := session.Finishing{NamesLimit: p.isHeadlessTask() && p.whyNoResumption() == "", RunsChecks: p.requiresChecks()}
	if p.wantsResumption() && p.whyNoResumption() == "" {
		f.Resumption = &p.Command.Resumption
		f.DropsOutput = p.Facts.DropsOutput
		f.SpoolIn = p.TempBase
	}
	return f
}

// checkRequiredChecks refuses a launch whose result no check could decide.
func checkRequiredChecks(r *run) []diag.Problem {
	required := r.Spec.RequireChecks
	switch {
	case !required.On, r.Management:
		return nil
	case !r.isHeadlessTask() && required.OnlyIfHeadless:
		return note("require_checks does nothing here: it is for an agent's headless run")
	case !r.isHeadlessTask():
		return found(diag.Error, "--require-checks is for an agent's headless run, and this is none", "leave it out, and run `agentrun ci` afterwards")
	case r.Spec.Project.HasRefusedChecks:
		return found(diag.Error, "--require-checks needs the project's checks, which may not run since it is not trusted",
			"read "+config.ProjectFileName+", and then run `agentrun trust` or pass --allow-project-ci")
	case len(r.Spec.Checks) == 0:
		return found(diag.Error, "--require-checks needs a check, and this project has none",
			"declare one as a [[ci]] entry in "+config.ProjectFileName+", or pass --require-checks=false")
	}
	return nil
}

// checkResumption warns of the options that need the agent to be started again, where it cannot be.
func checkResumption(r *run) (problems []diag.Problem) {
	if r.Spec.MaxWait > 0 && !r.isHeadlessTask() && !r.Management {
		return note("--max-wait does nothing here: it is for an agent's headless run")
	}
	why := r.whyNoResumption()
	if !r.wantsResumption() || why == "" {
		return nil
	}
	cannot := ": agentrun cannot resume the conversation of a launch with " + why
	if r.Spec.MaxWait > 0 {
		problems = found(diag.Warning, "--max-wait has no effect"+cannot, "")
	}
	if r.requiresChecks() && r.Spec.RequireChecks.Turns > 0 {
		problems = append(problems, found(diag.Warning, "a check that fails will end the session, with no more turns"+cannot, "")...)
	}
	return problems
}
