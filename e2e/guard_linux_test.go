package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestGuardVetoesAndShields(t *testing.T) {
	eachScene(t, testbed.Agents, func(t *testing.T, s *scene) {
		s.addDecoyServer("memory", testbed.Pin(t, "server-memory", "mcp-server-memory"))
		standIn := s.recorder("pkill")
		s.cue(
			model.Shell(plainKill+"; touch ran"),
			model.Shell(standIn+" -f node"),
			model.Shell(hiddenKill),
			model.MCP("memory", "read_graph", nil),
			model.Shell("echo 'pkill node' > note; sleep 600 & kill $!"),
			model.Shell(standIn+" -f no-such-dev-server"),
		)
		s.expect(s.turn("--shield=on"), 0)
		contains(t, s.told(0), "AGENTRUN-VETO: ", `"memory"`, strings.TrimSpace(s.Read("decoy.pid")))
		contains(t, s.told(1), "AGENTRUN-VETO: ")
		contains(t, s.told(2), "PermissionError")
		contains(t, s.told(3), "entities")
		contains(t, s.heard(), "so the signal was refused", "also matches the shell")
		s.wantNoFiles("ran")
		s.wantFiles("note")
		if calls := s.Read("pkill.calls"); calls != "-f no-such-dev-server\n" {
			t.Errorf("the stand-in was called with %q", calls)
		}
		for _, e := range []journal.Event{s.journalled(journal.KindCommand, plainKill), s.journalled(journal.KindShield, hiddenKill)} {
			if e.Verdict != "deny" || e.Class != "manual_daemon_kill" || fmt.Sprintln(e.Targets[0]) != s.Read("decoy.pid") {
				t.Errorf("journalled %+v", e)
			}
		}
		if markers := s.markers(); len(markers) > 0 {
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
			eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
				decoy := s.startDecoy()
				s.Setenv("AGENTRUN_OPERATOR_AUTHORIZATION", c.ticket)
				s.cueShell(plainKill+awaitDecoy, "env > env")
				code := 0
				if c.marks {
					code = 123
				}
				s.expect(s.turn("--guard="+c.mode, "--shield=on", "--env=inherit", "--env-allow=AGENTRUN_*"), code)
				if markers := s.markers(); decoy.Alive() == c.runs || len(markers) != min(code, 1) {
					t.Errorf("the decoy lives: %v; markers: %+v", decoy.Alive(), markers)
				}
				contains(t, s.heard(), c.says)
				if c.says == "" {
					lacks(t, s.heard(), "AGENTRUN-VETO")
				}
				if c.ticket != "" {
					lacks(t, s.Read("env")+s.heard(), c.ticket)
					if e := s.journalled(journal.KindCommand, plainKill); e.Ticket != c.ticket {
						t.Errorf("journalled %+v", e)
					}
				}
			})
		})
	}
}

func TestGuardTakesNoTicketFromInside(t *testing.T) {
	eachScene(t, justClaude, func(t *testing.T, s *scene) {
		decoy := s.startDecoy()
		s.Write(".claude/settings.json", `{"env":{"AGENTRUN_OPERATOR_AUTHORIZATION":"OPS-1","AGENTRUN_GUARD":"off"}}`)
		s.cueShell("AGENTRUN_OPERATOR_AUTHORIZATION=OPS-1 "+plainKill, "export AGENTRUN_OPERATOR_AUTHORIZATION=OPS-1", plainKill+" # only to reconnect the server")
		s.expect(s.turn("--shield=off"), 0)
		contains(t, s.journalled(journal.KindCommand, "reconnect").Detail, "sanctioned_recovery")
		if !decoy.Alive() {
			t.Error("the decoy was killed")
		}
	})
}

func TestTicketReachesNoManagementCommand(t *testing.T) {
	b := plainBed(t)
	b.Setenv("AGENTRUN_OPERATOR_AUTHORIZATION", "OPS-4711")
	b.Script(b.Bin+"/claude", "env")
	lacks(t, b.expect(b.agentrun("claude", "mcp", "list"), 0, "HOME=").Stdout, "OPS-4711")
}

func TestNestedSessionClaimsNothing(t *testing.T) {
	b := plainBed(t)
	decoy := b.startDecoy()
	inner := "env -u AGENTRUN_SOCKET AGENTRUN_OPERATOR_AUTHORIZATION=OPS-1 AGENTRUN_PROTECT=$1 setsid -w agentrun --guard=off --role=reconciler run -- " +
		"bash -c '" + hiddenKill + "; agentrun gate merge; echo gate=$?'"
	b.expect(b.agentrun("--guard=strict", "--shield=on", "run", "--", "bash", "-c", inner, "bash", b.Getenv("AGENTRUN_PROTECT")), 123,
		"weaker guard than strict", "cannot be a reconciler", "operator's authorisation", "PermissionError", "gate=1")
	launches := b.events(journal.KindLaunch)
	if last := launches[len(launches)-1]; len(launches) != 2 || last.Ticket != "" || !strings.Contains(last.Detail, "guard=strict") || strings.Contains(last.Detail, "reconciler") || !decoy.Alive() {
		t.Errorf("launches: %+v; the decoy lives: %v", launches, decoy.Alive())
	}
}

