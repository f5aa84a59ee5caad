package codex

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
)

// composeHook injects the hook through -c, together with the hashes that make
// codex trust it. Nothing is written, and trust stays on for all other hooks.
func (s *setup) composeHook(d *draft) {
	h := d.Hook
	if h.Armed {
		s.checkArmed(d)
	}
	d.Report(diag.Problem{Check: diag.CheckSession, Level: diag.Note, Message: "codex shows agentrun's hook beside your own, as in the `hook:` lines of `codex exec`"})
	hooks := d.take("hooks")
	state, _ := hooks["state"].(table)
	state = mergeTables(nil, state)
	var guardKey string
	for event, matcher := range h.Matchers("^(Bash|mcp__.*)$") {
		theirs, _ := hooks[event].([]any)
		key := fmt.Sprintf("/<session-flags>/config.toml:%s:%d:0", snakeCase(event), len(theirs))
		handler := agent.HookHandler{Type: "command", Command: h.Command, Seconds: int(h.Timeout.Seconds())}
		if event == agent.PreToolUse {
			handler.Command = agent.FailClosed(h.Command)
			guardKey = key
		}
		d.OwnScripts = append(d.OwnScripts, handler.Command)
		group := agent.HookGroup{Matcher: matcher, Hooks: []agent.HookHandler{handler}}
		hooks[event] = append(slices.Clone(theirs), group)
		state[key] = table{"enabled": true, "trusted_hash": hookHash(event, group)}
	}
	hooks["state"] = state
	d.add(setting("hooks", hooks))
	if h.Armed {
		d.add(cmdline.Option("--enable", "hooks"))
	}
	if h.Strict {
		s.closeTypingGap(d)
	}
	if h.Calls {
		d.HookQuery = s.hookQuery(d.flags, guardKey)
	}
}

func snakeCase(name string) string {
	var out []byte
	for i, c := range []byte(name) {
		if c < 'a' && i > 0 {
			out = append(out, '_')
		}
		out = append(out, c|0x20)
	}
	return string(out)
}

// hookHash is the digest by which codex trusts a hook: of compact JSON
// with sorted keys, in which only what JSON demands is escaped.
func hookHash(event string, g agent.HookGroup) string {
	type handler struct {
		Async   bool   `json:"async"`
		Command string `json:"command"`
		Timeout int    `json:"timeout"`
		Type    string `json:"type"`
	}
	text := configfile.Encode(struct {
		Event   string    `json:"event_name"`
		Hooks   []handler `json:"hooks"`
		Matcher string    `json:"matcher,omitempty"`
	}{snakeCase(event), []handler{{Command: g.Hooks[0].Command, Timeout: g.Hooks[0].Seconds, Type: "command"}}, g.Matcher})
	unescape := strings.NewReplacer(`\\`, `\\`, `\u2028`, "\u2028", `\u2029`, "\u2029")
	return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(unescape.Replace(string(text)))))
}

// checkArmed reports the arguments and settings that would keep the hook from running.
func (s *setup) checkArmed(d *draft) {
	isHooks := func(feature string) bool { return feature == "hooks" || feature == "codex_hooks" }
	for _, feature := range s.line.Values("--disable") {
		if isHooks(feature) {
			d.Report(agent.Disarmed(Name, "", "--disable "+feature+" switches all hooks off, the guard's too", "leave it out"))
		}
	}
	for _, arg := range s.line.Values("--config") {
		keys, value := Override(arg)
		inner, _ := value.(table)
		list, _ := value.([]any)
		name := "-c " + strings.Join(keys, ".")
		isEmpty := len(inner) == 0 && len(list) == 0
		setsFeatureOff := len(keys) == 2 && isHooks(keys[1]) && value == false
		switch {
		case keys[0] == "hooks" && len(keys) <= 2 && isEmpty:
			d.Report(agent.Disarmed(Name, "", name+" replaces the session's hooks, the guard's among them, with none", "leave it out"))
		case keys[0] == "features" && (setsFeatureOff || inner["hooks"] == false):
			d.Report(agent.Disarmed(Name, "", name+" switches all hooks off, the guard's too", "leave it out"))
		}
	}
	if !slices.ContainsFunc(s.line.Values("--enable"), isHooks) {
		for _, l := range slices.Backward(s.layers) {
			features, _ := l.doc["features"].(table)
			if l.read && (features["hooks"] == false || features["codex_hooks"] == false) {
				d.Report(agent.RefuseRevival(Name, "features.hooks = false", l.path, s.hooks)...)
			}
			if l.read && (features["hooks"] != nil || features["codex_hooks"] != nil) {
				break
			}
		}
	}
	d.Report(dialect.Rewriters(s.allHooks(), s.dir, agent.HomeOf(s.Site.Getenv))...)
}

