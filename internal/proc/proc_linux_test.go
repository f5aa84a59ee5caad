package proc

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func FuzzParseStat(f *testing.F) {
	f.Add("tmux: server")
	f.Add(") Z 9 9 (\n")
	f.Fuzz(func(t *testing.T, name string) {
		parseStat(1, []byte(name))
		st, ok := parseStat(7, []byte("7 ("+name+") S 1 2 3 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 555 0 0 0\n"))
		if want := (Stat{ID: ID{7, 555}, PPID: 1, PGID: 2, SID: 3, Name: name, Revision: st.Revision}); !ok || st != want {
			t.Fatalf("got %+v, want %+v", st, want)
		}
	})
}

func TestReusedPIDIsNotSignalled(t *testing.T) {
	tree, err := Start(exec.Command("sleep", "600"))
	if err != nil {
		t.Fatal(err)
	}
	wait := Observe(tree.root)
	earlier := ID{PID: tree.root.PID, Start: tree.root.Start - 1}
	if err := earlier.Signal(syscall.SIGKILL); !errors.Is(err, os.ErrProcessDone) || earlier.Alive() || !tree.root.Alive() {
		t.Errorf("signalling the pid's earlier holder: %v", err)
	}
	tree.End(Grace)
	if status, known := wait(); known && status.Signal() != syscall.SIGTERM {
		t.Errorf("ended with %v", status)
	}
}

func TestAProcessThatOneListingMissesStillGetsSIGTERM(t *testing.T) {
	// start returns once the script has printed its first line.
	start := func(script string) *Tree {
		cmd := exec.Command("sh", "-c", script)
		stdout, err := cmd.StdoutPipe()
		if err != nil {
			t.Fatal(err)
		}
		tree, err := Start(cmd)
		if err != nil {
			t.Fatal(err)
		}
		_, _ = bufio.NewReader(stdout).ReadString('\n')
		return tree
	}
	// The stubborn one uses up the grace, after which only SIGKILL is sent.
	stubborn := start(`trap "" TERM; echo; exec sleep 600`)
	missed := start(`echo; exec sleep 600`)
	listings := 0
	End(func() []Stat {
		listings++
		if listings == 1 {
			return Families([]ID{stubborn.root}, nil)
		}
		return Families([]ID{stubborn.root, missed.root}, nil)
	}, Grace)
	_ = stubborn.Wait(t.Context(), 0)
	if err := missed.Wait(t.Context(), 0); err == nil || !strings.Contains(err.Error(), "terminated") {
		t.Errorf("the missed process ended with %v", err)
	}
}

func TestAnEmptyListingIsNotTakenForTheEnd(t *testing.T) {
	missed, err := Start(exec.Command("sleep", "600"))
	if err != nil {
		t.Fatal(err)
	}
	listings := 0
	ending := End(func() []Stat {
		listings++
		if listings == 1 {
			return nil // as when the last process forks and exits during the walk
		}
		return Families([]ID{missed.root}, nil)
	}, Grace)
	if len(ending.Ended) != 1 {
		_ = missed.root.Signal(syscall.SIGKILL)
		t.Errorf("ended %v", ending.Ended)
	}
	_ = missed.Wait(t.Context(), 0)
}

func TestCancelEndsADetachedDescendant(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	cmd := exec.Command("sh", "-c", `(setsid sh -c 'trap "" TERM; echo $$; while sleep 600; do :; done' &); sleep 600`)
	cmd.Stdout = w
	tree, err := Start(cmd)
	_ = w.Close()
	if err != nil {
		t.Fatal(err)
	}
	line, _ := bufio.NewReader(r).ReadString('\n')
	pid, _ := strconv.Atoi(strings.TrimSpace(line))
	detached, ok := Read(pid)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := tree.Wait(ctx, 0); !ok || !errors.Is(err, context.Canceled) || detached.Alive() {
		t.Errorf("found %v, wait gave %v, alive %v", ok, err, detached.Alive())
	}
}

// Adoption is for good, so this runs in a process of its own.
func TestReaperTakesOnlyOrphans(t *testing.T) {
	if os.Getenv("PROCTREE_ADOPT") == "" {
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "PROCTREE_ADOPT=1")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	if err := Adopt(); err != nil {
		t.Fatal(err)
	}
	var all sync.WaitGroup
	for code := 1; code <= 100; code++ {
		all.Go(func() {
			err := Run(t.Context(), exec.Command("sh", "-c", fmt.Sprint("(true &); exit ", code)), 0)
			if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != code {
				t.Errorf("exit %d came back as %v", code, err)
			}
		})
	}
	all.Wait()
	End(func() []Stat { return Descendants(os.Getpid(), nil) }, Grace)
	Reap()
	if HasChildren() {
		t.Error("a zombie is left")
	}
}
