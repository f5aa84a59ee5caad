package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/redact"
)

// Policy is what a worker's operator lets a job do. The sandbox, the guard and
// the environment are not here, since a job has no way to name them.
type Policy struct {
	Agents  []string // names or paths; a job picks one by its base name
	Tools   bool
	Args    []string // the words that a job may pass to the agent
	AnyArgs bool
}

// admit returns the job as this machine runs it, or what is wrong with it. The
// reason follows the worker's name.
func (p Policy) admit(j job.Job) (job.Job, *Stop) {
	at := slices.IndexFunc(p.Agents, func(agent string) bool { return filepath.Base(agent) == j.Agent })
	if at < 0 {
		return j, &Stop{Reason: fmt.Sprintf("does not offer the agent %.100q", j.Agent), Fix: "install it on the workers, or name it in their --agent"}
	}
	if j.Tools && !p.Tools {
		return j, &Stop{Reason: "does not allow --tools", Fix: "leave it out, or start the workers with --allow-tools"}
	}
	unlisted := slices.IndexFunc(j.Args, func(word string) bool { return !slices.Contains(p.Args, word) })
	if unlisted >= 0 && !p.AnyArgs {
		return j, &Stop{Reason: fmt.Sprintf("does not allow the agent argument %.100q", j.Args[unlisted]), Fix: "leave it out, or start the workers with --allow-arg for each word"}
	}
	// Arguments can bring back tools, which a session that was promised none would not guard.
	if unlisted >= 0 && !j.Tools {
		return j, &Stop{Reason: "allows any agent argument only in a guarded session", Fix: "add --tools, or start the workers with --allow-arg for each word"}
	}
	j.Agent = p.Agents[at]
	return j, nil
}

// minSecret keeps a placeholder such as API_KEY=none from being masked in answers.
const minSecret = 16

// secrets masks a worker's credentials in what it sends. They are known by
// value, since a gateway's key has no shape that would give it away.
type secrets struct{ values *strings.Replacer }

func secretsOf(env []string) secrets {
	var values, pairs []string
	for _, pair := range env {
		_, value, _ := strings.Cut(pair, "=")
		if len(value) < minSecret || redact.String(pair) == pair {
			continue
		}
		if _, err := os.Stat(value); err == nil && filepath.IsAbs(value) {
			continue // it only names a credential's file
		}
		quoted := results.Text(value)
		values = append(values, value, string(quoted[1:len(quoted)-1]))
	}
	// One may be the start of another.
	slices.SortFunc(values, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, value := range values {
		pairs = append(pairs, value, redact.Mask)
	}
	return secrets{strings.NewReplacer(pairs...)}
}

// message masks an agent's or the launcher's words, which may also quote a key from a file.
func (s secrets) message(text string) string { return redact.String(s.values.Replace(text)) }

// mask leaves alone what merely looks like a key in the model's words: finding
// such things may be the job.
func (s secrets) mask(o *job.Outcome) {
	if o.Tally.Held != nil {
		held := job.Outcome{Row: *o.Tally.Held}
		s.mask(&held)
		o.Tally.Held = &held.Row
		if held.Row.Error != nil {
			o.Tally.Held = nil
		}
	}
	if e := o.Row.Error; e != nil && (e.Class == driver.InvalidOutput || e.Class == driver.Unsupported) {
		e.Message = s.values.Replace(e.Message)
	} else if e != nil {
		e.Message = s.message(e.Message)
	}
	if o.Limit != nil {
		o.Limit.Message = s.message(o.Limit.Message)
	}
	o.Row.Raw = s.values.Replace(o.Row.Raw)
	o.Tally.Feedback = s.values.Replace(o.Tally.Feedback)
	masked := evidence.Set{}
	for pointer, entry := range o.Row.Evidence {
		entry.Quote = s.values.Replace(entry.Quote)
		masked[s.values.Replace(pointer)] = entry
	}
	if len(masked) > 0 {
		o.Row.Evidence = masked
	}
	if output := s.values.Replace(string(o.Row.Output)); output != string(o.Row.Output) {
		o.Row.Output = json.RawMessage(output)
		if !json.Valid(o.Row.Output) {
			o.Row.Output = nil
			o.Row.Raw = output
			o.Row.Status = results.Failed
			o.Row.Error = &results.Error{Class: driver.InvalidOutput, Message: "the answer holds a credential of its worker"}
		}
	}
	for _, reasons := range [][]string{o.Row.Reasons, o.Row.FailedChecks} {
		for i, reason := range reasons {
			reasons[i] = s.values.Replace(reason)
		}
	}
}
