package parity

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestOurOptionAfterTheAgentsName(t *testing.T) {
	compare(t, scenario{agents: testbed.Agents, intended: []difference{{told: "with an alias type it in full: agentrun --sandbox c"}}, play: func(w *world) {
		result := w.Run(w.command(w.Agent.Name, "--sandbox")...)
		w.want(result.Stderr, "error", "--sandbox")
		w.observe("exit", fmt.Sprint(result.Code))
		w.listen(result.Stderr)
	}})
}

func TestAnMCPFileWithNothingInIt(t *testing.T) {
	compare(t, scenario{places: everywhere, agents: claudes, play: func(w *world) {
		w.Write(".mcp.json", "")
		w.Write("../.mcp.json", "{}\n")
		w.turn(model.MCP("memory", "read_graph", nil))
		w.want(w.toolResult(0), "entities")
	}})
}

const askForAPassword = `printf 'protocol=https\nhost=git.example.test\n\n' | git credential fill >/dev/null 2>&1`

func TestAskingWithNoTerminal(t *testing.T) {
	compare(t, scenario{agents: noAgent, play: func(w *world) {
		for _, asks := range []string{
			askForAPassword,
			askForAPassword + "; " + askForAPassword,
			"read -s password </dev/tty",
			"stty raw </dev/tty; head -n 1 </dev/tty >/dev/null; false",
			"ssh-keygen -q -t ed25519 -N secret -f ~/locked; ssh-keygen -y -f ~/locked",
			"timeout 600 sh -c 'read line </dev/tty'", // in a process group of its own
		} {
			result := w.Run(w.program("bash", "-c", "exec 2>/dev/null; "+asks+" || echo refused")...)
			w.want(result.Stdout, "refused")
			w.observeResult(result)
		}
	}})
}

func TestAServerThatAsksWithNoTerminal(t *testing.T) {
	compare(t, scenario{places: onTheHost, agents: testbed.Agents, play: func(w *world) {
		w.AddMCP("asks", w.Script("~/scripts/asks", askForAPassword+"\nexec node ~/scripts/notes-server.js"))
		w.turn(model.MCP("asks", "variable", map[string]string{"name": "HOME"}))
		w.want(w.toolResult(0), "HOME is")
	}})
}

func TestEndOfFileTypedAheadWithEchoOff(t *testing.T) {
	compare(t, scenario{places: onTheHost, agents: noAgent, play: func(w *world) {
		term := w.terminal()
		for i, rest := range []string{"", " | cat"} {
			start := fmt.Sprint("~/start", i)
			term.Line(fmt.Sprintf("clear; stty -echo; echo wait''ing; until [ -e %s ]; do sleep 0.02; done; %s%s; stty echo", start, testbed.Quote(w.program("wc", "-l")...), rest))
			term.WaitFor("waiting")
			term.Line("typed ahead")
			term.Keys("C-d")
			w.Write(start, "")
			w.want(term.WaitForPrompt(), "waiting\n1\n")
		}
	}})
}

func TestAJobAtTheLimitOnProcesses(t *testing.T) {
	compare(t, scenario{agents: noAgent, play: func(w *world) {
		testbed.NeedsRoot(w.t, "make a user whose processes are all the test's")
		// It fills the limit, and meanwhile gives the monitor signals to judge and orphans to reap.
		job := w.Write("fill.py", `import os, signal
for _ in range(40):
    children = []
    try:
        while True:
            pid = os.fork()
            if pid == 0:
                try:
                    for _ in range(3):
                        os.kill(os.getpid(), signal.SIGCONT)
                        os.write(2, b"")
                    signal.pause()
                finally:
                    os._exit(0)
            children.append(pid)
    except BlockingIOError:
        for pid in children:
            os.kill(pid, signal.SIGCONT)
        for pid in children:
            os.kill(pid, signal.SIGKILL)
        for pid in children:
            os.waitpid(pid, 0)
print("survived")
`)
		w.options = []string{"--shield=on", "--max-memory", "8GiB"}
		for range 3 {
			result := w.Run(append([]string{"prlimit", "--nproc=80"}, w.program("python3", job)...)...)
			w.want(result.Stdout, "survived")
			w.observeResult(result)
		}
	}})
}

// Under the unknown flag's real grammar, "update" may be its value.
func TestAnUnknownFlagMakesNoManagementCommand(t *testing.T) {
	t.Parallel()
	testbed.Each(t, testbed.Agents, func(t *testing.T, agent testbed.Agent) {
		w := newWorld(t, agent, true)
		const outside = "outside agentrun's supervision, with the whole environment unfiltered"
		for args, management := range map[string]bool{
			"update": true, "--future-flag=x update": true, w.Permit()[0] + " mcp list": true,
			"--future-flag update fix-it": false, "--future-flag --version fix-it": false, "-Z mcp fix-it": false,
		} {
			result := w.Run(w.command(append([]string{"preflight", agent.Name}, strings.Fields(args)...)...)...)
			if strings.Contains(result.Stdout, outside) != management || strings.Contains(result.Stdout, "guard is in block mode") == management {
				t.Errorf("%s: want management %v, got %v", args, management, result)
			}
		}
	})
}
