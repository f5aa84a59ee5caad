package agent

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/launcher/mode"
)

// OtherHook is a hook that the user or a project has configured in the agent.
type OtherHook struct {
	Event, source, command string
	Variables              []string // that it refers to
	onServer               bool     // it is a call to an MCP server
	Untrusted              bool     // it is a project's, which the user has not trusted
}

// ListHooks reads the "hooks" object of a settings file.
func (site Site) ListHooks(events configfile.Object, source string) []OtherHook {
	var hooks []OtherHook
	for _, event := range SortedKeys(events) {
		for _, group := range configfile.Field[[]configfile.Object](events, event) {
			for _, h := range configfile.Field[[]configfile.Object](group, "hooks") {
				command := strings.Join(append([]string{configfile.Field[string](h, "command")}, configfile.Field[[]string](h, "args")...), " ")
				var refs Server
				for _, name := range slices.Concat(site.CommandVariables(command), configfile.Field[[]string](h, "allowedEnvVars")) {
					refs.Refer(name, false)
				}
				hooks = append(hooks, OtherHook{
					Event: event, source: source, command: command, Variables: refs.Refs, onServer: configfile.Field[string](h, "type") == "mcp_tool",
				})
			}
		}
	}
	return hooks
}

// HookOnServer returns the file of a trusted hook that calls an MCP server; "" if there is none.
func HookOnServer(hooks []OtherHook) string {
	for _, h := range hooks {
		if h.onServer && !h.Untrusted {
			return h.source
		}
	}
	return ""
}

// Rewriters reports the hooks that run beside ours and can change a command
// after we have judged it: a warning where the hook's text shows that it does.
func (d Dialect) Rewriters(hooks []OtherHook, dir, home string) []diag.Problem {
	var problems []diag.Problem
	expand := strings.NewReplacer(`"`, "", "'", "", "${"+d.ProjectVariable+"}", dir, "$"+d.ProjectVariable, dir, "${HOME}", home, "$HOME", home, "~", home)
	for _, h := range hooks {
		if h.Event != PreToolUse {
			continue
		}
		rewrites := strings.Contains(h.command, "updatedInput") ||
			slices.ContainsFunc(strings.Fields(h.command), func(word string) bool {
				word = strings.ReplaceAll(word, "${"+d.pluginRoot()+"}", filepath.Dir(filepath.Dir(h.source)))
				text, _ := configfile.Read(disk.Absolute(dir, expand.Replace(word)), configfile.MaxScript)
				return strings.Contains(string(text), "updatedInput")
			})
		p := diag.Problem{
			Check: diag.CheckGuard, Level: diag.Note, Path: h.source,
			Message: "a PreToolUse hook runs outside agentrun's chain; if it rewrites a command, the guard sees only the original",
			Fix:     fmt.Sprintf("move it into agentrun's config as a [[hook]] with protocol = %q", mode.ProtocolClaudeCode),
		}
		if rewrites {
			p.Level = diag.Warning
			p.Message = "a PreToolUse hook rewrites tool calls outside agentrun's chain, so the guard judges a command other than the one that runs"
		}
		if !slices.Contains(problems, p) {
			problems = append(problems, p)
		}
	}
	return problems
}

// Disarmed reports what would keep the hook of the agent with this name from running.
func Disarmed(name, path, message, fix string) diag.Problem {
	return diag.Problem{Check: diag.CheckGuard, Level: diag.Error, Path: path, Message: message, Fix: fix + ", or run without the guard: " + diag.Retry(name, "--guard=off")}
}

// RefuseRevival refuses to force hooks on where that would also wake the user's own.
func RefuseRevival(name, switchedOffBy, source string, hooks []OtherHook) []diag.Problem {
	if switchedOffBy == "" || len(hooks) == 0 {
		return nil
	}
	return []diag.Problem{Disarmed(name, source,
		switchedOffBy+" switches hooks off; turning the guard's hook on would also revive those in "+hooks[0].source,
		"remove the setting or those hooks")}
}
