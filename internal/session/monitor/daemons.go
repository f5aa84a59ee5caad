package monitor

import (
	"slices"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/procwatch"
)

// daemonScan gives each scan to all that follows the session's daemons. It is safe for concurrent use.
type daemonScan struct {
	table      *processTable
	servers    *serverCheck
	containers containers
	account    *account

	// mu keeps the scans in order, and guards latest, the daemons that the last one found.
	mu     sync.Mutex
	latest []proc.ID
}

// scan reads the session's processes, and returns them.
func (c *daemonScan) scan() []procwatch.Process {
	c.mu.Lock()
	defer c.mu.Unlock()
	rows := c.table.Scan()
	c.latest = c.latest[:0]
	for _, p := range rows {
		if p.Role == procwatch.MCP && p.Server != "" {
			c.latest = append(c.latest, idOf(p))
		}
	}
	c.containers.observe(rows)
	if warning := c.servers.observe(rows); warning != "" {
		c.account.Log(journal.Event{Kind: journal.KindPileUp, Detail: warning})
		c.account.Warn("%s", warning)
	}
	return rows
}

// hasLost reports whether a daemon of the latest scan has gone since.
func (c *daemonScan) hasLost() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.latest, func(id proc.ID) bool { return !id.Alive() })
}

// beforeAnswer brings the scan up to date for a hook call, whose answer tells of the daemons that
// have died. A tool call waits for that, so it scans only where there may be news.
func (c *daemonScan) beforeAnswer(event string) {
	turnEnded := event == agent.Stop
	if event == agent.SessionStart || len(c.servers.all) == 0 {
		return
	}
	needsFullLook := turnEnded || c.servers.awaitsFirstLook()
	if needsFullLook || c.hasLost() {
		c.scan()
	}
	if needsFullLook {
		c.servers.listen()
	}
	c.servers.noteWork(turnEnded)
}

// daemonExits holds the ends of daemons back from the journal until it is known what they are. An
// agent signals its daemons just before it exits, and that is no death to look into.
type daemonExits struct {
	log func(journal.Event)

	mu   sync.Mutex
	held []journal.Event
	// isOver says that the session is ending in an orderly way.
	isOver bool
	// flushes tells a timer whether what it was set for is still held.
	flushes int
}

func (d *daemonExits) hold(e journal.Event) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.held = append(d.held, e)
	if d.isOver || (e.Signal == "" && len(d.held) == 1) {
		d.flush()
		return
	}
	flushes := d.flushes
	time.AfterFunc(agentExitTakes, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if d.flushes == flushes {
			d.flush()
		}
	})
}

// agentGoesOn journals what is held as deaths.
func (d *daemonExits) agentGoesOn() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.flush()
}

// sessionEnds journals what is held, and all that follows, as a part of that.
func (d *daemonExits) sessionEnds() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.isOver = true
	d.flush()
}

// agentResumes has the ends of daemons looked into again.
func (d *daemonExits) agentResumes() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.isOver = false
}

func (d *daemonExits) flush() {
	d.flushes++
	for _, e := range d.held {
		if d.isOver && e.Signal != "" {
			e.Signal = ""
			e.Code = nil
		}
		if d.isOver {
			e.Detail += journal.WithTheSession
		}
		d.log(e)
	}
	d.held = nil
}
