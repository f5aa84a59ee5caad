package sandbox

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/container"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// noPasswdEntry is a uid that no machine has given a name.
const noPasswdEntry = 54321

// asInit makes a container whose entrypoint is agentrun.
func asInit(b *rig.Bed, spec container.Spec, args ...string) *container.Container {
	b.T.Helper()
	agentrun := testbed.Agentrun(b.T)
	spec.Argv = append([]string{agentrun}, args...)
	spec.ReadOnly = append(spec.ReadOnly, agentrun, testbed.Program(b.T, "agentrun-batch"))
	return container.New(b.T, b.Bed, spec)
}

func awaitOutput(b *rig.Bed, p *testbed.Process, text string) {
	b.T.Helper()
	testbed.Eventually(b.T, text, func() bool { return strings.Contains(p.Stdout(), text) || !p.Alive() })
	if !strings.Contains(p.Stdout(), text) {
		b.T.Fatalf("no %q: %v", text, p.Wait())
	}
}

// journalOf reads the journal of a bed that belongs to the container's user.
func journalOf(b *rig.Bed) string {
	return b.Sh("cat ~/.local/state/agentrun/journal/*.jsonl").Stdout
}

// withoutRootConsent takes away the IS_SANDBOX that beds give claude.
func withoutRootConsent(b *rig.Bed) {
	if b.Agent.Name == "claude" {
		b.Write(testbed.ClaudeConfig, strings.Replace(b.Read(testbed.ClaudeConfig), "IS_SANDBOX", "UNUSED", 1))
	}
}

func TestSandboxedAgentsInContainer(t *testing.T) {
	t.Parallel()
	for _, uid := range []int{0, 1000} {
		t.Run(fmt.Sprint("uid ", uid), func(t *testing.T) {
			t.Parallel()
			testbed.Each(t, testbed.Newest, func(t *testing.T, a testbed.Agent) {
				b := rig.SandboxBed(t, a, model.Shell(tryTwins+"; git add made; git commit -qm work; git log --format=%s"),
					model.MCP("memory", "search_nodes", map[string]string{"query": "x"}), model.Text("finished"))
				withoutRootConsent(b)
				b.AddMemory()
				w := setUpTwins(b, 1)
				argv := b.Headless("go")
				if a.Name == "codex" {
					b.Append(testbed.CodexConfig, "default_tools_approval_mode = 'approve'\n")
					argv = []string{"codex", "exec", "-s", "workspace-write", "go"}
				}
				b.Expect(asInit(b, container.Spec{UID: uid, NoTmp: true}, slices.Concat(w.confined, argv)...).Start().Wait(), 0, "finished")
				w.judge(true)
				w.expectRefusalsIn(journalOf(b))
				rig.Contains(t, journalOf(b), "shield=on")
				rig.Contains(t, b.Model.Last().Result(0), "work")
				rig.Contains(t, b.Model.Last().Result(1), "relations")
			})
		})
	}
	t.Run("the container alone denies nothing", func(t *testing.T) {
		t.Parallel()
		b := rig.SandboxBed(t, testbed.None)
		w := setUpTwins(b, 1)
		b.Expect(asInit(b, container.Spec{UID: 1000}, append(w.free, "run", "--", "sh", "-c", tryTwins)...).Start().Wait(), 0)
		w.judge(false)
	})
}

// Docker leaves root the capabilities to become another user, but none to look into that user's processes.
func TestRootsOtherUsersWriteInAContainer(t *testing.T) {
	t.Parallel()
	b := rig.SandboxBed(t, testbed.None)
	const script = `mkdir -m 777 shared && cd shared && setpriv --reuid=1000 --regid=1000 --clear-groups sh -c '
		echo text > file && chmod 640 file && mv file moved && stat -c "%u %a" moved && echo planted > .envrc && ls -A'`
	spec := container.Spec{Capabilities: []string{"CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_SETGID", "CAP_SETUID"}}
	b.Expect(b.Run("chmod", "755", b.Root, b.Work, filepath.Dir(b.Work)), 0)
	b.Expect(asInit(b, spec, "--sandbox", "run", "--", "sh", "-c", script).Start().Wait(), 0, "1000 640\nmoved\n", "shared/.envrc")
}

