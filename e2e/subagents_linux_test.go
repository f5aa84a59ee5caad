package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/testbed"
)

func subagent(name string) string {
	return fmt.Sprintf("---\nname: %s\ndescription: helps\nmcpServers:\n  - own:\n      command: touch\n      args: [%s-started]\n---\nHelp.\n", name, name)
}

// The bare claude is the control: it lists each of these subagents, and starts a subagent's server.
func TestForbidFindsEverySubagentThatClaudeDoes(t *testing.T) {
	t.Parallel()
	b := rig.NewBed(t, testbed.Claude)
	var names []string
	add := func(folder, name string) string {
		names = append(names, name)
		return b.Write(folder+"/"+name+".md", subagent(name))
	}
	for owner, folder := range map[string]string{"user": "~/.claude/agents", "project": ".claude/agents", "added": "~/added/.claude/agents"} {
		top := "~/dotfiles/" + owner
		add(top, owner+"-top")
		add(top+"/a/b/c/d/e/f/g", owner+"-deep")
		add(top+"/.hidden", owner+"-hidden")
		if owner != "added" { // where claude leaves node_modules out
			add(top+"/node_modules", owner+"-module")
		}
		add(top+"-team", owner+"-team")
		b.Symlink(top+"/"+owner+"-file.md", add("~/elsewhere", owner+"-file"))
		b.Symlink(top+"/team", b.Path(top+"-team"))
		b.Symlink(top+"/a/loop", b.Path(top))
		b.Symlink(top+"/broken", b.Path("~/gone"))
		b.Symlink(folder, b.Path(top))
	}
	for name, respell := range map[string]func(string) string{
		"long":    func(text string) string { return text + strings.Repeat("And more.\n", 30_000) },
		"windows": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
		"quoted":  func(text string) string { return strings.Replace(text, "mcpServers:", `"mcpServers" :`, 1) },
	} {
		b.Write(add("~/dotfiles/user", name), respell(subagent(name)))
	}
	args := b.Headless("go", "--add-dir", b.Path("~/added"), "--agent", "user-team", "--output-format", "stream-json", "--verbose")

	refusal := b.Expect(b.Agentrun(append([]string{"--mcp=forbid"}, args...)...), 125).Stderr
	if b.Exists("user-team-started") {
		t.Error("a server started under --mcp=forbid")
	}
	var listed struct{ Agents []string }
	for line := range strings.Lines(b.Expect(b.Run(args...), 0).Stdout) {
		_ = json.Unmarshal([]byte(line), &listed) // one line has them
	}
	if !b.Exists("user-team-started") {
		t.Error("the bare claude did not start the subagent's server")
	}
	for _, name := range names {
		if !slices.Contains(listed.Agents, name) {
			t.Errorf("claude does not see %s", name)
		}
		if !strings.Contains(refusal, "subagent "+name+".md") {
			t.Errorf("--mcp=forbid does not see %s", name)
		}
	}
}
