package monitor

import (
	"context"
	"os"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentrun/agentrun/internal/agent/fault"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/session"
)

func TestHowLongALimitIsWaitedFor(t *testing.T) {
	now := time.Date(2027, 1, 1, 12, 0, 0, 0, time.UTC)
	for name, c := range map[string]struct {
		limit                fault.Failure
		maxWait, least, most time.Duration
	}{
		"a named end":               {fault.Failure{Until: now.Add(time.Hour)}, time.Hour, time.Hour, time.Hour + time.Second},
		"too late":                  {fault.Failure{Until: now.Add(time.Hour + time.Second)}, time.Hour, 0, 0},
		"perhaps in time":           {fault.Failure{Until: now.Add(time.Minute), Rounding: time.Minute}, 30 * time.Second, 30 * time.Second, 31 * time.Second},
		"a named length":            {fault.Failure{Wait: 11 * time.Second}, time.Hour, 11 * time.Second, 11 * time.Second},
		"too long":                  {fault.Failure{Wait: 11 * time.Second}, time.Second, 0, 0},
		"no end":                    {fault.Failure{Rounding: time.Minute}, time.Hour, time.Second, 2 * time.Second},
		"an end that is past":       {fault.Failure{Until: now.Add(-time.Minute)}, time.Hour, time.Second, 2 * time.Second},
		"no end, and no --max-wait": {fault.Failure{}, 0, 0, 0},
	} {
		if got := new(limitsInARow).wait(c.limit, now, 0, c.maxWait); got < c.least || got > c.most {
			t.Errorf("%s: waits %v", name, got)
		}
	}
}

func TestLimitsInARowShareTheirTimeUntilTheModelAnswers(t *testing.T) {
	var limits limitsInARow
	began := time.Now()
	now := began
	for wait := time.Nanosecond; wait > 0; now = now.Add(wait) {
		wait = limits.wait(fault.Failure{}, now, 5, time.Hour)
	}
	if waited := now.Sub(began); waited != time.Hour || limits.count > 70 {
		t.Errorf("gave up after %v and %d tries", waited, limits.count)
	}
	began = now
	for wait := time.Nanosecond; wait > 0; now = now.Add(wait) {
		wait = limits.wait(fault.Failure{Wait: time.Second}, now, 10, time.Hour)
	}
	if waited := now.Sub(began); waited < time.Hour-time.Second || limits.count > 70 {
		t.Errorf("after an answer, and with short limits, gave up after %v and %d tries", waited, limits.count)
	}
}

func TestWhatEndsTheTimeBetweenTwoRuns(t *testing.T) {
	for name, c := range map[string]struct {
		request session.Request
		timeout time.Duration
		code    int // 0 if the session goes on
	}{
		"nothing":      {},
		"a resize":     {request: session.Signal{Signal: syscall.SIGWINCH}},
		"Ctrl-C":       {request: session.Signal{Signal: syscall.SIGINT}, code: 130},
		"a hang-up":    {request: session.Signal{Signal: syscall.SIGHUP, Insist: true}, code: 129},
		"the parent":   {request: session.End{}, code: 143},
		"the deadline": {timeout: time.Minute, code: 124},
	} {
		synctest.Test(t, func(t *testing.T) {
			requests := make(chan session.Request, 1)
			if c.request != nil {
				requests <- c.request
			}
			s := &supervisor{timedOut: after(c.timeout), grace: &grace{}, account: &account{}, requests: requests, signals: make(chan os.Signal)}
			goesOn := s.between(func(ctx context.Context) {
				select {
				case <-ctx.Done():
				case <-time.After(time.Hour):
				}
			})
			if code := s.account.snapshot().Code(); code != c.code || goesOn != (c.code == 0) {
				t.Errorf("%s: code %d, goes on: %t", name, code, goesOn)
			}
		})
	}
}

func TestOnlyTheLastRunClosesTheEvents(t *testing.T) {
	const work, result, remark = `{"type":"assistant"}` + "\n", `{"type":"result"}` + "\n", "not JSON\n"
	for _, c := range []struct{ written, atOnce, ifResumed, ifLast string }{
		{work + result, work, "", result},
		{work + result + remark, work, remark, result + remark},
		{result + remark + work + result, result + remark + work, "", result},
		{remark + `{"type":"assis`, remark, "", `{"type":"assis`},
	} {
		for isLast, rest := range map[bool]string{false: c.ifResumed, true: c.ifLast} {
			var out strings.Builder
			w := &eventWriter{to: &out, agent: registry.Named("claude"), join: new(output).join}
			for i := range len(c.written) {
				_, _ = w.Write([]byte{c.written[i]})
			}
			atOnce := out.String()
			if err := w.end(isLast); err != nil || atOnce != c.atOnce || out.String() != c.atOnce+rest {
				t.Errorf("of %q came %q at once, and %q in all (last: %t, %v)", c.written, atOnce, out.String(), isLast, err)
			}
		}
	}
}
