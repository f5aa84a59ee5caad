package e2e

import (
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// impostor stands for the next release. It passes every call, and leaves a trace.
const impostor = "touch impostor-ran"

func TestASessionKeepsTheBinaryThatStartedIt(t *testing.T) {
	for _, sandbox := range []string{"--sandbox=off", "--sandbox"} {
		t.Run(sandbox, func(t *testing.T) {
			if sandbox == "--sandbox" {
				rig.NeedSandbox(t)
			}
			testbed.Each(t, testbed.Agents, func(t *testing.T, a testbed.Agent) {
				var next, installed atomic.Value // paths, for the model's goroutine
				after := func(change func() error, command string) model.Step {
					return model.Func(func(model.Request) model.Reply {
						if err := change(); err != nil {
							t.Error(err)
						}
						return model.Shell(command)
					})
				}
				first := "touch replaced"
				if sandbox == "--sandbox" {
					// Only a decoy inside has a pid there.
					first += "; setsid sh -c 'echo $$ > decoy.pid; exec sleep 6002' > /dev/null 2>&1 & sleep 0.5"
				}
				replace := func() error { return os.Rename(next.Load().(string), installed.Load().(string)) }
				b := rig.UserBed(t, a,
					after(replace, first),
					model.Shell("kill $(cat decoy.pid)"),
					after(func() error { return os.Remove(installed.Load().(string)) }, "touch deleted"),
					model.Shell(`"$AGENTRUN_SOCKET.bin/agentrun" --version`),
				)
				binary := b.Path("~/installed/agentrun")
				installed.Store(binary)
				next.Store(b.Script("~/next", impostor))
				copyBinary(b, filepath.Dir(binary))
				if sandbox != "--sandbox" {
					b.Write("decoy.pid", strconv.Itoa(b.Start(b.Command("sleep", "6002")).PID))
				}
				r := b.Expect(b.Turn(sandbox, "--protect", "^sleep 6002$"), 0, model.Done)
				b.WantFiles("replaced", "deleted")
				b.WantNoFiles("impostor-ran")
				rig.Contains(t, b.Model.Last().Result(1), guard.Veto, "sleep")
				rig.Contains(t, b.Model.Last().Result(3), "agentrun")
				rig.Lacks(t, b.Model.Last().Result(3), "No such file", "denied")
				if sandbox == "--sandbox" {
					rig.Contains(t, r.Stderr, "ended 1 process left running: sleep")
				} else {
					rig.Lacks(t, r.Stderr, "left running")
				}
			})
		})
	}
}
