package monitor

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/procwatch"
)

const (
	recordsDir = "sessions"
	maxRecord  = 16 << 20
	// strangerLife is how long a record from another boot or container is left alone.
	strangerLife = 30 * 24 * time.Hour
)

// Record is a live session's entry in the state folder. It is how `agentrun ps`
// finds the session, and how a later launch finishes its clean-up if both
// agentrun processes are killed at once.
type Record struct {
	V         int           `json:"v"`
	Session   string        `json:"session"`
	Agent     string        `json:"agent"`
	Workspace string        `json:"workspace"`
	Started   time.Time     `json:"started"`
	PIDSpace  string        `json:"pid_space"`
	Parent    proctree.ID   `json:"parent"`
	Monitor   proctree.ID   `json:"monitor"`
	Folder    string        `json:"folder"`
	Temp      string        `json:"temp,omitempty"`
	Keep      []string      `json:"keep,omitempty"`
	Processes []proctree.ID `json:"processes"` // the agent first
	// HTTPServers names the session's MCP servers that it reaches by a URL.
	HTTPServers []string `json:"http_servers,omitempty"`
}

func recordPath(dir state.Dir, id string) string { return dir.Path(recordsDir, id+".json") }

// recorder keeps a session's Record up to date.
type recorder struct {
	mu     sync.Mutex
	record Record
	path   string // "" when there is no file
	stale  bool   // the file is behind
}

func (r *recorder) create(dir state.Dir, s *session) error {
	r.record = Record{
		V: 1, Session: s.ID, Agent: s.programName(), Workspace: string(s.Workspace), Started: time.Now(),
		PIDSpace: pidSpace(), Parent: s.Parent, Monitor: proctree.Self(), Folder: string(s.Folder), Temp: string(s.Temp), Keep: s.Keep,
	}
	for _, server := range s.Servers {
		if server.URL != "" {
			r.record.HTTPServers = append(r.record.HTTPServers, server.Name)
		}
	}
	if _, err := dir.Ensure(recordsDir); err != nil {
		return err
	}
	r.path = recordPath(dir, s.ID)
	return r.write()
}

func (r *recorder) write() error {
	data, err := json.Marshal(r.record)
	if err != nil || r.path == "" {
		return err
	}
	return state.WriteFile(r.path, data)
}

// add leaves the writing to the first scan, which a short run does not wait for.
func (r *recorder) add(agent proctree.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.record.Processes, r.stale = []proctree.ID{agent}, true
}

// update records the session's processes, and reports whether they have changed.
func (r *recorder) update(rows []procwatch.Process) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.record.Processes
	ids := slices.Clone(before[:1])
	seen := map[proctree.ID]bool{ids[0]: true}
	for _, p := range rows {
		if id := (proctree.ID{PID: p.PID, Start: p.Start}); !seen[id] {
			ids, seen[id] = append(ids, id), true
		}
	}
	for _, id := range before {
		if !seen[id] && id.Alive() {
			ids = append(ids, id)
		}
	}
	if slices.Equal(ids, before) && !r.stale {
		return false
	}
	r.record.Processes, r.stale = ids, false
	_ = r.write() // a full disk has been noted through the journal
	return true
}

// strays returns the recorded processes, on a system where an orphan leaves the tree.
func (r *recorder) strays() []proctree.ID {
	r.mu.Lock()
	defer r.mu.Unlock()
	if runtime.GOOS == "linux" {
		return nil
	}
	return r.record.Processes
}

func (r *recorder) hasOthers() bool { return len(r.strays()) > 1 }

func (r *recorder) remove() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.path != "" {
		_ = os.Remove(r.path)
	}
	r.path = ""
}

// ReadRecord returns the record of one session.
func ReadRecord(dir state.Dir, id string) (Record, bool) {
	var r Record
	data, err := state.ReadLimited(recordPath(dir, id), maxRecord)
	return r, err == nil && json.Unmarshal(data, &r) == nil && r.V == 1 && r.Session == id
}

func readRecords(dir state.Dir) []Record {
	entries, _ := os.ReadDir(dir.Path(recordsDir))
	var records []Record
	for _, entry := range entries {
		if r, ok := ReadRecord(dir, strings.TrimSuffix(entry.Name(), ".json")); ok {
			records = append(records, r)
		} else if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), state.TempPrefix) && time.Since(info.ModTime()) > time.Minute {
			_ = os.Remove(dir.Path(recordsDir, entry.Name())) // its writer was killed
		}
	}
	slices.SortFunc(records, func(a, b Record) int { return a.Started.Compare(b.Started) })
	return records
}

// Live returns the sessions that are running, oldest first.
func Live(dir state.Dir) []Record {
	space := pidSpace()
	return slices.DeleteFunc(readRecords(dir), func(r Record) bool { return r.PIDSpace != space || !r.Monitor.Alive() })
}

// SweepStale finishes the clean-up of the sessions that have lost both their
// agentrun processes, and returns what it ended.
func SweepStale(dir state.Dir) []proctree.Stat {
	var ended []proctree.Stat
	space := pidSpace()
	for _, r := range readRecords(dir) {
		switch {
		case r.PIDSpace != space:
			if time.Since(r.Started) > strangerLife {
				_ = os.Remove(recordPath(dir, r.Session))
			}
		case !r.Monitor.Alive() && !r.Parent.Alive():
			ended = append(ended, r.Sweep(dir, nil).Ended...)
		}
	}
	return ended
}

// Sweep ends what a session left when its monitor died, and removes its files.
// It signals only what is proven to be the session's: the recorded processes,
// those that more returns (it may be nil), their descendants, and whatever
// shares a kernel session with one of them. It spares the caller's own line.
func (r Record) Sweep(dir state.Dir, more func() []proctree.ID) proctree.Ending {
	var agent proctree.ID
	if len(r.Processes) > 0 {
		agent = r.Processes[0]
	}
	spare := NewSparer(r.Keep, agent)
	line := map[proctree.ID]bool{proctree.Self(): true}
	for _, st := range proctree.Ancestors(os.Getpid()) {
		line[st.ID] = true
	}
	skip := func(st proctree.Stat) bool { return line[st.ID] || spare.Spares(st) }
	members := func() []proctree.Stat {
		known := slices.Clone(r.Processes)
		if more != nil {
			known = append(known, more()...)
		}
		sessions := map[int]bool{}
		for _, st := range proctree.Families(known, nil) {
			sessions[st.SID] = true
		}
		for _, st := range proctree.All() {
			if sessions[st.SID] && st.Start >= r.Monitor.Start {
				known = append(known, st.ID)
			}
		}
		// What is below a spared process was recorded too, and stays with it.
		known = slices.DeleteFunc(known, func(id proctree.ID) bool {
			return slices.ContainsFunc(proctree.Ancestors(id.PID), func(st proctree.Stat) bool { return sessions[st.SID] && skip(st) })
		})
		return proctree.Families(known, skip)
	}
	spare.lent = lentSessions(members(), r.Monitor.PID, dir)
	account := proctree.End(members, proctree.Grace)
	if filepath.Base(r.Folder) == FolderName(r.Session) {
		_ = os.RemoveAll(r.Folder)
	}
	if filepath.Base(r.Temp) == TempName(r.Session) {
		removeTemp(r.Temp)
	}
	if dir != "" {
		state.RemoveAbandoned(recordPath(dir, r.Session))
	}
	return account
}

// FolderName is the name of a session's private folder.
func FolderName(id string) string { return "agentrun-" + id }
