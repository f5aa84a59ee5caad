package preflight

import (
	"errors"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/launcher/mode"
)

// handoverFolder is where, in the state folder, the options of background sessions are kept.
const handoverFolder = "handover"

func (p *Plan) handover() agent.Handover {
	return agent.Handover{Helper: p.Helper, Options: p.Spec.Typed, Folder: p.State.Path(handoverFolder)}
}

// sessionHandover returns nil unless the session is a person's own, which nothing confines or encloses.
func (p *Plan) sessionHandover() *agent.Handover {
	isPersons := p.Spec.ExitsNext && !p.Facts.Headless && p.Spec.Rehearsal == nil
	if !isPersons || p.Spec.Sandbox != mode.SandboxOff || p.State == "" {
		return nil
	}
	if _, isInside := session.Enclosing(); isInside {
		return nil
	}
	return new(p.handover())
}

// dispatch has the work that a management command starts go through agentrun, or notes why it cannot.
func (p *Plan) dispatch() {
	dispatcher, canDispatch := p.Known.(agent.Dispatcher)
	switch {
	case p.Purpose == agent.Detaching:
		p.unsupervised = errors.New("they run in a shared daemon, another program or a cloud")
	case p.Purpose == agent.Dispatching && canDispatch:
		site := agent.Site{Args: p.Spec.Args, Dir: p.Dir, Getenv: p.Spec.Getenv}
		args, env, err := dispatcher.Dispatch(site, p.Version, p.handover())
		p.unsupervised = err
		if err == nil {
			p.Spec.Args = args
			p.Passed = environ.With(p.Passed, env...)
		}
	}
}

// checkDetaching is for a command that starts work which is no part of its own processes.
func checkDetaching(r *run) []diag.Problem {
	if r.Purpose != agent.Dispatching && r.Purpose != agent.Detaching {
		return nil
	}
	if r.Spec.Sandbox != mode.SandboxOff {
		return found(diag.Error, "this command starts sessions outside its own processes, where the sandbox that you have asked for cannot hold",
			"keep a sandboxed session in tmux; or, to do without the sandbox: "+r.retry("--sandbox=off")+" ...")
	}
	if r.unsupervised == nil {
		return nil
	}
	fix := ""
	if problem, ok := errors.AsType[*diag.Problem](r.unsupervised); ok {
		fix = problem.Fix
	}
	return found(diag.Warning, "sessions that this command starts are not supervised, and get your whole environment: "+r.unsupervised.Error(), fix)
}