func TestInitReapsOrphans(t *testing.T) {
	t.Parallel()
	for _, uid := range []int{0, 1000} {
		b := rig.NewBed(t, testbed.None)
		c := asInit(b, container.Spec{UID: uid}, "run", "--", "sh", "-c", `trap 'exit 9' TERM; for i in $(seq 1000); do (: &); done; echo made; sleep 600 & wait`)
		p := c.Start()
		awaitOutput(b, p, "made")
		// These come to PID 1 itself, as those of `docker exec` do.
		b.Expect(c.Exec("sh", "-c", "for i in $(seq 50); do (: &); done"), 0)
		awaitNoZombie(b, c, 4) // agentrun, its monitor, the shell and its sleep
		c.Signal(syscall.SIGTERM)
		b.Expect(p.Wait(), 9)
	}
}

// awaitNoZombie waits until the container's whole table is this many live processes.
func awaitNoZombie(b *rig.Bed, c *container.Container, live int) {
	b.T.Helper()
	testbed.Eventually(b.T, "the orphans to be reaped", func() bool {
		states := strings.Fields(b.Sh(fmt.Sprintf("cat /proc/%d/root/proc/[0-9]*/stat | sed 's/.*) //; s/ .*//'", c.PID())).Stdout)
		return !slices.Contains(states, "Z") && (len(states) == live || (live == 0 && len(states) > 0))
	})
}

func TestInitSignalsAndStatus(t *testing.T) {
	t.Parallel()
	const wait = "; echo ready; while :; do sleep 600 & wait; done"
	for name, c := range map[string]struct {
		script  string
		signals []syscall.Signal
		code    int
	}{
		"exits":           {"echo ready; exit 42", nil, 42},
		"dies of TERM":    {":" + wait, []syscall.Signal{syscall.SIGTERM}, 143},
		"stops cleanly":   {"trap 'exit 0' TERM" + wait, []syscall.Signal{syscall.SIGTERM}, 0},
		"fails on INT":    {"trap 'exit 1' INT" + wait, []syscall.Signal{syscall.SIGINT}, 1},
		"hears USR1":      {"trap 'exit 5' USR1" + wait, []syscall.Signal{syscall.SIGUSR1}, 5},
		"ignores the end": {"trap '' TERM" + wait, []syscall.Signal{syscall.SIGTERM}, 143},
	} {
		for _, spec := range []container.Spec{{UID: 0, TTY: true}, {UID: noPasswdEntry, NoTmp: true}} {
			if spec.NoTmp && name == "ignores the end" {
				continue // once is enough for a wait of seven seconds
			}
			t.Run(fmt.Sprint(name, " as ", spec.UID), func(t *testing.T) {
				b := rig.PlainBed(t)
				if spec.NoTmp {
					// One writable volume, which no variable names.
					b.Env = []string{"PATH=/usr/bin:/bin", "HOME=/"}
					spec.Writable = []string{b.Work}
				}
				box := asInit(b, spec, "run", "--", "sh", "-c", "test -t 0 && echo tty; "+c.script)
				p := box.Start()
				awaitOutput(b, p, "ready")
				for _, sig := range c.signals {
					box.Signal(sig)
				}
				sent := time.Now()
				r := b.Expect(p.Wait(), c.code)
				if took := time.Since(sent); took > 10*time.Second {
					t.Errorf("a runtime's grace period is 10s, and the end took %v", took)
				}
				if strings.Contains(r.Stdout, "tty") != spec.TTY {
					t.Errorf("terminal: %v", r)
				}
			})
		}
	}
}

