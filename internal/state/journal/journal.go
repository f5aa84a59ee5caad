// Package journal records what sessions did, one file of JSON lines for each
// session, and reads it back as one history.
package journal

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/stream"
)

// The kinds of [Event].
const (
	KindLaunch       = "launch"
	KindExit         = "exit"
	KindDaemonStart  = "daemon_start"
	KindDaemonExit   = "daemon_exit"
	KindDaemonLost   = "daemon_lost"
	KindServerDown   = "server_down"
	KindPileUp       = "pile_up"
	KindCommand      = "command"
	KindShield       = "shield"
	KindHookBroken   = "hook_broken"
	KindHookRewrite  = "hook_rewrite"
	KindContaminated = "contaminated"
	KindCleared      = "cleared"
	KindNetRefused   = "net_refused"
	KindFileRefused  = "file_refused"
	KindHeldBack     = "held_back"
	KindAllowed      = "allowed"
	KindMemory       = "memory"
	KindStop         = "stop"
	KindLeftover     = "leftover"
	KindUnread       = "unread"
	KindNoSnapshot   = "no_snapshot"
	KindLimit        = "limit"
	KindChecks       = "checks"
	KindResumed      = "resumed"
	KindSecretUsed   = "secret_used"
	KindSecretFailed = "secret_failed"
	KindLoop         = "loop"
	// KindCommands stands for a Count of commands with one Outcome, which a long session's journal no longer lists.
	KindCommands = "commands"
	// KindOutcome follows a call that was let through, and then did not simply run.
	KindOutcome = "outcome"
)

// WithTheSession ends the Detail of a daemon's exit that was a part of the session's own end.
const WithTheSession = ", with the session"

const (
	version = 1

	maxText       = 4096 // a command, a detail or a path
	maxLabel      = 256  // any other text
	maxRecentText = 512
	maxTargets    = 256
	maxLine       = 1 << 20 // above what the caps allow, even with every byte escaped
	maxFile       = 4 << 20 // a session keeps this file, the one before it, and as much again condensed

	recentPerSession = 3
	recentSessions   = 64

	suffix          = ".jsonl"
	oldSuffix       = ".old" + suffix
	condensedSuffix = ".condensed" + suffix
)

// Event is one line of the journal.
type Event struct {
	V         int       `json:"v"`
	Time      time.Time `json:"time"`
	Session   string    `json:"session,omitempty"`
	Workspace string    `json:"workspace,omitempty"`
	Kind      string    `json:"kind"`
	Agent     string    `json:"agent,omitempty"`
	Command   string    `json:"command,omitempty"`
	Tool      string    `json:"tool,omitempty"`
	Verdict   string    `json:"verdict,omitempty"`
	Class     string    `json:"class,omitempty"`
	Server    string    `json:"server,omitempty"`
	Host      string    `json:"host,omitempty"`
	Signal    string    `json:"signal,omitempty"`
	Ticket    string    `json:"ticket,omitempty"`
	Detail    string    `json:"detail,omitempty"`
	Path      string    `json:"path,omitempty"`
	PID       int       `json:"pid,omitempty"`
	Targets   []int     `json:"targets,omitempty"`
	Code      *int      `json:"code,omitempty"`
	// Call is the agent's id for a command, and Outcome is "failed" or "blocked" if that became of it later.
	Call    string `json:"call,omitempty"`
	Outcome string `json:"outcome,omitempty"`
	// Secret is the name of one that was used, and Method that of the requests.
	Secret string `json:"secret,omitempty"`
	Method string `json:"method,omitempty"`
	// Count is how many events this one stands for, where a flood of them was thinned out.
	Count int `json:"count,omitempty"`
	// Recent is what every session last ran before a death by a signal.
	Recent []Recent `json:"recent,omitempty"`
}

// WasDenied reports whether agentrun itself refused what the event is about.
func (e Event) WasDenied() bool {
	return e.Verdict == "deny" && !strings.HasPrefix(e.Detail, RanAllTheSame)
}

// RanAllTheSame begins the Detail of a forbidden command that was let through.
const RanAllTheSame = "ran all the same: "

