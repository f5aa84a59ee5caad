package procwatch

import (
	"bufio"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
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
