package monitor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/procwatch"
)

// weighEvery is how often, at most, the jobs are weighed against MaxMemory.
const weighEvery = 100 * time.Millisecond

// job is a process that the agent started, or an orphan, with the jobs below it.
type job struct {
	members  []procwatch.Process // each after its parent
	bytes    uint64
	heaviest procwatch.Process // its RSS is its weight
}

// offender returns the largest job if the jobs together weigh more than limit.
// The agent and its daemons do not count: they cannot be ended, and their growth
// would otherwise be paid for by every small command. weigh is told whether one
// of them is the process's parent.
func offender(rows []procwatch.Process, limit uint64, weigh func(p procwatch.Process, parentExempt bool) uint64) (largest *job, total uint64) {
	var jobs []*job
	jobOf := map[int]*job{}
	exempt := map[int]bool{}
	for _, p := range rows {
		if p.Role != procwatch.Job {
			exempt[p.PID] = p.Role == procwatch.Agent || p.Role == procwatch.MCP
			continue
		}
		j := jobOf[p.PPID]
		if j == nil {
			j = &job{}
			jobs = append(jobs, j)
		}
		p.RSS = weigh(p, exempt[p.PPID])
		if p.RSS >= j.heaviest.RSS {
			j.heaviest = p
		}
		jobOf[p.PID] = j
		j.members = append(j.members, p)
		j.bytes += p.RSS
		total += p.RSS
	}
	if total <= limit {
		return nil, total
	}
	return slices.MaxFunc(jobs, func(a, b *job) int { return cmp.Compare(a.bytes, b.bytes) }), total
}

func atMost(p procwatch.Process, _ bool) uint64 { return proc.Held(p.PID) }

func share(p procwatch.Process, parentExempt bool) uint64 { return proc.Share(p.PID, parentExempt) }

// memoryLimit ends the largest job whenever the jobs together hold more than bytes that cannot be reclaimed.
//
// It has three measures, each dearer and more exact than the one before: the machine's
// memory, the jobs' counters, and their page tables. The last two are paced, and are
// hurried when the one before has grown by all the room that was left.
type memoryLimit struct {
	bytes   uint64
	table   *processTable
	guard   *guard.Guard
	account *account

	// counting and walking pace the second and the third measure.
	counting, walking pace
	// machine and counted follow the first and the second.
	machine, counted growth
	// room is how far below the limit the jobs were last found to be.
	room uint64
	// walked is what the jobs had used when their page tables were last read. Jobs that sleep need no second reading.
	walked []jobUse
}

// jobUse changes when a process may have come to hold more.
type jobUse struct {
	pid        int
	rss        uint64
	cpuSeconds float64
}

func useOf(rows []procwatch.Process) (use []jobUse) {
	for _, p := range rows {
		if p.Role == procwatch.Job {
			use = append(use, jobUse{p.PID, p.RSS, p.CPUSeconds})
		}
	}
	return use
}

// growth follows a quantity from its lowest value since it was last reset.
type growth struct{ lowest uint64 }

func (g *growth) since(value uint64) uint64 {
	g.lowest = min(g.lowest, value)
	return value - g.lowest
}

func (l *memoryLimit) enforce(stop <-chan struct{}) {
	tick := time.NewTicker(weighEvery)
	defer tick.Stop()
	for {
		select {
		case <-stop:
			return
		case <-tick.C:
			l.weigh()
		}
	}
}

func (l *memoryLimit) weigh() {
	inUse := proc.HeldByAll()
	grown := l.machine.since(inUse) > l.room
	if !l.counting.allows(time.Now(), grown) {
		return
	}
	var rows []procwatch.Process
	var counted uint64
	l.counting.do(func() {
		rows = l.table.Scan()
		_, counted = offender(rows, l.bytes, atMost)
	})
	l.machine = growth{inUse}
	if counted <= l.bytes {
		l.room = l.bytes - counted
		l.counted = growth{counted}
		return
	}
	// The counters give a shared page to each of its users, so only the page tables can confirm.
	use := useOf(rows)
	if slices.Equal(use, l.walked) || !l.walking.allows(time.Now(), grown || l.counted.since(counted) > l.room) {
		return
	}
	l.walked = use
	var largest *job
	var total uint64
	l.walking.do(func() { largest, total = offender(rows, l.bytes, share) })
	l.room = l.bytes - min(total, l.bytes)
	l.counted = growth{counted}
	if largest != nil {
		l.end(largest, total)
		l.counting = pace{}
		l.walking = pace{} // the next largest may be over the limit too
	}
}

func (l *memoryLimit) end(j *job, total uint64) {
	mib := func(n uint64) string { return fmt.Sprintf("%d MiB", (n+1<<19)>>20) }
	why := fmt.Sprintf("ended the job of %s (pid %d), which held %s: the session's jobs had %s, and --max-memory is %s",
		j.heaviest.Name, j.heaviest.PID, mib(j.bytes), mib(total), mib(l.bytes))
	e := journal.Event{
		Kind: journal.KindMemory, PID: j.heaviest.PID, Signal: unix.SignalName(syscall.SIGKILL),
		Command: strings.Join(redact.Argv(j.heaviest.Argv), " "), Detail: why,
	}
	var ids []proc.ID
	for _, p := range j.members {
		ids = append(ids, idOf(p))
		e.Targets = append(e.Targets, p.PID)
	}
	// The account comes first: the job's end may end the tool call, or the session.
	l.account.Log(e)
	l.account.Note("%s", why)
	l.guard.Remark("agentrun " + redact.Printable(why) + ". Do not run it again unchanged: make it use less memory, or tell the user.")
	endJob(ids, l.guard, 0) // a job that is still growing gets no grace
}
