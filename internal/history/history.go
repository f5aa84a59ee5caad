// Package history keeps a summary of each session, live or past: when and how it ended,
// its turns with their snapshots, and its risks. The details are in the journal.
package history

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/history/risk"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
)

const (
	version    = 1
	maxSummary = 16 << 20
	// UndoAgent is the Agent of an entry that stands for a run of `agentrun undo`.
	UndoAgent = "undo"
)

// State is what a session is doing.
type State string

// The states.
const (
	Working State = "working" // in a turn, and no tool runs
	Tool    State = "tool"
	Waiting State = "waiting" // for the user's approval
	Idle    State = "idle"    // between turns
	Ended   State = "ended"
	// Limited and Checking are for a headless agent that has exited, and may be resumed: its session
	// waits for a usage limit to end, or runs the required checks.
	Limited  State = "limited"
	Checking State = "checking"
	// Unknown is for a session in a terminal that has no hook, or does not answer.
	Unknown State = "unknown"
)

// Turn is the work on one prompt, in one work tree.
type Turn struct {
	Tree session.Text `json:"tree"`
	// Identity is the tree's, by which that is known after it has been moved.
	Identity snapshot.Identity `json:"identity,omitzero"`
	Began    time.Time         `json:"began,omitzero"`
	// Before and After are "" where no snapshot was taken.
	Before snapshot.ID `json:"before,omitempty"`
	After  snapshot.ID `json:"after,omitempty"`
	// LastSeen is set if After is taken only later, because agentrun was killed or the snapshot failed. It is the turn's last sign of life.
	LastSeen time.Time `json:"last_seen,omitzero"`
	// Jobs has the times at which the session's jobs were at work after the turn, and Later is the snapshot that followed.
	Jobs  []snapshot.Stretch `json:"jobs,omitempty"`
	Later snapshot.ID        `json:"later,omitempty"`
}

// Summary is one session's entry.
type Summary struct {
	V         int          `json:"v"`
	Session   string       `json:"session"`
	Agent     string       `json:"agent"`
	Workspace session.Text `json:"workspace"`
	// Dir is the working directory at the start.
	Dir session.Text `json:"dir,omitempty"`
	// Worktrees are the other work trees of the workspace's repository that the agent moved to.
	Worktrees []session.Text `json:"worktrees,omitempty"`
	Branch    string         `json:"branch,omitempty"`
	Sandbox   bool           `json:"sandbox"`
	// Batch says that the session works on the items of a batch.
	Batch bool `json:"batch,omitempty"`
	// Keeper is the process that writes this entry, and PIDSpace where its id holds.
	Keeper   proc.ID `json:"keeper"`
	PIDSpace string  `json:"pid_space"`

	Started  time.Time `json:"started"`
	Ended    time.Time `json:"ended,omitzero"`
	State    State     `json:"state"`
	ExitCode *int      `json:"exit_code"`
	// Ending says how it ended, in words.
	Ending string `json:"ending,omitempty"`

	// WaitsUntil is set while the session is Limited, and Waited is all the time that it has been.
	WaitsUntil time.Time     `json:"waits_until,omitzero"`
	Waited     time.Duration `json:"waited,omitempty"`
	// Checks is nil unless they were required.
	Checks *Verdict `json:"checks,omitempty"`

	// Turns are kept only by a session that takes Snapshots. NoSnapshot says why one could not be taken.
	Snapshots  bool   `json:"snapshots,omitempty"`
	Turns      []Turn `json:"turns,omitempty"`
	NoSnapshot string `json:"no_snapshot,omitempty"`
	// ChangedNothing is set if the snapshots have shown that at its end.
	ChangedNothing bool `json:"changed_nothing,omitempty"`

	// Watches are kept until the Risks are final.
	Watches []risk.Watch `json:"watches,omitempty"`
	Risks   []risk.Risk  `json:"risks,omitempty"`

	// Task is the session's first prompt, Answer the model's last text, and Error why the agent gave up. All are redacted.
	Task   string `json:"task,omitempty"`
	Answer string `json:"answer,omitempty"`
	Error  string `json:"error,omitempty"`
	// Conversations are the agent's own ids, the latest last.
	Conversations []string `json:"conversations,omitempty"`
	Denied        Denials  `json:"denied,omitempty"`

	Transcript string       `json:"transcript,omitempty"`
	Usage      *agent.Usage `json:"usage,omitempty"`
	CostUSD    *float64     `json:"cost_usd,omitempty"`

	gits map[string]gitrepo.Git // by workspace; see [Summary.PrepareToSettle]
}

