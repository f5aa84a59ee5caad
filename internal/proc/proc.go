// Package proc finds, signals and reaps processes. A process is always
// identified by its pid and its start time, so a reused pid is never hit.
package proc

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/procwatch/killclass/getopt"
)

// ID names one process for all time.
type ID struct {
	PID   int    `json:"pid"`
	Start uint64 `json:"start"`
}

// Stat is what the kernel says of a process in one cheap read.
type Stat struct {
	ID
	PPID, PGID, SID int
	Name            string
	TTY             int    // device number of the controlling terminal, or 0
	RSS             uint64 // bytes
	Zombie          bool
	// ChildrenTime is the CPU time of the children that it has waited for, and of theirs; Linux only.
	ChildrenTime time.Duration
	// Stopped is the signal that has stopped it, until its parent has asked; Linux only.
	Stopped syscall.Signal
	Kernel  bool // a kernel thread
	Forked  bool // has not called exec, so it began with its parent's memory; Linux only
	// Exiting says that the thread runs no more of the program; Linux only.
	Exiting bool
	// Revision changes when the process has used time or memory, or has changed its state,
	// name or parent. It is 0 where that cannot be told.
	Revision uint64
}

// Self returns the calling process's identity.
func Self() ID {
	st, _ := Read(os.Getpid())
	return ID{PID: os.Getpid(), Start: st.Start}
}

// Alive reports whether the process still runs. A zombie does not. With no descriptor
// to read its state by, any process of its pid counts.
func (id ID) Alive() bool {
	sight := Look()
	st, ok := Read(id.PID)
	if !ok && id.PID > 0 && sight.Failed() {
		return syscall.Kill(id.PID, 0) != syscall.ESRCH
	}
	return ok && st.ID == id && !st.Zombie
}

// Signal sends sig to the process, unless its pid has passed to another.
func (id ID) Signal(sig syscall.Signal) error {
	if id.PID <= 0 {
		return os.ErrProcessDone
	}
	// On Linux the handle is a pidfd, which pins the process: the start time
	// that is checked next belongs to the process that gets the signal.
	p, err := os.FindProcess(id.PID)
	if err != nil {
		return err
	}
	defer func() { _ = p.Release() }()
	if st, ok := Read(id.PID); !ok || st.ID != id {
		return os.ErrProcessDone
	}
	return p.Signal(sig)
}

// maxDepth bounds a walk up the tree, which pid reuse could turn into a loop.
const maxDepth = 1024

// Ancestors returns the parent of pid, its parent, and so on, nearest first.
func Ancestors(pid int) []Stat {
	var line []Stat
	st, ok := Read(pid)
	for ok && st.PPID > 0 && len(line) < maxDepth {
		if st, ok = Read(st.PPID); ok {
			line = append(line, st)
		}
	}
	return line
}

// Descendants returns the live processes below pid, each after its parent.
// A process for which skip is true is left out with all that is below it;
// skip may be nil.
func Descendants(pid int, skip func(Stat) bool) []Stat {
	childrenOf := childLister()
	var found []Stat
	seen := map[int]bool{pid: true}
	for queue := []int{pid}; len(queue) > 0; queue = queue[1:] {
		for _, child := range childrenOf(queue[0]) {
			if seen[child] {
				continue
			}
			seen[child] = true
			st, ok := Read(child)
			if !ok || isLeftOut(st, skip) {
				continue
			}
			found = append(found, st)
			queue = append(queue, child)
		}
	}
	return found
}

func isLeftOut(st Stat, skip func(Stat) bool) bool { return st.Zombie || (skip != nil && skip(st)) }

// Families returns those of ids that still run, with their descendants.
func Families(ids []ID, skip func(Stat) bool) []Stat {
	var found []Stat
	seen := map[ID]bool{}
	for _, id := range ids {
		st, ok := Read(id.PID)
		stillThere := ok && st.ID == id
		if !stillThere || seen[id] || isLeftOut(st, skip) {
			continue
		}
		for _, member := range append([]Stat{st}, Descendants(id.PID, skip)...) {
			if !seen[member.ID] {
				seen[member.ID] = true
				found = append(found, member)
			}
		}
	}
	return found
}

// childrenByScan lists children from one reading of the whole table.
func childrenByScan() func(int) []int {
	children := map[int][]int{}
	for _, st := range All() {
		children[st.PPID] = append(children[st.PPID], st.PID)
	}
	return func(pid int) []int { return children[pid] }
}

