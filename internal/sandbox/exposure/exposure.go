// Package exposure remembers what sandboxed sessions could write, and which of the user's
// links and settings were there before that. With it a launch can tell the user's own from
// what a sandboxed agent may have planted. The state folder is closed to such an agent.
package exposure

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/state"
)

const (
	folder = "sandbox"
	// The ledger only grows, by one Entry on each line. Its time of change is the last
	// moment at which a sandboxed session is known to have run.
	ledger = "ledger.jsonl"
	// running has a locked file for each sandboxed session that has not ended in order.
	running       = "running"
	conversations = "conversations"
	maxLedger     = 16 << 20
)

// Entry is what one launch adds to the ledger.
type Entry struct {
	// Writable holds the paths that the session can write.
	Writable []string `json:"writable,omitempty"`
	// UsersOwn holds the [state.Key] of each link or setting that was found to be the user's own.
	UsersOwn []string `json:"vouched,omitempty"`
	// Unrecorded is when sessions ran that a release without a ledger had sandboxed.
	Unrecorded *Period `json:"unrecorded,omitempty"`
}

// Period is a stretch of time.
type Period struct{ From, To time.Time }

// Holds reports whether t lies in the period, which may be nil.
func (p *Period) Holds(t time.Time) bool { return p != nil && !t.Before(p.From) && !t.After(p.To) }

// History is the sum of the ledger.
type History struct {
	Entry
	// QuietSince is when the last sandboxed session ended; zero if one may still run.
	QuietSince time.Time
	// IsNew says that there is no ledger yet.
	IsNew bool
}

// Read returns the history. Where none can be read or kept, anything may have been planted.
func Read(dir state.Dir) History {
	unknown := History{Entry: Entry{Writable: []string{"/"}}}
	path := dir.Path(folder, ledger)
	text, err := disk.ReadLimited(path, maxLedger)
	switch {
	case dir == "":
		return unknown
	case errors.Is(err, fs.ErrNotExist) && disk.Unwritable(string(dir)) == "":
		return History{IsNew: true, Entry: Entry{Unrecorded: unrecorded(dir)}}
	case err != nil:
		return unknown
	}
	var h History
	for line := range bytes.Lines(text) {
		var e Entry
		if json.Unmarshal(line, &e) != nil {
			continue // its writer failed, and so started no session
		}
		h.Writable = append(h.Writable, e.Writable...)
		h.UsersOwn = append(h.UsersOwn, e.UsersOwn...)
		h.Unrecorded = cmp.Or(h.Unrecorded, e.Unrecorded)
	}
	sessions, listErr := os.ReadDir(dir.Path(folder, running))
	info, statErr := os.Stat(path)
	if listErr == nil && statErr == nil && len(sessions) == 0 {
		h.QuietSince = info.ModTime()
	}
	return h
}

// unrecorded finds in the journal when sandboxed sessions ran; nil if none did.
func unrecorded(dir state.Dir) (period *Period) {
	const launchIsWithin = 8 << 10
	entries, _ := os.ReadDir(dir.Path(state.Journal))
	for _, entry := range entries {
		f, err := os.Open(dir.Path(state.Journal, entry.Name()))
		if err != nil {
			continue
		}
		head, _ := io.ReadAll(io.LimitReader(f, launchIsWithin))
		info, err := f.Stat()
		_ = f.Close()
		var first struct{ Time time.Time }
		if err != nil || !bytes.Contains(head, []byte(" landlock=")) || json.NewDecoder(bytes.NewReader(head)).Decode(&first) != nil {
			continue
		}
		if period == nil {
			period = &Period{From: first.Time}
		}
		if first.Time.Before(period.From) {
			period.From = first.Time
		}
		if info.ModTime().After(period.To) {
			period.To = info.ModTime()
		}
	}
	return period
}

// Begin records a sandboxed session before it starts. The caller calls end once nothing
// of the session runs.
func Begin(dir state.Dir, e Entry) (end func(), err error) {
	marks, err := dir.Ensure(folder, running)
	if err != nil {
		return nil, err
	}
	mark, err := os.CreateTemp(marks, "")
	if err != nil {
		return nil, err
	}
	_ = syscall.Flock(int(mark.Fd()), syscall.LOCK_SH)
	path := dir.Path(folder, ledger)
	end = func() {
		if os.Chtimes(path, time.Time{}, time.Now()) == nil {
			removeAbandoned(marks)
			_ = os.Remove(mark.Name())
		}
		_ = mark.Close()
	}
	if err := add(path, e); err != nil {
		end()
		return nil, err
	}
	return end, nil
}

func add(path string, e Entry) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if len(e.Writable)+len(e.UsersOwn) > 0 || e.Unrecorded != nil {
		line, _ := json.Marshal(e)
		_, err = fmt.Fprintf(f, "\n%s\n", line) // the first ends a line that a full disk has cut
	}
	return errors.Join(err, f.Close())
}

// removeAbandoned removes the marks of sessions that were killed outright.
func removeAbandoned(marks string) {
	entries, _ := os.ReadDir(marks)
	for _, entry := range entries {
		f, err := os.Open(filepath.Join(marks, entry.Name()))
		if err != nil {
			continue
		}
		// A young mark may be one whose owner is about to lock it.
		info, err := f.Stat()
		if err == nil && time.Since(info.ModTime()) > time.Second && syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			_ = os.Remove(f.Name())
		}
		_ = f.Close()
	}
}

// RecordConversation notes that the agent's conversation with this id has run in a sandbox.
func RecordConversation(dir state.Dir, id string) error {
	records, err := dir.Ensure(state.Cache, conversations)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(records, state.Key(id)), nil, 0o600)
}

// RanSandboxed reports whether the agent's conversation with this id has run in a sandbox.
func RanSandboxed(dir state.Dir, id string) bool {
	return dir != "" && disk.Exists(dir.Path(state.Cache, conversations, state.Key(id)))
}
