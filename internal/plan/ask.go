package plan

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/agent/probe"
	"github.com/agentrun/agentrun/internal/diag"
)

// Ask returns the output of a short management command of the request's agent.
// It is cached for as long as the binary is the same.
func Ask(ctx context.Context, request Request, args ...string) (string, error) {
	request.Args = nil
	place, program, err := Locate(request)
	if err != nil {
		return "", err
	}
	if program.Missing != nil {
		return "", program.Missing
	}
	env := environment(&request, place, newVariableRules(&request, program))
	return newProber(place, program, env.Passed).Ask(ctx, "", args...)
}

func newProber(place Place, program Program, env []string) *probe.Prober {
	return &probe.Prober{
		Binary: program.Binary, Dir: place.Dir, State: place.State,
		Env: func(args []string) []string { return program.withTrail(env, args) },
	}
}

// asker returns the function by which composing asks the agent what it supports. Each
// question is put once, so that every session of a plan is composed alike.
func asker(ctx context.Context, prober *probe.Prober, doomed bool) func(args ...string) string {
	var mu sync.Mutex
	answers := map[string]string{}
	return func(args ...string) string {
		mu.Lock()
		defer mu.Unlock()
		question := strings.Join(args, "\x00")
		if _, asked := answers[question]; !asked && !doomed {
			answers[question], _ = prober.Ask(ctx, "", args...)
		}
		return answers[question]
	}
}

// isDoomed reports whether what has been found so far will stop the launch. The agent
// is then not started just to ask it something.
func (p *Plan) isDoomed() bool {
	nowhere := p.Place.Dir == "" || p.Place.FolderBase == ""
	if (nowhere && !p.Request.Skips(diag.CheckSession)) || (p.Sandbox != nil && len(p.Sandbox.Problems) > 0) {
		return true
	}
	return slices.ContainsFunc(p.Facts.Problems, func(problem diag.Problem) bool {
		return problem.Level == diag.Error && !p.Request.Skips(problem.Check)
	})
}
