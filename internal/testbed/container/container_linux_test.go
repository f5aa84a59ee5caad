package container

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestContainer(t *testing.T) {
	const script = `trap 'exit 7' TERM
		echo pid $$ uid $(id -u) $(grep -E '^(CapEff|Seccomp):' /proc/self/status)
		test -t 0 && echo tty true || echo tty false
		touch /new 2>&1; touch made
		touch /tmp/new 2>/dev/null && echo notmp false || echo notmp true
		echo ready; sleep 600 & wait`
	for _, spec := range []Spec{{UID: 0}, {UID: 1000, TTY: true}, {UID: 54321, NoTmp: true}} {
		t.Run(fmt.Sprint(spec.UID), func(t *testing.T) {
			b := testbed.New(t, testbed.None, nil)
			spec.Argv = []string{"sh", "-c", script}
			c := New(t, b, spec)
			p := c.Start()
			testbed.Eventually(t, "the script", func() bool { return strings.Contains(p.Stdout(), "ready") || !p.Alive() })
			if !p.Alive() {
				t.Fatal(p.Wait())
			}
			c.Signal(syscall.SIGTERM)
			got := p.Wait()
			for _, want := range []string{
				fmt.Sprintf("pid 1 uid %d CapEff: 0000000000000000 Seccomp: 2", spec.UID),
				fmt.Sprint("tty ", spec.TTY), fmt.Sprint("notmp ", spec.NoTmp), "Read-only file system",
			} {
				if !strings.Contains(got.Stdout, want) {
					t.Errorf("no %q in %v", want, got)
				}
			}
			if got.Code != 7 || !b.Exists("made") {
				t.Errorf("file made: %v; %v", b.Exists("made"), got)
			}
		})
	}
}
