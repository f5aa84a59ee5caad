// Package envwhitelist decides which environment variables a coding agent
// gets. It is pure: an environment and a [Policy] go in, a smaller
// environment comes out.
//
// It keeps secrets out of an agent's transcript by accident of inheritance,
// and does no more. The password in a proxy's URL passes, as does one of plain
// words under a name that does not sound secret. It cannot hide files.
package envwhitelist

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/launcher/mode"
)

// Mode says what passes without being asked for.
type Mode = mode.Env

// The modes. The empty Mode is Standard.
const (
	// Standard passes settings, the locations of tools, the selectors of an
	// environment, values that have no room for a secret, and [Policy.Needed].
	Standard = mode.EnvStandard
	// Strict passes PATH and HOME.
	Strict = mode.EnvStrict
	// Inherit passes everything.
	Inherit = mode.EnvInherit
)

// Policy is a mode and the exceptions to it. Each list holds names and globs
// in the syntax of [path.Match], matched with case against the whole name.
// Never and Deny beat Allow, which beats the mode. Variables whose names start
// with AGENTRUN_ never pass.
type Policy struct {
	Mode Mode
	// Allow and Deny are the user's choices. They apply in every mode.
	Allow, Deny []string
	// Needed passes under Standard: the agent's own variables, its provider's,
	// and those that its configuration refers to.
	Needed []string
	// Never holds what would disarm the agent's hooks or belongs to a parent session.
	Never []string
}

// Result is a filtered environment.
type Result struct {
	// Env holds the NAME=value pairs that passed, in their order. It is never
	// nil, which os/exec would take for "inherit everything".
	Env []string
	// Kept and Dropped are sorted names, with no values, and never nil.
	Kept, Dropped []string
}

// Filter applies p to env, a list of NAME=value pairs. Of two pairs with one
// name the last counts, and an entry that is no pair is left out.
//
// Filter errs towards dropping for a policy that [Policy.Validate] rejects: an
// unknown mode is Strict, and a malformed glob in Deny or Never matches every
// name that starts as it does.
func Filter(env []string, p Policy) Result {
	r := Result{Env: []string{}, Kept: []string{}, Dropped: []string{}}
	for _, pair := range environ.Distinct(env) {
		name, value, _ := strings.Cut(pair, "=")
		if p.Passes(name, value) {
			r.Env = append(r.Env, pair)
			r.Kept = append(r.Kept, name)
		} else {
			r.Dropped = append(r.Dropped, name)
		}
	}
	slices.Sort(r.Kept)
	slices.Sort(r.Dropped)
	return r
}

// Passes reports whether the policy lets one variable through.
func (p Policy) Passes(name, value string) bool {
	if strings.HasPrefix(name, "AGENTRUN_") || matches(p.Never, name, true) || matches(p.Deny, name, true) {
		return false
	}
	if matches(p.Allow, name, false) {
		return true
	}
	switch p.Mode {
	case Inherit:
		return true
	case Standard, "":
		return isStandard(name, value) || matches(p.Needed, name, false)
	default:
		return name == "PATH" || name == "HOME"
	}
}

func matches(patterns []string, name string, ifMalformed bool) bool {
	for _, pattern := range patterns {
		if pattern == name {
			return true
		}
		meta := strings.IndexAny(pattern, `*?[\`)
		if meta < 0 || !strings.HasPrefix(name, pattern[:meta]) {
			continue
		}
		// To path.Match a slash is a separator; in a name it is one more character.
		ok, err := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
		if ok || (err != nil && ifMalformed) {
			return true
		}
	}
	return false
}

// Validate reports an unknown mode and every entry that is not a name or a
// glob. Its message never holds the value of a mistaken NAME=value.
func (p Policy) Validate() error {
	var errs []error
	switch p.Mode {
	case "", Standard, Strict, Inherit:
	default:
		errs = append(errs, fmt.Errorf("unknown environment mode %q: use standard, strict or inherit", p.Mode))
	}
	for _, pattern := range slices.Concat(p.Allow, p.Deny, p.Needed, p.Never) {
		errs = append(errs, validPattern(pattern))
	}
	return errors.Join(errs...)
}

func validPattern(pattern string) error {
	if name, _, ok := strings.Cut(pattern, "="); ok {
		return fmt.Errorf("%q is given with a value: export the variable, and give its name alone", name)
	}
	switch _, err := path.Match(pattern, ""); {
	case pattern == "":
		return errors.New("a variable's name is empty: give a name such as GH_TOKEN or a glob such as NPM_*")
	case strings.HasPrefix(pattern, "$"):
		return fmt.Errorf("%q is not a variable's name: leave out the $", pattern)
	case strings.ContainsAny(pattern, ", \t\r\n"):
		return fmt.Errorf("%q is not one name: give each name on its own", pattern)
	case err != nil:
		return fmt.Errorf("%q is not a valid glob: close each [ with a ]", pattern)
	}
	return nil
}
