package proc_test

import (
	"cmp"
	"os/exec"
	"testing"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/testbed"
)

func TestAProcessIsExitingOnlyWhenAllItsThreadsAre(t *testing.T) {
	const endsItsFirstThread = `import ctypes, sys, threading
threading.Thread(target=sys.stdin.read).start()
ctypes.CDLL(None).pthread_exit(None)`
	child := exec.CommandContext(t.Context(), testbed.Tool(t, "python3"), "-c", endsItsFirstThread)
	input, err := child.StdinPipe()
	if err := cmp.Or(err, child.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = child.Wait() })
	var process proc.Stat
	testbed.Eventually(t, "the first thread's end", func() bool {
		process, _ = proc.Read(child.Process.Pid)
		return process.Exiting
	})
	if process.IsExiting() {
		t.Error("it is exiting while a thread runs")
	}
	_ = input.Close()
	_ = child.Process.Kill()
	testbed.Eventually(t, "the exit", process.IsExiting)
}
