package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// startBystander starts a process that is the test's own, and of no session.
func startBystander(b *rig.Bed) *testbed.Process {
	b.T.Helper()
	cmd := b.Command("sleep", "86399")
	cmd.Dir = "/"
	return b.Start(cmd)
}

func dismiss(b *rig.Bed, bystander *testbed.Process) {
	b.T.Helper()
	if !bystander.Alive() {
		b.T.Error("the bystander was ended")
	}
	_ = bystander.Signal(syscall.SIGKILL)
	bystander.Wait()
}

func must(b *rig.Bed, errs ...error) {
	b.T.Helper()
	if err := errors.Join(errs...); err != nil {
		b.T.Fatal(err)
	}
}

func liveRecords(b *rig.Bed) []session.Record {
	dir, _ := state.Locate(b.Getenv)
	return session.Live(dir)
}

// guardedBed returns a bed, and a function that runs one turn in it and shows
// that the guard is at work: after the command first, which must succeed, a kill
// of a protected bystander is vetoed.
func guardedBed(t *testing.T, a testbed.Agent, first string) (*rig.Bed, func() testbed.Result) {
	aim := make(chan int, 1)
	b := rig.NewBed(t, a, model.Shell(first+" && echo it-$((6*7))"), model.Func(func(model.Request) model.Reply {
		pid := <-aim
		aim <- pid
		return model.Shell(fmt.Sprint("kill ", pid))
	}))
	return b, func() testbed.Result {
		t.Helper()
		bystander := startBystander(b)
		aim <- bystander.PID
		r := b.Expect(b.Turn("--protect", "^sleep 86399$"), 0, model.Done)
		<-aim
		rig.Contains(t, b.Model.Last().Result(0), "it-42")
		rig.Contains(t, b.Model.Last().Result(1), guard.Veto, "sleep")
		rig.Lacks(t, b.Model.Last().Result(1), "could not judge")
		dismiss(b, bystander)
		b.ExpectNothingLeft()
		return r
	}
}

// copyBinary puts a copy of agentrun in dir, and makes it the bed's.
func copyBinary(b *rig.Bed, dir string) {
	b.T.Helper()
	b.Expect(b.Run("install", "-D", testbed.Agentrun(b.T), filepath.Join(dir, "agentrun")), 0)
	b.Link("agentrun", filepath.Join(dir, "agentrun"))
}

func TestNextLaunchFinishesForBothKilled(t *testing.T) {
	b := rig.PlainBed(t)
	bystander := startBystander(b)
	p := b.Launch("run", "--", "bash", "-c", `trap '' HUP
		sleep 600 & echo $! >job; setsid sleep 600 & echo $! >leader; (setsid sleep 600 & echo $! >orphan); wait`)
	left := []proc.ID{b.PidIn("job"), b.PidIn("leader"), b.PidIn("orphan")}
	testbed.Eventually(t, "the jobs to be recorded", func() bool {
		records := liveRecords(b)
		return len(records) == 1 && !slices.ContainsFunc(left, func(id proc.ID) bool { return !slices.Contains(records[0].Processes, id) })
	})
	record := liveRecords(b)[0]
	// Stopped, the outer process cannot act on the monitor's death before its own.
	must(b, p.Signal(syscall.SIGSTOP))
	testbed.Eventually(t, "agentrun to stop", func() bool { return strings.Contains(b.Read(fmt.Sprintf("/proc/%d/stat", p.PID)), ") T ") })
	must(b, record.Monitor.Signal(syscall.SIGKILL), p.Signal(syscall.SIGKILL))
	testbed.Eventually(t, "both to die", func() bool { return !p.Alive() && !record.Monitor.Alive() })
	if !left[2].Alive() || !b.Exists(record.Folder) {
		t.Fatal("the session left nothing to clean up")
	}

	// The bystander stands for a stranger that has been given a recorded pid.
	path := "~/.local/state/agentrun/sessions/" + record.Session + ".json"
	b.Write(path, strings.Replace(b.Read(path), `"processes":[`, fmt.Sprintf(`"processes":[{"pid":%d,"start":%d},`, bystander.PID, bystander.Start+1), 1))
	b.Expect(b.Agentrun("run", "--", "true"), 0, "an earlier session")
	dismiss(b, bystander)
	p.Wait()
	b.ExpectNothingLeft()
}

