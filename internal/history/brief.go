package history

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/history/snapshot"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
)

// brief is as much of a Summary as it takes to find a session among thousands.
type brief struct {
	Session       string
	Conversations []string
	// Started and Ended are in nanoseconds. Ended is math.MaxInt64 while it runs.
	Started, Ended int64
	// Dir is "" if it is the Workspace.
	Workspace, Dir string
	Worktrees      []string
	// Origins are the trees of its turns, each once.
	Origins []origin

	IsBatch, IsUndo bool
	// IsBystander says that it has had no turn, and HasNoChanges that an undo would pass it over.
	IsBystander, HasNoChanges bool
}

// origin is a work tree, as it was when a turn began there.
type origin struct {
	Tree     string
	Identity snapshot.Identity
}

func (t Turn) origin() origin { return origin{string(t.Tree), t.Identity} }

// isMovedTo reports whether the tree is now at another path, whose folder has this identity.
func (o origin) isMovedTo(tree string, identity snapshot.Identity) bool {
	return o.Tree != tree && o.Identity == identity && identity.Born != 0
}

func (s *Summary) brief() brief {
	b := brief{
		Session: s.Session, Conversations: s.Conversations, Started: s.Started.UnixNano(), Ended: math.MaxInt64,
		Workspace: string(s.Workspace), Worktrees: session.Strings[string](s.Worktrees), IsBatch: s.Batch, IsUndo: s.Agent == UndoAgent,
	}
	if !s.Ended.IsZero() {
		b.Ended = s.Ended.UnixNano()
	}
	if s.Dir != s.Workspace {
		b.Dir = string(s.Dir)
	}
	for _, turn := range s.Turns {
		if !slices.Contains(b.Origins, turn.origin()) {
			b.Origins = append(b.Origins, turn.origin())
		}
	}
	hasNoTurn := len(s.Turns) == 0 && s.NoSnapshot == ""
	b.IsBystander = hasNoTurn && s.Snapshots
	// A program takes no snapshots unless it is asked to, and is not what an undo is after.
	isPlainProgram := hasNoTurn && registry.Named(s.Agent) == nil
	b.HasNoChanges = s.ChangedNothing || b.IsBystander || isPlainProgram
	return b
}

// trees returns the work trees in which the session has worked.
func (b brief) trees() (trees []string) {
	for _, o := range b.Origins {
		if !slices.Contains(trees, o.Tree) {
			trees = append(trees, o.Tree)
		}
	}
	switch {
	case len(trees) > 0:
		return trees
	case len(b.Worktrees) > 0:
		return slices.Clone(b.Worktrees)
	}
	return []string{b.Workspace}
}

// pastIDs returns those of the sessions that have an entry or a journal, and are not among the live ones.
func pastIDs(dir state.Dir, live []Summary) (ids []string) {
	names, _ := dir.Names(state.History)
	seen := make(map[string]bool, len(names))
	for _, s := range live {
		seen[s.Session] = true
	}
	for _, name := range append(names, journal.Sessions(dir)...) {
		if id := strings.TrimSuffix(name, ".json"); !seen[id] {
			ids = append(ids, id)
			seen[id] = true
		}
	}
	return ids
}

// describeEach gives take the description of each of these past sessions. It reads only those that the index lacks.
func describeEach[T any](dir state.Dir, ids []string, describe func(*Summary) T, take func(id string, description T)) {
	index := state.OpenIndex[T](dir, state.History)
	defer index.Save(ids)
	for _, id := range ids {
		if description, found := index.Get(id); found {
			take(id, description)
			continue
		}
		s, found := loadPast(dir, id)
		if !found {
			continue
		}
		description := describe(&s)
		take(id, description)
		if s.ExitCode != nil { // any other may yet go on, in another container
			index.Put(id, description, 1)
		}
	}
}

// briefs returns those of the given live sessions, and of all others, in no order.
func briefs(dir state.Dir, live []Summary) []brief {
	ids := pastIDs(dir, live)
	all := make([]brief, 0, len(live)+len(ids))
	for _, s := range live {
		all = append(all, s.brief())
	}
	describeEach(dir, ids, (*Summary).brief, func(_ string, b brief) { all = append(all, b) })
	return all
}

// Visitors returns the ids of the sessions that began elsewhere and moved to this work tree.
func Visitors(dir state.Dir, tree string) (visitors []string) {
	ids, _ := dir.Names(state.History)
	for i, name := range ids {
		ids[i] = strings.TrimSuffix(name, ".json")
	}
	worktreesOf := func(s *Summary) []session.Text { return s.Worktrees }
	describeEach(dir, ids, worktreesOf, func(id string, worktrees []session.Text) {
		if slices.Contains(worktrees, session.Text(tree)) {
			visitors = append(visitors, id)
		}
	})
	return visitors
}

// ResolveID returns the id of the latest session that has had the conversation with this id of the agent's.
// Any other name it returns as it is: that may be a session's own id, or the start of one.
func ResolveID(dir state.Dir, name string) string {
	if !mayBeConversation(name) {
		return name
	}
	return resolveID(briefs(dir, Live(dir)), name)
}

// mayBeConversation goes by the dashes of a UUID, which no session's id has.
func mayBeConversation(name string) bool { return strings.Contains(name, "-") }

func resolveID(all []brief, name string) string {
	var latest brief
	isNamed := func(id string) bool { return strings.EqualFold(id, name) }
	for _, b := range all {
		if b.Started > latest.Started && slices.ContainsFunc(b.Conversations, isNamed) {
			latest = b
		}
	}
	return cmp.Or(latest.Session, name)
}
