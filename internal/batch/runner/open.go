package runner

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/driver/claude"
	"github.com/agentrun/agentrun/internal/batch/driver/codex"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/launcher"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/preflight"
)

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
	p.poolFor = map[scope]func() (*Pool, error){}
	for _, s := range []scope{chunks, packs} {
		p.poolFor[s] = sync.OnceValues(func() (*Pool, error) {
			other, err := open(p.ctx, base, j, s)
			if err != nil {
				return nil, err
			}
			other.gate = p.gate
			other.overage = p.overage
			other.Warn = p.Warn
			p.mu.Lock()
			defer p.mu.Unlock()
			p.others = append(p.others, other)
			return other, nil
		})
	}
	return p, nil
}

func open(ctx context.Context, base launcher.Spec, j job.Job, s scope) (_ *Pool, err error) {
	agentDriver, err := DriverFor(j)
	if err != nil {
		return nil, err
	}
	p := &Pool{job: j, driver: agentDriver, gate: newStartGate(), overage: new(overagePause), priced: agentDriver.Priced()}
	p.ocr.Timeout = j.ItemTimeout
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
	p.Plan = agentDriver.Plan(driver.Setup{
		Model: j.Model, Args: args, Schema: p.contract.asked, System: p.contract.system, Shared: j.Shared, Tools: j.Tools, Fresh: j.Fresh,
		Dir: p.scratch.Name(), Env: slices.Concat(request.Env, request.SetEnv), NoKeys: request.Auth == mode.AuthLogin,
		Ask: func(args ...string) (out string) {
			out, askErr = preflight.Ask(ctx, request, args...)
			return out
		},
	})
	for path, data := range p.Plan.Files {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			return nil, err
		}
	}
	request.Args = p.Plan.Args
	request.SetEnv = slices.Concat(request.SetEnv, p.Plan.SetEnv)
	p.request = request
	p.Launch, err = launcher.Prepare(ctx, request)
	if err != nil {
		return nil, err
	}
	// Without the answer, the plan may have left tools on. Preflight's account of the cause is the better one.
	if askErr != nil && p.Launch.Report.Err() == nil {
		return nil, fmt.Errorf("cannot learn what %s can switch off: %w", j.Agent, askErr)
	}
	p.Plan.Model = cmp.Or(p.Launch.Plan.Command.ForBatch.Model, p.Plan.Model)
	p.start = sessionsOf(p.Launch)
	p.warm = p.Plan.Warm
	return p, nil
}

const scratchPrefix = "agentrun-batch-"

// makeScratch makes the agent's working directory, and returns it open and
// locked. It removes those that killed runs have left, whose locks are free.
func makeScratch() (*os.File, error) {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil {
		return nil, err
	}
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), scratchPrefix) {
			removeIfAbandoned(filepath.Join(parent, entry.Name()))
		}
	}
	path, err := os.MkdirTemp(parent, scratchPrefix)
	if err != nil {
		return nil, err
	}
	dir, err := os.Open(path)
	if err == nil {
		_ = syscall.Flock(int(dir.Fd()), syscall.LOCK_SH) // where there are no locks, nothing is removed
	}
	return dir, err
}

func removeIfAbandoned(path string) {
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return
	}
	defer dir.Close()
	// A young folder may be one whose owner is about to lock it.
	info, err := dir.Stat()
	if err != nil || time.Since(info.ModTime()) < time.Minute {
		return
	}
	stat, ok := info.Sys().(*syscall.Stat_t)
	isOurs := ok && int(stat.Uid) == os.Getuid()
	namedByMkdirTemp := strings.Trim(strings.TrimPrefix(filepath.Base(path), scratchPrefix), "0123456789") == ""
	if !isOurs || !namedByMkdirTemp {
		return
	}
	if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err == nil {
		os.RemoveAll(path)
	}
}
