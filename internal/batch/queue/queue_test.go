package queue

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/diag"
)

// world runs a queue on the virtual clock. Each attempt takes a second.
type world struct {
	Config
	mu     sync.Mutex
	start  time.Time
	starts []time.Duration
	rows   map[string]results.Row
	pauses []int
}

func ok(task job.Task) job.Outcome {
	row := task.Row()
	row.Status = results.OK
	row.Usage.Output = 10
	row.CostUSD = new(0.5)
	return job.Outcome{Row: row}
}

func failed(task job.Task, class driver.Class) job.Outcome {
	return job.Outcome{Row: task.Fail(results.Error{Class: class, Message: "m"})}
}

func limited(task job.Task, wait time.Duration) job.Outcome {
	o := failed(task, driver.RateLimited)
	o.Limit = &job.Limit{Wait: wait}
	return o
}

func run(t *testing.T, c Config, n int, script func(task job.Task, now time.Duration) job.Outcome, check func(*world, *diag.Problem)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{Config: c, start: time.Now(), rows: map[string]results.Row{}}
		w.Try = func(ctx context.Context, task job.Task) (job.Outcome, error) {
			w.mu.Lock()
			w.starts = append(w.starts, time.Since(w.start))
			w.mu.Unlock()
			time.Sleep(time.Second)
			return script(task, time.Since(w.start)), nil
		}
		if w.Record == nil {
			w.Record = func(row results.Row) error {
				w.mu.Lock()
				defer w.mu.Unlock()
				if _, twice := w.rows[row.ID]; twice {
					t.Errorf("two rows for %s", row.ID)
				}
				w.rows[row.ID] = row
				return nil
			}
		}
		w.Paused = func(_ job.Limit, jobs int) { w.pauses = append(w.pauses, jobs) }
		check(w, Run(t.Context(), tasks(n), w.Config))
	})
}

func tasks(n int) func(func(job.Task, error) bool) {
	return func(yield func(job.Task, error) bool) {
		for i := 0; i < n && yield(job.Task{ID: fmt.Sprint(i)}, nil); i++ {
		}
	}
}

func (w *world) count(status string) (n int) {
	for _, row := range w.rows {
		if row.Status == status {
			n++
		}
	}
	return n
}

func TestALimitPausesEverythingOnce(t *testing.T) {
	run(t, Config{Jobs: 8, Limits: Limits{MaxWait: 2 * time.Hour}}, 200, func(task job.Task, now time.Duration) job.Outcome {
		if now > time.Second && now < time.Hour {
			return limited(task, time.Hour-now)
		}
		return ok(task)
	}, func(w *world, stop *diag.Problem) {
		at := map[time.Duration]int{}
		for _, start := range w.starts {
			at[start]++
			if start > 2*time.Second && start < time.Hour {
				t.Errorf("an attempt began at %s", start)
			}
		}
		if stop != nil || w.count(results.OK) != 200 || fmt.Sprint(w.pauses) != "[4]" || at[time.Hour] > 5 || at[time.Hour+10*time.Second] != 8 {
			t.Errorf("stop %v, %d ok, pauses %v, starts %v", stop, w.count(results.OK), w.pauses, at)
		}
	})
}

func TestMaxWait(t *testing.T) {
	for wait, most := range map[time.Duration]time.Duration{0: 10*time.Minute + 3*time.Second, time.Hour: time.Second} {
		run(t, Config{Jobs: 2, Limits: Limits{MaxWait: 10 * time.Minute}}, 100, func(task job.Task, _ time.Duration) job.Outcome { return limited(task, wait) },
			func(w *world, stop *diag.Problem) {
				if took := time.Since(w.start); stop == nil || !strings.Contains(stop.Message, "--max-wait") || took > most || took < most-3*time.Second || len(w.rows) > 17 {
					t.Errorf("wait %s: stop %v after %s with %d rows", wait, stop, took, len(w.rows))
				}
			})
	}
}

func TestOneItemThatIsAlwaysLimitedHoldsUpNoOther(t *testing.T) {
	run(t, Config{Jobs: 1, Limits: Limits{MaxWait: time.Hour}}, 50, func(task job.Task, _ time.Duration) job.Outcome {
		if task.ID == "0" {
			return limited(task, 0)
		}
		return ok(task)
	}, func(w *world, stop *diag.Problem) {
		if stop == nil || w.count(results.OK) != 49 {
			t.Errorf("stop %v, %d ok", stop, w.count(results.OK))
		}
	})
}

func TestARetryWaitsWithoutHoldingASlot(t *testing.T) {
	run(t, Config{Jobs: 1}, 10, func(task job.Task, _ time.Duration) job.Outcome {
		if task.ID != "0" || task.Tally.Attempts == 1 {
			return ok(task)
		}
		o := failed(task, driver.Server)
		o.Retry = true
		o.Delay = time.Minute
		o.Tally.Attempts = 1
		return o
	}, func(w *world, stop *diag.Problem) {
		if stop != nil || w.count(results.OK) != 10 || w.starts[9] != 9*time.Second || w.starts[10] != 61*time.Second {
			t.Errorf("stop %v, starts %v", stop, w.starts)
		}
	})
}

func TestStops(t *testing.T) {
	full := func(results.Row) error { return errors.New("disk full") }
	for _, c := range []struct {
		config       Config
		class        driver.Class
		items, tried int
		reason       string
	}{
		{Config{Limits: Limits{MaxCost: 2}}, "", 99, 4, "--max-cost"},
		{Config{Limits: Limits{MaxTokens: 25}}, "", 99, 3, "--max-tokens"},
		{Config{Limits: Limits{MaxCost: 2}}, "", 4, 4, ""},
		{Config{}, driver.Auth, 99, 1, "credential"},
		{Config{}, driver.Auth, 1, 1, "credential"},
		{Config{}, driver.Server, 99, Outage, "in a row"},
		{Config{FailedBefore: func(job.Task) bool { return true }}, driver.Server, 99, 99, ""},
		{Config{}, driver.Refused, 99, 99, ""},
		{Config{Record: full}, "", 1, 1, "disk full"},
	} {
		c.config.Jobs = 1
		run(t, c.config, c.items, func(task job.Task, _ time.Duration) job.Outcome {
			if c.class != "" {
				return failed(task, c.class)
			}
			return ok(task)
		}, func(w *world, stop *diag.Problem) {
			if len(w.starts) != c.tried || (stop == nil) != (c.reason == "") || (stop != nil && !strings.Contains(stop.Message, c.reason)) {
				t.Errorf("%s %s: %d attempts, stop %v", c.class, c.reason, len(w.starts), stop)
			}
		})
	}
}

func TestAnInterruptKeepsWhatIsAboutToFinish(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		interrupt := make(chan struct{})
		start := time.Now()
		time.AfterFunc(time.Second, func() { close(interrupt) })
		var recorded []string
		stop := Run(t.Context(), tasks(9), Config{Jobs: 2, Interrupt: interrupt,
			Record: func(row results.Row) error { recorded = append(recorded, row.ID); return nil },
			Try: func(ctx context.Context, task job.Task) (job.Outcome, error) {
				if task.ID == "0" {
					time.Sleep(2 * time.Second)
					return ok(task), nil
				}
				<-ctx.Done()
				return job.Outcome{}, ctx.Err()
			}})
		if stop == nil || stop.Message != "interrupted" || fmt.Sprint(recorded) != "[0]" || time.Since(start) != time.Second+Grace {
			t.Errorf("stop %v after %s with %v", stop, time.Since(start), recorded)
		}
	})
}
