// Package report gathers what a session did, from its summary, its journal and its snapshots.
package report

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/history/risk"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// Report is what `agentrun report` shows.
type Report struct {
	Session   string        `json:"session"`
	Agent     string        `json:"agent"`
	Workspace string        `json:"workspace"`
	Started   time.Time     `json:"started"`
	Ended     time.Time     `json:"ended,omitzero"`
	State     history.State `json:"state"`
	Ending    string        `json:"ending,omitempty"`
	ExitCode  *int          `json:"exit_code"`

	Risks []risk.Risk `json:"risks"`
	Turns int         `json:"turns"`
	Files []File      `json:"files"`
	// Notes say what the Files do not cover, and how branches have moved.
	Notes    []string    `json:"notes"`
	Commands []Command   `json:"commands"`
	Refused  []Refusal   `json:"refused"`
	Deaths   []Death     `json:"daemons_died"`
	Secrets  []SecretUse `json:"secrets"`

	Usage      *agent.Usage `json:"usage"`
	CostUSD    *float64     `json:"cost_usd"`
	Transcript string       `json:"transcript"`
}

// File is one that changed during the session's turns.
type File struct {
	Path   string        `json:"path"`
	Change snapshot.Kind `json:"change"`
}

// Command is one that the agent ran, or tried to.
type Command struct {
	Command string        `json:"command"`
	Outcome agent.Outcome `json:"outcome"`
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

// Place is where a report is asked for.
type Place struct {
	State state.Dir
	Env   []string
	Tree  string // the work tree
}

// Make reports on s, which is one of all. The error is for a journal that could not be read in full.
func Make(ctx context.Context, at Place, s history.Summary, all []history.Summary) (Report, error) {
	r := Report{
		Session: s.Session, Agent: s.Agent, Workspace: string(s.Workspace), Started: s.Started, Ended: s.Ended, State: s.State,
		Ending: s.Ending, ExitCode: s.ExitCode, Turns: len(s.Turns), Usage: s.Usage, CostUSD: s.CostUSD, Transcript: s.Transcript,
		Risks: append([]risk.Risk{}, s.CurrentRisks(ctx, at.State, at.Env)...),
		Files: []File{}, Commands: []Command{}, Refused: []Refusal{}, Deaths: []Death{}, Secrets: []SecretUse{},
	}
	if err := r.addFiles(ctx, at, s, all); err != nil {
		r.Notes = append(r.Notes, "the files that changed are not known: "+err.Error())
	}
	refused := map[Refusal]bool{}
	err := journal.Each(at.State, journal.Filter{Session: s.Session}, func(e journal.Event) error {
		r.addEvent(e)
		if refusal := refusalIn(e); refusal.Kind != "" && !refused[refusal] {
			r.Refused = append(r.Refused, refusal)
			refused[refusal] = true
		}
		return nil
	})
	return r, err
}

func (r *Report) addFiles(ctx context.Context, at Place, s history.Summary, all []history.Summary) error {
	work, err := s.Work(ctx, at.State, at.Env, at.Tree, history.Turns{})
	if err != nil {
		return err
	}
	changes, err := work.Changes(ctx)
	if err != nil {
		return err
	}
	for _, c := range changes {
		if kind := c.Kind(); kind != "" {
			r.Files = append(r.Files, File{c.Path, kind})
		}
	}
	r.Workspace = work.Store.Workspace
	caveats, err := Caveats(ctx, s, work, all)
	r.Notes = append([]string{"files that git ignores are left out of the snapshots"}, caveats...)
	return err
}

// SharedWith words the caveat about these other sessions.
func SharedWith(others []string) string {
	return "another session (" + strings.Join(others, ", ") + ") shared this workspace meanwhile, and agentrun cannot tell their work apart"
}

// Caveats returns what a reader of the work's changes should know besides.
func Caveats(ctx context.Context, s history.Summary, work history.Work, all []history.Summary) (lines []string, err error) {
	tree := work.Store.Workspace
	if others := s.Neighbours(all, tree); len(others) > 0 {
		lines = append(lines, SharedWith(others))
	}
	if !work.LastSeen.IsZero() {
		lines = append(lines, "the last snapshot was taken only after its turn was over, so it may hold later changes of yours")
	}
	if s.NoSnapshot != "" {
		lines = append(lines, "a snapshot failed, so a turn may be missing: "+s.NoSnapshot)
	}
	if slices.ContainsFunc(s.Turns, func(t history.Turn) bool { return string(t.Tree) != tree }) {
		lines = append(lines, "the session also worked in another work tree; run the command there for those files")
	}
	if len(work.Spans) == 0 {
		return lines, nil
	}
	before, errBefore := work.Store.Extras(ctx, work.Spans[0].Before)
	after, errAfter := work.Store.Extras(ctx, work.Spans[len(work.Spans)-1].After)
	if err := cmp.Or(errBefore, errAfter); err != nil {
		return lines, err
	}
	for _, folder := range slices.Sorted(maps.Keys(before.Repositories)) {
		later, remains := after.Repositories[folder]
		if !remains {
			lines = append(lines, path.Join(folder, ".git")+" is gone, and no snapshot holds a repository's history")
			continue
		}
		for _, move := range before.Repositories[folder].MovesTo(later) {
			lines = append(lines, strings.TrimPrefix(folder+": ", ": ")+move)
		}
	}
	if gone := before.IgnoredAndGone(after, tree); len(gone) > 0 {
		lines = append(lines, "gone, and in no snapshot since git ignores them: "+firstFew(gone))
	}
	return slices.Concat(lines, describeSkipped(before, after), before.Remarks), nil
}

func firstFew(paths []string) string {
	const most = 5
	if len(paths) <= most {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprint(strings.Join(paths[:most], ", "), ", and ", len(paths)-most, " more")
}

func describeSkipped(before, after snapshot.Extras) (lines []string) {
	const most = 3
	skipped := map[string]string{}
	maps.Copy(skipped, before.Skipped)
	maps.Copy(skipped, after.Skipped)
	for i, path := range slices.Sorted(maps.Keys(skipped)) {
		if i == most {
			return append(lines, fmt.Sprint("nor are ", len(skipped)-most, " more"))
		}
		lines = append(lines, path+" is not in every snapshot: "+skipped[path])
	}
	return lines
}

func (r *Report) addEvent(e journal.Event) {
	switch {
	case e.Kind == journal.KindCommand && e.Command != "":
		outcome := cmp.Or(agent.Outcome(e.Outcome), agent.Ran)
		if e.WasDenied() {
			outcome = agent.Blocked
		}
		r.Commands = append(r.Commands, Command{e.Command, outcome})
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
