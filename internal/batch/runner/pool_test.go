package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/driver/claude"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/launcher"
)

func inBubble(t *testing.T, j job.Job, plan driver.Plan, test func(*testing.T, *fakeAgent)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newFakeAgent(t, j, plan)) })
}

var warm = driver.Plan{Warm: true}

func TestAWarmProcessForgetsEachItemBeforeTheNext(t *testing.T) {
	inBubble(t, job.Job{}, warm, func(t *testing.T, a *fakeAgent) {
		a.reset = func(p *fakeProcess) error {
			a.asked = append(a.asked, "reset")
			return nil
		}
		expectRow(t, a.try("a", "b", "c"), "", `"c"`)
		a.expectAsked("reset 1:a reset 1:b reset 1:c")
	})
}

func TestAProcessIsReplacedWhenOldFullIdleOrBusy(t *testing.T) {
	for name, wear := range map[string]func(*fakeAgent){
		"old":  func(a *fakeAgent) { a.try(slices.Repeat([]string{"a"}, maxItems)...) },
		"full": func(a *fakeAgent) { a.try(strings.Repeat("a", maxBytes)) },
		"idle": func(a *fakeAgent) {
			a.try("a")
			time.Sleep(maxIdle)
		},
		"busy": func(a *fakeAgent) { a.try("busy") },
	} {
		inBubble(t, job.Job{}, warm, func(t *testing.T, a *fakeAgent) {
			a.answer = func(_ *fakeProcess, prompt string) (driver.Reply, error) {
				return driver.Reply{Text: "answer", Busy: prompt == "busy"}, nil
			}
			wear(a)
			if len(a.processes) != 1 || !a.processes[0].hasEnded() {
				t.Errorf("%s: the first of %d processes is kept", name, len(a.processes))
			}
			a.asked = nil
			a.try("next")
			a.expectAsked("2:next")
		})
	}
}

func TestNoItemGoesToAProcessThatWouldRememberAnother(t *testing.T) {
	inBubble(t, job.Job{}, warm, func(t *testing.T, a *fakeAgent) {
		a.reset = func(p *fakeProcess) error {
			if p.prompts == 2 {
				return driver.ErrNotIsolated
			}
			return nil
		}
		o := a.try("a", "b", "c")
		if o.Row.Attempts != 1 {
			t.Errorf("the change of process cost an attempt: %+v", o)
		}
		a.try("d")
		a.expectAsked("1:a 1:b 2:c 3:d")
		a.expectOneWarning("did not start a new conversation, so from now on each item gets a process of its own")
	})
}

func TestTheStatusOfAnAgentThatTakesOneItemCounts(t *testing.T) {
	inBubble(t, job.Job{}, warm, func(t *testing.T, a *fakeAgent) {
		a.reset = func(p *fakeProcess) error {
			if p.prompts == 0 {
				return nil
			}
			p.exits <- launcher.Result{Code: 3}
			return io.EOF
		}
		expectRow(t, a.try("a"), driver.Crashed, "answered, but exited with status 3: last words")
		a.expectOneWarning(errOneShot.Error())
	})
}

