// Package report gathers what a session did, from its summary, its journal and its snapshots.
package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/risk"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// Report is what `agentrun report` shows.
type Report struct {
	Session   string `json:"session"`
	Agent     string `json:"agent"`
	Workspace string `json:"workspace"`
	// Worktrees are the other work trees that the session moved to.
	Worktrees []string      `json:"worktrees"`
	Started   time.Time     `json:"started"`
	Ended     time.Time     `json:"ended,omitzero"`
	State     history.State `json:"state"`
	Ending    string        `json:"ending,omitempty"`
	ExitCode  *int          `json:"exit_code"`

	// Task, Answer and Error are as in [history.Summary]. Conversation is the agent's id, and Resume a command that goes on with it.
	Task         string `json:"task"`
	Answer       string `json:"answer"`
	Error        string `json:"error,omitempty"`
	Conversation string `json:"conversation"`
	Resume       string `json:"resume"`

	// WaitedSeconds is how long the session has waited for usage limits to end.
	WaitedSeconds int `json:"waited_seconds"`
	// Checks is nil unless they were required. Tests are those of the Files that are tests, and were changed or deleted.
	Checks *history.Verdict `json:"checks"`
	Tests  []File           `json:"tests_changed"`

	Risks []risk.Risk `json:"risks"`
	Turns int         `json:"turns"`
	// NotHeld has what changed or went, and is in no snapshot. The Files have those of them that are files too.
	NotHeld []File `json:"not_held"`
	Files   []File `json:"files"`
	// Git says what became of git's own state.
	Git []string `json:"git"`
	// Notes say what the Files do not cover.
	Notes []string `json:"notes"`
	// Counts are of all commands. Of a very long session, the Commands lack the earlier ones.
	Counts   map[agent.Outcome]int `json:"command_counts"`
	Commands []Command             `json:"commands"`
	Denied   history.Denials       `json:"denied"`
	Refused  []Refusal             `json:"refused"`
	Held     []HeldChange          `json:"held_back"`
	Deaths   []Death               `json:"daemons_died"`
	Secrets  []SecretUse           `json:"secrets"`

	Usage      *agent.Usage `json:"usage"`
	CostUSD    *float64     `json:"cost_usd"`
	Transcript string       `json:"transcript"`

	// quiet is the line that says that no file changed; "" unless that is known.
	quiet string
	// unlisted is the number of commands that are only in the Counts.
	unlisted int
}

// File is one that changed during the session's turns.
type File struct {
	Path   string        `json:"path"`
	Change snapshot.Kind `json:"change"`
	// Why says why it is not held.
	Why string `json:"why,omitempty"`
}

// Command is one that the agent ran, or tried to.
type Command struct {
	Command string        `json:"command"`
	Outcome agent.Outcome `json:"outcome"`
	call    string
}

// HeldChange is one that the sandbox held back. Detail says where it is, and how to take it.
type HeldChange struct {
	Path   string `json:"path"`
	Detail string `json:"detail"`
}

// RefusalKind says what was refused.
type RefusalKind string

// The kinds of refusal.
const (
	FileRefused RefusalKind = "file"
	NetRefused  RefusalKind = "net"
	KillRefused RefusalKind = "kill"
)

// Refusal is something that the guard or the sandbox refused, once or more.
type Refusal struct {
	Kind   RefusalKind `json:"kind"`
	Target string      `json:"target"`
}

// Death is the end of a daemon before the session's.
type Death struct {
	Server string `json:"server"`
	PID    int    `json:"pid"`
	How    string `json:"how"`
}

// SecretUse counts the requests with one method that took a secret to a host.
type SecretUse struct {
	Name   string `json:"name"`
	Host   string `json:"host"`
	Method string `json:"method"`
	Count  int    `json:"count"`
}

