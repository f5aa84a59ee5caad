package session

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/internal/state"
)

const (
	// RecordsDir is the subfolder of the state folder that holds the records.
	RecordsDir = "sessions"
	maxRecord  = 16 << 20
	// foreignRecordLife is how long a record from another boot or container is left alone.
	foreignRecordLife = 30 * 24 * time.Hour
)

// Record is a live session's entry in the state folder. It is how `agentrun ps`
// finds the session, and how a later launch finishes its clean-up if both
// agentrun processes are killed at once.
type Record struct {
	V int `json:"v"`
	// Protocol is the monitor's, as in package hookclient.
	Protocol  string    `json:"protocol,omitempty"`
	Session   string    `json:"session"`
	Agent     string    `json:"agent"`
	Workspace string    `json:"workspace"`
	Started   time.Time `json:"started"`
	PIDSpace  string    `json:"pid_space"`
	Parent    proc.ID   `json:"parent"`
	Monitor   proc.ID   `json:"monitor"`
	Folder    string    `json:"folder"`
	Temp      string    `json:"temp,omitempty"`
	Keep      []string  `json:"keep,omitempty"`
	Processes []proc.ID `json:"processes"` // the agent first
	// HTTPServers names the session's MCP servers that it reaches by a URL.
	HTTPServers []string `json:"http_servers,omitempty"`
}

// RecordPath returns where the record of a session is.
func RecordPath(dir state.Dir, id string) string { return dir.Path(RecordsDir, id+".json") }

// ReadRecord returns the record of one session.
func ReadRecord(dir state.Dir, id string) (Record, bool) {
	var r Record
	data, err := disk.ReadLimited(RecordPath(dir, id), maxRecord)
	if err == nil {
		err = json.Unmarshal(data, &r)
	}
	return r, err == nil && r.V == 1 && r.Session == id
}

func readRecords(dir state.Dir) []Record {
	entries, _ := os.ReadDir(dir.Path(RecordsDir))
	var records []Record
	for _, entry := range entries {
		if r, ok := ReadRecord(dir, strings.TrimSuffix(entry.Name(), ".json")); ok {
			records = append(records, r)
		} else if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), ".") && time.Since(info.ModTime()) > time.Minute {
			_ = os.Remove(dir.Path(RecordsDir, entry.Name())) // its writer was killed
		}
	}
	slices.SortFunc(records, func(a, b Record) int { return a.Started.Compare(b.Started) })
	return records
}

// Live returns the sessions that are running, oldest first.
func Live(dir state.Dir) []Record {
	space := proc.PIDSpace()
	return slices.DeleteFunc(readRecords(dir), func(r Record) bool { return r.PIDSpace != space || !r.Monitor.Alive() })
}

// Pick returns the one of records, which come oldest first, whose id starts with prefix.
// With no prefix, it is the workspace's latest. kind says what the records are of.
func Pick(records []Record, prefix, workspace, kind string) (Record, error) {
	fitting := slices.DeleteFunc(slices.Clone(records), func(r Record) bool {
		return !strings.HasPrefix(r.Session, prefix) || (prefix == "" && r.Workspace != workspace)
	})
	const list = "`agentrun sessions --all` lists them"
	switch {
	case len(fitting) == 0 && prefix == "":
		return Record{}, diag.Errorf("give a session's id; "+list, "this workspace has no %s", kind)
	case len(fitting) == 0:
		return Record{}, diag.Errorf(list, "no %s has an id that starts with %q", kind, prefix)
	case len(fitting) > 1 && prefix != "":
		return Record{}, diag.Errorf("give more of the id", "%q is the start of both %s and %s", prefix, fitting[0].Session, fitting[1].Session)
	}
	return fitting[len(fitting)-1], nil
}

// Client returns the client of the session's monitor.
func (r Record) Client() Client { return Client(SocketIn(r.Folder)) }