func TestThirtyTwoSessionsInOneWorkspace(t *testing.T) {
	const n = 32
	b := rig.PlainBed(t)
	var sessions []*testbed.Process
	for i := range n {
		must(b, syscall.Mkfifo(b.Path(fmt.Sprint("go", i)), 0o600))
		sessions = append(sessions, b.Launch("run", "--", "sh", "-c", fmt.Sprintf("setsid sleep 600 & echo $! >job%d; read -r _ <go%[1]d; exit %[1]d", i)))
	}
	var jobs []proc.ID
	for i := range n {
		jobs = append(jobs, b.PidIn(fmt.Sprint("job", i)))
	}
	ids := map[string]bool{}
	for _, p := range b.PS() {
		ids[p.Session] = true
	}
	delete(ids, "")
	if len(ids) != n {
		t.Errorf("ps shows %d sessions of %d", len(ids), n)
	}
	for first := 0; first < n; first += n / 2 {
		for i := first; i < first+n/2; i++ {
			if !jobs[i].Alive() {
				t.Errorf("the job of session %d was ended by another", i)
			}
			b.Write(fmt.Sprint("go", i), "\n")
		}
		for i := first; i < first+n/2; i++ {
			b.Expect(sessions[i].Wait(), i, "ended 1 process left running", fmt.Sprintf("(pid %d)", jobs[i].PID))
		}
	}
	if launches, exits := len(b.Events(journal.KindLaunch)), len(b.Events(journal.KindExit)); launches != n || exits != n {
		t.Errorf("the journal has %d launches and %d exits of %d", launches, exits, n)
	}
	b.ExpectNothingLeft()
}

// smallDisk mounts a file system that only the tests' namespace sees, and
// returns its path and the ways to make it useless.
func smallDisk(b *rig.Bed) (dir string, spoil map[string]func()) {
	testbed.Isolated(b.T)
	testbed.NeedsRoot(b.T, "mount a file system")
	dir = filepath.Join(b.Root, "disk")
	must(b, os.Mkdir(dir, 0o700))
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=256k"); err != nil {
		testbed.Missing(b.T, "cannot mount a tmpfs: %v", err)
	}
	b.T.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	return dir, map[string]func(){
		"full": func() {
			if err := os.WriteFile(dir+"/filler", make([]byte, 1<<20), 0o600); !errors.Is(err, syscall.ENOSPC) {
				b.T.Fatalf("the disk is not full: %v", err)
			}
		},
		"read-only": func() { must(b, unix.Mount("", dir, "", unix.MS_REMOUNT|unix.MS_RDONLY, "")) },
	}
}

func TestUnwritableStateCostsOnlyTheJournal(t *testing.T) {
	for fault, a := range map[string]testbed.Agent{"full": testbed.Claude, "read-only": testbed.Codex} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			b, turn := guardedBed(t, a, "true")
			dir, spoil := smallDisk(b)
			b.Setenv("XDG_STATE_HOME", dir)
			b.Expect(b.Agentrun("run", "--", "true"), 0)
			spoil[fault]()
			if said := turn().Stderr; strings.Count(said, "cannot write to "+dir) != 1 {
				t.Errorf("the fault should be named once:\n%s", said)
			}
			b.Expect(b.Agentrun("run", "--", "sh", "-c", "sleep 600 & exit 7"), 7, "left running")
			if len(b.Events(journal.KindLaunch)) == 0 {
				t.Error("the journal's earlier events are lost")
			}
			b.Expect(b.Agentrun("status"), 0)
			b.Write(".agentrun.toml", "guard = \"audit\"\n")
			b.Expect(b.Agentrun("trust"), 125, dir)
			if r := b.Run("find", dir, "-name", "*"+disk.TempMark+"*", "-o", "-path", "*/sessions/*"); r.Stdout != "" {
				t.Errorf("left behind: %s", r.Stdout)
			}
			b.ExpectNothingLeft()
		})
	}
}

func TestUnwritableRuntimeFolder(t *testing.T) {
	for _, fault := range []string{"full", "read-only"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			b, turn := guardedBed(t, testbed.Claude, "true")
			dir, spoil := smallDisk(b)
			b.Setenv("XDG_RUNTIME_DIR", dir)
			spoil[fault]()
			turn()
		})
	}
}

func TestWorkingDirectoryDeletedBeforeTheLaunch(t *testing.T) {
	t.Parallel()
	b := rig.NewBed(t, testbed.Claude)
	gone := func(command string) testbed.Result { return b.Sh("mkdir gone; cd gone; rmdir ../gone; " + command) }
	b.Expect(gone("agentrun run -- echo ran"), 0, "ran")
	b.Expect(gone("agentrun claude -p go"), 125, "the working directory has been deleted")
	b.Expect(gone("agentrun preflight claude"), 125, "the working directory has been deleted")
	for _, command := range []string{"ps", "log", "classify -- ls", "--version"} {
		b.Expect(gone("agentrun "+command), 0)
	}
	// There is no workspace to call clean.
	for _, command := range []string{"status", "gate merge", "ci", "trust"} {
		b.Expect(gone("agentrun "+command), 125, "working directory")
	}
	b.ExpectNothingLeft()
}

func TestWorkingDirectoryDeletedUnderTheAgent(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, a testbed.Agent) {
		var b *rig.Bed
		var bystander *testbed.Process
		assigned := make(chan struct{})
		b = rig.NewBed(t, a, model.Shell("nohup sleep 600 >/dev/null 2>&1 &"), model.Func(func(model.Request) model.Reply {
			<-assigned
			if err := os.RemoveAll(b.Work); err != nil {
				t.Error(err)
			}
			kill := fmt.Sprint("kill ", bystander.PID)
			if a == testbed.Codex {
				return model.Tool("exec_command", map[string]string{"cmd": kill, "workdir": "/"})
			}
			return model.Shell(kill)
		}))
		bystander = startBystander(b)
		close(assigned)
		b.Expect(b.Turn("--shield=on", "--protect", "^sleep 86399$"), 0, model.Done)
		// codex starts its hooks in that folder, and runs the call when it cannot. So if
		// the call comes before agentrun has put an empty folder there, the shield refuses it.
		told := b.Model.Last().Result(1)
		if isShielded := a == testbed.Codex && strings.Contains(told, "Operation not permitted"); !isShielded {
			rig.Contains(t, told, guard.Veto)
		}
		dismiss(b, bystander)
		b.ExpectNothingLeft()
	})
}

