package session

import (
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
	"github.com/agentrun/agentrun/internal/state"
)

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
