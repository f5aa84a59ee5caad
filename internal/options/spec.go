package options

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/detail"
	"github.com/agentrun/agentrun/internal/voice"
	"github.com/agentrun/agentrun/launcher"
	"github.com/agentrun/agentrun/launcher/hook"
)

// authorizationVariable is read from agentrun's own environment and from nowhere else.
const authorizationVariable = "AGENTRUN_OPERATOR_AUTHORIZATION"

const maxArgsFile = 64 << 20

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

// Spec returns what the options and the configuration ask for, for a launch of
// program with args. The session gets the checks that need no confirmation.
func (o *Options) Spec(program string, args []string) (launcher.Spec, *config.Config, error) {
	c, err := o.Config()
	if err != nil {
		return launcher.Spec{}, nil, err
	}
	if o.argsFile != "" {
		more, err := readArgsFile(o.argsFile)
		if err != nil {
			return launcher.Spec{}, nil, voice.Errorf(`it holds a JSON array of strings, such as ["-p", "a long prompt"]`, "--args-file %s: %w", o.argsFile, err)
		}
		args = slices.Concat(args, more)
	}
	d := &detail.Spec{GateCommands: c.GateCommands, GateTools: c.GateTools, Narrowed: c.Narrowed}
	spec := launcher.Spec{
		Agent: program, Args: args, Helper: Helper(), Detail: d,
		EnvMode: c.EnvMode, EnvAllow: c.EnvAllow, EnvDeny: c.EnvDeny, MCP: c.MCP, Auth: c.Auth,
		SkipChecks: c.SkipChecks, SkipPreflight: c.SkipPreflight,
		Timeout: c.Timeout, Grace: cmp.Or(c.Grace, -1), MaxOutput: c.MaxOutput, ExpectOutput: c.ExpectOutput, Protect: c.Protect, Keep: c.Keep,
		Sandbox: c.Sandbox, AllowRead: c.AllowRead, AllowWrite: c.AllowWrite,
		Net: c.Net, AllowHosts: c.AllowHost, AllowPorts: c.AllowPort, MaxMemory: c.MaxMemory,
		Guard: c.Guard, Shield: c.Shield, Role: o.role, Authorization: strings.TrimSpace(os.Getenv(authorizationVariable)),
	}
	for _, h := range c.Hooks {
		spec.Hooks = append(spec.Hooks, hook.Command{
			Name: h.Name, Argv: resolve(h), Tools: h.Tools, Timeout: h.Timeout, OnFailure: h.OnFailure, Protocol: h.Protocol,
		})
		if h.Project {
			spec.Hooks[len(spec.Hooks)-1].Dir = h.Dir
			d.ProjectHooks++
		}
	}
	if len(c.Ignored) > 0 {
		d.Problems = append(d.Problems, agent.Problem{
			Check: "config", Level: agent.Warning, Path: c.ProjectFile,
			Message: "this project is not trusted, so these keys were ignored: " + strings.Join(c.Ignored, ", "),
			Fix:     "read the file, and then run `agentrun trust`",
		})
	}
	o.settleChecks(d, c)
	return spec, c, nil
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

func readArgsFile(path string) ([]string, error) {
	f, err := os.Stdin, error(nil)
	if path != "-" {
		if f, err = os.Open(path); err != nil {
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
