package fleet

import (
	"context"
	"slices"
	"sync"

	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/runner"
	"github.com/agentrun/agentrun/launcher"
)

// sparePools is how many pools a worker keeps while none of their items runs.
const sparePools = 2

// pools keeps a warm pool for each round whose items a worker is running. A new
// round gets a new preflight, so a repair on the worker needs no restart.
type pools struct {
	base launcher.Spec
	warn func(string)

	mu   sync.Mutex
	open []*lease // the latest used last
}

type lease struct {
	round round
	users int
	pool  func() (*runner.Pool, error)
}

func (p *pools) get(r round, j job.Job) (_ *runner.Pool, release func(), _ error) {
	p.mu.Lock()
	var l *lease
	if at := slices.IndexFunc(p.open, func(l *lease) bool { return l.round == r }); at >= 0 {
		l = p.open[at]
		p.open = slices.Delete(p.open, at, at+1)
	} else {
		l = &lease{round: r, pool: sync.OnceValues(func() (*runner.Pool, error) {
			pool, err := runner.Open(context.Background(), p.base, j)
			if err == nil {
				pool.Warn = p.warn
				for _, note := range pool.Plan.Notes {
					p.warn(note)
				}
			}
			return pool, err
		})}
	}
	l.users++
	p.open = append(p.open, l)
	p.mu.Unlock()

	pool, err := l.pool()
	if err == nil {
		err = pool.Launch.Report.Err()
	}
	return pool, func() {
		p.mu.Lock()
		l.users--
		p.mu.Unlock()
		p.trim(sparePools)
	}, err
}

// trim closes all but the latest spare pools that are not in use.
func (p *pools) trim(spare int) {
	var closing []*lease
	p.mu.Lock()
	for i := len(p.open) - 1; i >= 0; i-- {
		if l := p.open[i]; l.users == 0 {
			spare--
			if spare < 0 {
				closing = append(closing, l)
				p.open = slices.Delete(p.open, i, i+1)
			}
		}
	}
	p.mu.Unlock()
	for _, l := range closing {
		if pool, err := l.pool(); err == nil {
			pool.Close()
		}
	}
}
