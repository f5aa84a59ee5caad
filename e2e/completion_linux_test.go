package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
)

func TestCompletionInBash(t *testing.T) {
	b := rig.PlainBed(t)
	b.Write("notes.txt", "")
	term := b.Terminal()
	// Ctrl-T shows the line as completion has left it, and empties it.
	term.Line(`eval "$(agentrun completion bash)"; n=0; bind -x '"\C-t": echo "<$((n++)):$READLINE_LINE>"; READLINE_LINE='; echo bound$n`)
	term.WaitFor("bound0")
	for i, c := range []struct{ typed, want string }{
		{"pref", "preflight "},
		{"clau", "claude "},
		{"--skip-p", "--skip-preflight "},
		{"--guard=au", "--guard=audit "},
		{"--guard st", "--guard strict "},
		{"--guard no", "--guard no"},
		{"--sandbox cod", "--sandbox codex "},
		{"--sandbox=be", "--sandbox=best-effort "},
		{"--allow-host a.test:80 --mcp=none veri", "--allow-host a.test:80 --mcp=none verify "},
		{"--allow-read=no", "--allow-read=notes.txt "},
		{"verify --json cl", "verify --json claude "},
		{"batch --schema no", "batch --schema notes.txt "},
		{"batch --agent co", "batch --agent codex "},
		{"gate mer", "gate merge "},
		{"help demo", "help demo "},
		{"run -- uniq", "run -- uniq "},
		{"./no", "./notes.txt "},
		{"claude no", "claude notes.txt "},
		{"claude --skip-p", "claude --skip-p"},
		{"__comp", "__comp"},
	} {
		term.Type("agentrun " + c.typed)
		term.Keys("Tab", "C-t")
		rig.Contains(t, term.WaitFor(fmt.Sprintf("<%d:", i)), fmt.Sprintf("<%d:agentrun %s>", i, c.want))
	}
	b.Expect(b.Agentrun("completion", "csh"), 125, "bash|zsh|fish")
}

func TestHelpAndManualNameEveryCommandAndOption(t *testing.T) {
	b := rig.PlainBed(t)
	offered := func(words ...string) (names []string) {
		lines := strings.Split(strings.TrimSpace(b.Expect(b.Agentrun(append([]string{"__complete"}, words...)...), 0).Stdout), "\n")
		for _, line := range lines[1:] {
			names = append(names, strings.Fields(line)[0])
		}
		return names
	}
	page := strings.NewReplacer(`\-`, "-", `\&`, "").Replace(b.Expect(b.Agentrun("__manual"), 0, ".TH AGENTRUN 1").Stdout)
	help := b.Expect(b.Agentrun("--help"), 0, "--guard=", "\n  batch ").Stdout
	rig.Contains(t, help, offered("--")...)
	for _, command := range offered("help", "") {
		rig.Contains(t, page, ".SS "+command)
		own := b.Expect(b.Agentrun(command, "--help"), 0, "Usage:").Stdout
		b.Expect(b.Agentrun("help", command), 0, "agentrun "+command+": ")
		rig.Lacks(t, own, " \n", "(default:")
		for _, option := range offered(command, "--") {
			rig.Contains(t, own+help, option)
			rig.Contains(t, page, option)
		}
	}
	b.Expect(b.Agentrun("help", "nonsense"), 125, `no command "nonsense"`)
}
