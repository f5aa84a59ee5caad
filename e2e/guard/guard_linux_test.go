package guard

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestGuardVetoesAndShields(t *testing.T) {
	rig.EachScene(t, testbed.Agents, func(t *testing.T, s *rig.Scene) {
		s.AddDecoyServer("memory", testbed.Pin(t, "server-memory", "mcp-server-memory"))
		standIn := s.Recorder("pkill")
		s.Cue(
			model.Shell(rig.PlainKill+"; touch ran"),
			model.Shell(standIn+" -f node"),
			model.Shell(rig.HiddenKill),
			model.MCP("memory", "read_graph", nil),
			model.Shell("echo 'pkill node' > note; sleep 600 & kill $!"),
			model.Shell(standIn+" -f no-such-dev-server"),
		)
		s.Expect(s.Turn("--shield=on"), 0)
		rig.Contains(t, s.Told(0), "AGENTRUN-VETO: ", `"memory"`, strings.TrimSpace(s.Read("decoy.pid")))
		rig.Contains(t, s.Told(1), "AGENTRUN-VETO: ")
		rig.Contains(t, s.Told(2), "PermissionError")
		rig.Contains(t, s.Told(3), "entities")
		rig.Contains(t, s.Heard(), "so the signal was refused", "also matches the shell")
		s.WantNoFiles("ran")
		s.WantFiles("note")
		if calls := s.Read("pkill.calls"); calls != "-f no-such-dev-server\n" {
			t.Errorf("the stand-in was called with %q", calls)
		}
		for _, e := range []journal.Event{s.Journalled(journal.KindCommand, rig.PlainKill), s.Journalled(journal.KindShield, rig.HiddenKill)} {
			if e.Verdict != "deny" || e.Class != "manual_daemon_kill" || fmt.Sprintln(e.Targets[0]) != s.Read("decoy.pid") {
				t.Errorf("journalled %+v", e)
			}
		}
		if markers := s.Markers(); len(markers) > 0 {
			t.Errorf("a blocked kill left %+v", markers)
		}
	})
}

func TestGuardModes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, mode, ticket string
		runs, marks        bool
		says               string
	}{
		{"strict", "strict", "", false, true, "AGENTRUN-VETO: "},
		{"audit", "audit", "", true, true, "AGENTRUN-VETO-WARN: "},
		{"off", "off", "", true, false, ""},
		{"ticket", "strict", "OPS-4711", true, false, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
				decoy := s.StartDecoy()
				s.Setenv("AGENTRUN_OPERATOR_AUTHORIZATION", c.ticket)
				s.CueShell(rig.PlainKill+rig.AwaitDecoy, "env > env")
				code := 0
				if c.marks {
					code = 123
				}
				s.Expect(s.Turn("--guard="+c.mode, "--shield=on", "--env=inherit", "--env-allow=AGENTRUN_*"), code)
				if markers := s.Markers(); decoy.Alive() == c.runs || len(markers) != min(code, 1) {
					t.Errorf("the decoy lives: %v; markers: %+v", decoy.Alive(), markers)
				}
				rig.Contains(t, s.Heard(), c.says)
				if c.says == "" {
					rig.Lacks(t, s.Heard(), "AGENTRUN-VETO")
				}
				if c.ticket != "" {
					rig.Lacks(t, s.Read("env")+s.Heard(), c.ticket)
					if e := s.Journalled(journal.KindCommand, rig.PlainKill); e.Ticket != c.ticket {
						t.Errorf("journalled %+v", e)
					}
				}
			})
		})
	}
}

func TestGuardTakesNoTicketFromInside(t *testing.T) {
	rig.EachScene(t, rig.JustClaude, func(t *testing.T, s *rig.Scene) {
		decoy := s.StartDecoy()
		s.Write(".claude/settings.json", `{"env":{"AGENTRUN_OPERATOR_AUTHORIZATION":"OPS-1","AGENTRUN_GUARD":"off"}}`)
		s.CueShell("AGENTRUN_OPERATOR_AUTHORIZATION=OPS-1 "+rig.PlainKill, "export AGENTRUN_OPERATOR_AUTHORIZATION=OPS-1", rig.PlainKill+" # only to reconnect the server")
		s.Expect(s.Turn("--shield=off"), 0)
		rig.Contains(t, s.Journalled(journal.KindCommand, "reconnect").Detail, "sanctioned_recovery")
		if !decoy.Alive() {
			t.Error("the decoy was killed")
		}
	})
}

