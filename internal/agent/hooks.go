package agent

import (
	"encoding/json"
	"path/filepath"
	"slices"
	"strings"
)

// The hook events that agentrun uses. Both agents name them alike.
const (
	SessionStart = "SessionStart"
	PreToolUse   = "PreToolUse"
	PostToolUse  = "PostToolUse"
	Stop         = "Stop"
	// PostToolUseFailure takes the place of PostToolUse when claude's tool fails.
	PostToolUseFailure = "PostToolUseFailure"
)

// Payload is what an agent writes to a hook.
type Payload struct {
	Event       string          `json:"hook_event_name"`
	Dir         string          `json:"cwd"`
	ToolName    string          `json:"tool_name"`
	ToolCallID  string          `json:"tool_use_id"`
	ToolInput   json.RawMessage `json:"tool_input"`
	LastMessage string          `json:"last_assistant_message"`
}

// shellTools run their "command". codex's apply_patch has that field too, for a patch.
const shellTools = "Bash Monitor PowerShell"

// ShellCommand reports whether a tool runs command lines, and returns the one in its input.
func ShellCommand(tool string, input json.RawMessage) (string, bool) {
	var fields object
	if !listed(shellTools, tool) || json.Unmarshal(input, &fields) != nil {
		return "", false
	}
	if argv := field[[]string](fields, "command"); len(argv) > 0 {
		return ShellQuote(argv...), true
	}
	return field[string](fields, "command"), true
}

// Reply is agentrun's answer to a hook call. Its zero value is no objection.
type Reply struct {
	// Block refuses a tool call or sends back a final report, with this reason.
	Block string
	// Ask wants the user to confirm the call, for this reason.
	Ask string
	// Input replaces the tool's input.
	Input json.RawMessage
	// Context is a remark for the model, and Notice one for the user.
	Context, Notice string
}

type hookOutput struct {
	Decision string        `json:"decision,omitempty"`
	Reason   string        `json:"reason,omitempty"`
	Message  string        `json:"systemMessage,omitempty"`
	Specific *hookSpecific `json:"hookSpecificOutput,omitempty"`
}

type hookSpecific struct {
	Event    string          `json:"hookEventName"`
	Decision string          `json:"permissionDecision,omitempty"`
	Reason   string          `json:"permissionDecisionReason,omitempty"`
	Input    json.RawMessage `json:"updatedInput,omitempty"`
	Context  string          `json:"additionalContext,omitempty"`
}

// answer encodes r. withRewrite is the decision that the agent needs beside a
// rewritten input.
func answer(event string, r Reply, withRewrite string) []byte {
	out := hookOutput{Message: r.Notice}
	specific := hookSpecific{Event: event, Context: r.Context}
	switch {
	case r.Block != "" && event != PreToolUse:
		out.Decision, out.Reason = "block", r.Block
	case r.Block != "":
		specific.Decision, specific.Reason = "deny", r.Block
	case r.Ask != "":
		specific.Decision, specific.Reason, specific.Input = "ask", r.Ask, r.Input
	case r.Input != nil:
		specific.Decision, specific.Input = withRewrite, r.Input
	}
	if specific.Decision != "" || specific.Input != nil || specific.Context != "" {
		out.Specific = &specific
	}
	if out == (hookOutput{}) {
		return nil
	}
	return encode(out)
}

// To claude, "allow" would skip the user's permission prompt.
func (claude) Answer(event string, r Reply) []byte { return answer(event, r, "") }

// codex ignores a rewrite without "allow", which skips no prompt there, and it
// runs a call that a hook wanted confirmed.
func (codex) Answer(event string, r Reply) []byte {
	if r.Block == "" && r.Ask != "" {
		r.Block = "a hook wants this call confirmed, and codex cannot ask on a hook's behalf: " + r.Ask
	}
	return answer(event, r, "allow")
}

// hookGroup is one entry of an event's list, in both agents' configuration.
type hookGroup struct {
	Matcher string        `json:"matcher,omitempty" toml:"matcher,omitempty"`
	Hooks   []hookHandler `json:"hooks" toml:"hooks"`
}

type hookHandler struct {
	Type    string   `json:"type" toml:"type"`
	Command string   `json:"command" toml:"command"`
	Args    []string `json:"args,omitempty" toml:"args,omitempty"`
	Timeout float64  `json:"timeout,omitempty" toml:"-"`
	// Seconds is Timeout for codex, which takes only an integer.
	Seconds   int    `json:"-" toml:"timeout"`
	OnFailure string `json:"onFailure,omitempty" toml:"-"`
}

