package options

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/plan"
	"github.com/agentrun/agentrun/launcher/hook"
)

// Config loads the configuration, with the options on top.
func (o *Options) Config() (*config.Config, error) {
	source := config.Source{Flags: o.given}
	if _, err := os.Getwd(); err != nil {
		source.Dir = "/" // the working directory has been deleted
	}
	return config.Load(source)
}

// Helper returns the agentrun binary: this one, or, from another of our
// programs, the one beside it. "" leaves it to PATH.
func Helper() string {
	self, _ := os.Executable()
	if beside, ok := strings.CutSuffix(self, "-fleet"); ok {
		if _, err := os.Stat(beside); err != nil {
			return ""
		}
		return beside
	}
	return self
}

// Request returns what the options and the configuration ask for, for a launch of
// program with args. The session gets the checks that need no confirmation.
func (o *Options) Request(program string, args []string) (plan.Request, *config.Config, error) {
	c, err := o.Config()
	if err != nil {
		return plan.Request{}, nil, err
	}
	if c.ArgsFile != "" {
		more, err := readArgsFile(c.ArgsFile)
		if err != nil {
			return plan.Request{}, nil, diag.Errorf(`it holds a JSON array of strings, such as ["-p", "a long prompt"]`, "--args-file %s: %w", c.ArgsFile, err)
		}
		args = slices.Concat(args, more)
	}
	request := plan.Request{
		Settings: c.Settings, Program: program, Args: args, Env: os.Environ(), Helper: Helper(),
		Ticket:    strings.TrimSpace(os.Getenv(plan.TicketVariable)),
		Untrusted: plan.UntrustedProject{File: c.ProjectFile, Ignored: c.Ignored, Narrowed: c.Narrowed},
	}
	for _, h := range c.Hooks {
		command := hook.Command{Name: h.Name, Argv: resolve(h), Tools: h.Tools, Timeout: h.Timeout, OnFailure: h.OnFailure, Protocol: string(h.Protocol)}
		if h.Project {
			command.Dir = h.Dir
			request.ProjectHooks++
		}
		request.Hooks = append(request.Hooks, command)
	}
	request.Checks, request.ChecksRefused = ApprovedChecks(c)
	return request, c, nil
}

// resolve finds a hook's program from the file that names it. The user's hooks
// run in the workspace, where a relative path would be a stranger's program.
func resolve(h config.Hook) []string {
	argv := slices.Clone(h.Command)
	if rest, ok := strings.CutPrefix(argv[0], "~/"); ok {
		argv[0] = filepath.Join(os.Getenv("HOME"), rest)
	} else if strings.Contains(argv[0], "/") && !filepath.IsAbs(argv[0]) {
		argv[0] = filepath.Join(h.Dir, argv[0])
	}
	return argv
}