// hooksIn lists the hooks that a layer of the configuration gives.
func (s *setup) hooksIn(doc table, source string) []agent.OtherHook {
	events, _ := configfile.ParseObject(configfile.Encode(doc["hooks"]))
	return s.Site.ListHooks(events, source)
}

// allHooks adds those of the user's -c flags to the hooks of the files.
func (s *setup) allHooks() []agent.OtherHook {
	return slices.Concat(s.hooks, s.hooksIn(FlagLayer(s.line), "-c"))
}

// closeTypingGap keeps the model from opening a shell on a terminal and typing
// into it, which no hook sees.
func (s *setup) closeTypingGap(d *draft) {
	features := "\n" + d.Ask("features", "list")
	for _, feature := range []string{"unified_exec_tty", "unified_exec"} {
		if strings.Contains(features, "\n"+feature+" ") {
			d.disable(feature)
			return
		}
	}
	d.Report(diag.Problem{Check: diag.CheckGuard, Level: diag.Warning, Fix: "update codex",
		Message: "this codex has no switch to stop the model typing commands into a running shell, which no hook sees"})
}

// hookQuery asks codex's app-server for hooks/list, with those flags of the
// session that bear on hooks, or without which the configuration may not load.
func (s *setup) hookQuery(flags cmdline.Line, key string) *agent.HookQuery {
	args, _ := slices.Concat(cmdline.Line{cmdline.Operand("app-server")}, flags.Without(func(_ int, w cmdline.Word) bool {
		keys, _ := Override(w.Value())
		return !agent.InList("hooks codex_hooks features projects default_permissions permissions sandbox_mode", keys[0])
	}), cmdline.Line{cmdline.Option("--disable", "plugins")}).Render()
	input := `{"id":1,"method":"initialize","params":{"clientInfo":{"name":"agentrun","version":"0"}}}` + "\n" +
		`{"method":"initialized"}` + "\n" +
		`{"id":2,"method":"hooks/list","params":{"cwds":[` + string(configfile.Encode(s.dir)) + "]}}\n"
	return &agent.HookQuery{
		Args: args, Input: []byte(input),
		Key:  fmt.Sprintf("%x", sha256.Sum256(slices.Concat(configfile.Encode(args), []byte(s.home), s.inputs))),
		Read: func(line []byte) (bool, agent.Trust, string) { return readHookList(line, key) },
	}
}

func readHookList(line []byte, key string) (done bool, trust agent.Trust, why string) {
	type message struct {
		Message string `json:"message"`
	}
	var reply struct {
		ID     int      `json:"id"`
		Error  *message `json:"error"`
		Result struct {
			Data []struct {
				Errors []message `json:"errors"`
				Hooks  []struct {
					Key     string `json:"key"`
					Enabled bool   `json:"enabled"`
					Trust   string `json:"trustStatus"`
				} `json:"hooks"`
			} `json:"data"`
		} `json:"result"`
	}
	if json.Unmarshal(bytes.TrimSpace(line), &reply) != nil || (reply.ID != 2 && reply.Error == nil) {
		return false, agent.TrustUnknown, ""
	}
	if reply.Error != nil {
		return true, agent.TrustUnknown, "codex cannot list its hooks: " + reply.Error.Message
	}
	why = "codex does not list the guard's hook; managed policy (" + systemDir + "/requirements.toml) or a flag has switched hooks off"
	for _, folder := range reply.Result.Data {
		for _, hook := range folder.Hooks {
			switch {
			case hook.Key != key:
			case !hook.Enabled:
				return true, agent.TrustUnknown, "codex lists the guard's hook as disabled"
			case hook.Trust == "trusted" || hook.Trust == "managed":
				return true, agent.Trusted, ""
			case hook.Trust == "untrusted" || hook.Trust == "modified":
				return true, agent.TrustPending, "codex lists the guard's hook as " + hook.Trust + ", and would skip it without a word"
			default:
				return true, agent.TrustUnknown, fmt.Sprintf("codex gives the guard's hook the unknown trust status %q", hook.Trust)
			}
		}
		for _, e := range folder.Errors {
			why = "codex cannot load its hooks: " + e.Message
		}
	}
	return true, agent.TrustUnknown, why
}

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
