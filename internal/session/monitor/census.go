package monitor

import (
	"slices"
	"sync"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/procwatch"
)

// census gives each scan to all that follows the session's daemons. It is safe for concurrent use.
type census struct {
	table      *processTable
	roll       *roll
	containers containers
	account    *account

	// mu keeps the scans in order, and guards daemons, which are those of the latest.
	mu      sync.Mutex
	daemons []proc.ID
}

// take scans the session's processes, and returns them.
func (c *census) take() []procwatch.Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	rows := c.table.Scan()
	c.daemons = c.daemons[:0]
	for _, p := range rows {
		if p.Role == procwatch.MCP && p.Server != "" {
			c.daemons = append(c.daemons, idOf(p))
		}
	}
	c.containers.observe(rows)
	if warning := c.roll.observe(rows); warning != "" {
		c.account.Log(journal.Event{Kind: journal.KindPileUp, Detail: warning})
		c.account.Warn("%s", warning)
	}
	return rows
}

// hasLost reports whether a daemon of the latest scan has gone since.
func (c *census) hasLost() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.daemons, func(id proc.ID) bool { return !id.Alive() })
}

// beforeAnswer brings the census up to date for a hook call, whose answer tells of the daemons that
// have died. A tool call waits for that, so it scans only where there may be news.
func (c *census) beforeAnswer(event string) {
	turnEnded := event == agent.Stop
	if event == agent.SessionStart || len(c.roll.servers) == 0 {
		return
	}
	needsFullLook := turnEnded || c.roll.awaitsFirstLook()
	if needsFullLook || c.hasLost() {
		c.take()
	}
	if needsFullLook {
		c.roll.listen()
	}
	c.roll.noteWork(turnEnded)
}
