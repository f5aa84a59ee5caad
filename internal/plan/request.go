package plan

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/envwhitelist"
	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/launcher/hook"
)

// Request is what was asked for. Planning never changes it.
type Request struct {
	config.Settings

	// Program is an agent's name or path or, with Plain, any program.
	Program string
	Args    []string
	// Plain, NoTools and Foreground are as in launcher.Spec.
	Plain, NoTools, Foreground bool
	// ExitsNext says that the caller exits when its foreground session ends, and
	// need not get its signals back.
	ExitsNext bool
	// StartsNext says that the caller starts the first session as soon as preflight has passed,
	// and that Helper is its own binary. The monitor can then start while planning goes on.
	StartsNext bool
	// Batch says that the sessions work on the items of a batch.
	Batch bool

	Dir    string   // the working directory; the caller's when empty
	Env    []string // the environment before filtering
	SetEnv []string // NAME=value pairs that the program gets whatever the filter says
	Helper string   // the agentrun binary; found on PATH when empty
	// Ticket is an operator's authorisation of kills.
	Ticket string

	Interceptors []hook.Interceptor
	Hooks        []hook.Command
	// ProjectHooks counts the hooks, last in Hooks, that are the project's.
	ProjectHooks int
	// Checks may run in this session. ChecksRefused says that the project has
	// others, which the user has not approved.
	Checks        []session.Check
	ChecksRefused bool
	Untrusted     UntrustedProject

	// Rehearsal makes this a run of `agentrun verify`. Evidence is filled in when that ends.
	Rehearsal *agent.Rehearsal
	Evidence  *guard.Evidence
}

// UntrustedProject is what the file of a project that is not trusted asked for.
type UntrustedProject struct {
	File string
	// Ignored lists its keys that were not applied.
	Ignored  []string
	Narrowed config.Narrowed
}

// NewRequest returns a request with the default settings, in the caller's environment.
func NewRequest(program string, args []string) Request {
	return Request{Settings: config.Defaults(), Program: program, Args: args, Env: os.Environ()}
}

// Validate rejects a value that has no meaning. checks are the names of preflight's checks.
func (r *Request) Validate(checks []string) error {
	for _, name := range r.SkipChecks {
		if !slices.Contains(checks, name) {
			return fmt.Errorf("there is no check %q to skip; the checks are %s", name, strings.Join(checks, ", "))
		}
	}
	for _, pattern := range slices.Concat(r.Protect, r.Keep) {
		if _, err := regexp.Compile(pattern); err != nil || pattern == "" {
			return fmt.Errorf("--protect and --keep take a regular expression that is not empty, and %q is none", pattern)
		}
	}
	if r.Program == "" || r.Timeout < 0 || r.MaxOutput < 0 || r.MaxMemory < 0 {
		return errors.New("a launch needs a program, and limits that are not negative")
	}
	return envwhitelist.Policy{Allow: r.EnvAllow, Deny: r.EnvDeny}.Validate()
}

func (r *Request) getenv(name string) string { return environ.Get(r.Env, name) }

// Skips reports whether the errors of a check only warn.
func (r *Request) Skips(check diag.Check) bool {
	return r.SkipPreflight || slices.Contains(r.SkipChecks, string(check))
}

// forEver stands for a grace that never ends.
const forEver = 100 * 365 * 24 * time.Hour

// GraceLength returns the grace as a time to wait, which for the setting 0 is very long.
func (r *Request) GraceLength() time.Duration { return min(cmp.Or(r.Grace, forEver), forEver) }

// Sealed carries a value of this package through the public API. It has no exported
// field or method, so no program can come to depend on what is inside.
type Sealed[T any] struct{ value T }

// Seal wraps a value.
func Seal[T any](value T) *Sealed[T] { return &Sealed[T]{value} }

// Unseal returns the wrapped value.
func Unseal[T any](s *Sealed[T]) T { return s.value }
