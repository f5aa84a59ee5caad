package procwatch

import (
	"bufio"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/proc"
)

// A refusal in a session's first second names the server like any later one.
func TestFindNamesADaemonThatHasJustStarted(t *testing.T) {
	// The daemon looks nothing like what was configured, and ends with its input.
	agent := exec.Command("python3", "-c", `import subprocess, sys
daemon = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
print(daemon.pid, flush=True)
sys.stdin.read()
daemon.communicate()`)
	in, _ := agent.StdinPipe()
	out, _ := agent.StdoutPipe()
	if err := agent.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() {
		_ = in.Close()
		_ = agent.Wait()
	}()
	line, _ := bufio.NewReader(out).ReadString('\n')
	pid, _ := strconv.Atoi(strings.TrimSpace(line))

	w := NewWatcher(Session{Root: os.Getpid(), Agent: agent.Process.Pid, Servers: []Server{{Name: "notes", Command: "/opt/wrapper"}}})
	if p, _ := w.Find(pid); p.Role != MCP || p.Server != "notes" {
		t.Errorf("got role %q and server %q", p.Role, p.Server)
	}
}

// The agent's command line names a server. A copy of the agent has that line too: behind a wrapper, or between fork and exec.
func TestAnAgentsArgumentsMakeNoDaemon(t *testing.T) {
	const setting = `mcp_servers.notes={command="/opt/notes",args=["serve"]}`
	process := func(pid int, name string, argv ...string) *member {
		return &member{details: details{ID: proc.ID{PID: pid}, PPID: pid - 1, Name: name}, argv: argv}
	}
	const wrapper = 1 << 30 // above any real pid
	w := NewWatcher(Session{Agent: wrapper, Servers: []Server{{Name: "notes", Command: "/opt/notes", Args: []string{"serve"}}}})
	agent := process(wrapper+1, "codex", "/vendor/codex", "exec", "-c", setting)
	fork := process(wrapper+2, "worker", agent.argv...)
	fork.PGID = fork.PID
	w.members = []*member{process(wrapper, "node", "node", "/bin/codex", "exec", "-c", setting), agent, fork}
	w.assignRoles()
	if agent.role != Agent || fork.role == MCP {
		t.Errorf("the agent is %q, and its fork is %q", agent.role, fork.role)
	}
	fork.argv = []string{"/opt/notes", "serve"}
	w.assignRoles()
	if fork.role != MCP || fork.server != "notes" {
		t.Errorf("after its exec, the fork is %q of the server %q", fork.role, fork.server)
	}
}
