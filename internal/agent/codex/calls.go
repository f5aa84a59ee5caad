package codex

import (
	"encoding/json"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
)

// Answer implements [agent.Agent]. codex ignores a rewrite without "allow", which skips
// no prompt there. It would run a call that a hook wants confirmed, so that is denied.
func (Agent) Answer(event string, r agent.Reply) []byte {
	if r.Block == "" && r.Ask != "" {
		r.Block = "a hook wants this call confirmed, and codex cannot ask on a hook's behalf: " + r.Ask
	}
	return agent.EncodeReply(event, r, "allow")
}

// Signs implements [agent.Agent].
func (Agent) Signs(transcript, userAgent string) agent.Signs {
	_, rest, _ := strings.Cut(userAgent, "/") // codex_exec/0.1.2 (...)
	version, _, _ := strings.Cut(rest, " ")
	return agent.Signs{Version: version, Blocked: strings.Contains(transcript, "blocked by PreToolUse hook")}
}

// shellTool is the name under which codex tells a hook of its shell.
const shellTool = "Bash"

// tools are the names under which codex's own tools reach a hook.
const tools = shellTool + `
	apply_patch close_agent create_goal get_goal list_agent_models list_mcp_resource_templates list_mcp_resources read_mcp_resource
	request_user_input resume_agent send_input spawn_agent update_goal update_plan view_image wait_agent web_search`

// DecodeCall implements [agent.Agent].
func (Agent) DecodeCall(payload []byte) (agent.Call, error) { return agent.DecodeCall(payload) }

// ShellCommand implements [agent.Agent]. The "command" of apply_patch is a patch.
func (Agent) ShellCommand(tool string, input json.RawMessage) (command string, isShell bool) {
	if tool != shellTool {
		return "", false
	}
	return agent.CommandIn(input)
}

// OtherToolNames implements [agent.Agent]. A patch is how codex edits and writes files.
func (Agent) OtherToolNames(tool string) []string {
	if tool == "apply_patch" {
		return []string{"Edit", "Write"}
	}
	return nil
}
