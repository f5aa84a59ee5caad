package agent

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/hookclient"
)

const codexMaxPrompt = 1 << 20 // characters

// codexDraft adds the flags that go after the last subcommand.
type codexDraft struct {
	draft
	flags line
}

func (d *codexDraft) add(words ...word) { d.flags = append(d.flags, words...) }

// take removes the user's -c flags for a top-level key, and returns their sum.
// A later -c replaces an earlier one, so ours must hold theirs.
func (d *codexDraft) take(key string) table {
	theirs, _ := flagLayer(d.flags)[key].(table)
	d.flags = d.flags.without(func(_ int, w word) bool {
		keys, _ := override(w.value())
		return w.flag == "--config" && keys[0] == key
	})
	return mergeTables(nil, theirs)
}

func (d *codexDraft) disable(feature string) {
	if !slices.Contains(d.flags.values("--disable"), feature) {
		d.add(option("--disable", feature))
	}
}

func (s *codexSetup) Compose(w Wishes) Command {
	// Older codex forgets the -c flags before a subcommand once there is one
	// after it. So all of them, and ours, go to the deepest level.
	global := []string{"--config", "--enable", "--disable"}
	d := &codexDraft{draft: draft{Wishes: w, line: s.line.withoutFlags(global...)}}
	d.flags = s.line.without(func(_ int, w word) bool { return !slices.Contains(global, w.flag) })
	d.BypassesTrust = s.line.has("--dangerously-bypass-hook-trust")
	d.Endpoints = s.endpoints(w.Env)

	if w.Rehearsal != nil {
		s.composeRehearsal(d)
	}
	if w.Rehearsal == nil || w.Rehearsal.ModelURL == "" {
		d.Credential = s.credential(&d.draft)
	}
	s.composeServers(d)
	s.composeProxy(d)
	s.composeSandbox(d)
	if w.Hook != nil {
		s.composeHook(d)
	}
	s.moveLongArguments(d)
	if !s.facts.Headless && w.Rehearsal == nil && !s.line.has("--no-daemon") && strings.Contains(s.site.Ask("--help"), "--no-daemon") {
		d.add(option("--no-daemon"))
	}
	_, end := codexCommand(d.line)
	d.line = slices.Insert(d.line, end, d.flags...)
	return d.done()
}

func (s *codexSetup) composeServers(d *codexDraft) {
	if t := d.Tool; t != nil {
		d.OffersTool = true
		servers := d.take("mcp_servers")
		servers[t.Server] = table{
			"command": t.Argv[0], "args": t.Argv[1:], "env_vars": []string{hookclient.SocketVariable},
			"tool_timeout_sec": int(t.Timeout.Seconds()), "default_tools_approval_mode": "approve",
		}
		d.add(setting("mcp_servers", servers))
	}
	if s.site.MCP == "inherit" {
		return
	}
	// Tables merge, so each server is switched off by name. codex refuses an
	// entry with no transport, and a project that it does not read yet may
	// become trusted as it starts: every entry gets a dummy of its own kind.
	d.take("mcp_servers")
	off := table{}
	for _, l := range s.layers {
		for name, value := range l.servers() {
			switch entry, _ := value.(table); {
			case off[name] != nil && !l.read:
			case entry["url"] != nil:
				off[name] = table{"enabled": false, "url": "http://127.0.0.1:1/"}
			case entry["command"] != nil:
				off[name] = table{"enabled": false, "command": "false"}
			}
		}
	}
	if len(off) > 0 {
		d.add(setting("mcp_servers", off))
	}
	d.disable("plugins")
	d.disable("apps")
}

// composeProxy passes the proxy's variables to the stdio servers, which codex
// starts with next to no environment. A list replaces the user's, so it holds theirs.
func (s *codexSetup) composeProxy(d *codexDraft) {
	if len(d.Proxied) == 0 || s.site.MCP != "inherit" {
		return
	}
	configured, ours := table{}, table{}
	for _, l := range s.layers {
		if l.read {
			mergeTables(configured, l.servers())
		}
	}
	for name, value := range configured {
		if entry, _ := value.(table); entry["command"] != nil {
			names, _ := entry["env_vars"].([]any)
			names = slices.Clone(names)
			for _, variable := range d.Proxied {
				names = append(names, variable)
			}
			ours[name] = table{"env_vars": names}
		}
	}
	if len(ours) > 0 {
		d.add(setting("mcp_servers", mergeTables(d.take("mcp_servers"), ours)))
	}
}

