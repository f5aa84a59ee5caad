// Package plan turns a [Request] into a [Plan]: exactly what a launch will run, and the
// facts that were found on the way. It only reads, apart from running the user's commands that print
// secrets, and judges nothing: package preflight says what is wrong with a plan.
//
// Each step is a function that returns a value; [Begin] and [Outline.Complete] have their order.
package plan

import (
	"context"

	"github.com/agentrun/agentrun/envwhitelist/startup"
	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/probe"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/launcher/mode"
)

// Plan is a planned launch. It does not change once made, and is safe for concurrent use.
type Plan struct {
	// Request has a stand-in wherever the one that was given has the value of a secret.
	Request Request
	Place   Place
	Program Program
	Guard   Guard
	// Facts is what the agent's arguments and configuration say; empty for another program.
	Facts       agent.Facts
	Environment Environment
	// DoubtedVariables are the names and globs in the agent's settings that a sandboxed agent could have put there.
	DoubtedVariables []string
	// Sandbox is nil when it is off, or has no place to be in.
	Sandbox *sandbox.Plan
	// Prober runs short commands of the agent's; nil for another program.
	Prober *probe.Prober
	// First is the first session of the plan. [Plan.Another] gives each later one.
	First Session
	// ChecksOnly says that the plan is for the project's checks, and has no program.
	ChecksOnly bool

	secrets secrets
	setup   agent.Setup // nil for another program
	// ask returns the output of a short command of the agent's, or "".
	ask func(args ...string) string
}

// Outline is what the first steps of planning settle. It is enough to start the first session's monitor.
type Outline struct {
	Request Request
	Place   Place
	Program Program
	Guard   Guard
	// ID is the first session's.
	ID string
}

// Folder returns the first session's private folder; "" if there is no place for one.
func (o Outline) Folder() string { return o.Place.folder(o.ID) }

// Make plans a launch. The error is for a request that makes no sense. ctx bounds the
// questions that may be put to the agent.
func Make(ctx context.Context, request Request) (*Plan, error) {
	outline, err := Begin(request)
	if err != nil {
		return nil, err
	}
	return outline.Complete(ctx), nil
}

// Begin is the first part of [Make].
func Begin(request Request) (Outline, error) {
	place, program, err := Locate(request)
	if err != nil {
		return Outline{}, err
	}
	o := Outline{Request: request, Place: place, Program: program, ID: session.NewID()}
	if program.Management {
		o.Guard = Guard{Mode: request.Guard, Role: request.Role, Ticket: request.Ticket}
	} else {
		o.Guard = settleGuard(&request, place)
	}
	return o, nil
}

// Complete is the rest of [Make].
func (o Outline) Complete(ctx context.Context) *Plan {
	request := o.Request
	place := o.Place
	program := o.Program
	id := o.ID
	p := &Plan{Request: request, Place: place, Program: program, Guard: o.Guard, secrets: secrets{userEnv: request.Env}}
	if program.Management {
		p.Environment = unfiltered(&request)
		p.First = p.compose(id)
		return p
	}

	p.secrets = takeSecrets(ctx, &request, p.Guard, program.Agent)
	p.Request = request
	rules := newVariableRules(&request, program)
	reading := read(&request, place, program, rules.getenv)
	needs := sandboxNeeds{program: program.Binary, origins: originsFor(&request, place)}
	reading = vet(reading, needs.origins)
	p.setup = reading.setup
	p.Facts = reading.facts
	p.DoubtedVariables = reading.doubtedVariables
	env := environment(&request, place, rules.needing(p.Facts.Needs))
	if program.Agent != nil {
		reading.vouchForTheUsual(env.Passed)
		needs.agents = append([]vetted{reading}, guests(&request, reading, env.Passed)...)
	}
	p.secrets.bindModelKeys(reading, env.Passed)
	needs.secrets = p.secrets
	p.Sandbox = decideSandbox(&request, place, id, needs, env.Passed)
	p.Environment = env.seenFrom(p.Sandbox, startUpFiles(p.Facts, env.Passed))

	if program.Agent != nil {
		p.Prober = newProber(place, program, env.Passed)
		p.ask = asker(ctx, p.Prober, p.isDoomed())
	}
	p.First = p.compose(id)
	return p
}

// Another returns a further session of the plan, with an id and folders of its own.
func (p *Plan) Another() Session { return p.compose(session.NewID()) }

// ForChecks plans no launch, but the environment and the sandbox in which the project's
// checks run. The request's Program is the shell that runs them.
func ForChecks(request Request) (*Plan, error) {
	shell := request.Program
	place, err := findPlace(&request)
	if err != nil {
		return nil, err
	}
	p := &Plan{Request: request, Place: place, ChecksOnly: true}
	p.Guard = settleGuard(&request, place)
	p.secrets = takeSecrets(context.Background(), &request, p.Guard, nil)
	p.Request = request
	env := environment(&request, place, newVariableRules(&request, Program{}))
	p.secrets.bindModelKeys(vetted{}, env.Passed)
	needs := sandboxNeeds{program: shell, origins: originsFor(&request, place), secrets: p.secrets}
	p.Sandbox = decideSandbox(&request, place, session.NewID(), needs, env.Passed)
	p.Environment = env
	if request.Sandbox == mode.SandboxOff { // in a sandbox the shell reads no profile
		p.Environment = env.seenFrom(nil, startup.Files(shell, startup.Login, env.Passed))
	}
	return p, nil
}