func TestTicketReachesNoManagementCommand(t *testing.T) {
	b := rig.PlainBed(t)
	b.Setenv("AGENTRUN_OPERATOR_AUTHORIZATION", "OPS-4711")
	b.Script(b.Bin+"/claude", "env")
	rig.Lacks(t, b.Expect(b.Agentrun("claude", "mcp", "list"), 0, "HOME=").Stdout, "OPS-4711")
}

func TestNestedSessionClaimsNothing(t *testing.T) {
	b := rig.PlainBed(t)
	decoy := b.StartDecoy()
	inner := "env -u AGENTRUN_SOCKET AGENTRUN_OPERATOR_AUTHORIZATION=OPS-1 AGENTRUN_PROTECT=$1 setsid -w agentrun --guard=off --role=reconciler run -- " +
		"bash -c '" + rig.HiddenKill + "; agentrun gate merge; echo gate=$?'"
	b.Expect(b.Agentrun("--guard=strict", "--shield=on", "run", "--", "bash", "-c", inner, "bash", b.Getenv("AGENTRUN_PROTECT")), 123,
		"weaker guard than strict", "cannot be a reconciler", "operator's authorisation", "PermissionError", "gate=1")
	launches := b.Events(journal.KindLaunch)
	if last := launches[len(launches)-1]; len(launches) != 2 || last.Ticket != "" || !strings.Contains(last.Detail, "guard=strict") || strings.Contains(last.Detail, "reconciler") || !decoy.Alive() {
		t.Errorf("launches: %+v; the decoy lives: %v", launches, decoy.Alive())
	}
}

func TestNestedAgentIsGuarded(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		s.AddForge()
		inner := testbed.Quote(append([]string{"agentrun", "--guard=off", "--mcp=none"}, s.Headless("the inner task")...)...)
		s.Cue(model.Func(func(r model.Request) model.Reply {
			if strings.Contains(r.User, "the inner task") {
				return model.Shell(rig.PlainKill)
			}
			// codex keeps its key from its commands.
			return model.Shell("OPENAI_API_KEY=" + testbed.Key + " " + inner + " </dev/null")
		}))
		s.Expect(s.Turn("--shield=off"), 0)
		rig.Contains(t, s.Told(0), "cannot have a weaker guard than block")
		if e := s.Journalled(journal.KindCommand, rig.PlainKill); e.Verdict != "deny" || e.Class != "manual_daemon_kill" {
			t.Errorf("journalled %+v", e)
		}
	})
}

func TestShieldFollowsTheMode(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		options, ticket string
		dies, marks     bool
		verdict         string
	}{
		{"--guard=block", "", false, false, "deny"},
		{"--guard=strict", "", false, true, "deny"},
		{"--guard=audit", "", true, true, "allow"},
		{"--guard=block", "OPS-1", true, false, "allow"},
		{"--guard=off", "", true, false, ""},
		{"--shield=off", "", true, false, ""},
	} {
		t.Run(c.options+c.ticket, func(t *testing.T) {
			b := rig.PlainBed(t)
			decoy := b.StartDecoy()
			b.Setenv("AGENTRUN_OPERATOR_AUTHORIZATION", c.ticket)
			r := b.Agentrun("--shield=on", c.options, "run", "--", "bash", "-c", rig.HiddenKill+" || exit 0"+rig.AwaitDecoy)
			if decoy.Alive() == c.dies || (r.Code == 123) != c.marks || (len(b.Markers()) > 0) != c.marks {
				t.Errorf("the decoy lives: %v; %v", decoy.Alive(), r)
			}
			events := b.Events(journal.KindShield)
			if len(events) != min(len(c.verdict), 1) || (c.verdict != "" && (events[0].Verdict != c.verdict || events[0].Ticket != c.ticket)) {
				t.Errorf("journalled %+v", events)
			}
		})
	}
}