// composeSandbox switches codex's own sandbox off inside ours, where it cannot start.
func (s *codexSetup) composeSandbox(d *codexDraft) {
	const off, automatic = "danger-full-access", "--approve-for-me"
	mode := cmp.Or(d.line.last("--sandbox"), s.config.SandboxMode, strings.TrimPrefix(s.config.Permissions, ":"))
	switch {
	case d.line.has(automatic):
		mode = "workspace-write"
	case d.Confined && !d.line.has("--sandbox") && s.config.Permissions != "":
		mode = strings.TrimPrefix(s.config.Permissions, ":") // it may be of a stronger layer than sandbox_mode
	}
	if d.line.has(codexFullAccess) || mode == off || slices.Contains(d.flags.values("--disable"), "shell_tool") {
		return
	}
	if !d.Confined {
		// The user's settings may choose another way to sandbox, or define the profile.
		d.OwnSandbox, _ = slices.Concat(line{operand("sandbox")}, d.flags.without(func(_ int, w word) bool {
			keys, _ := override(w.value())
			return w.flag == "--config" && !listed("features default_permissions permissions", keys[0])
		}), line{option("--"), operand("true")}).render()
		return
	}
	// Each of these would beat our setting.
	if d.line.has(automatic) {
		d.add(setting("approval_policy", "on-request"), setting("approvals_reviewer", "auto_review"))
	}
	d.line = d.line.withoutFlags("--sandbox", "--full-auto", automatic)
	d.take("default_permissions")
	d.add(setting("sandbox_mode", off))
	p := Problem{Check: CheckSandbox, Level: Warning, Message: "codex's own sandbox cannot start inside agentrun's, so it is switched off; agentrun's is in force",
		Fix: "pass -s danger-full-access to codex to say so yourself"}
	if mode == "read-only" {
		p.Message += ", and that lets commands write the workspace although you chose read-only"
	} else if s.config.Permissions != "" {
		p.Message += ", and the rules of your permissions profile are not"
	}
	d.report(p)
}

func (s *codexSetup) moveLongArguments(d *codexDraft) {
	for i, w := range d.flags {
		if w.flag != "--config" || len(w.raw[len(w.raw)-1]) <= d.MaxArg {
			continue
		}
		keys, value := override(w.value())
		if text, ok := value.(string); ok && slices.Equal(keys, []string{"instructions"}) {
			d.flags[i] = setting("model_instructions_file", d.file(fmt.Sprintf("instructions-%d.md", i), []byte(text)))
		}
	}
	if !s.is("exec", "review") {
		return
	}
	for i, w := range d.line {
		if w.flag == "" && i >= len(s.command) && len(w.value()) > max(d.MaxArg, 256) { // never a session's id
			d.Feed = &Feed{Text: w.value(), Before: "\n\n<stdin>\n", After: "\n</stdin>"}
			d.line[i] = operand("-")
			if n := utf8.RuneCountInString(w.value()); n > codexMaxPrompt {
				d.report(promptTooLong(fmt.Sprintf("the prompt has %d characters, and codex takes at most %d", n, codexMaxPrompt)))
			}
			return
		}
	}
}

func (s *codexSetup) composeRehearsal(d *codexDraft) {
	r := d.Rehearsal
	d.line = d.line.withoutFlags("", "--", "--skip-git-repo-check", "--ephemeral", "--json", "--ask-for-approval",
		"--search", "--no-alt-screen", "--no-daemon", "--last")
	d.prepend(operand("exec"), operand(r.Prompt), option("--skip-git-repo-check"), option("--ephemeral"), option("--json"))
	if mode := cmp.Or(d.line.last("--sandbox"), s.config.SandboxMode); !d.Confined && !d.line.has(codexFullAccess) && mode != "danger-full-access" {
		// The folder must be writable and nothing else need be. Asking for
		// workspace-write makes older codex record the project as trusted.
		d.line = d.line.withoutFlags("--sandbox", "--full-auto")
		d.add(setting("default_permissions", "agentrun-verify"),
			setting("permissions.agentrun-verify", table{"filesystem": table{":root": "read", r.Folder: "write"}}))
	}
	if r.ModelURL == "" {
		return
	}
	d.line = d.line.withoutFlags("--oss", "--local-provider")
	d.add(setting("analytics.enabled", false))
	if len(s.config.Plugins) == 0 {
		d.disable("plugins") // with none installed, all that the feature does is go online
	}
	d.add(setting("model_provider", "agentrun-scripted"), setting("model_providers.agentrun-scripted", table{
		"name": "scripted", "base_url": r.ModelURL + "/v1", "wire_api": "responses", "request_max_retries": 0, "stream_max_retries": 0,
	}))
	d.SetEnv = append(d.SetEnv, "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1")
	d.Endpoints = []string{r.ModelURL}
	d.Credential = Credential{Kind: Provider, Name: "nobody: the model is scripted"}
}