// Recent is a command that some session ran, or tried to.
type Recent struct {
	Time      time.Time `json:"time"`
	Session   string    `json:"session"`
	Workspace string    `json:"workspace,omitempty"`
	Command   string    `json:"command"`
	Verdict   string    `json:"verdict,omitempty"`
}

// Writer appends to one session's journal. It holds no descriptor between
// writes, so it needs no closing and survives its file being pruned.
type Writer struct {
	dir                state.Dir
	session, workspace string
	maxFile            int64
	// mark is added to the name of its files.
	mark string

	mu      sync.Mutex
	ensured bool
}

// Open returns the writer for a session, which is "" for what happens outside
// any. It touches nothing until the first write.
func Open(dir state.Dir, session, workspace string) *Writer {
	return &Writer{dir: dir, session: session, workspace: workspace, maxFile: maxFile}
}

// OpenForBatch is [Open] for a session that works on a batch's items.
func OpenForBatch(dir state.Dir, session, workspace string) *Writer {
	w := Open(dir, session, workspace)
	w.mark = state.BatchMark
	return w
}

// Touch makes the writer's file if there is none, and returns its path.
func (w *Writer) Touch() (path string, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	path = w.dir.Path(state.Journal, stem(w.session)+w.mark+suffix)
	f, _, err := w.open(path)
	if err != nil {
		return "", err
	}
	return path, f.Close()
}

// Exists reports whether a session has a journal in this state folder.
func Exists(dir state.Dir, session string) bool {
	base := dir.Path(state.Journal, stem(session))
	return disk.Exists(base+suffix) || disk.Exists(base+state.BatchMark+suffix)
}

// Write appends e, redacted and capped. It fills in V and, where they are
// unset, Time, Session and Workspace.
//
// To an exit or daemon_exit with a Signal it adds [LastCommands], which scans
// the journal's folder. A non-nil Recent, even an empty one, prevents that.
func (w *Writer) Write(e Event) error {
	isDeathBySignal := e.Signal != "" && (e.Kind == KindExit || e.Kind == KindDaemonExit)
	if e.Recent == nil && isDeathBySignal {
		e.Recent = LastCommands(w.dir, recentPerSession)
	}
	e.V = version
	e.Session = cmp.Or(e.Session, w.session)
	e.Workspace = cmp.Or(e.Workspace, w.workspace)
	e.clean()

	// Stamping under the lock keeps one writer's lines in the order of their times.
	w.mu.Lock()
	defer w.mu.Unlock()
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	e.Time = e.Time.UTC()
	line, err := stream.JSON(e)
	if err == nil {
		err = w.appendLine(append(line, '\n'))
	}
	if err != nil {
		return fmt.Errorf("journal: %w", err)
	}
	return nil
}

// stored returns s as it will be read back.
func stored(s string, limit int) string {
	return redact.Clip(strings.ToValidUTF8(redact.String(s), "\ufffd"), limit)
}

func (e *Event) clean() {
	for _, s := range []*string{&e.Workspace, &e.Command, &e.Detail, &e.Path} {
		*s = stored(*s, maxText)
	}
	for _, s := range []*string{&e.Session, &e.Kind, &e.Agent, &e.Tool, &e.Verdict, &e.Class, &e.Server, &e.Signal, &e.Ticket, &e.Host, &e.Call, &e.Outcome, &e.Secret, &e.Method} {
		*s = stored(*s, maxLabel)
	}
	e.Targets = e.Targets[:min(len(e.Targets), maxTargets)]
	e.Recent = slices.Clone(e.Recent[max(0, len(e.Recent)-recentSessions*recentPerSession):])
	for i := range e.Recent {
		r := &e.Recent[i]
		r.Command = stored(r.Command, maxRecentText)
		r.Workspace = stored(r.Workspace, maxLabel/2)
		r.Session = stored(r.Session, maxLabel/4)
		r.Verdict = stored(r.Verdict, maxLabel/4)
	}
}

// stem is a session's file name without its suffix.
func stem(session string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_"
	if session == "" || len(session) > 64 || strings.Trim(session, plain) != "" {
		return state.Key(session)
	}
	return session
}