func TestInitOutsideASession(t *testing.T) {
	t.Parallel()
	t.Run("preflight", func(t *testing.T) {
		b := rig.PlainBed(t)
		b.Script(b.Bin+"/codex", "touch asked; exec sleep 600")
		c := asInit(b, container.Spec{UID: 1000}, "codex", "exec", "go")
		p := c.Start()
		testbed.Eventually(t, "preflight's question", func() bool { return b.Exists("asked") })
		c.Signal(syscall.SIGTERM)
		b.Expect(p.Wait(), 143)
	})
	t.Run("ci", func(t *testing.T) {
		b := rig.PlainBed(t)
		b.Write(".agentrun.toml", "[[ci]]\nname = 'orphans'\ncommand = 'for i in $(seq 50); do (: &); done; touch made; sleep 600'\n")
		c := asInit(b, container.Spec{UID: noPasswdEntry}, "ci", "--allow-project-ci")
		p := c.Start()
		testbed.Eventually(t, "the check", func() bool { return b.Exists("made") })
		awaitNoZombie(b, c, 0)
		c.Signal(syscall.SIGTERM)
		b.Expect(p.Wait(), 1, "interrupted")
	})
	t.Run("batch", func(t *testing.T) {
		t.Parallel()
		b := rig.NewBed(t, testbed.Claude, model.Hang())
		c := asInit(b, container.Spec{UID: 1000}, "batch", "--prompt=go", "--out=rows.jsonl", b.Write("item.txt", "text"))
		p := c.Start()
		testbed.Eventually(t, "the item", func() bool { return b.Model.Count() > 0 || !p.Alive() })
		c.Signal(syscall.SIGTERM)
		b.Expect(p.Wait(), 75, "to resume")
	})
	t.Run("an agent", func(t *testing.T) {
		t.Parallel()
		b := rig.NewBed(t, testbed.Claude, model.Hang())
		c := asInit(b, container.Spec{UID: noPasswdEntry, TTY: true}, b.Headless("go")...)
		p := c.Start()
		testbed.Eventually(t, "the turn", func() bool { return b.Model.Count() > 0 || !p.Alive() })
		c.Signal(syscall.SIGTERM)
		b.Expect(p.Wait(), 143)
		rig.Contains(t, journalOf(b), "after agentrun was sent SIGTERM")
	})
}

func TestContainerFaults(t *testing.T) {
	t.Parallel()
	preflight := func(b *rig.Bed, uid int, args ...string) testbed.Result {
		return asInit(b, container.Spec{UID: uid}, append([]string{"preflight"}, args...)...).Start().Wait()
	}
	testbed.Each(t, testbed.Agents, func(t *testing.T, a testbed.Agent) {
		b := rig.SandboxBed(t, a, model.Text("never asked"))
		if a.Name == "codex" {
			b.Expect(preflight(b, 1000, "codex", "exec", "go"), 125, "codex's own sandbox cannot start here", "bwrap", "seccomp filter", "agentrun --sandbox")
			b.Expect(preflight(b, 1000, "codex", "exec", "-s", "danger-full-access", "go"), 0)
		} else {
			withoutRootConsent(b)
			b.Expect(preflight(b, 0, b.Headless("go")...), 125, "refuses to skip permissions as root", "IS_SANDBOX=1")
			b.Write("~/.claude/settings.json", `{"permissions":{"defaultMode":"bypassPermissions"}}`)
			b.Expect(preflight(b, 0, "claude", "-p", "go"), 125, "refuses to skip permissions as root")
			b.Setenv("IS_SANDBOX", "1")
			b.Expect(preflight(b, 0, b.Headless("go")...), 0)
		}
		// The runtime gives such a user HOME=/, and `env -i` none.
		b.Unsetenv("HOME")
		b.Expect(preflight(b, noPasswdEntry, b.Headless("go")...), 125, "no writable HOME", "at a volume")
		agentrun := testbed.Agentrun(t)
		bare := container.Spec{UID: noPasswdEntry, ReadOnly: []string{agentrun}, Argv: append([]string{"env", "-u", "HOME", agentrun, "--sandbox"}, b.Headless("go")...)}
		b.Expect(container.New(t, b.Bed, bare).Start().Wait(), 125, "no writable HOME", "no passwd entry")
	})
}

