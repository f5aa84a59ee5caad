package activity

import (
	"bufio"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/disk"
)

const (
	// maxLine is the length above which a line of a transcript is passed over.
	maxLine = 16 << 20
	// earlierTail is how much of a resumed conversation is read, for its totals so far.
	earlierTail = 1 << 20
)

// tally is what a conversation has used.
type tally struct {
	usage   agent.Usage
	costUSD float64
}

// transcript reads the file in which the agent records the conversation, as that grows.
type transcript struct {
	agent  agent.Agent
	path   string
	offset int64

	// used is what this session has used. latest is the conversation's total when that was last given.
	used, latest tally
	// since is the usage of the answers after that, of which the last is lastMessage with lastUsage.
	since, lastUsage agent.Usage
	lastMessage      string
	hasCost          bool
	// dirs has the folders that each open call names, by its id.
	dirs map[string][]string
}

// follow turns to the file at path, from its present end, unless that is the one in hand.
func (tr *transcript) follow(path string, a agent.Agent) {
	if path == "" || path == tr.path {
		return
	}
	tr.readOn(func(agent.TranscriptLine) {})
	own := transcript{agent: a, path: path, used: tr.used, hasCost: tr.hasCost}
	own.used.usage = own.used.usage.Plus(tr.since)

	earlier := transcript{agent: a, path: path}
	if info, err := os.Stat(path); err == nil {
		earlier.offset = max(0, info.Size()-earlierTail)
		earlier.readOn(func(agent.TranscriptLine) {})
	}
	own.offset = earlier.offset
	own.latest = earlier.latest
	own.dirs = earlier.dirs
	*tr = own
}

// readOn passes each whole line that is new to take.
func (tr *transcript) readOn(take func(agent.TranscriptLine)) {
	info, err := os.Stat(tr.path)
	if err != nil || !info.Mode().IsRegular() || info.Size() <= tr.offset {
		return
	}
	f, err := os.OpenFile(tr.path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer f.Close()
	fresh := info.Size() - tr.offset
	lines := bufio.NewReaderSize(io.NewSectionReader(f, tr.offset, fresh), int(min(fresh+1, maxLine)))
	for {
		text, err := lines.ReadSlice('\n')
		if err != nil && err != bufio.ErrBufferFull {
			return
		}
		tr.offset += int64(len(text))
		line := tr.agent.ReadTranscript(text)
		tr.count(line)
		tr.noteDirs(line)
		take(line)
	}
}

func (tr *transcript) noteDirs(line agent.TranscriptLine) {
	if tr.dirs == nil || !line.TurnCut.IsZero() {
		tr.dirs = map[string][]string{}
	}
	if line.Began != "" {
		tr.dirs[line.Began] = line.Dirs
	}
	for id := range line.Results {
		delete(tr.dirs, id)
	}
}

// Locate gives a call the working directory that the transcript names. A call
// that a script makes is not in the transcript, and may run in any that the script names.
func (t *Tracker) Locate(call *agent.Call) {
	t.catchUp()
	t.mu.Lock()
	defer t.mu.Unlock()
	if dirs, isKnown := t.transcript.dirs[call.ToolCallID]; isKnown && len(dirs) <= 1 {
		call.Dir = disk.Absolute(call.Dir, strings.Join(dirs, ""))
		return
	}
	for _, dirs := range t.transcript.dirs {
		for _, dir := range dirs {
			call.OtherDirs = append(call.OtherDirs, disk.Absolute(call.Dir, dir))
		}
	}
}

func (tr *transcript) count(line agent.TranscriptLine) {
	if line.Message != "" {
		if line.Message == tr.lastMessage {
			tr.since = tr.since.Minus(tr.lastUsage)
		}
		tr.since = tr.since.Plus(line.Usage)
		tr.lastMessage = line.Message
		tr.lastUsage = line.Usage
	}
	if total := line.TotalUsage; total != nil {
		if total.Input < tr.latest.usage.Input { // the agent has begun to count afresh
			tr.latest = tally{}
		}
		tr.used.usage = tr.used.usage.Plus(total.Minus(tr.latest.usage))
		tr.latest.usage = *total
		tr.since = agent.Usage{}
		tr.lastUsage = agent.Usage{}
	}
	if total := line.TotalCostUSD; total != nil {
		tr.used.costUSD += max(0, *total-tr.latest.costUSD)
		tr.latest.costUSD = *total
		tr.hasCost = true
	}
}

// usage returns nil if the agent has recorded none.
func (tr *transcript) usage() *agent.Usage {
	if sum := tr.used.usage.Plus(tr.since); sum != (agent.Usage{}) {
		return &sum
	}
	return nil
}

// cost returns nil if the agent has recorded none.
func (tr *transcript) cost() *float64 {
	if !tr.hasCost {
		return nil
	}
	return new(tr.used.costUSD)
}

// TranscriptSize returns the size of the conversation's transcript; 0 if none is known.
func (t *Tracker) TranscriptSize() int64 {
	t.mu.Lock()
	path := t.transcript.path
	t.mu.Unlock()
	if info, err := os.Stat(path); err == nil {
		return info.Size()
	}
	return 0
}