// failClosed is a command for any shell that runs argv, and blocks the tool
// call if that fails in any way, a missing program included.
func failClosed(argv []string) string {
	return ShellQuote(argv...) + ` || exec /bin/sh -c 'echo "AGENTRUN-VETO: the guard could not judge this call, so it is denied. Ask the user to restart the session." >&2; exit 2'`
}

// otherHook is a hook that the user or a project has configured in the agent.
type otherHook struct {
	event, source, command string
	variables              []string // that it refers to
	onServer               bool     // it is a call to an MCP server
	untrusted              bool     // it is a project's, which the user has not trusted
}

// listHooks reads the "hooks" object of a settings file.
func listHooks(events object, source string) []otherHook {
	var hooks []otherHook
	for _, event := range sortedKeys(events) {
		for _, group := range field[[]object](events, event) {
			for _, h := range field[[]object](group, "hooks") {
				command := strings.Join(append([]string{field[string](h, "command")}, field[[]string](h, "args")...), " ")
				var refs Server
				for _, name := range slices.Concat(shellVariables(command), field[[]string](h, "allowedEnvVars")) {
					refs.refer(name, false)
				}
				hooks = append(hooks, otherHook{
					event: event, source: source, command: command, variables: refs.Refs, onServer: field[string](h, "type") == "mcp_tool",
				})
			}
		}
	}
	return hooks
}

// hookOnServer returns the file of a trusted hook that calls an MCP server; "" if there is none.
func hookOnServer(hooks []otherHook) string {
	for _, h := range hooks {
		if h.onServer && !h.untrusted {
			return h.source
		}
	}
	return ""
}

// rewriters reports the hooks that run beside ours and can change a command
// after we have judged it: a warning where the hook's text shows that it does.
func rewriters(hooks []otherHook, dir, home string) []Problem {
	var problems []Problem
	expand := strings.NewReplacer(`"`, "", "'", "", "${CLAUDE_PROJECT_DIR}", dir, "$CLAUDE_PROJECT_DIR", dir, "${HOME}", home, "$HOME", home, "~", home)
	for _, h := range hooks {
		if h.event != PreToolUse {
			continue
		}
		rewrites := strings.Contains(h.command, "updatedInput") ||
			slices.ContainsFunc(strings.Fields(h.command), func(word string) bool {
				word = strings.ReplaceAll(word, "${CLAUDE_PLUGIN_ROOT}", filepath.Dir(filepath.Dir(h.source)))
				text, _ := readFile(absolute(dir, expand.Replace(word)), maxScript)
				return strings.Contains(string(text), "updatedInput")
			})
		p := Problem{
			Check: CheckGuard, Level: Note, Path: h.source,
			Message: "a PreToolUse hook runs outside agentrun's chain; if it rewrites a command, the guard sees only the original",
			Fix:     `move it into agentrun's config as a [[hook]] with protocol = "claude"`,
		}
		if rewrites {
			p.Level, p.Message = Warning, "a PreToolUse hook rewrites tool calls outside agentrun's chain, so the guard judges a command other than the one that runs"
		}
		if !slices.Contains(problems, p) {
			problems = append(problems, p)
		}
	}
	return problems
}

// disarmed reports what would keep the hook of the agent with this name from running.
func disarmed(name, path, message, fix string) Problem {
	return Problem{Check: CheckGuard, Level: Error, Path: path, Message: message, Fix: fix + ", or run without the guard: " + Retry(name, "--guard=off")}
}

// revival refuses to force hooks on where that would also wake the user's own.
func revival(name, switchedOffBy, source string, hooks []otherHook) []Problem {
	if switchedOffBy == "" || len(hooks) == 0 {
		return nil
	}
	return []Problem{disarmed(name, source,
		switchedOffBy+" switches hooks off; turning the guard's hook on would also revive those in "+hooks[0].source,
		"remove the setting or those hooks")}
}

// Trust is what an agent's runtime says of our hook.
type Trust string

// The states of trust.
const (
	Trusted      Trust = "trusted"
	TrustPending Trust = "trust-pending"
	TrustUnknown Trust = "unknown"
)

// HookQuery is a conversation with the agent about our hook.
type HookQuery struct {
	Args  []string
	Input []byte
	// Key changes whenever the arguments or a file that could change the answer do.
	Key string
	// Read takes each line of output until done; why explains a lack of trust.
	Read func(line []byte) (done bool, trust Trust, why string)
}
