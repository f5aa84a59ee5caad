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
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/state/redact"
	"github.com/agentrun/agentrun/procwatch"
)

// weighEvery is how often the jobs are weighed against MaxMemory.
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
	jobOf, exempt := map[int]*job{}, map[int]bool{}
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

func rss(p procwatch.Process, _ bool) uint64 { return p.RSS }

func share(p procwatch.Process, parentExempt bool) uint64 { return proc.Share(p.PID, parentExempt) }

// memoryLimit ends the largest job whenever the jobs together hold more than bytes.
type memoryLimit struct {
	bytes   uint64
	table   *processTable
	guard   *guard.Guard
	account *account
}

func (l memoryLimit) enforce(stop <-chan struct{}) {
	for {
		select {
		case <-stop:
			return
		case <-time.After(weighEvery):
		}
		rows := l.table.Scan()
		// RSS is free, and counts a shared page once for each of its users. The true
		// share takes a walk of the page tables, so it only confirms.
		if j, _ := offender(rows, l.bytes, rss); j == nil {
			continue
		}
		if j, total := offender(rows, l.bytes, share); j != nil {
			l.end(j, total)
		}
	}
}

func (l memoryLimit) end(j *job, total uint64) {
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
