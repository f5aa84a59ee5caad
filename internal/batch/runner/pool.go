// Package runner runs items, one attempt at a time, on a pool of agent
// processes that it starts through the launcher and keeps warm.
package runner

import (
	"context"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/launcher"
)

const (
	// A process keeps some memory for every item, so it is replaced after this
	// many items or this many bytes of prompts and answers.
	maxItems = 200
	maxBytes = 32 << 20
	// maxIdle is how long a process is kept with nothing to do.
	maxIdle = time.Minute
)

// Pool runs the items of one job. It is safe for concurrent use, and holds as
// many processes as it has callers at once.
type Pool struct {
	// Launch holds the plan, with the credential that pays, and the preflight
	// report. If that has errors, so does every attempt.
	Launch *launcher.Launch
	Plan   driver.Plan // with the model, and notes for the user
	// Warn, if set before the first attempt, is told when the pool gives up warm
	// processes, and once of each warning that a session ends with.
	Warn func(message string)

	job      job.Job
	driver   driver.Driver
	request  launcher.Spec // of Launch
	priced   bool          // rows carry a cost
	contract contract
	scratch  *os.File

	ctx     context.Context // of all processes
	cancel  func()
	workers sync.WaitGroup

	start   starter // of Launch
	gate    *startGate
	overage *overagePause
	// poolFor has the functions that open the pools for chunks and for packs, once. It is nil in those pools.
	poolFor map[scope]func() (*Pool, error)

	streams   atomic.Bool // the agent answers before its input ends
	takesMany atomic.Bool // a process has started a second conversation

	renewing    sync.Mutex
	nextRenewal time.Time // the earliest

	ocr document.OCR

	warned sync.Map // the warnings that Warn has had

	mu     sync.Mutex
	warm   bool
	idle   []*worker
	others []*Pool // that poolFor has opened
}

// startGate lets one process start before all others, for an agent whose plan is Staggered.
type startGate struct {
	entered atomic.Bool   // a first process has been started
	ready   chan struct{} // closed once others may follow it
	open    func()        // closes ready, once
}

func newStartGate() *startGate {
	g := &startGate{ready: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.ready) })
	return g
}

// enter lets the first caller pass, and holds the others until the gate is open.
func (g *startGate) enter(ctx context.Context) error {
	isFirst := !g.entered.Swap(true)
	if isFirst {
		return nil
	}
	select {
	case <-g.ready:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close ends all processes, and returns when they are gone. No attempt may be under way.
func (p *Pool) Close() {
	p.retireIdle()
	for _, other := range p.others {
		other.Close()
	}
	p.workers.Wait()
	p.cancel()
	p.ocr.Close()
	os.RemoveAll(p.scratch.Name())
	p.scratch.Close()
}

func (p *Pool) retireIdle() {
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()
	for _, w := range idle {
		w.kill()
	}
}

// take returns an idle worker, or starts one.
func (p *Pool) take() (*worker, error) {
	p.mu.Lock()
	warm := p.warm
	for len(p.idle) > 0 {
		w := p.idle[len(p.idle)-1]
		p.idle = p.idle[:len(p.idle)-1]
		expired := !w.expiry.Stop()
		if warm && !expired {
			p.mu.Unlock()
			return w, nil
		}
		w.kill()
	}
	p.mu.Unlock()
	return p.newWorker(p.start, !warm)
}

// keep puts a worker back after an item, or retires it.
func (p *Pool) keep(w *worker) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.warm || w.items >= maxItems || w.bytes >= maxBytes {
		w.kill()
		return
	}
	w.expiry = time.AfterFunc(maxIdle, w.kill)
	p.idle = append(p.idle, w)
}

// stopReusing gives up warm processes for good.
func (p *Pool) stopReusing(cause error) {
	p.mu.Lock()
	was := p.warm
	p.warm = false
	p.mu.Unlock()
	if was && p.Warn != nil {
		p.Warn(cause.Error() + ", so from now on each item gets a process of its own")
	}
}

func (p *Pool) passOnWarnings(notes []string) {
	for _, note := range notes {
		if p.Warn == nil || !strings.HasPrefix(note, session.WarningNote) {
			continue
		}
		if _, repeated := p.warned.LoadOrStore(note, true); !repeated {
			p.Warn(note)
		}
	}
}
