package options

import (
	"os"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/launcher/spec"
	"github.com/agentrun/agentrun/preflight"
)

// Config loads the configuration, with the options on top.
func (o *Options) Config() (*config.Config, error) {
	source := config.Source{Flags: o.given}
	if _, err := os.Getwd(); err != nil {
		source.Dir = "/" // the working directory has been deleted
	}
	return config.Load(source)
}

// Helper returns the path of this program, which is the agentrun binary. agentrun-batch names another in its requests.
func Helper() string {
	self, _ := os.Executable()
	return self
}

// Request returns what the options and the configuration ask for, for a launch of
// program with args. The session gets the checks that need no confirmation.
func (o *Options) Request(program string, args []string) (spec.Spec, *config.Config, error) {
	c, err := o.Config()
	if err != nil {
		return spec.Spec{}, nil, err
	}
	if c.ArgsFile != "" {
		more, err := readArgsFile(c.ArgsFile)
		if err != nil {
			return spec.Spec{}, nil, diag.Errorf(`it holds a JSON array of strings, such as ["-p", "a long prompt"]`, "--args-file %s: %w", c.ArgsFile, err)
		}
		args = slices.Concat(args, more)
	}
	request := c.Spec
	request.Agent = program
	request.Args = args
	request.Env = os.Environ()
	request.Helper = Helper()
	request.Authorization = strings.TrimSpace(os.Getenv(preflight.TicketVariable))
	request.Checks, request.Project.HasRefusedChecks = ApprovedChecks(c)
	return request, c, nil
}
