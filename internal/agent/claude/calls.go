package claude

import (
	"encoding/json"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/configfile"
)

// tools are the names under which claude's own tools reach a hook.
const tools = `Agent AskUserQuestion Bash CronCreate CronDelete CronList DeferredToolPlaceholder Edit EnterPlanMode EnterWorktree ExitPlanMode
	ExitWorktree Glob Grep LS LSP ListAgents ListMcpResourcesTool Monitor MultiEdit NotebookEdit NotebookRead PowerShell
	PushNotification Read ReadMcpResourceTool RemoteTrigger ReportFindings ScheduleWakeup SendMessage SendUserMessage Skill SlashCommand
	StructuredOutput TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate TeamCreate TeamDelete TodoWrite ToolSearch
	WaitForMcpServers WebFetch WebSearch Workflow Write`

const (
	shellTool = "Bash"
	// shellTools are all that run the "command" of their input.
	shellTools = shellTool + " Monitor PowerShell"
)

// DecodeCall implements [agent.Agent].
func (Agent) DecodeCall(payload []byte) (agent.Call, error) { return agent.DecodeCall(payload) }

// ShellCommand implements [agent.Agent]. Monitor can also watch without any command.
func (Agent) ShellCommand(tool string, input json.RawMessage) (command string, isShell bool) {
	if !agent.InList(shellTools, tool) {
		return "", false
	}
	command, isShell = agent.CommandIn(input)
	return command, isShell && (command != "" || tool == shellTool)
}

// OtherToolNames implements [agent.Agent], as claude's own matchers do.
func (Agent) OtherToolNames(tool string) []string {
	switch tool {
	case "Monitor": // it runs shell commands too
		return []string{shellTool}
	case "Agent":
		return []string{"Task"}
	case "TaskStop":
		return []string{"KillShell", "KillBash"}
	case "TaskOutput":
		return []string{"BashOutput", "BashOutputTool", "AgentOutput", "AgentOutputTool"}
	}
	return nil
}

// Answer implements [agent.Agent]. A rewrite comes with no decision, since "allow"
// would skip the user's permission prompt.
func (Agent) Answer(event string, r agent.Reply) []byte { return agent.EncodeReply(event, r, "") }

// Signs implements [agent.Agent].
func (Agent) Signs(transcript, _ string) agent.Signs {
	var signs agent.Signs
	for line := range strings.Lines(transcript) {
		event, _ := configfile.ParseObject([]byte(line))
		if configfile.Field[string](event, "subtype") == "init" {
			signs.Version = configfile.Field[string](event, "claude_code_version")
		}
		// This also lists what a permission rule refused, which stops the command no less.
		signs.Blocked = signs.Blocked || len(configfile.Field[[]configfile.Object](event, "permission_denials")) > 0
	}
	return signs
}
