package agent

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/agent/cmdline"
)

// Resumption says how a headless agent that has exited is started again, within the same session,
// to go on with its conversation. Each start is a run, and takes its prompt from stdin.
type Resumption struct {
	// WhyNot names what in the launch rules that out; "" if nothing does.
	WhyNot string
	// Before and After are the arguments around the conversation's id.
	Before, After []string
	Output        OutputForm
	// Budget is in neither Before nor After, since a run gets only what the earlier ones have left of it.
	Budget Budget
}

// Budget is the user's cap on what the agent spends. Without a Flag there is none.
type Budget struct {
	Flag string
	USD  float64
}

// Args returns the arguments that resume a conversation on which the session has spent this much.
func (r Resumption) Args(conversation string, spentUSD float64) []string {
	args := slices.Concat(r.Before, []string{conversation}, r.After)
	if r.Budget.Flag != "" {
		args = append(args, r.Budget.Flag+"="+strconv.FormatFloat(r.Budget.USD-spentUSD, 'f', -1, 64))
	}
	return args
}

// NewResumption returns the Resumption with these words around the conversation's id. obstacles are the
// flags, with spaces between, under which the agent keeps no conversation or does not tell its id.
func NewResumption(before, after cmdline.Line, output OutputForm, obstacles string) Resumption {
	r := Resumption{Output: output}
	r.Before, _ = before.Render()
	r.After, _ = after.Render()
	for _, w := range slices.Concat(before, after) {
		if InList(obstacles, w.Flag) {
			r.WhyNot = w.Flag
		}
		if slices.ContainsFunc(w.Values, isPipe) {
			r.WhyNot = w.Flag + " from a pipe, which can be read only once"
		}
	}
	return r
}

func isPipe(path string) bool {
	return path == "/dev/stdin" || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/fd/")
}

// WithoutOperands returns a line less its subcommands and its prompt. A word that follows an
// unknown flag stays, since it may be that flag's value.
func WithoutOperands(l cmdline.Line, subcommands int) cmdline.Line {
	seen := 0
	return l.Without(func(i int, w cmdline.Word) bool {
		if w.Flag != "" {
			return w.Flag == "--"
		}
		seen++
		return seen <= subcommands || w.Literal || !l.MayBeValue(i)
	})
}

// OutputForm is what a headless agent writes to stdout, which decides how the output of several runs becomes one.
type OutputForm int

// The forms of output.
const (
	// OneAnswer is the model's last message. Only the last run's counts.
	OneAnswer OutputForm = iota
	// OneResult is a JSON document, which is all of it a [Closing].
	OneResult
	// Events is JSON Lines, written as the work goes on.
	Events
)

// EventKind is what a line of [Events] means for the whole.
type EventKind int

// The kinds of event.
const (
	// Remark has no bearing on whether the run is over.
	Remark EventKind = iota
	// Opening begins the output. Only the first run's count.
	Opening
	// Work shows that the run goes on, in spite of any Closing before it.
	Work
	// Closing says how the run has ended. Only the last run's count, with the totals of the earlier ones joined in.
	Closing
)