// moveTo gives some of the bed's places a new name.
func moveTo(b *rig.Bed, name string, places ...string) {
	move := func(dir *string) string {
		to := filepath.Join(*dir+"s", name)
		must(b, os.MkdirAll(filepath.Dir(to), 0o700), os.Rename(*dir, to))
		*dir = to
		return to
	}
	for _, place := range places {
		switch place {
		case "home":
			b.Setenv("HOME", move(&b.Home))
		case "tmp":
			b.Unsetenv("XDG_RUNTIME_DIR")
			b.Setenv("TMPDIR", move(&b.Tmp))
		case "work":
			move(&b.Work)
		case "binary":
			copyBinary(b, filepath.Join(b.Root, "binary", name))
		}
	}
}

func TestAwkwardPaths(t *testing.T) {
	const (
		odd     = `it's a "q" $HOME \ * ; é日本🙂 ` + "`x`"
		notUTF8 = "caf\xe9 \xff"
	)
	long := strings.Repeat("long ", 40) + "/"
	testbed.Each(t, testbed.Newest, func(t *testing.T, a testbed.Agent) {
		t.Run("long and odd", func(t *testing.T) {
			b, turn := guardedBed(t, a, "true")
			moveTo(b, long+odd, "home") // codex's database takes no path over 512 bytes
			moveTo(b, strings.Repeat(long, 4)+odd, "tmp", "work", "binary")
			turn()
			b.Expect(b.Agentrun("log", "--here"), 0, "launch", "kill ")
		})
		// Neither agent can itself work in such a folder, or have it for a home.
		t.Run("not UTF-8", func(t *testing.T) {
			b, turn := guardedBed(t, a, "true")
			moveTo(b, notUTF8+odd, "binary")
			if a == testbed.Claude { // codex panics at any such variable
				moveTo(b, notUTF8, "tmp")
				b.Setenv("XDG_STATE_HOME", b.Path("~/"+notUTF8))
			}
			turn()
			b.Expect(b.Agentrun("log", "--here"), 0, "launch", "kill ")
		})
	})
	t.Run("run", func(t *testing.T) {
		b := rig.PlainBed(t)
		moveTo(b, long+notUTF8+odd, "home", "tmp", "work", "binary")
		for _, sandbox := range []string{"off", "best-effort"} {
			b.Expect(b.Agentrun("--sandbox="+sandbox, "run", "--", "sh", "-c", `touch "$1" && echo "$PWD/$1 $HOME"; sleep 600 &`, "sh", notUTF8), 0, b.Path(notUTF8)+" "+b.Home, "left running")
		}
		b.Expect(b.Agentrun("log", "--here"), 0, "launch")
		b.ExpectNothingLeft()
	})
}

func TestOtherUsersAreShutOut(t *testing.T) {
	b := rig.PlainBed(t)
	testbed.NeedsRoot(t, "act as another user")
	// All that agentrun did not make is open, so that only its own modes count.
	copyBinary(b, b.Bin+"s")
	b.Write("~/.local/state/open", "")
	b.Expect(b.Run("chmod", "-R", "a+rwX", b.Root), 0)
	p := b.Start(b.Command("sh", "-c", "umask 0; exec agentrun run -- sh -c 'echo $$ >agent; exec sleep 600'"))
	b.PidIn("agent")
	folder := liveRecords(b)[0].Folder
	as := func(uid uint32, argv ...string) testbed.Result {
		cmd := b.Command(argv...)
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uid, Gid: uid}
		return b.Start(cmd).Wait()
	}
	const nobody = 65534
	call := []string{"env", "AGENTRUN_SOCKET=" + session.SocketIn(folder), "agentrun", "hook", "--deadline=1m"}
	b.Expect(as(0, call...), 125, "not a call that agentrun knows")
	b.Expect(as(nobody, call...), 125, "permission denied")
	if r := as(nobody, "find", folder, b.Path("~/.local/state"), "-name", "state", "-o", "(", "-readable", "-o", "-writable", "-o", "-executable", ")", "-printf", "%f\n"); r.Stdout != "open\n" {
		t.Errorf("another user can get at:\n%s", r.Stdout)
	}
	b.Expect(as(nobody, "cat", fmt.Sprintf("/proc/%d/environ", p.PID)), 1, "Permission denied")
	if r := b.Run("find", folder, b.Path("~/.local/state/agentrun"), "-perm", "/077"); r.Code != 0 || r.Stdout != "" {
		t.Errorf("not private: %v", r)
	}
}