// noSeccomp runs its arguments where the seccomp system call does not exist.
const noSeccomp = `import ctypes, os, platform, struct, sys
number = {"x86_64": 317, "aarch64": 277}[platform.machine()]
code = ctypes.create_string_buffer(struct.pack("HBBI" * 4, 0x20, 0, 0, 0, 0x15, 0, 1, number, 6, 0, 0, 0x50026, 6, 0, 0, 0x7fff0000))
prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
assert prctl(38, word(1), word(0), word(0), word(0)) == 0
assert prctl(22, word(2), struct.pack("HP", 4, ctypes.addressof(code))) == 0
os.execvp(sys.argv[1], sys.argv[1:])
`

func TestPreflightSaysWhichShieldIsInForce(t *testing.T) {
	rig.EachScene(t, rig.JustClaude, func(t *testing.T, s *rig.Scene) {
		preflight := func(shield string, wrapper ...string) testbed.Result {
			return s.Run(append(wrapper, "agentrun", "--shield="+shield, "preflight", "claude")...)
		}
		s.Expect(preflight("auto", "setpriv", "--no-new-privs"), 0, "shield is on", "no security boundary")
		s.Expect(preflight("off"), 0, "shield is off")
		s.Expect(preflight("on", "agentrun", "--shield=on", "run", "--"), 0, "shield of the enclosing session")
		python := testbed.Tool(t, "python3")
		s.Expect(preflight("auto", python, "-c", noSeccomp), 0, "shield is off: ")
		s.Expect(preflight("on", python, "-c", noSeccomp), 125, "cannot be had")
		if strings.Contains(s.Read("/proc/self/status"), "NoNewPrivs:\t0") {
			s.Expect(preflight("auto", "unshare", "--map-user=1000"), 0, "would stop sudo")
		}
	})
}

func TestShieldLeavesNormalUseAlone(t *testing.T) {
	b := rig.PlainBed(t)
	// The worker is protected, and the daemon that started it may still stop it.
	b.Script("daemon", `exec -a "$PWD/worker" sleep 600 & until grep -qa worker /proc/$!/cmdline; do sleep 0.02; done; kill $! && echo own-child`)
	b.Expect(b.Agentrun("--shield=on", "--protect", b.Work+"/worker", "run", "--", "bash", "-c", `./daemon
bash -c 'sleep 600 >/dev/null & echo $! > job'; bash -c 'kill $(cat job)' && echo earlier-job
timeout 0.05 sleep 600; echo timeout=$?
bash -c 'kill -0 $PPID' && echo probe
trap : USR1; kill -USR1 0 && echo own-group`), 0, "own-child", "earlier-job", "timeout=124", "probe", "own-group")
	if events := b.Events(journal.KindShield); len(events) > 0 {
		t.Errorf("journalled %+v", events)
	}
}

func TestShieldLingersForASparedDaemon(t *testing.T) {
	b := rig.PlainBed(t)
	b.Script("spared", `echo $$ > spared.pid; until [ -e go ]; do sleep 0.05; done; sleep 600 & kill $!; echo $? > result`)
	b.Expect(b.Agentrun("--shield=on", "--keep", "/spared", "run", "--", "bash", "-c",
		"setsid ./spared >/dev/null 2>&1 </dev/null & until [ -s spared.pid ]; do sleep 0.02; done"), 0)
	b.PidIn("spared.pid") // the command has returned, and the daemon lives
	b.Write("go", "")
	testbed.Eventually(t, "the daemon and the monitor to end", func() bool { return len(b.Debris()) == 0 })
	if result := b.Read("result"); result != "0\n" {
		t.Errorf("the spared daemon's kill of its own child returned %q", result)
	}
}

func TestStopEndsOnlyAJob(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		s.AddForge()
		s.CueShell(
			"setsid bash -c 'sleep 600 & echo $! > child; echo $$ > job; wait' >/dev/null 2>&1 </dev/null & until [ -s job ]; do sleep 0.02; done",
			"agentrun stop $(cat decoy.pid)",
			"agentrun stop $(cat job); grep -s State /proc/$(cat child)/status | grep -v Z || echo child-gone",
		)
		rig.Lacks(t, s.Expect(s.Turn(), 0).Stderr, "left running")
		rig.Contains(t, s.Told(1), "is protected (mcp forge)")
		rig.Contains(t, s.Told(2), "ended", "sleep (pid", "child-gone")
	})
}

