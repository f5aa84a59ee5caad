package testbed

import (
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestMain(m *testing.M) { Main(m) }

func TestNamespaces(t *testing.T) {
	Isolated(t)
	if os.Getppid() != 1 {
		t.Errorf("the tests' parent is pid %d, want 1", os.Getppid())
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, i := range interfaces {
		if up := i.Flags&net.FlagUp != 0; up != (i.Name == "lo") {
			t.Errorf("interface %s: up is %v", i.Name, up)
		}
	}
	orphan := strings.TrimSpace(New(t, None, nil).Run("sh", "-c", "sleep 0.05 & echo $!").Stdout)
	Eventually(t, "pid 1 to reap the orphan", func() bool {
		_, err := os.Stat("/proc/" + orphan)
		return err != nil
	})
}

func TestBedInheritsNothingAndLeavesNothing(t *testing.T) {
	var left proc.Stat
	var root string
	t.Run("bed", func(t *testing.T) {
		b := New(t, None, nil)
		if got := strings.Fields(b.Run("env").Stdout); !slices.Equal(got, b.Env) {
			t.Errorf("environment %q, want %q", got, b.Env)
		}
		got := b.Run(b.Script("job", "setsid sleep 600 >/dev/null 2>&1 & echo $!; echo oops >&2; exit 3"))
		if got.Code != 3 || got.Stderr != "oops\n" {
			t.Errorf("got %v", got)
		}
		pid, _ := strconv.Atoi(strings.TrimSpace(got.Stdout))
		left, _ = proc.Read(pid)
		root = b.Root
		Eventually(t, "the job to show in the bed", func() bool {
			return slices.ContainsFunc(b.Processes(), func(st proc.Stat) bool { return st.PID == pid && st.Name == "sleep" })
		})
	})
	if _, err := os.Stat(root); err == nil || left.Alive() {
		t.Errorf("after the test: job alive %v, folder error %v", left.Alive(), err)
	}
}

func TestTerminal(t *testing.T) {
	b := New(t, None, nil)
	b.Setenv("WORD", "it's")
	term := b.Terminal()
	term.Line(`echo "$WORD $(stty size)";`)
	term.WaitFor("it's 40 120")
	term.Resize(90, 30)
	if got := term.Format("#{pane_width}"); got != "90" {
		t.Errorf("width %s, want 90", got)
	}
	term.Paste("echo $((6*7))é; cat")
	term.Keys("Enter")
	term.WaitFor("42é")
	Eventually(t, "cat to run", func() bool { return term.Format("#{pane_current_command}") == "cat" })
	term.Keys("C-c")
	term.WaitForPrompt()
}

func TestFullScreenAgentsStartWithNoDialog(t *testing.T) {
	Each(t, Agents, func(t *testing.T, agent Agent) {
		b := New(t, agent, model.Steps(model.Shell("echo $((6*7))"), model.Text("all is well")))
		// claude then asks for a title, which must count as a side request.
		b.Unsetenv("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC")
		argv := append([]string{agent.Name}, b.Permit()...)
		if agent == Codex {
			argv = append(argv, "--no-daemon")
		}
		term := b.Terminal()
		term.Line(Quote(argv...))
		term.WaitFor(b.Ready())
		term.Submit("multiply six by seven for me")
		term.WaitFor("all is well")
		turns := 0
		for _, req := range b.Model.Requests() {
			if !req.Side {
				turns++
			}
		}
		if got := b.Model.Last().Result(0); turns != 2 || !strings.Contains(got, "42") {
			t.Errorf("%d turns with the result %q, want 2 turns and 42", turns, got)
		}
	})
}
