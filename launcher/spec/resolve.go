package spec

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
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/launcher/mode"
)

// The limits that hold where a Spec gives none.
const (
	// DefaultGrace and the teardown's own stay within the 10 seconds that container runtimes allow.
	DefaultGrace     = 5 * time.Second
	DefaultMaxOutput = 1 << 30
)

// forEver stands for a grace that never ends.
const forEver = 100 * 365 * 24 * time.Hour

// Resolve returns the Spec as a plan holds it: the defaults are filled in, and each
// limit is the plain time or size. The error is for a value that has no meaning.
func (s Spec) Resolve() (Spec, error) {
	if s.Env == nil {
		s.Env = os.Environ()
	}
	s.Grace = cmp.Or(s.Grace, DefaultGrace)
	if s.Grace < 0 || s.Grace > forEver {
		s.Grace = forEver
	}
	s.MaxOutput = max(cmp.Or(s.MaxOutput, DefaultMaxOutput), 0)
	err := cmp.Or(
		resolveMode("env", &s.EnvMode),
		resolveMode("mcp", &s.MCP),
		resolveMode("auth", &s.Auth),
		resolveMode("guard", &s.Guard),
		resolveMode("shield", &s.Shield),
		resolveMode("sandbox", &s.Sandbox),
		resolveMode("net", &s.Net),
		resolveMode("snapshot", &s.Snapshot),
		resolveMode("role", &s.Role),
		s.validate(),
	)
	return s, err
}

// resolveMode gives an empty mode its default. flag is the option that the error speaks of.
func resolveMode[M mode.Mode](flag string, value *M) error {
	scale := (*value).Scale()
	*value = cmp.Or(*value, M(scale.Default))
	if !slices.Contains(scale.Values, string(*value)) {
		return fmt.Errorf("%q is no value for --%s; use one of %s", *value, flag, strings.Join(scale.Values, ", "))
	}
	return nil
}

func (s *Spec) validate() error {
	for _, pattern := range slices.Concat(s.Protect, s.Keep) {
		if _, err := regexp.Compile(pattern); err != nil || pattern == "" {
			return fmt.Errorf("--protect and --keep take a regular expression that is not empty, and %q is none", pattern)
		}
	}
	hasNegativeLimit := min(s.Timeout, s.StallTimeout) < 0 || s.MaxMemory < 0
	if s.Agent == "" || hasNegativeLimit {
		return errors.New("a launch needs a program, and limits that are not negative")
	}
	for _, secret := range s.Secrets {
		// The name is left out of the message, in case it is the value.
		if !environ.IsName(secret.Name) {
			return errors.New("a secret's Name must be that of a variable, such as GH_TOKEN")
		}
	}
	for _, check := range s.Checks {
		if check.Name == "" || check.Command == "" {
			return errors.New("each check needs a Name and a Command")
		}
	}
	return envwhitelist.Policy{Allow: s.EnvAllow, Deny: s.EnvDeny}.Validate()
}

// Getenv returns the value of a variable in Env.
func (s *Spec) Getenv(name string) string { return environ.Get(s.Env, name) }