func (w *Writer) appendLine(line []byte) error {
	base := w.dir.Path(state.Journal, stem(w.session)+w.mark)
	f, size, err := w.open(base + suffix)
	if err == nil && size >= w.maxFile {
		err = rotate(f, base, w.maxFile)
		_ = f.Close()
		if err == nil {
			f, size, err = w.open(base + suffix)
		}
	}
	if err != nil {
		return err
	}
	// A full disk can leave half a line, which must not spoil this one too.
	last := []byte{'\n'}
	if size > 0 {
		if _, err := f.ReadAt(last, size-1); err == nil && last[0] != '\n' {
			line = append([]byte{'\n'}, line...)
		}
	}
	_, err = f.Write(line)
	return errors.Join(err, f.Close())
}

func (w *Writer) open(path string) (*os.File, int64, error) {
	if !w.ensured {
		if _, err := w.dir.Ensure(state.Journal); err != nil {
			return nil, 0, err
		}
	}
	again := w.ensured
	f, size, err := openRegular(path, os.O_RDWR|os.O_APPEND|os.O_CREATE)
	w.ensured = err == nil
	if again && errors.Is(err, fs.ErrNotExist) {
		return w.open(path) // the folder was removed under a live session
	}
	return f, size, err
}

func openRegular(path string, flag int) (*os.File, int64, error) {
	f, err := os.OpenFile(path, flag|syscall.O_NONBLOCK|syscall.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = &fs.PathError{Op: "open", Path: path, Err: disk.ErrNotRegular}
	}
	if err != nil {
		_ = f.Close()
		return nil, 0, err
	}
	return f, info.Size(), nil
}

// rotate moves the full file f aside. Two processes may both find it full,
// and the second must not move the first one's fresh file over it. So each
// renames only while it holds f's lock and f still has the name.
func rotate(f *os.File, base string, room int64) error {
	// Never wait: the holder may be stopped. Where there are no locks, rotate without.
	if syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == syscall.EWOULDBLOCK {
		return nil
	}
	full, err := f.Stat()
	if err != nil {
		return err
	}
	if current, err := os.Stat(base + suffix); err == nil && os.SameFile(full, current) {
		_ = condense(base+oldSuffix, base+condensedSuffix, room) // on a full disk, the renaming makes room
		return os.Rename(base+suffix, base+oldSuffix)
	}
	return nil
}

// How many events a Throttle lets through in an hour: of one sort, and in all.
const (
	maxAlike    = 10
	maxAnySort  = 100
	throttleFor = time.Hour
)

// Throttle thins out a flood of events, which would otherwise push a session's history
// out of its journal. What it holds back is counted. It is safe for concurrent use.
type Throttle struct {
	mu      sync.Mutex
	since   time.Time
	written int
	alike   map[string]int
	// held counts the events that were held back since the last summary, and last is the latest of them.
	held int
	last Event
	// summaryAt is the count at which the next summary is due. It doubles each time.
	summaryAt int
}

// Admit returns what to write for an event that comes now: the event itself, a summary, or nothing.
func (t *Throttle) Admit(e Event, now time.Time) (write []Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if now.Sub(t.since) >= throttleFor {
		write = t.summary()
		t.since = now
		t.written = 0
		t.alike = map[string]int{}
		t.summaryAt = maxAnySort
	}
	sort := fmt.Sprint(e.Verdict, e.Signal, e.Targets, e.Command[:min(len(e.Command), maxLabel)])
	if t.written < maxAnySort && t.alike[sort] < maxAlike {
		t.written++
		t.alike[sort]++
		return append(write, e)
	}
	t.held++
	t.last = e
	if t.held < t.summaryAt {
		return write
	}
	t.summaryAt *= 2
	return t.summary()
}

// Flush returns the summary of what is still held back, if anything is.
func (t *Throttle) Flush() []Event {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.summary()
}

func (t *Throttle) summary() []Event {
	if t.held == 0 {
		return nil
	}
	e := t.last
	e.Count = t.held
	e.Detail = fmt.Sprintf("%d more that are not listed; the last: %s", t.held, e.Detail)
	t.held = 0
	return []Event{e}
}