// CheckReleases returns an error that names each live session that cannot be asked anything.
func CheckReleases(dir state.Dir) error {
	var failures []error
	for _, r := range Live(dir) {
		if r.Protocol != hookclient.Protocol {
			failures = append(failures, fmt.Errorf("session %s: %w", r.Session, ErrOtherRelease))
		}
	}
	return errors.Join(failures...)
}

// CompilePatterns compiles patterns that the launcher has checked.
func CompilePatterns(patterns []string) []*regexp.Regexp {
	var compiled []*regexp.Regexp
	for _, p := range patterns {
		if re, err := regexp.Compile(p); err == nil {
			compiled = append(compiled, re)
		}
	}
	return compiled
}

// SweepStale finishes the clean-up of the sessions that have lost both their
// agentrun processes, and returns what it ended.
func SweepStale(dir state.Dir) []proc.Stat {
	var ended []proc.Stat
	space := proc.PIDSpace()
	for _, r := range readRecords(dir) {
		switch {
		case r.PIDSpace != space:
			if time.Since(r.Started) > foreignRecordLife {
				_ = os.Remove(RecordPath(dir, r.Session))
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
// shares a kernel session with one of them. It spares the caller and its ancestors.
func (r Record) Sweep(dir state.Dir, more func() []proc.ID) proc.Ending {
	var agent proc.ID
	if len(r.Processes) > 0 {
		agent = r.Processes[0]
	}
	spare := NewSparer(r.Keep, agent)
	ownAncestry := map[proc.ID]bool{proc.Self(): true}
	for _, st := range proc.Ancestors(os.Getpid()) {
		ownAncestry[st.ID] = true
	}
	skip := func(st proc.Stat) bool { return ownAncestry[st.ID] || spare.Spares(st) }
	members := func() []proc.Stat {
		known := slices.Clone(r.Processes)
		if more != nil {
			known = append(known, more()...)
		}
		sessions := map[int]bool{}
		for _, st := range proc.Families(known, nil) {
			sessions[st.SID] = true
		}
		for _, st := range proc.All() {
			if sessions[st.SID] && st.Start >= r.Monitor.Start {
				known = append(known, st.ID)
			}
		}
		// What is below a spared process was recorded too, and stays with it.
		known = slices.DeleteFunc(known, func(id proc.ID) bool {
			return slices.ContainsFunc(proc.Ancestors(id.PID), func(st proc.Stat) bool { return sessions[st.SID] && skip(st) })
		})
		return proc.Families(known, skip)
	}
	spare.Used = FindUsedElsewhere(members(), r.Monitor.PID, dir)
	account := proc.End(members, proc.Grace)
	if filepath.Base(r.Folder) == FolderName(r.Session) {
		_ = os.RemoveAll(r.Folder)
	}
	if filepath.Base(r.Temp) == TempName(r.Session) {
		disk.RemoveAll(r.Temp)
	}
	if dir != "" {
		disk.RemoveAbandoned(RecordPath(dir, r.Session))
	}
	return account
}

// LeftoverNote is the one line that says what was left running and ended, in a
// session of the agent with this name.
func LeftoverNote(ended []proc.Stat, name string) string {
	return "ended " + CountProcesses(ended) + " left running: " + ListProcesses(ended) + "; to keep one: " + diag.Retry(name, "--keep PATTERN")
}

// CountProcesses words how many processes there are.
func CountProcesses(stats []proc.Stat) string {
	if len(stats) == 1 {
		return "1 process"
	}
	return fmt.Sprint(len(stats), " processes")
}

// ListProcesses names the first few processes, each with its pid.
func ListProcesses(stats []proc.Stat) string {
	const most = 8
	var names []string
	for _, st := range stats[:min(len(stats), most)] {
		names = append(names, fmt.Sprintf("%s (pid %d)", st.Name, st.PID))
	}
	if len(stats) > most {
		names = append(names, fmt.Sprint("and ", len(stats)-most, " more"))
	}
	return strings.Join(names, ", ")
}
