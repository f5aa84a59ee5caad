package monitor

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass/container"
)

const (
	// maxContainers bounds the server containers that one session keeps track of.
	maxContainers = 64
	// shortID is how much of an id the engines show.
	shortID = 12
)

// serverContainer is a container that one of the session's daemons has started.
type serverContainer struct {
	container.Client
	server string
	// started and ended bound the life of its client; ended is zero while that runs.
	started, ended time.Time
	// At the session's end, proven is the id of its container, or else doubted has the ids that may be.
	proven  string
	doubted []string
}

// containers keeps track of the session's server containers. They are no descendants
// of ours, and outlive a client that is killed. It is safe for concurrent use.
type containers struct {
	mu    sync.Mutex
	known map[proc.ID]*serverContainer
}

// any reports whether the session has had one.
func (c *containers) any() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.known) > 0
}

// daemonEnded notes the end of the clients that have gone with a daemon.
func (c *containers) daemonEnded(e journal.Event) {
	// engineRefused is a client's status when it could not make its container, as when the name is another's.
	const engineRefused = 125
	wasRefused := e.Code != nil && *e.Code == engineRefused
	c.mu.Lock()
	defer c.mu.Unlock()
	for id, known := range c.known {
		if !known.ended.IsZero() || id.Alive() {
			continue
		}
		known.ended = time.Now()
		if wasRefused && (e.PID == id.PID || e.Server == known.server) {
			delete(c.known, id)
		}
	}
}

// observe takes in a scan.
func (c *containers) observe(rows []procwatch.Process) {
	c.mu.Lock()
	defer c.mu.Unlock()
	clients := map[int]bool{}
	for _, p := range rows {
		if p.Role != procwatch.MCP {
			continue
		}
		client, ok := container.ParseClient(p.Argv)
		clients[p.PID] = ok
		// A client that is a script has copies of itself below it.
		startsOne := ok && client.Creates() && !clients[p.PPID]
		if !startsOne || c.known[idOf(p)] != nil || len(c.known) == maxContainers {
			continue
		}
		if c.known == nil {
			c.known = map[proc.ID]*serverContainer{}
		}
		c.known[idOf(p)] = &serverContainer{Client: client, server: cmp.Or(p.Server, client.Name, client.Image), started: idOf(p).Started()}
	}
}

// stop comes after the clients have been ended. It stops the containers that are provably the session's, and names the others.
func (c *containers) stop(engine container.Engine, dir string, account *account) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var ended []*serverContainer
	var work sync.WaitGroup
	for id, known := range c.known {
		if !id.Alive() { // or else teardown has spared it
			ended = append(ended, known)
			work.Go(func() { known.stop(engine, dir, account) })
			delete(c.known, id)
		}
	}
	work.Wait()
	// Servers may share an image, so one's own container can be among another's doubts.
	told := map[string]bool{}
	for _, s := range ended {
		told[s.proven] = true
	}
	for _, s := range ended {
		for _, id := range s.doubted {
			if !told[id] {
				told[id] = true
				s.warn(account, "the container %s was left running: it may be that of the MCP server %q, but nothing proves it; if so, run `%s stop %[1]s`, "+
					"and give the server's command a --name", shorten(id), s.server, filepath.Base(s.Program))
			}
		}
	}
}

// stop stops the server's container if that is proven, and otherwise notes those in doubt.
func (s *serverContainer) stop(engine container.Engine, dir string, account *account) {
	program := filepath.Base(s.Program)
	ended := s.ended
	if ended.IsZero() {
		ended = time.Now()
	}
	candidates, err := engine.Candidates(s.Client, s.started)
	if err != nil {
		s.warn(account, "the container of the MCP server %q may have been left running, since %s could not be asked (%v); see `%[2]s ps`", s.server, program, err)
	}
	own := slices.IndexFunc(candidates, func(found container.Container) bool { return s.Made(found, dir, s.started, ended) })
	if own < 0 {
		for _, found := range candidates {
			if !found.Created.After(ended) {
				s.doubted = append(s.doubted, found.ID)
			}
		}
		return
	}
	s.proven = candidates[own].ID
	if engine.Stop(s.Client, s.proven) != nil {
		s.warn(account, "the container %s of the MCP server %q was left running, since it could not be stopped; run `%s stop %[1]s`", shorten(s.proven), s.server, program)
		return
	}
	account.Log(journal.Event{Kind: journal.KindStop, Server: s.server, Detail: "the container " + s.proven})
}

func (s *serverContainer) warn(account *account, format string, args ...any) {
	what := redact.Printable(fmt.Sprintf(format, args...))
	account.Log(journal.Event{Kind: journal.KindLeftover, Server: s.server, Detail: what})
	account.Warn("%s", what)
}

func shorten(id string) string { return id[:min(len(id), shortID)] }
