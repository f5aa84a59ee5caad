package seccomp

import (
	"slices"
	"syscall"
)

// reach is how a call names its targets.
type reach int

const (
	oneProcess reach = iota
	oneGroup
	everyone // kill(-1)
)

// sending is one signal with its targets worked out.
type sending struct {
	sender, senderGroup int
	reach               reach
	group               int // with oneGroup
	targets             []int
	signal              syscall.Signal
	// unknown says that the targets could not be learnt.
	unknown bool
	// status is the sender's.
	status status
}

// status is the text of /proc/PID/status.
type status string

// world is all that the rule may ask about processes.
type world struct {
	monitor   int
	ancestors func(pid int) []int // nearest first
	protected func(pid int) bool
	agent     func(pid int) bool // may be nil
}

// forbidden returns the targets that the sender may not signal.
func (w world) forbidden(s sending) []int {
	if s.sender == w.monitor || (s.reach == oneGroup && w.ownsGroup(s)) {
		return nil
	}
	var hit []int
	for _, target := range s.targets {
		if target == s.sender {
			continue
		}
		if line := w.ancestors(target); !slices.Contains(line, s.sender) && w.protected(target) && !w.orphanOf(s.sender, target, line) {
			hit = append(hit, target)
		}
	}
	return hit
}

func (w world) ownsGroup(s sending) bool {
	if s.group != s.senderGroup {
		// Members that have lost their parent still belong to whoever started the group.
		return slices.Contains(w.ancestors(s.group), s.sender)
	}
	if w.agent != nil {
		return w.agent(s.sender)
	}
	return w.protected(s.sender)
}

// orphanOf reports whether sender is the session's agent and target, whose
// ancestors are line, hangs from the monitor by another branch. An agent that
// ends a daemon's wrapper first and the daemon second meets this.
func (w world) orphanOf(sender, target int, line []int) bool {
	at := slices.Index(line, w.monitor)
	if w.agent == nil || at < 0 || !w.agent(sender) {
		return false
	}
	branch := target
	if at > 0 {
		branch = line[at-1]
	}
	return !w.agent(branch) && !slices.Contains(w.ancestors(sender), branch)
}
