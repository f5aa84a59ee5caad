package preflight

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
	"github.com/agentrun/agentrun/internal/sandbox/secret"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

// secrets is what became of the secrets that a request asks for.
type secrets struct {
	list []secret.Secret
	// faults forbid the launch.
	faults []diag.Problem
	// userEnv is the caller's environment, with the real values.
	userEnv []string
}

// takeSecrets gets each secret's value, and rewrites request to have stand-ins in their places.
// So no later step of planning can pass a value on.
func takeSecrets(ctx context.Context, request *spec.Spec, g Guard, program agent.Agent) secrets {
	s := secrets{userEnv: request.Env}
	if len(request.Secrets) == 0 {
		return s
	}
	request.EnvAllow = slices.Clone(request.EnvAllow)
	for _, asked := range request.Secrets {
		if g.OuterSandboxed { // what there is here is the enclosing session's stand-in, and its proxy serves this one too
			request.EnvAllow = append(request.EnvAllow, asked.Name)
			continue
		}
		request.Env = environ.Without(request.Env, asked.Name)
		if request.Sandbox == mode.SandboxOff || request.Rehearsal != nil || isAnotherAgentsKey(asked, program) {
			continue
		}
		taken, fault := takeSecret(ctx, asked, s.userEnv)
		if fault != nil {
			s.faults = append(s.faults, *fault)
			continue
		}
		s.list = append(s.list, taken)
		request.Env = environ.With(request.Env, taken.Name+"="+taken.StandIn)
		request.EnvAllow = append(request.EnvAllow, taken.Name)
	}
	request.Env = s.disguise(request.Env)
	request.SetEnv = s.disguise(request.SetEnv)
	request.Args = s.disguise(request.Args)
	return s
}

// isAnotherAgentsKey reports whether a file's entry is for an agent other than the program. One file serves all launches.
func isAnotherAgentsKey(asked spec.Secret, program agent.Agent) bool {
	return asked.FromFile && len(asked.Hosts) == 0 && slices.ContainsFunc(registry.All(), func(a agent.Agent) bool {
		return a != program && slices.Contains(a.Variables(nil, nil).APIKeys, asked.Name)
	})
}

func takeSecret(ctx context.Context, asked spec.Secret, env []string) (_ secret.Secret, fault *diag.Problem) {
	s := secret.Secret{Name: asked.Name, Hosts: asked.Hosts, IsModelKey: len(asked.Hosts) == 0}
	fix := "export it, or give its [[secret]] a command that prints it"
	if s.IsModelKey {
		fix += "; " + noSubscriptions
	}
	var err error
	if asked.Command == nil {
		s.Value = strings.TrimSpace(environ.Get(env, asked.Name))
		if err = secret.Check(s.Value); err != nil {
			err = fmt.Errorf("the variable of that name %w", err)
		}
	} else {
		home, _ := state.Home(environ.Getter(env))
		s.Source = &secret.Source{Argv: asked.Command, Env: environ.Without(env, TicketVariable), Dir: cmp.Or(home, "/")}
		s.Value, err = s.Source.Fetch(ctx)
		fix = "it runs in your home folder, and must print the value alone"
		if failure, ok := errors.AsType[secret.Failure](err); ok && failure.LastWords != "" {
			err = fmt.Errorf("%w: %s", err, failure.LastWords)
		}
	}
	if err != nil {
		return s, &diag.Problem{Message: fmt.Sprintf("the secret %s has no value to use: %v", redact.String(asked.Name), err), Fix: fix}
	}
	s.StandIn = secret.StandIn(s.Name, s.Value)
	return s, nil
}

const noSubscriptions = "a subscription login cannot be kept from the agent, only an API key"

func (s *secrets) disguise(texts []string) []string {
	texts = slices.Clone(texts)
	for i, text := range texts {
		texts[i] = secret.Disguise(text, s.list)
	}
	return texts
}

// bindModelKeys gives the model's endpoint to the secrets that have no host. The agent is nil for another program.
func (s *secrets) bindModelKeys(v agentReading, env []string) {
	var bound []secret.Secret
	for _, one := range s.list {
		if one.IsModelKey {
			host, err := v.hostForKey(one.Name, env)
			if err != nil {
				fix := "name its hosts, as in --secret " + one.Name + "@example.com; " + noSubscriptions
				s.faults = append(s.faults, diag.Problem{Message: fmt.Sprintf("--secret %s has no host, and %v", one.Name, err), Fix: fix})
				continue
			}
			one.Hosts = []string{host}
		}
		bound = append(bound, one)
	}
	s.list = bound
}

// hostForKey returns the host and port of the model, if a variable holds the agent's API key for it.
func (v agentReading) hostForKey(name string, env []string) (string, error) {
	if v.setup == nil {
		return "", errors.New("only an agent has a model whose endpoint could stand for one")
	}
	if keys := v.setup.KeyVariables(); !slices.Contains(keys, name) {
		return "", fmt.Errorf("is not %s's API key, which is in %s", v.agent.Name(), cmp.Or(strings.Join(keys, " or "), "no variable"))
	}
	endpoint := v.setup.Endpoints(env)[0]
	u, err := url.Parse(endpoint)
	if err != nil {
		return "", errors.New("the model's endpoint is not a URL")
	}
	host, port, err := proxy.HostPort(u)
	switch {
	case err != nil:
		return "", fmt.Errorf("the model's endpoint cannot stand for one: %w", err)
	case u.Scheme != "https" && len(proxy.LocalAddrs(host)) == 0:
		return "", errors.New("the model's endpoint is plain HTTP, which gets a secret only on loopback")
	}
	return proxy.JoinHostPort(host, port), nil
}
