package activity

import (
	"bufio"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
)

const (
	// maxLine is the length above which a line of a transcript is passed over.
	maxLine = 16 << 20
	// earlierTail is how much of a resumed conversation is read, for its totals so far.
	earlierTail = 1 << 20
)

// transcript reads a file in which the agent records a conversation, as that grows. It may begin with
// the work of earlier sessions, or with a copy of the conversation that this one was forked from.
type transcript struct {
	agent  agent.Agent
	path   string
	offset int64
	// The session's own lines come after the offset ownFrom and the time since.
	ownFrom int64
	since   time.Time
	// created is when the conversation was, and isInCopy says that the turn being read is older.
	created  time.Time
	isInCopy bool

	tally tally
}

// skipEarlier is for a conversation that is only now begun or resumed: nothing in its file is the session's yet.
func (tr *transcript) skipEarlier() {
	if info, err := os.Stat(tr.path); err == nil {
		tr.ownFrom = info.Size()
		tr.offset = max(tr.offset, tr.ownFrom-earlierTail)
	}
}

// spareReaders has the buffers of earlier readings, since a tool call waits for each one.
var spareReaders sync.Pool

// readOn passes each whole line that is new, and the session's own, to take.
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
	lines, _ := spareReaders.Get().(*bufio.Reader)
	if size := int(min(fresh+1, maxLine)); lines == nil || lines.Size() < size {
		lines = bufio.NewReaderSize(nil, min(2*size, maxLine))
	}
	defer spareReaders.Put(lines)
	lines.Reset(io.NewSectionReader(f, tr.offset, fresh))
	for {
		text, err := lines.ReadSlice('\n')
		if err != nil && err != bufio.ErrBufferFull {
			return
		}
		tr.offset += int64(len(text))
		if line := tr.agent.ReadTranscript(text); tr.isOwn(line) {
			tr.tally.count(line)
			take(line)
		} else {
			tr.tally.countEarlier(line)
		}
	}
}

// isOwn must be asked of each line in turn.
func (tr *transcript) isOwn(line agent.TranscriptLine) bool {
	if tr.created.IsZero() {
		tr.created = line.Created
	}
	if !line.TurnBegan.IsZero() {
		tr.isInCopy = line.TurnBegan.Before(tr.created)
	}
	isOlder := !line.Time.IsZero() && line.Time.Before(tr.since)
	return tr.offset > tr.ownFrom && !isOlder && !tr.isInCopy
}

// answers adds up the usage of the model's answers, each of which may be on several lines.
type answers struct {
	sum, last agent.Usage
	lastID    string
}

func (a *answers) add(line agent.TranscriptLine) {
	if line.Message == "" {
		return
	}
	if line.Message == a.lastID {
		a.sum = a.sum.Minus(a.last)
	}
	a.sum = a.sum.Plus(line.Usage)
	a.lastID = line.Message
	a.last = line.Usage
}

// tally counts what the session has used in one conversation. It goes by the agent's
// totals, and by the single answers since the latest of those.
type tally struct {
	// own has all of the session's answers, and earlier those before it that no total has followed.
	own, earlier answers
	// counted is the session's share of the latest total, and covered the sum of its answers by then.
	counted, covered agent.Usage
	latest           agent.Usage

	costUSD, latestCostUSD float64
	hasCost                bool
}

func (t *tally) countEarlier(line agent.TranscriptLine) {
	t.earlier.add(line)
	if line.TotalUsage != nil {
		t.latest = *line.TotalUsage
		t.earlier = answers{}
	}
	if line.TotalCostUSD != nil {
		t.latestCostUSD = *line.TotalCostUSD
	}
}

func (t *tally) count(line agent.TranscriptLine) {
	t.own.add(line)
	if line.TotalUsage == nil {
		return
	}
	total := *line.TotalUsage
	if total.Input < t.latest.Input { // the agent has begun to count afresh
		t.latest = agent.Usage{}
		t.latestCostUSD = 0
	}
	added := total.Minus(t.latest)
	sinceLatest := t.own.sum.Minus(t.covered)
	// A fork's first total has the work of the conversation before it too, whose cost cannot be told from its own.
	hasEarlierWork := t.earlier.sum.Input > 0 && added.Input >= t.earlier.sum.Input+sinceLatest.Input
	if hasEarlierWork {
		added = sinceLatest
	}
	t.counted = t.counted.Plus(added)
	t.covered = t.own.sum
	t.latest = total
	t.earlier = answers{}
	if line.TotalCostUSD == nil {
		return
	}
	if !hasEarlierWork {
		t.costUSD += max(0, *line.TotalCostUSD-t.latestCostUSD)
		t.hasCost = true
	}
	t.latestCostUSD = *line.TotalCostUSD
}

func (t *tally) usage() agent.Usage { return t.counted.Plus(t.own.sum.Minus(t.covered)) }
