package config

import (
	"reflect"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/launcher/mode"
)

// Kind is the type of a key's value.
type Kind int

// The kinds. Those from Names on are lists.
const (
	Choice   Kind = iota // one of Key.Choices
	Bool                 // true or false
	Duration             // see [ParseDuration]
	Size                 // see [ParseSize]
	Text                 // taken as it is
	Names                // words or globs; a comma separates them
	Regexps              // never split at commas
	Paths                // never split at commas; made absolute
	Globs                // paths or patterns, never split at commas; relative ones stay so
	Ports                // TCP ports; a comma separates them
	Secrets              // see spec.Secret; a file gives them as tables
)

// IsList reports whether values of this kind add up rather than replace each other.
func (k Kind) IsList() bool { return k >= Names }

// Tighten says what an untrusted project may do with a key.
type Tighten int

// The ways to tighten.
const (
	Never    Tighten = iota // its value is ignored
	Add                     // it may add entries
	Stricter                // it may move to a later one of Key.Choices
)

// Key declares one of agentrun's options. A file, a variable and a flag can all give it.
type Key struct {
	Name        string
	Kind        Kind
	Choices     []string // weakest first, where Tighten is Stricter
	Default     string
	Bare        string // what the flag means with no value; "" if it needs one
	Placeholder string
	Usage       string
	Tighten     Tighten
	// FlagOnly says that no file or variable can give it, since it is about one run.
	FlagOnly bool

	field func(*Config) any // a pointer to the value
}

// Flag returns the key's flag, without the leading dashes.
func (k Key) Flag() string { return strings.ReplaceAll(k.Name, "_", "-") }

// TakesValue reports whether the word after the key's flag is its value.
func (k Key) TakesValue() bool { return k.Bare == "" }

// Variable returns the key's environment variable.
func (k Key) Variable() string { return "AGENTRUN_" + strings.ToUpper(k.Name) }

// choice returns the key of a mode, which itself says what its choices and default are.
func choice[M mode.Mode](k Key, field func(*Config) *M) Key {
	scale := M("").Scale()
	k.Kind = Choice
	k.Choices = scale.Values
	k.Default = scale.Default
	k.Placeholder = "MODE"
	// A mode is a string underneath, and the loader sets it as one.
	k.field = func(s *Config) any {
		return reflect.ValueOf(field(s)).Convert(reflect.TypeFor[*string]()).Interface()
	}
	return k
}

func (l *loader) setDefaults() {
	for i := range Keys {
		if k := &Keys[i]; k.Default != "" {
			l.set(l.config, k, k.Default, place{})
		}
	}
}

// FindKey returns the option with this name, as a file spells it; nil if there is none.
func FindKey(name string) *Key {
	if i := slices.IndexFunc(Keys, func(k Key) bool { return k.Name == name }); i >= 0 {
		return &Keys[i]
	}
	return nil
}

func topLevelNames() []string {
	names := []string{"trusted", "hook", "ci"}
	for _, k := range Keys {
		if !k.FlagOnly {
			names = append(names, k.Name)
		}
	}
	return names
}