func TestHowAProcessEndsDecidesItsItem(t *testing.T) {
	answer := driver.Reply{Text: "fine"}
	for name, c := range map[string]struct {
		reply driver.Reply
		err   error
		exit  *launcher.Result // nil if it stays
		class driver.Class
		text  string
	}{
		"an answer":               {answer, nil, &launcher.Result{}, "", "fine"},
		"an answer, and it stays": {answer, nil, nil, "", "fine"},
		"an expected status":      {driver.Reply{Text: "fine", ExitCode: 1}, nil, &launcher.Result{Code: 1}, "", "fine"},
		"another status":          {answer, nil, &launcher.Result{Code: 1}, driver.Crashed, "status 1: last words"},
		"contamination":           {answer, nil, &launcher.Result{Contaminated: true}, driver.Crashed, "contaminated the workspace"},
		"its own verdict":         {driver.Reply{Failure: &driver.Failure{Class: driver.Refused}}, nil, &launcher.Result{Code: 1}, driver.Refused, ""},
		"silence":                 {driver.Reply{}, io.EOF, &launcher.Result{}, driver.Empty, "gave no answer, and exited with status 0"},
		"half an event":           {answer, driver.ErrCut, &launcher.Result{}, driver.Truncated, "in the middle of an event"},
		"a crash":                 {answer, driver.ErrCut, &launcher.Result{Code: 139}, driver.Crashed, "status 139"},
		"a stall":                 {driver.Reply{}, io.EOF, &launcher.Result{Code: 124, Stalled: true}, driver.Timeout, "--stall-timeout"},
		"our own failure":         {driver.Reply{}, io.EOF, &launcher.Result{Err: errors.New("no monitor")}, driver.Crashed, "no monitor"},
		"a broken protocol":       {driver.Reply{}, errors.New("it asked back"), nil, driver.Crashed, "was ended: it asked back"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, job.Job{}, driver.Plan{}, func(t *testing.T, a *fakeAgent) {
				a.answer = func(p *fakeProcess, _ string) (driver.Reply, error) {
					if c.exit != nil {
						p.exits <- *c.exit
					}
					return c.reply, c.err
				}
				expectRow(t, a.try("a"), c.class, c.text)
				if !a.processes[0].hasEnded() {
					t.Error("the process is left")
				}
			})
		})
	}
}

func TestAProcessThatHangsIsEndedInTime(t *testing.T) {
	for name, c := range map[string]struct {
		job    job.Job
		speaks bool
		after  time.Duration
		text   string
	}{
		"at its start":        {job.Job{ItemTimeout: time.Hour}, false, maxStart, "not ready after 1m0s"},
		"later":               {job.Job{ItemTimeout: time.Hour}, true, time.Hour, "--item-timeout 1h0m0s"},
		"waiting for servers": {job.Job{ItemTimeout: time.Hour, Tools: true}, false, time.Hour, "--item-timeout 1h0m0s"},
	} {
		inBubble(t, c.job, warm, func(t *testing.T, a *fakeAgent) {
			a.answer = func(p *fakeProcess, _ string) (driver.Reply, error) {
				if c.speaks {
					p.speak()
				}
				return p.hang()
			}
			start := time.Now()
			expectRow(t, a.try("a"), driver.Timeout, c.text)
			if took := time.Since(start); took != c.after {
				t.Errorf("%s: ended after %s", name, took)
			}
		})
	}
}

func TestAnInterruptIsNoFailureOfTheItem(t *testing.T) {
	inBubble(t, job.Job{}, warm, func(t *testing.T, a *fakeAgent) {
		ctx, interrupt := context.WithCancel(t.Context())
		a.answer = func(p *fakeProcess, _ string) (driver.Reply, error) {
			interrupt()
			return p.hang()
		}
		if o, err := a.Try(ctx, job.Task{Prompt: "a"}); !errors.Is(err, context.Canceled) {
			t.Errorf("got %+v, %v", o, err)
		}
	})
}

func TestAWrapperThatReadsAllItsInputIsServed(t *testing.T) {
	inBubble(t, job.Job{}, driver.Plan{Warm: true, Nudge: true}, func(t *testing.T, a *fakeAgent) {
		a.answer = func(p *fakeProcess, prompt string) (driver.Reply, error) {
			if !p.conn.Once {
				<-p.inputClosed
			}
			p.exits <- launcher.Result{}
			return driver.Reply{Text: prompt}, nil
		}
		start := time.Now()
		expectRow(t, a.try("a"), "", `"a"`)
		expectRow(t, a.try("b"), "", `"b"`)
		if took := time.Since(start); took != maxSilence {
			t.Errorf("only the first item should wait, but they took %s", took)
		}
		a.expectOneWarning(errOneShot.Error())
	})
}