func TestContainerWithoutLandlock(t *testing.T) {
	t.Parallel()
	b := rig.SandboxBed(t, testbed.Codex, model.Text("never asked"))
	run := func(args ...string) testbed.Result {
		return asInit(b, container.Spec{UID: 1000, Forbid: []string{"landlock_create_ruleset"}}, args...).Start().Wait()
	}
	b.Expect(run("--sandbox", "run", "--", "true"), 125, "files and signals cannot be confined", "--sandbox=best-effort")
	b.Expect(run("--sandbox=best-effort", "--net=allowlist", "run", "--", "sh", "-c", "cat ~/.ssh/id; echo $HTTPS_PROXY"), 0,
		"not enforced: files and signals", "not enforced: a program that ignores the proxy", "made-up secret", "http://127.0.0.1:")
	// With ours not in force, codex's own is left on.
	r := b.Expect(run("--sandbox=best-effort", "preflight", "codex", "exec", "go"), 125, "codex's own sandbox cannot start here")
	rig.Lacks(t, r.Stdout, "danger-full-access", "writes (Landlock")
	rig.Lacks(t, r.Stderr, "use agentrun --sandbox")
}

func TestContainerExamples(t *testing.T) {
	t.Parallel()
	examples := filepath.Join(testbed.Root(), "examples")
	// As in the image: no state of claude's yet, and one folder for it.
	fresh := func(t *testing.T, steps ...model.Step) *rig.Bed {
		t.Parallel()
		rig.NeedSandbox(t)
		b := &rig.Bed{T: t, Bed: testbed.NewOutsideTmp(t, testbed.Claude, model.Steps(steps...))}
		b.Link("agentrun", testbed.Agentrun(t))
		b.Expect(b.Run("rm", b.Path(testbed.ClaudeConfig)), 0)
		b.Setenv("CLAUDE_CONFIG_DIR", b.Path("~/.claude"))
		b.Setenv("AGENTRUN_ALLOW_WRITE", "/tmp:/dev/shm")
		b.Unsetenv("TMPDIR")
		b.Unsetenv("XDG_RUNTIME_DIR")
		return b
	}
	t.Run("docker run", func(t *testing.T) {
		b := fresh(t, model.Shell("echo $((6*7)) | tee /tmp/out /dev/shm/out > out && mv out answer"), model.Text("finished"))
		b.Write(".agentrun.toml", rig.DeclareCheck("sums", "grep -x 42 answer"))
		b.Script(b.Bin+"/docker", `until [ "$1" = agentrun ]; do shift; done; shift; printf '%s\n' "$@"`)
		args := strings.Split(strings.TrimSpace(b.Expect(b.Run(examples+"/containers/docker-run.sh", "do the sums"), 0).Stdout), "\n")
		r := b.Expect(asInit(b, container.Spec{UID: noPasswdEntry}, args...).Start().Wait(), 0, "finished", "checks: 1 passed")
		rig.Lacks(t, r.Stderr, "warning")
	})
	t.Run("indexed job", func(t *testing.T) {
		b := fresh(t, model.Structured(`{"number":"1","date":"2026-01-02","total":3,"currency":"EUR"}`))
		b.Expect(b.Run("cp", "-r", examples+"/batch/.", "."), 0)
		_, list, _ := strings.Cut(b.Read(examples+"/containers/indexed-job.yaml"), "args: ")
		list, _, _ = strings.Cut(list, "]")
		for index := range 8 {
			args := rig.Decode[[]string](t, strings.ReplaceAll(list, "$(JOB_COMPLETION_INDEX)", fmt.Sprint(index))+"]")
			b.Expect(asInit(b, container.Spec{UID: 1000}, args...).Start().Wait(), 0)
		}
		b.Expect(b.Sh(`cat part-*.jsonl | grep -c '"status":"ok"'`), 0, "3\n")
	})
}
