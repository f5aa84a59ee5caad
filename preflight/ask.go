package preflight

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/launcher/spec"
	"github.com/agentrun/agentrun/preflight/internal/probe"
)

// Ask returns the output of a short management command of the request's agent.
// It is cached for as long as the binary is the same.
func Ask(ctx context.Context, request spec.Spec, args ...string) (string, error) {
	request.Args = nil
	p, err := Begin(request)
	if err != nil {
		return "", err
	}
	if p.Missing != nil {
		return "", p.Missing
	}
	env := environment(&p.Spec, p.Place, newVariableRules(&p.Spec, p.Program))
	return newProber(p.Place, p.Program, env.Passed).Ask(ctx, "", args...)
}

func newProber(place Place, program Program, env []string) *probe.Prober {
	return &probe.Prober{
		Binary: program.path, Dir: place.Dir, State: place.State,
		Env: func(args []string) []string { return program.withTrail(env, args) },
	}
}

// asker returns the function by which composing asks the agent what it supports. Each
// question is put once, so that every session of a plan is composed alike.
func asker(ctx context.Context, prober *probe.Prober, willBeRefused bool) func(args ...string) string {
	var mu sync.Mutex
	answers := map[string]string{}
	return func(args ...string) string {
		mu.Lock()
		defer mu.Unlock()
		question := strings.Join(args, "\x00")
		if _, asked := answers[question]; !asked && !willBeRefused {
			answers[question], _ = prober.Ask(ctx, "", args...)
		}
		return answers[question]
	}
}

// willBeRefused reports whether what has been found so far will stop the launch. The agent
// is then not started just to ask it something.
func (p *Plan) willBeRefused() bool {
	hasNoPlace := p.Dir == "" || p.FolderBase == ""
	if hasNoPlace && !p.isAskedToSkip(diag.CheckSession) {
		return true
	}
	if p.anySandbox != nil && len(p.anySandbox.Problems) > 0 {
		return true
	}
	return slices.ContainsFunc(p.Facts.Problems, func(problem diag.Problem) bool {
		return problem.Level == diag.Error && !p.isAskedToSkip(problem.Check)
	})
}