// New returns the entry of a session that the calling process starts now.
func New(id, agentName, workspace string) Summary {
	return Summary{
		V: version, Session: id, Agent: agentName, Workspace: session.Text(workspace), Branch: gitrepo.Branch(os.Environ(), workspace),
		Keeper: proc.Self(), PIDSpace: proc.PIDSpace(), Started: time.Now(), State: Working,
	}
}

// Conversation returns the agent's id for the session's latest; "" if none is known.
func (s *Summary) Conversation() string {
	if len(s.Conversations) == 0 {
		return ""
	}
	return s.Conversations[len(s.Conversations)-1]
}

// End records the session's end, now.
func (s *Summary) End(code int, how string) {
	s.State = Ended
	s.Ended = time.Now()
	s.ExitCode = &code
	s.Ending = how
}

func path(dir state.Dir, id string) string { return dir.Path(state.History, id+".json") }

// Save writes the entry.
func (s *Summary) Save(dir state.Dir) error {
	data, err := json.Marshal(s)
	if err == nil {
		_, err = dir.Ensure(state.History)
	}
	if err != nil {
		return err
	}
	return disk.WriteFile(path(dir, s.Session), data)
}

// Touch records a sign of life of the session with this id.
func Touch(dir state.Dir, id string) { _ = os.Chtimes(path(dir, id), time.Time{}, time.Now()) }

// Load returns the entry of one session. One whose keeper has died has ended, at its last sign of life.
func Load(dir state.Dir, id string) (s Summary, found bool) {
	data, err := disk.ReadLimited(path(dir, id), maxSummary)
	if err == nil {
		err = json.Unmarshal(data, &s)
	}
	if err != nil || s.V != version || s.Session != id {
		return s, false
	}
	if s.State == Ended {
		return s, true
	}
	info, err := os.Stat(path(dir, id))
	switch {
	case err != nil:
	case s.PIDSpace == proc.PIDSpace() && s.Keeper.Alive():
		s.State = Unknown // only its monitor knows
	default:
		s.State = Ended
		s.Ended = info.ModTime()
		s.Ending = "was cut off: agentrun was killed, the machine stopped, or it runs in another container"
	}
	return s, true
}

// Live returns the sessions that are running, as their monitors describe them, oldest first.
func Live(dir state.Dir) (all []Summary) {
	for _, r := range session.Live(dir) {
		s := Summary{Session: r.Session, Agent: r.Agent, Workspace: session.Text(r.Workspace), Started: r.Started, State: Unknown}
		if stored, found := Load(dir, r.Session); found {
			s = stored
		}
		if reply, err := r.Client().Summary(); err == nil {
			_ = json.Unmarshal(reply, &s)
		} else if errors.Is(err, session.ErrOtherRelease) {
			s.State = Unknown
		}
		all = append(all, s)
	}
	return all
}

// All returns the live sessions and the past ones, oldest first.
func All(dir state.Dir) []Summary {
	all := Live(dir)
	ids := pastIDs(dir, all)
	all = slices.Grow(all, len(ids))
	for _, id := range ids {
		if s, found := loadPast(dir, id); found {
			all = append(all, s)
		}
	}
	slices.SortFunc(all, func(a, b Summary) int { return a.Started.Compare(b.Started) })
	return all
}

// loadPast is Load, but makes up the entry of a session that has only a journal, as those of an earlier release do.
func loadPast(dir state.Dir, id string) (s Summary, found bool) {
	if s, found = Load(dir, id); found {
		return s, true
	}
	s = Summary{Session: id, State: Ended, Ending: "ended"}
	journal.Skim(dir, id, func(e journal.Event) {
		s.Ended = e.Time
		switch e.Kind {
		case journal.KindLaunch:
			s.Agent = e.Agent
			s.Workspace = session.Text(e.Workspace)
			s.Started = e.Time
			s.Sandbox = strings.Contains(e.Detail, "landlock=")
		case journal.KindExit:
			s.ExitCode = e.Code
		}
	})
	return s, !s.Started.IsZero()
}
