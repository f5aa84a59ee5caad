// Package preflight gathers the facts of a launch into a [Plan], and checks that plan before
// anything is spawned. It reports all that is wrong at once, each with its place and a fix.
//
// [Make] gathers, and judges nothing. It only reads, apart from running the user's commands that
// print secrets. [Check] judges. A Plan built by hand gets the checks that need no agent: binary
// and arg-max.
//
// Preflight knows the agents' files and flags as of the versions that it is
// tested with. It starts no MCP server and contacts no model service, so it
// cannot tell that a key has expired.
package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/launcher/spec"
	"github.com/agentrun/agentrun/preflight/internal/probe"
)

// Plan is exactly what one session will run, and the facts that were found on the way.
// It does not change once made, and is safe for concurrent use.
type Plan struct {
	// unsupervised says why work that a management command starts is beyond supervision; nil if it is not.
	unsupervised error
	// Agent is "claude" or "codex"; "" for any other program.
	Agent  string
	Binary string
	Argv   []string
	Env    []string
	// Servers are the MCP servers that will start, agentrun's own included.
	Servers []agent.Server

	// Spec is the request, resolved. It has a stand-in wherever the one that was given has the value of a secret.
	Spec spec.Spec
	Place
	Program
	Environment
	Guard Guard
	// Facts is what the agent's arguments and configuration say; empty for another program.
	Facts agent.Facts
	// Command is what the agent made of agentrun's additions; empty for another program.
	Command agent.Command
	// Sandbox is nil when it is off, or has no place to be in.
	Sandbox *sandbox.Plan
	// Prober runs short commands of the agent's; nil for another program.
	Prober *probe.Prober

	// ID is the session's; "" in a Plan that is built by hand.
	ID string
	// hook is the session's hook; nil if it has none.
	hook *agent.Hook
	// checksOnly says that the plan is for the project's checks, and has no program.
	checksOnly bool
	// terms are the sandbox's options, less the project's saved grants. resumesSandbox says that they are those of an earlier session.
	terms          sandbox.Terms
	resumesSandbox bool
	// anySandbox is Sandbox before it was given this session's folders.
	anySandbox *sandbox.Plan
	secrets    secrets
	setup      agent.Setup // nil for another program
	// ask returns the output of a short command of the agent's, or "".
	ask func(args ...string) string
}

// Folder returns the session's private folder; "" if there is no place for one.
func (p *Plan) Folder() string { return p.folder(p.ID) }

// Make plans a launch. The error is for a request that makes no sense. ctx bounds the
// questions that may be put to the agent.
func Make(ctx context.Context, request spec.Spec) (*Plan, error) {
	p, err := Begin(request)
	if err != nil {
		return nil, err
	}
	p.Complete(ctx)
	return p, nil
}

// Begin is the first part of [Make]. It settles the plan's ID, Spec, Place, Program and
// Guard, which is enough to start the session's monitor.
func Begin(request spec.Spec) (*Plan, error) {
	p, err := newPlan(request)
	if err != nil {
		return nil, err
	}
	p.Program, err = findProgram(&p.Spec, p.Place)
	if err != nil {
		return nil, err
	}
	if p.Known != nil {
		p.Agent = p.Known.Name()
	}
	if p.Management {
		p.Guard = askedGuard(&p.Spec)
		return p, nil
	}
	if err := p.addStoredTerms(); err != nil {
		return nil, err
	}
	p.Guard = settleGuard(&p.Spec, p.Place)
	return p, nil
}

// newPlan returns a plan that has only its ID, its Spec and its Place.
func newPlan(request spec.Spec) (*Plan, error) {
	request, err := request.Resolve()
	if err != nil {
		return nil, err
	}
	for _, name := range request.SkipChecks {
		if !slices.Contains(Names(), name) {
			return nil, fmt.Errorf("there is no check %q to skip; the checks are %s", name, strings.Join(Names(), ", "))
		}
	}
	place, err := findPlace(&request)
	if err != nil {
		return nil, err
	}
	return &Plan{ID: session.NewID(), Spec: request, Place: place, secrets: secrets{userEnv: request.Env}}, nil
}

// Complete is the rest of [Make], for a plan from [Begin].
func (p *Plan) Complete(ctx context.Context) {
	request := &p.Spec
	if p.Management {
		p.Environment = unfiltered(request)
		p.dispatch()
		p.compose()
		return
	}

	p.secrets = takeSecrets(ctx, request, p.Guard, p.Known)
	rules := newVariableRules(request, p.Program)
	needs := sandboxNeeds{program: p.path, isInSandbox: p.Guard.OuterSandboxed}
	reading := read(request, p.Place, p.Program, rules.getenv)
	p.setup = reading.setup
	p.Facts = reading.facts

	env := environment(request, p.Place, rules.needing(p.Facts.Needs))
	if p.Known != nil {
		needs.agents = append([]agentReading{reading}, otherAgents(request, reading, env.Passed)...)
	}
	p.secrets.bindModelKeys(reading, env.Passed)
	needs.secrets = p.secrets
	p.anySandbox = decideSandbox(request, p.Place, p.ID, needs, env.Passed)
	p.Environment = env.seenFrom(p.anySandbox)

	if p.Known != nil {
		p.Prober = newProber(p.Place, p.Program, env.Passed)
		p.ask = asker(ctx, p.Prober, p.willBeRefused())
	}
	p.compose()
}

// Another returns the plan of a further session, with an id and folders of its own.
func (p *Plan) Another() *Plan {
	another := *p
	another.ID = session.NewID()
	another.compose()
	return &another
}

// ForChecks plans no launch, but the environment and the sandbox in which the project's
// checks run. The request's Agent is the shell that runs them.
func ForChecks(request spec.Spec) (*Plan, error) {
	p, err := newPlan(request)
	if err != nil {
		return nil, err
	}
	shell := request.Agent
	p.checksOnly = true
	if err := p.addStoredTerms(); err != nil {
		return nil, err
	}
	p.Guard = settleGuard(&p.Spec, p.Place)
	p.secrets = takeSecrets(context.Background(), &p.Spec, p.Guard, nil)
	p.Environment = environment(&p.Spec, p.Place, newVariableRules(&p.Spec, Program{}))
	p.secrets.bindModelKeys(agentReading{}, p.Passed)
	needs := sandboxNeeds{program: shell, isInSandbox: p.Guard.OuterSandboxed, secrets: p.secrets}
	p.Sandbox = decideSandbox(&p.Spec, p.Place, p.ID, needs, p.Passed)
	return p, nil
}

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
