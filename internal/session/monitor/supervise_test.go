package monitor

import (
	"reflect"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/session"
)

// rig is a supervisor whose agent is a record of what was done to it.
type rig struct {
	*supervisor
	t        *testing.T
	statuses chan syscall.WaitStatus
	requests chan session.Request
	aborts   chan string
	done     chan agentEnd
	mu       sync.Mutex
	deeds    []string
	// unkillable keeps the agent alive through endAll.
	unkillable bool
}

func startRig(t *testing.T, timeout, graceLength time.Duration) *rig {
	r := &rig{t: t, statuses: make(chan syscall.WaitStatus, 1), requests: make(chan session.Request), aborts: make(chan string), done: make(chan agentEnd, 1)}
	r.supervisor = &supervisor{
		timedOut: after(timeout), life: &lifecycle{complain: t.Errorf}, grace: &grace{length: graceLength}, account: &account{},
		statuses: r.statuses, requests: r.requests, aborts: r.aborts,
		send:        func(e session.Event) { r.record(reflect.TypeOf(e).Name()) },
		signalAgent: func(sig syscall.Signal) { r.record(unix.SignalName(sig)) },
		agentAlive:  func() bool { return r.unkillable },
		admitAgent:  func(stop syscall.Signal) bool { return stop == syscall.SIGTTIN },
		endAll: func() {
			r.record("endAll")
			r.statuses <- syscall.WaitStatus(syscall.SIGKILL)
		},
	}
	r.life.moveTo(running)
	go func() {
		end, _ := r.run()
		r.done <- end
	}()
	return r
}

func (r *rig) record(deed string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deeds = append(r.deeds, deed)
}

// after lets time pass on the test's own clock, and checks the state and all that has been done.
func (r *rig) after(d time.Duration, state phase, deeds string) {
	r.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	if got := strings.Join(r.deeds, " "); r.life.current() != state || got != deeds {
		r.t.Errorf("%v after %q; want %v after %q", r.life.current(), got, state, deeds)
	}
}

func TestTermDrainsForTheGraceAndThenEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, 0, time.Minute)
		r.requests <- session.Signal{Signal: syscall.SIGTERM, Insist: true}
		r.after(time.Minute-time.Second, draining, "SIGTERM SIGCONT")
		r.after(time.Second, ending, "SIGTERM SIGCONT SIGKILL endAll")
		if end := <-r.done; end.forwarded != syscall.SIGTERM {
			t.Errorf("put down to %v", end.forwarded)
		}
	})
}

func TestAnInterruptThatTheAgentSurvivesIsForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, 0, time.Second)
		r.requests <- session.Signal{Signal: syscall.SIGINT}
		r.after(time.Hour, running, "SIGINT")
		r.statuses <- 0
		if end := <-r.done; end.forwarded != 0 {
			t.Errorf("put down to %v", end.forwarded)
		}
	})
}

func TestTheTimeoutEndsTheSession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, time.Hour, time.Second)
		r.after(time.Hour-time.Second, running, "")
		r.after(time.Second, ending, "endAll")
		if !r.account.snapshot().TimedOut {
			t.Error("the outcome does not say so")
		}
	})
}

func TestOnlyAUsersStopReachesTheParent(t *testing.T) {
	stoppedBy := func(sig syscall.Signal) syscall.WaitStatus { return syscall.WaitStatus(sig)<<8 | 0x7f }
	synctest.Test(t, func(t *testing.T) {
		r := startRig(t, 0, time.Second)
		r.statuses <- stoppedBy(syscall.SIGTTIN)
		r.after(0, running, "")
		r.statuses <- stoppedBy(syscall.SIGTSTP)
		r.after(0, running, "Stopped")
		r.requests <- session.End{}
		r.after(0, ending, "Stopped endAll")
	})
}

func TestAFailureIsNeverAQuietEnd(t *testing.T) {
	for unkillable, want := range map[bool]string{false: "the hook is off", true: "the agent could not be ended"} {
		synctest.Test(t, func(t *testing.T) {
			r := startRig(t, 0, time.Second)
			r.unkillable = unkillable
			r.aborts <- "the hook is off"
			<-r.done
			if got := r.account.snapshot().Failure; got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestASessionNeverMovesBack(t *testing.T) {
	for from := preparing; from <= lingering; from++ {
		for to := preparing; to <= from; to++ {
			if from == betweenRuns && to == running {
				continue // the agent is resumed
			}
			complained := false
			life := &lifecycle{complain: func(string, ...any) { complained = true }}
			life.phase.Store(int32(from))
			life.moveTo(to)
			if !complained || life.current() != from {
				t.Errorf("moved from %v to %v", from, to)
			}
		}
	}
}