func TestOthersStartOnceTheFirstProcessHasSpoken(t *testing.T) {
	inBubble(t, job.Job{}, driver.Plan{Warm: true, Staggered: true}, func(t *testing.T, a *fakeAgent) {
		a.answer = func(p *fakeProcess, prompt string) (driver.Reply, error) {
			time.Sleep(time.Second)
			p.speak()
			time.Sleep(time.Hour)
			return driver.Reply{Text: prompt}, nil
		}
		start := time.Now()
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() { a.try("a") })
		}
		callers.Wait()
		var starts []time.Duration
		for _, p := range a.processes {
			starts = append(starts, p.started.Sub(start))
		}
		if got := fmt.Sprint(starts); got != "[0s 1s 1s]" {
			t.Errorf("they started after %s", got)
		}
	})
}

func TestAnExpiredLoginGetsOneNewProcess(t *testing.T) {
	inBubble(t, job.Job{}, warm, func(t *testing.T, a *fakeAgent) {
		a.answer = func(p *fakeProcess, prompt string) (driver.Reply, error) {
			if p.number == 1 || prompt == "revoked" {
				return driver.Reply{Failure: &driver.Failure{Class: driver.Auth, Stale: true}}, nil
			}
			return driver.Reply{Text: prompt}, nil
		}
		expectRow(t, a.try("a"), "", `"a"`)
		expectRow(t, a.try("revoked"), driver.Auth, "")
		a.expectAsked("1:a 2:a 2:revoked 3:revoked")
	})
}

func TestASessionsWarningIsToldOnce(t *testing.T) {
	inBubble(t, job.Job{}, driver.Plan{}, func(t *testing.T, a *fakeAgent) {
		a.answer = func(p *fakeProcess, prompt string) (driver.Reply, error) {
			p.exits <- launcher.Result{Notes: []string{"a plain note", session.WarningNote + "no hook"}}
			return driver.Reply{Text: prompt}, nil
		}
		a.try("a", "b")
		a.expectOneWarning("no hook")
	})
}

func TestNothingIsAskedOnceAnArgumentsFileHasChanged(t *testing.T) {
	dir := t.TempDir()
	write := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("plugin.json", "one")
	args := []string{"--plugin-dir", dir, "--add-dir", "/elsewhere"}
	paths, digest, err := ArgFiles(claude.Driver{}, args)
	if err != nil || !slices.Equal(paths, []string{dir}) {
		t.Fatalf("got %q, %v", paths, err)
	}
	inBubble(t, job.Job{Args: args, ArgFiles: digest}, warm, func(t *testing.T, a *fakeAgent) {
		a.try("a")
		write("plugin.json", "two")
		if _, err := a.Try(t.Context(), job.Task{Prompt: "b"}); err == nil || !strings.Contains(err.Error(), "has changed") {
			t.Errorf("got %v", err)
		}
		a.expectAsked("1:a")
	})
}

func TestOnlyAbandonedScratchFoldersAreRemoved(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	open := func() *os.File {
		dir, err := makeScratch()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { dir.Close() })
		return dir
	}
	inUse := open()
	abandoned := open()
	young := open()
	abandoned.Close()
	young.Close()
	users := filepath.Join(os.TempDir(), scratchPrefix+"notes")
	longAgo := time.Now().Add(-time.Hour)
	err := errors.Join(os.Mkdir(users, 0o700), os.Chtimes(users, longAgo, longAgo),
		os.Chtimes(inUse.Name(), longAgo, longAgo), os.Chtimes(abandoned.Name(), longAgo, longAgo))
	if err != nil {
		t.Fatal(err)
	}
	open()
	for path, want := range map[string]bool{inUse.Name(): true, young.Name(): true, users: true, abandoned.Name(): false} {
		if disk.Exists(path) != want {
			t.Errorf("%s: want kept %t", path, want)
		}
	}
}