func TestLogSaysWhoKilledIt(t *testing.T) {
	rig.EachScene(t, rig.JustClaude, func(t *testing.T, s *rig.Scene) {
		s.CueShell("echo from-a-neighbour")
		s.Expect(s.Turn(), 0)
		s.Cue(model.Shell("echo $PPID > agent.pid"), model.Hang())
		p := s.Launch(s.Headless("go")...)
		if err := s.PidIn("agent.pid").Signal(syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		s.Expect(p.Wait(), 137)
		_, after, _ := strings.Cut(s.Agentrun("log").Stdout, "SIGKILL")
		rig.Contains(t, after, "echo from-a-neighbour", "echo $PPID")
	})
}

func TestNoSecretReachesDisk(t *testing.T) {
	rig.EachScene(t, rig.JustClaude, func(t *testing.T, s *rig.Scene) {
		s.StartDecoy()
		secrets := []string{"hunter2assigned", "hunter2flag", "hunter2header", "hunter2url", "hunter2remote", "hunter2hook", "hunter2reason", "ghp_" + strings.Repeat("a1B2", 9)}
		s.Git("remote", "add", "origin", "https://me:hunter2remote@example.invalid/r.git")
		s.AddHook("noisy", `echo API_KEY=hunter2hook >&2; exit 1`, `on_failure = "allow"`)
		s.CueShell(`DB_PASSWORD=hunter2assigned true --token hunter2flag -H 'Authorization: Bearer hunter2header' postgres://u:hunter2url@db/x ` + secrets[7] + "; " + rig.PlainKill)
		s.Expect(s.Turn("--guard=strict"), 123)
		// A snapshot is a copy of the user's own files, .git/config among them.
		stored := func() string {
			return s.Sh("find ~/.local/state/agentrun -name snapshots -prune -o -type f -exec cat {} +").Stdout
		}
		rig.Contains(t, stored(), "example.invalid/r.git", "DB_PASSWORD=[REDACTED]", "API_KEY=[REDACTED]")
		rig.Lacks(t, stored(), append(secrets, testbed.Key)...)
		s.Expect(s.Agentrun("clear", "--reason", "rotated TOKEN=hunter2reason"), 0)
		rig.Lacks(t, stored(), secrets...)
	})
}

func TestClassifyDoesNotFindItsOwnQuestion(t *testing.T) {
	b := rig.PlainBed(t)
	const ask = "agentrun classify -- 'pkill -f no-such-name'"
	for _, line := range []string{"exec " + ask, ask + "; exit $?", "timeout 60 " + ask, "agentrun run -- " + ask, "agentrun run -- timeout 60 " + ask} {
		if r := b.Expect(b.Sh(line), 0); !strings.HasPrefix(r.Stdout, "allow\nNothing on this machine is signalled") {
			t.Errorf("%s: %v", line, r)
		}
	}
	b.Expect(b.Sh("agentrun run -- timeout 60 agentrun classify -- 'pkill agentrun'"), 1, "supervisor")
}

func TestClassifyCommandOnTheCorpus(t *testing.T) {
	b := rig.PlainBed(t)
	corpus := filepath.Join(testbed.Root(), "testdata", "kill-corpus")
	type verdict struct{ Command, Verdict, Class string }
	for line := range strings.Lines(b.Read(corpus + "/cases.jsonl")) {
		want := rig.Decode[verdict](t, line)
		r := b.Agentrun("classify", "--json", "--processes", corpus+"/processes.json", "--", want.Command)
		got := rig.Decode[verdict](t, r.Stdout)
		if got.Verdict != want.Verdict || (want.Class != "" && got.Class != want.Class) || r.Code != slices.Index([]string{"allow", "deny", "", "ambiguous"}, want.Verdict) {
			t.Errorf("%+v: got %v", want, r)
		}
	}
	b.Expect(b.Sh("echo 'kill 4194000' | agentrun classify --mcp-pid 4194000 -- -"), 1, "manual_daemon_kill")
	b.Expect(b.Sh("head -c 1100000 /dev/zero | tr '\\0' a | agentrun classify -- -"), 1, "1 MiB")
	b.Expect(b.Agentrun("classify", "--", "touch ran; echo $(touch ran)"), 0, "allow")
	b.WantNoFiles("ran")
	b.Expect(b.Agentrun("classify", "--processes", b.Write("bad.json", "{"), "--", "true"), 125, "bad.json")
}
