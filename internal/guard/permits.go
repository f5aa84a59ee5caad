package guard

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

// maxPermits bounds the kills that are allowed and not yet made.
const maxPermits = 64

// permit lets one kill of one process through.
type permit struct {
	target procwatch.Process
	// related are the daemon's wrappers and children, which end with the target.
	related []procwatch.Process
	// claimedBy is the tool call that the hook has let through for it; nil before that.
	claimedBy *string
}

func isSame(a, b procwatch.Process) bool { return a.PID == b.PID && a.Start == b.Start }

func isAmong(p procwatch.Process, list []procwatch.Process) bool {
	return slices.ContainsFunc(list, func(other procwatch.Process) bool { return isSame(p, other) })
}

func (p *permit) isClaimedBy(callID string) bool { return p.claimedBy != nil && *p.claimedBy == callID }

// permits holds the kills that the user has allowed.
type permits struct {
	mu   sync.Mutex
	open []*permit
	// excused are the processes whose end a used permit explains.
	excused []procwatch.Process
}

// AllowKill lets one kill of a process through, and returns that process. The caller
// must have made sure that the user asks, and not the session.
func (g *Guard) AllowKill(pid int) (procwatch.Process, error) {
	target, found := g.processes.Find(pid)
	if !found || target.PID != pid {
		return target, fmt.Errorf("there is no process %d", pid)
	}
	related := slices.DeleteFunc(g.processes.Daemons(), func(p procwatch.Process) bool {
		endsWithTarget := p.PGID == target.PGID || p.PID == target.ContainerOf
		return target.Role != procwatch.MCP || p.Server != target.Server || !endsWithTarget
	})
	g.permits.mu.Lock()
	defer g.permits.mu.Unlock()
	g.permits.open = slices.DeleteFunc(g.permits.open, func(p *permit) bool { return isSame(p.target, target) || !g.processes.Alive(p.target) })
	if len(g.permits.open) == maxPermits {
		return target, errors.New("too many kills are allowed already, and not yet made")
	}
	g.permits.open = append(g.permits.open, &permit{target: target, related: related})
	g.session.Log(journal.Event{Kind: journal.KindAllowed, PID: pid, Server: target.Server, Detail: "one kill of " + describe(target)})
	return target, nil
}

func describe(p procwatch.Process) string {
	return fmt.Sprintf("%s %s (pid %d)", p.Role, cmp.Or(p.Server, p.Name), p.PID)
}

// unclaimed returns the processes that a command may still be let through to kill.
func (ps *permits) unclaimed() (targets []procwatch.Process) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.open {
		if p.claimedBy == nil {
			targets = append(targets, p.target)
		}
	}
	return targets
}

// claimFor judges a denied command again, with the processes that have a permit as jobs.
// If that lets it through, it gives the permits that it needs to the call.
func (ps *permits) claimFor(in killclass.Input, callID string, classify func(killclass.Input) killclass.Result) (result killclass.Result, used []procwatch.Process) {
	allowed := ps.unclaimed()
	if len(allowed) == 0 {
		return result, nil
	}
	table := in.Table
	in.Table = func(ports bool) []procwatch.Process {
		rows := slices.Clone(table(ports))
		for i, row := range rows {
			if isAmong(row, allowed) {
				rows[i].Role = procwatch.Job
				rows[i].Server = cmp.Or(row.Server, row.Name)
			}
		}
		return rows
	}
	result = classify(in)
	needed := slices.DeleteFunc(allowed, func(p procwatch.Process) bool { return !slices.Contains(result.Targets, p.PID) })
	if result.Verdict == killclass.Deny {
		return result, nil
	}
	return result, ps.claim(needed, callID)
}

// claim gives all of these permits to a call, or none if a call beside it has taken one. It returns those that it gave.
func (ps *permits) claim(targets []procwatch.Process, callID string) []procwatch.Process {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	wanted := slices.DeleteFunc(ps.matching(targets), func(p *permit) bool { return p.claimedBy != nil })
	if len(wanted) < len(targets) {
		return nil
	}
	for _, p := range wanted {
		p.claimedBy = &callID
	}
	return targets
}

func (ps *permits) matching(targets []procwatch.Process) []*permit {
	return slices.DeleteFunc(slices.Clone(ps.open), func(p *permit) bool { return !isAmong(p.target, targets) })
}

// giveBack frees the permits of a call that will not run after all.
func (ps *permits) giveBack(callID string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, p := range ps.open {
		if p.isClaimedBy(callID) {
			p.claimedBy = nil
		}
	}
}

// callEnded uses up the permits of a call.
func (ps *permits) callEnded(callID string) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.useUp(slices.DeleteFunc(slices.Clone(ps.open), func(p *permit) bool { return !p.isClaimedBy(callID) }))
}

// spend uses up the permits for a signal, if all of its targets have one.
func (ps *permits) spend(targets []procwatch.Process) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	found := ps.matching(targets)
	if len(found) == 0 || len(found) < len(targets) {
		return false
	}
	ps.useUp(found)
	return true
}

func (ps *permits) useUp(used []*permit) {
	const mostExcused = 16 * maxPermits
	for _, p := range used {
		ps.excused = append(append(ps.excused, p.target), p.related...)
	}
	ps.excused = ps.excused[max(0, len(ps.excused)-mostExcused):]
	ps.open = slices.DeleteFunc(ps.open, func(p *permit) bool { return slices.Contains(used, p) })
}

// excuses reports whether a daemon's end is that of a kill which the user allowed.
func (ps *permits) excuses(daemon procwatch.Process) bool {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	excused := slices.Clone(ps.excused)
	for _, p := range ps.open {
		if p.claimedBy != nil {
			excused = append(append(excused, p.target), p.related...)
		}
	}
	return isAmong(daemon, excused)
}
