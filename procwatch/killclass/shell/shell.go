// Package shell works out which programs a shell command would run, and with
// what arguments, without running any of it.
//
// It follows variables, substitutions, pipelines, functions, wrappers such as
// sudo and xargs, nested shells, small scripts, a project's package scripts and
// recipes, and literal calls in other languages. What it cannot know is [text.Unknown]. Where it cannot
// tell which branch is taken, it takes them all.
//
// It serves the kill classifier, and is not part of the documented API.
package shell

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
)

// The limits on input.
const (
	MaxCommand = 1 << 20  // bytes in a command
	MaxFile    = 64 << 10 // bytes in a file that is evaluated
	MaxSkimmed = 4 << 20  // bytes in all the longer scripts, which are given to Opaque
	MaxDepth   = 100      // levels of nested commands, wrappers and substitutions
)

// The pids of processes that do not exist yet. No kernel hands out pids this large.
const (
	SelfPID = 9999990 // $$
	JobPID  = 9999991 // $!, and any other child of the command
)

// Kind is the sort of an [Origin].
type Kind int

// The kinds of origin.
const (
	Lookup Kind = iota // the output of a command that the host answered
	File               // the contents of a file
	Guess              // one of several values that a variable may have
	branch             // assigned in a branch that may not be taken
)

// An Origin says where a value came from.
type Origin struct {
	Kind Kind
	// Root is the lookup that this one narrows or was derived from, or nil.
	Root *Origin
	// Patterns are those that selected the value, in the lookup and in filters.
	Patterns []string
	// Names are other words that describe it, such as a file's name.
	Names []string
	// Unordered is set if the lines are known and their order is not.
	Unordered bool
	// Note is the host's own.
	Note any
}

// First returns the lookup that o goes back to.
func (o *Origin) First() *Origin { return cmp.Or(o.Root, o) }

// A Trace is a set of origins. It is never changed in place.
type Trace []*Origin

const maxTrace = 64

// With returns the union of two traces.
func (t Trace) With(other Trace) Trace {
	if len(t) == 0 {
		return other
	}
	for _, o := range other {
		if len(t) < maxTrace && !slices.Contains(t, o) {
			t = append(slices.Clip(t), o)
		}
	}
	return t
}

// Has reports whether an origin is of that kind.
func (t Trace) Has(k Kind) bool {
	return slices.ContainsFunc(t, func(o *Origin) bool { return o.Kind == k })
}

// Shares reports whether two traces go back to a common lookup.
func (t Trace) Shares(other Trace) bool {
	return slices.ContainsFunc(t, func(a *Origin) bool {
		return a.Kind == Lookup && slices.ContainsFunc(other, func(b *Origin) bool { return a.First() == b.First() })
	})
}

// Value is text and where it came from.
type Value struct {
	Text  string
	Trace Trace
}

// Texts returns the text of each value.
func Texts(values []Value) []string {
	texts := make([]string, len(values))
	for i, v := range values {
		texts[i] = v.Text
	}
	return texts
}

// Status is an exit status, as far as it is known.
type Status int

// The statuses.
const (
	Undecided Status = iota
	Succeeded
	Failed
)

// StatusOf is Succeeded if ok, and otherwise Failed.
func StatusOf(ok bool) Status {
	if ok {
		return Succeeded
	}
	return Failed
}

// A Call is one run of a program.
type Call struct {
	// Name is the last element of Path, which is the program as it was written.
	Name, Path string
	Args       []Value
	// Trace is that of all the arguments, and of words that expanded to nothing.
	Trace Trace
	// Excluded holds lookups whose results, by a test on them, do not get here.
	Excluded Trace
	// Supposed says that the call stands in the arguments of a program that is not known,
	// and so may be data.
	Supposed bool

	x         *evaluator
	isBuiltin bool
}

// Spend charges the evaluation for work on so many bytes.
func (c *Call) Spend(bytes int) { c.x.spend(bytes) }

// Run evaluates shell text that the program would run.
func (c *Call) Run(script string) { c.x.inNewShell(Value{Text: script}) }

// ReadFile returns a file's contents, as the command has left them so far.
func (c *Call) ReadFile(name string) Value { return c.x.readFile(name) }

// operands returns the operands that getopt.Leading has found in the arguments, with their origins.
func (c *Call) operands(o getopt.Parsed) []Value { return c.Args[len(c.Args)-len(o.Operands):] }

// Assigned returns a variable's value if the command itself set it.
func (c *Call) Assigned(name string) (string, bool) {
	v, ok := c.x.vars[name]
	return v.String(), ok
}

// Getenv returns a variable's value.
func (c *Call) Getenv(name string) string { return c.x.lookup(name).String() }

// Output is a host's answer to a call.
type Output struct {
	Value
	Status Status
}

// Config is the world that a command is evaluated in. Only Exec is required.
type Config struct {
	Dir string
	// Exec sees each program before the evaluator does, and may answer for it.
	Exec func(*Call) (Output, bool)
	// Getenv returns a variable that the command has not set, if it is known.
	Getenv   func(name string) (string, bool)
	ReadFile func(path string) ([]byte, error)
	// ListFolder returns the names in a folder.
	ListFolder func(path string) []string
	// Sought reports whether a program is worth looking for in the arguments of one that is not known.
	Sought func(name string) bool
	// Started is told of each program that is left running, once it has been evaluated.
	Started func(*Call)
	// Glob returns the files that an unquoted pattern matches, if they are known.
	Glob func(pattern string) []Value
	// Opaque is given source text that runs code which cannot be worked out.
	Opaque func(source string)
	// Unparsed is given source text that is not valid shell.
	Unparsed func(source string)
	// Coarse takes loops and recursion in fewer rounds, with unknown values.
	Coarse bool
}

// limit is the panic that ends an evaluation.
type limit struct{ error }

func tooDeep() limit { return limit{fmt.Errorf("it nests more than %d levels deep", MaxDepth)} }

// Evaluate walks through a command. The error, which completes a sentence about
// the command, says which limit it passed.
func Evaluate(command string, cfg Config) (err error) {
	if len(command) > MaxCommand {
		return errors.New("it is longer than 1 MiB")
	}
	defer func() {
		switch e := recover().(type) {
		case nil:
		case limit:
			err = e.error
		default:
			err = fmt.Errorf("checking it failed (%v)", e)
		}
	}()
	fuel := baseFuel + 4*len(command)
	x := &evaluator{
		Config:  cfg,
		frame:   frame{outermost: true, in: &stream{Value: unknown()}, params: []Value{{Text: "bash"}}},
		vars:    map[string]variable{},
		funcs:   map[string]*function{},
		aliases: map[string]string{},
		files:   map[string]Value{},
		onDisk:  map[string]string{},
		tooLong: map[string]string{},

		mayStillSkim: MaxSkimmed,
		fuel:         fuel,
		reserve:      fuel,
		guess:        Trace{{Kind: Guess}},
		branch:       Trace{{Kind: branch}},
		project:      project{fuel: baseFuel, sources: map[string]bool{}},
	}
	x.script(Value{Text: command})
	return nil
}
