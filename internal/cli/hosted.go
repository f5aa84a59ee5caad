package cli

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/session"
)

// serviceStartTakes is more than an agent waits for its background service to answer.
const serviceStartTakes = time.Minute

// host starts a process that an agent starts from its own program. A background session becomes a launch like any other.
func host(name, program string, args []string) error {
	dispatcher, ok := registry.Named(name).(agent.Dispatcher)
	if !ok {
		return fmt.Errorf("%q has no background service", name)
	}
	hosted, err := dispatcher.Host(args, os.Environ())
	if err != nil {
		return err
	}
	enclosure, isInside := session.Enclosing()
	switch {
	case hosted.Kind == agent.HostedService && isInside:
		if err := enclosure.Client.StartService(); err != nil {
			return err
		}
		time.Sleep(serviceStartTakes) // the agent takes an early exit for a failure
		return nil
	case hosted.Kind == agent.HostedSession && !isInside:
		return launchHosted(program, hosted)
	}
	return syscall.Exec(program, append([]string{program}, args...), os.Environ())
}

// launchHosted turns this process into the command that the user would have typed for the session.
func launchHosted(program string, hosted agent.Hosted) error {
	for _, pair := range hosted.Env {
		name, value, _ := strings.Cut(pair, "=")
		_ = os.Setenv(name, value)
	}
	// The service has the variables of the command that first needed it, and those are not this session's options.
	for _, pair := range optionVariables() {
		_ = os.Unsetenv(environ.Name(pair))
	}
	for len(hosted.Options) > 0 && strings.HasPrefix(hosted.Options[0], optionPrefix) {
		name, value, _ := strings.Cut(hosted.Options[0], "=")
		_ = os.Setenv(name, value)
		hosted.Options = hosted.Options[1:]
	}
	if hosted.Dir != "" {
		if err := os.Chdir(hosted.Dir); err != nil {
			return err
		}
	}
	os.Args = slices.Concat(os.Args[:1], hosted.Options, []string{program}, hosted.Args)
	return words.Run(newAppWith(&options.Options{Hosted: &hosted}), os.Args)
}

const optionPrefix = "AGENTRUN_"

// optionVariables returns the pairs of the environment that set options.
func optionVariables() (pairs []string) {
	for _, key := range config.Keys {
		name := key.Variable()
		if value, isSet := os.LookupEnv(name); isSet {
			pairs = append(pairs, name+"="+value)
		}
	}
	return pairs
}