// Make reports on a session. The error is for a journal that could not be read in full.
func Make(ctx context.Context, s history.Chosen) (Report, error) {
	works, errWork := s.Work(ctx, history.Turns{})
	r := Report{
		Session: s.Session, Agent: s.Agent, Workspace: string(s.Workspace), Started: s.Started, Ended: s.Ended, State: s.State,
		Ending: s.Ending, ExitCode: s.ExitCode, Turns: len(s.Turns), Usage: s.Usage, CostUSD: s.CostUSD, Transcript: s.Transcript,
		Worktrees: session.Strings[string](s.Worktrees), Risks: append([]risk.Risk{}, s.CurrentRisks(s.At.Env, works)...),
		Task: s.Task, Answer: s.Answer, Error: s.Error, Conversation: s.Conversation(), Resume: resumeCommand(s), Denied: append(history.Denials{}, s.Denied...),
		NotHeld: []File{}, Files: []File{}, Git: []string{}, Notes: []string{},
		Counts:   map[agent.Outcome]int{agent.Ran: 0, agent.Failed: 0, agent.Blocked: 0, agent.Unknown: 0},
		Commands: []Command{}, Refused: []Refusal{}, Held: []HeldChange{}, Deaths: []Death{}, Secrets: []SecretUse{},
	}
	if errWork != nil {
		r.Notes = append(r.Notes, "the files that changed are not known: "+errWork.Error())
	} else {
		r.addWorks(s, works)
	}
	r.WaitedSeconds = int(s.Waited.Round(time.Second).Seconds())
	r.Checks = s.Checks
	r.addTests()
	refused := map[Refusal]bool{}
	err := journal.Each(s.At.State, journal.Filter{Session: s.Session}, func(e journal.Event) error {
		r.addEvent(e)
		if e.Kind == journal.KindHeldBack {
			r.Held = append(r.Held, HeldChange{e.Path, e.Detail})
		}
		if refusal := refusalIn(e); refusal.Kind != "" && !refused[refusal] {
			r.Refused = append(r.Refused, refusal)
			refused[refusal] = true
		}
		return nil
	})
	return r, err
}

// resumeCommand returns "" unless the session has ended, and its agent still has the conversation. One that ran in the sandbox goes on there.
func resumeCommand(s history.Chosen) string {
	a := registry.Named(s.Agent)
	isKept := s.Conversation() != "" && disk.Exists(s.Transcript)
	if a == nil || !isKept || s.State != history.Ended {
		return ""
	}
	command := proc.ShellQuote("agentrun", s.Agent, a.Traits().ResumeArgs, s.Conversation())
	if dir := string(cmp.Or(s.Dir, s.Workspace)); dir != s.At.Dir && disk.Exists(dir) {
		return "cd " + proc.ShellQuote(dir) + " && " + command
	}
	return command
}

func (r *Report) addEvent(e journal.Event) {
	switch {
	case e.Kind == journal.KindCommand && e.Command != "":
		r.Commands = append(r.Commands, Command{e.Command, agent.Outcome(e.Fate()), e.Call})
		r.Counts[agent.Outcome(e.Fate())]++
	case e.Kind == journal.KindCommands:
		r.Counts[agent.Outcome(e.Outcome)] += e.Count
		r.unlisted += e.Count
	case e.Kind == journal.KindOutcome && e.Command != "":
		r.addLateOutcome(e)
	case e.Kind == journal.KindSecretUsed:
		r.addSecretUse(e)
	case e.Kind == journal.KindSecretFailed:
		r.Notes = append(r.Notes, e.Detail)
	case e.Kind != journal.KindDaemonExit || strings.HasSuffix(e.Detail, journal.WithTheSession):
	case e.Signal != "":
		r.Deaths = append(r.Deaths, Death{cmp.Or(e.Server, e.Detail), e.PID, "by " + e.Signal})
	case e.Code != nil && *e.Code != 0:
		r.Deaths = append(r.Deaths, Death{cmp.Or(e.Server, e.Detail), e.PID, fmt.Sprint("with status ", *e.Code)})
	}
}

// addLateOutcome takes in an outcome whose command is in an earlier file of the journal, and has counted as one that ran.
func (r *Report) addLateOutcome(e journal.Event) {
	outcome := agent.Outcome(e.Outcome)
	at := slices.IndexFunc(r.Commands, func(c Command) bool { return c.call == e.Call && c.Outcome == agent.Ran })
	if at >= 0 {
		r.Commands[at].Outcome = outcome
	}
	if at >= 0 || r.unlisted > 0 {
		r.Counts[agent.Ran]--
		r.Counts[outcome]++
	}
}

func (r *Report) addSecretUse(e journal.Event) {
	at := slices.IndexFunc(r.Secrets, func(u SecretUse) bool { return u.Name == e.Secret && u.Host == e.Host && u.Method == e.Method })
	if at < 0 {
		r.Secrets = append(r.Secrets, SecretUse{e.Secret, e.Host, e.Method, e.Count})
		return
	}
	r.Secrets[at].Count += e.Count
}

// refusalIn returns the zero Refusal for an event that is none.
func refusalIn(e journal.Event) Refusal {
	switch {
	case e.Kind == journal.KindFileRefused:
		return Refusal{FileRefused, cmp.Or(e.Path, e.Detail)}
	case e.Kind == journal.KindNetRefused:
		return Refusal{NetRefused, cmp.Or(e.Host, e.Detail)}
	case e.Kind == journal.KindCommand && e.WasDenied() && e.Class != "":
		return Refusal{KillRefused, e.Command}
	case e.Kind == journal.KindShield && e.WasDenied():
		return Refusal{KillRefused, e.Detail}
	}
	return Refusal{}
}
