package options

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/ci"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/terminal"
	"github.com/agentrun/agentrun/launcher/mode"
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
	request.LeavesSandbox = o.Given("sandbox") && request.Sandbox == mode.SandboxOff
	request.RequireChecks.OnlyIfHeadless = !o.Given("require_checks")
	request.Agent = program
	request.Args = args
	request.Env = os.Environ()
	request.Helper = Helper()
	request.Authorization = strings.TrimSpace(os.Getenv(preflight.TicketVariable))
	request.Checks, request.Project.HasRefusedChecks = ApprovedChecks(c)
	return request, c, nil
}

const maxArgsFile = 64 << 20

func readArgsFile(path string) ([]string, error) {
	f := os.Stdin
	if path != "-" {
		var err error
		f, err = os.Open(path)
		if err != nil {
			return nil, cmp.Or(errors.Unwrap(err), err)
		}
		defer f.Close()
	}
	data, err := io.ReadAll(io.LimitReader(f, maxArgsFile+1))
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	return parseArgs(data)
}

func parseArgs(data []byte) ([]string, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	switch {
	case len(data) > maxArgsFile:
		return nil, fmt.Errorf("larger than %d MiB", maxArgsFile>>20)
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return nil, errors.New("not UTF-8 text")
	}
	var items []*string
	err := json.Unmarshal(data, &items)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("not valid JSON at line %d", bytes.Count(data[:max(syntax.Offset-1, 0)], []byte{'\n'})+1)
	}
	if err != nil || items == nil || slices.Contains(items, nil) {
		return nil, errors.New("not an array of strings")
	}
	args := make([]string, len(items))
	for i, item := range items {
		args[i] = *item
	}
	return args, nil
}

// ApprovedChecks returns the checks that may run without asking, and whether there are
// others. Inside a session those are the ones that the session was given: an agent can
// edit files, set variables and pass flags, so none of them counts there.
func ApprovedChecks(c *config.Config) (approved []spec.Check, refused bool) {
	if len(c.Declared) == 0 {
		return nil, false
	}
	allowed := func(check config.Check) bool { return !check.Project || c.ProjectTrusted || c.AllowProjectCI }
	if outer, inside := session.Enclosing(); inside {
		given, _ := outer.Client.Checks()
		allowed = func(check config.Check) bool { return slices.Contains(given.Approved, check.Check) }
	}
	for _, check := range c.Declared {
		if allowed(check) {
			approved = append(approved, check.Check)
		} else {
			refused = true
		}
	}
	return approved, refused
}

// ConfirmChecks shows the project's checks that may not run yet, and asks, if
// there is a person at a terminal to answer. scope completes "Allow them ...?".
func ConfirmChecks(request *spec.Spec, c *config.Config, scope string) {
	if !request.Project.HasRefusedChecks || !terminal.CanAsk(os.Stdin, os.Stderr) {
		return
	}
	if _, inside := session.Enclosing(); inside {
		return // the terminal may be one that the agent made
	}
	var all, projects []spec.Check
	for _, check := range c.Declared {
		all = append(all, check.Check)
		if check.Project {
			projects = append(projects, check.Check)
		}
	}
	fmt.Fprintf(os.Stderr, "agentrun: %s is not trusted, and declares these checks:\n%s\n%s\n",
		redact.Printable(c.Project.File), strings.TrimRight(ci.Describe(projects), "\n"), ci.Reach)
	if voice.Confirm("Allow them " + scope + "? (`agentrun trust` ends the question)") {
		request.Checks = all
		request.Project.HasRefusedChecks = false
	}
}
