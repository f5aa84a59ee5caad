// Package runner runs items, one attempt at a time, on a pool of agent
// processes that it starts through the launcher and keeps warm.
package runner

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/driver/claude"
	"github.com/agentrun/agentrun/internal/batch/driver/codex"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/launcher"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/preflight"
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
	Priced bool     // rows carry a cost
	Model  string   // "" if the agent picks one
	Notes  []string // for the user
	// Warn, if set before the first attempt, is told when the pool gives up warm
	// processes, and once of each warning that a session ends with.
	Warn func(message string)

	job      job.Job
	driver   driver.Driver
	plan     driver.Plan
	request  launcher.Spec // of Launch
	contract contract
	scratch  *os.File

	ctx     context.Context // of all processes
	cancel  func()
	workers sync.WaitGroup

	*startGate
	// forChunks opens the pool for partial tasks, once. It is nil in that pool.
	forChunks func() (*Pool, error)
	chunkPool atomic.Pointer[Pool]

	streams atomic.Bool // the agent answers before its input ends
	proven  atomic.Bool // a process has started a second conversation

	warned sync.Map // the warnings that Warn has had

	mu   sync.Mutex
	warm bool
	idle []*worker
}

// startGate lets one process start before all others, for an agent whose plan is Staggered.
type startGate struct {
	led   atomic.Bool   // a first process has been started
	ready chan struct{} // closed once others may follow it
	open  func()        // closes ready, once
}

// drivers has the driver of each agent, by its name.
var drivers = map[string]driver.Driver{claude.Name: claude.Driver{}, codex.Name: codex.Driver{}}

// DriverFor returns the driver of a job's agent, having checked the job's arguments with it.
func DriverFor(j job.Job) (driver.Driver, error) {
	known := registry.Identify(j.Agent)
	if known == nil {
		return nil, fmt.Errorf("--agent %s: use %s or the path of either", j.Agent, registry.Names(", "))
	}
	agentDriver := drivers[known.Name()]
	return agentDriver, agentDriver.Check(j.Args, j.Tools)
}

// Open plans the job's launch and runs preflight, once. base has the options of
// this machine, such as the environment and the sandbox. ctx bounds only Open.
func Open(ctx context.Context, base launcher.Spec, j job.Job) (*Pool, error) {
	p, err := open(ctx, base, j, wholeItems)
	if err != nil {
		return nil, err
	}
	p.startGate = &startGate{ready: make(chan struct{})}
	p.open = sync.OnceFunc(func() { close(p.ready) })
	p.forChunks = sync.OnceValues(func() (*Pool, error) {
		other, err := open(p.ctx, base, j, chunks)
		if err == nil {
			other.startGate = p.startGate
			other.Warn = p.Warn
			p.chunkPool.Store(other)
		}
		return other, err
	})
	return p, nil
}

func open(ctx context.Context, base launcher.Spec, j job.Job, s scope) (_ *Pool, err error) {
	agentDriver, err := DriverFor(j)
	if err != nil {
		return nil, err
	}
	p := &Pool{job: j, driver: agentDriver, Priced: agentDriver.Priced()}
	if err := p.checkArgFiles(); err != nil {
		return nil, err
	}
	p.contract, err = contractOf(j, s)
	if err != nil {
		return nil, err
	}
	p.scratch, err = makeScratch()
	if err != nil {
		return nil, fmt.Errorf("no scratch folder for the agent (set TMPDIR): %w", err)
	}
	p.ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	defer func() {
		if err != nil {
			p.Close()
		}
	}()

	request := base
	request.Agent = j.Agent
	request.Timeout = 0
	request.Batch = true
	args := j.Args
	if !j.Tools {
		args = agentDriver.MapPaths(args, func(path string, _ driver.PathUse) string { return absolute(path) })
		request.Dir = p.scratch.Name()
		request.NoTools = true
		request.MCP = mode.MCPNone
		request.Project.MCP = ""
	}
	var askErr error
	p.plan = agentDriver.Plan(driver.Setup{
		Model: j.Model, Args: args, Schema: p.contract.asked, System: p.contract.system, Shared: j.Shared, Tools: j.Tools, Fresh: j.Fresh,
		Dir: p.scratch.Name(), Env: slices.Concat(request.Env, request.SetEnv), NoKeys: request.Auth == mode.AuthLogin,
		Ask: func(args ...string) (out string) {
			out, askErr = preflight.Ask(ctx, request, args...)
			return out
		},
	})
	for path, data := range p.plan.Files {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			return nil, err
		}
	}
	request.Args = p.plan.Args
	request.SetEnv = slices.Concat(request.SetEnv, p.plan.SetEnv)
	p.request = request
	p.Launch, err = launcher.Prepare(ctx, request)
	if err != nil {
		return nil, err
	}
	// Without the answer, the plan may have left tools on. Preflight's account of the cause is the better one.
	if askErr != nil && p.Launch.Report.Err() == nil {
		return nil, fmt.Errorf("cannot learn what %s can switch off: %w", j.Agent, askErr)
	}
	p.warm = p.plan.Warm
	p.Model = p.plan.Model
	p.Notes = p.plan.Notes
	return p, nil
}

// Close ends all processes, and returns when they are gone. No attempt may be under way.
func (p *Pool) Close() {
	if other := p.chunkPool.Load(); other != nil {
		other.Close()
	}
	p.retireIdle()
	p.workers.Wait()
	p.cancel()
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
		if w.expiry.Stop() && warm {
			p.mu.Unlock()
			return w, nil
		}
		w.kill()
	}
	p.mu.Unlock()
	return p.start(p.Launch, !warm)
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

// doubt gives up warm processes for good.
func (p *Pool) doubt(cause error) {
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
