//go:build bench

package e2e

import (
	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/agent/codex"
	"github.com/agentrun/agentrun/internal/testbed"
)

// A floor is what some work costs with the agent's mechanism in
// place, and agentrun's own part left out.

// The hook calls that agentrun needs in a headless turn, as hooks that do nothing.
const (
	idleClaudeHooks = `{"hooks": {
	"SessionStart": [{"hooks": [{"type": "command", "command": "/bin/true", "args": []}]}],
	"PreToolUse": [{"hooks": [{"type": "command", "command": "/bin/true", "args": []}]}],
	"PostToolUseFailure": [{"hooks": [{"type": "command", "command": "/bin/true", "args": []}]}],
	"Stop": [{"hooks": [{"type": "command", "command": "/bin/true", "args": []}]}]
}}`
	idleCodexHooks = `hooks={SessionStart=[{hooks=[{type="command",command="/bin/true"}]}],` +
		`PreToolUse=[{hooks=[{type="command",command="/bin/true"}]}],` +
		`Stop=[{hooks=[{type="command",command="/bin/true"}]}]}`
)

// turnWithIdleHooks returns the command line of a headless turn whose hooks do nothing.
// Like agentrun, it starts codex without npm's wrapper.
func turnWithIdleHooks(b *rig.Bed, prompt string) []string {
	if b.Agent == testbed.Claude {
		return b.Headless(prompt, "--settings", b.Write("~/idle.json", idleClaudeHooks))
	}
	argv := b.Headless(prompt, "--dangerously-bypass-hook-trust", "-c", idleCodexHooks)
	argv[0] = codex.Agent{}.Install(testbed.Pin(b.T, "codex-new", "codex")).Binary
	rig.Contains(b.T, b.Run(argv...).Stderr, "hook: PreToolUse")
	return argv
}