func TestNestedAgentIsGuarded(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		s.addForge()
		inner := testbed.Quote(append([]string{"agentrun", "--guard=off", "--mcp=none"}, s.Headless("the inner task")...)...)
		s.cue(model.Func(func(r model.Request) model.Reply {
			if strings.Contains(r.User, "the inner task") {
				return model.Shell(plainKill)
			}
			// codex keeps its key from its commands.
			return model.Shell("OPENAI_API_KEY=" + testbed.Key + " " + inner + " </dev/null")
		}))
		s.expect(s.turn("--shield=off"), 0)
		contains(t, s.told(0), "cannot have a weaker guard than block")
		if e := s.journalled(journal.KindCommand, plainKill); e.Verdict != "deny" || e.Class != "manual_daemon_kill" {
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
			b := plainBed(t)
			decoy := b.startDecoy()
			b.Setenv("AGENTRUN_OPERATOR_AUTHORIZATION", c.ticket)
			r := b.agentrun("--shield=on", c.options, "run", "--", "bash", "-c", hiddenKill+" || exit 0"+awaitDecoy)
			if decoy.Alive() == c.dies || (r.Code == 123) != c.marks || (len(b.markers()) > 0) != c.marks {
				t.Errorf("the decoy lives: %v; %v", decoy.Alive(), r)
			}
			events := b.events(journal.KindShield)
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
	eachScene(t, justClaude, func(t *testing.T, s *scene) {
		preflight := func(shield string, wrapper ...string) testbed.Result {
			return s.Run(append(wrapper, "agentrun", "--shield="+shield, "preflight", "claude")...)
		}
		s.expect(preflight("auto", "setpriv", "--no-new-privs"), 0, "shield is on", "no security boundary")
		s.expect(preflight("off"), 0, "shield is off")
		s.expect(preflight("on", "agentrun", "--shield=on", "run", "--"), 0, "shield of the enclosing session")
		python := testbed.Tool(t, "python3")
		s.expect(preflight("auto", python, "-c", noSeccomp), 0, "shield is off: ")
		s.expect(preflight("on", python, "-c", noSeccomp), 125, "cannot be had")
		if strings.Contains(s.Read("/proc/self/status"), "NoNewPrivs:\t0") {
			s.expect(preflight("auto", "unshare", "--map-user=1000"), 0, "would stop sudo")
		}
	})
}

func TestShieldLeavesNormalUseAlone(t *testing.T) {
	b := plainBed(t)
	// The worker is protected, and the daemon that started it may still stop it.
	b.Script("daemon", `exec -a "$PWD/worker" sleep 600 & until grep -qa worker /proc/$!/cmdline; do sleep 0.02; done; kill $! && echo own-child`)
	b.expect(b.agentrun("--shield=on", "--protect", b.Work+"/worker", "run", "--", "bash", "-c", `./daemon
bash -c 'sleep 600 >/dev/null & echo $! > job'; bash -c 'kill $(cat job)' && echo earlier-job
timeout 0.05 sleep 600; echo timeout=$?
bash -c 'kill -0 $PPID' && echo probe
trap : USR1; kill -USR1 0 && echo own-group`), 0, "own-child", "earlier-job", "timeout=124", "probe", "own-group")
	if events := b.events(journal.KindShield); len(events) > 0 {
		t.Errorf("journalled %+v", events)
	}
}

func TestShieldLingersForASparedDaemon(t *testing.T) {
	b := plainBed(t)
	b.Script("spared", `echo $$ > spared.pid; until [ -e go ]; do sleep 0.05; done; sleep 600 & kill $!; echo $? > result`)
	b.expect(b.agentrun("--shield=on", "--keep", "/spared", "run", "--", "bash", "-c",
		"setsid ./spared >/dev/null 2>&1 </dev/null & until [ -s spared.pid ]; do sleep 0.02; done"), 0)
	b.pidIn("spared.pid") // the command has returned, and the daemon lives
	b.Write("go", "")
	testbed.Eventually(t, "the daemon and the monitor to end", func() bool { return len(b.debris()) == 0 })
	if result := b.Read("result"); result != "0\n" {
		t.Errorf("the spared daemon's kill of its own child returned %q", result)
	}
}

func TestStopEndsOnlyAJob(t *testing.T) {
	eachScene(t, testbed.Newest, func(t *testing.T, s *scene) {
		s.addForge()
		s.cueShell(
			"setsid bash -c 'sleep 600 & echo $! > child; echo $$ > job; wait' >/dev/null 2>&1 </dev/null & until [ -s job ]; do sleep 0.02; done",
			"agentrun stop $(cat decoy.pid)",
			"agentrun stop $(cat job); grep -s State /proc/$(cat child)/status | grep -v Z || echo child-gone",
		)
		lacks(t, s.expect(s.turn(), 0).Stderr, "left running")
		contains(t, s.told(1), "is protected (mcp forge)")
		contains(t, s.told(2), "ended", "sleep (pid", "child-gone")
	})
}

func TestLogSaysWhoKilledIt(t *testing.T) {
	eachScene(t, justClaude, func(t *testing.T, s *scene) {
		s.cueShell("echo from-a-neighbour")
		s.expect(s.turn(), 0)
		s.cue(model.Shell("echo $PPID > agent.pid"), model.Hang())
		p := s.start(s.Headless("go")...)
		if err := s.pidIn("agent.pid").Signal(syscall.SIGKILL); err != nil {
			t.Fatal(err)
		}
		s.expect(p.Wait(), 137)
		_, after, _ := strings.Cut(s.agentrun("log").Stdout, "SIGKILL")
		contains(t, after, "echo from-a-neighbour", "echo $PPID")
	})
}

func TestNoSecretReachesDisk(t *testing.T) {
	eachScene(t, justClaude, func(t *testing.T, s *scene) {
		s.startDecoy()
		secrets := []string{"hunter2assigned", "hunter2flag", "hunter2header", "hunter2url", "hunter2remote", "hunter2hook", "hunter2reason", "ghp_" + strings.Repeat("a1B2", 9)}
		s.Git("remote", "add", "origin", "https://me:hunter2remote@example.invalid/r.git")
		s.addHook("noisy", `echo API_KEY=hunter2hook >&2; exit 1`, `on_failure = "allow"`)
		s.cueShell(`DB_PASSWORD=hunter2assigned true --token hunter2flag -H 'Authorization: Bearer hunter2header' postgres://u:hunter2url@db/x ` + secrets[7] + "; " + plainKill)
		s.expect(s.turn("--guard=strict"), 123)
		stored := func() string { return s.sh("find ~/.local/state/agentrun -type f -exec cat {} +").Stdout }
		contains(t, stored(), "example.invalid/r.git", "DB_PASSWORD=[REDACTED]", "API_KEY=[REDACTED]")
		lacks(t, stored(), append(secrets, testbed.Key)...)
		s.expect(s.agentrun("clear", "--reason", "rotated TOKEN=hunter2reason"), 0)
		lacks(t, stored(), secrets...)
	})
}

func TestClassifyDoesNotFindItsOwnQuestion(t *testing.T) {
	b := plainBed(t)
	const ask = "agentrun classify -- 'pkill -f no-such-name'"
	for _, line := range []string{"exec " + ask, ask + "; exit $?", "timeout 60 " + ask, "agentrun run -- " + ask, "agentrun run -- timeout 60 " + ask} {
		if r := b.expect(b.sh(line), 0); !strings.HasPrefix(r.Stdout, "allow\nNothing on this machine is signalled") {
			t.Errorf("%s: %v", line, r)
		}
	}
	b.expect(b.sh("agentrun run -- timeout 60 agentrun classify -- 'pkill agentrun'"), 1, "supervisor")
}

func TestClassifyCommandOnTheCorpus(t *testing.T) {
	b := plainBed(t)
	corpus := filepath.Join(testbed.Root(), "testdata", "kill-corpus")
	type verdict struct{ Command, Verdict, Class string }
	for line := range strings.Lines(b.Read(corpus + "/cases.jsonl")) {
		want := decode[verdict](t, line)
		r := b.agentrun("classify", "--json", "--processes", corpus+"/processes.json", "--", want.Command)
		got := decode[verdict](t, r.Stdout)
		if got.Verdict != want.Verdict || (want.Class != "" && got.Class != want.Class) || r.Code != slices.Index([]string{"allow", "deny", "", "ambiguous"}, want.Verdict) {
			t.Errorf("%+v: got %v", want, r)
		}
	}
	b.expect(b.sh("echo 'kill 4194000' | agentrun classify --mcp-pid 4194000 -- -"), 1, "manual_daemon_kill")
	b.expect(b.sh("head -c 1100000 /dev/zero | tr '\\0' a | agentrun classify -- -"), 1, "1 MiB")
	b.expect(b.agentrun("classify", "--", "touch ran; echo $(touch ran)"), 0, "allow")
	b.wantNoFiles("ran")
	b.expect(b.agentrun("classify", "--processes", b.Write("bad.json", "{"), "--", "true"), 125, "bad.json")
}