// starvedReads counts the reads of the process table that failed for want of descriptors or memory.
var starvedReads atomic.Uint64

// NoteReadError is told why a file of the process table could not be read. err may be nil.
func NoteReadError(err error) {
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM) {
		starvedReads.Add(1)
	}
}

// Sight tells whether what was read of the process table can be trusted. A process
// that could not be read looks like one that has gone.
type Sight struct{ before uint64 }

// Look begins a reading.
func Look() Sight { return Sight{starvedReads.Load()} }

// Failed reports whether any read since Look, by any goroutine, lacked the means.
func (s Sight) Failed() bool { return starvedReads.Load() != s.before }

// BehindStep returns the command line that a process will have, if it is one of agentrun's steps into a sandbox. The
// step's own arguments name all that is open there, so it would be taken for any of those programs.
func BehindStep(argv []string) []string {
	at := slices.Index(argv, "confine")
	isStep := at > 0 && filepath.Base(argv[at-1]) == "agentrun" && slices.Contains([]string{"agentrun", "unshare"}, argv[0])
	// The program's path comes after the dashes, and then its command line.
	if end := slices.Index(argv, "--"); isStep && end > at && end+2 < len(argv) {
		return BehindStep(argv[end+2:])
	}
	return argv
}

// IsShellCommand reports whether argv is a shell running a command string.
func IsShellCommand(argv []string) bool {
	if len(argv) < 3 {
		return false
	}
	name := filepath.Base(argv[0])
	if !getopt.IsShell(name) {
		return false
	}
	o := getopt.Shell(name, argv[1:])
	return o.Has("c") && len(o.Operands) > 0
}

// SessionFolderPrefix and a session's id are the name of its private folder.
const SessionFolderPrefix = "agentrun-"

// MonitoredSession returns the id of the session that a process is the monitor of, or "".
// A monitor's command line is `agentrun monitor DESCRIPTOR GUARD FOLDER`.
func MonitoredSession(name string, argv []string) string {
	if name != "agentrun" || len(argv) != 5 || argv[1] != "monitor" {
		return ""
	}
	return strings.TrimPrefix(filepath.Base(argv[4]), SessionFolderPrefix)
}

// Matches reports whether a user's pattern matches a command line. A shell never
// matches by its command string, which merely mentions what it runs.
func Matches(patterns []*regexp.Regexp, argv []string) bool {
	if len(patterns) == 0 || len(argv) == 0 || IsShellCommand(argv) {
		return false
	}
	text := strings.Join(argv, " ")
	return slices.ContainsFunc(patterns, func(p *regexp.Regexp) bool { return p.MatchString(text) })
}

// ShellQuote returns argv as a command that sh, bash, zsh and fish read alike.
func ShellQuote(argv ...string) string {
	quoted := make([]string, len(argv))
	for i, arg := range argv {
		plain := "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-./:,+"
		if strings.HasPrefix(arg, "-") {
			plain += "=" // elsewhere it could make an assignment
		}
		if arg != "" && strings.Trim(arg, plain) == "" {
			quoted[i] = arg
			continue
		}
		quoted[i] = "'" + strings.NewReplacer(`'`, `'\''`, `\`, `'\\'`).Replace(arg) + "'"
	}
	return strings.Join(quoted, " ")
}

// This file holds what only macOS needs, where a test can reach it on any system.

// parseProcArgs splits macOS's kern.procargs2: argc, the program's path, padding,
// the arguments and the environment.
func parseProcArgs(raw []byte) (argv, env []string) {
	if len(raw) < 4 {
		return nil, nil
	}
	_, rest, _ := strings.Cut(string(raw[4:]), "\x00")
	words := strings.Split(strings.Trim(rest, "\x00"), "\x00")
	argc := min(int(binary.NativeEndian.Uint32(raw)), len(words))
	return words[:argc], words[argc:]
}

// waitStatus is the part of syscall.WaitStatus that means the same on every system.
type waitStatus interface {
	Exited() bool
	Signaled() bool
}

// IsStop reports whether a child has only stopped. On macOS, the status's own
// Stopped method is false after SIGSTOP.
func IsStop(status waitStatus) bool { return !status.Exited() && !status.Signaled() }

// standsForMark follows the agent's name in the command line of an agentrun that has taken that name.
const standsForMark = "(agentrun)"

// StandsFor reports whether a command line is that of an agentrun which goes by its agent's name.
func StandsFor(argv []string) bool { return len(argv) > 1 && argv[1] == standsForMark }
