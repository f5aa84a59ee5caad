package codex

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/launcher/mode"
)

// MaxPrompt is the most characters that codex takes in a prompt.
const MaxPrompt = 1 << 20

// draft adds the flags that go after the last subcommand.
type draft struct {
	agent.Draft
	flags cmdline.Line
}

func (d *draft) add(words ...cmdline.Word) { d.flags = append(d.flags, words...) }

// take removes the user's -c flags for a top-level key, and returns their sum.
// A later -c replaces an earlier one, so ours must hold theirs.
func (d *draft) take(key string) table {
	theirs, _ := FlagLayer(d.flags)[key].(table)
	d.flags = d.flags.Without(func(_ int, w cmdline.Word) bool {
		keys, _ := Override(w.Value())
		return w.Flag == "--config" && keys[0] == key
	})
	return mergeTables(nil, theirs)
}

func (d *draft) disable(feature string) {
	if !slices.Contains(d.flags.Values("--disable"), feature) {
		d.add(cmdline.Option("--disable", feature))
	}
}

func (s *setup) Compose(w agent.Additions) agent.Command {
	// Older codex forgets the -c flags before a subcommand once there is one
	// after it. So all of them, and ours, go to the deepest level.
	global := []string{"--config", "--enable", "--disable"}
	d := &draft{Draft: agent.Draft{Additions: w, Line: s.line.WithoutFlags(global...)}}
	d.flags = s.line.Without(func(_ int, w cmdline.Word) bool { return !slices.Contains(global, w.Flag) })
	d.BypassesTrust = s.line.Has("--dangerously-bypass-hook-trust")

	if w.Rehearsal != nil {
		s.composeRehearsal(d)
	}
	if w.Rehearsal == nil || w.Rehearsal.ModelURL == "" {
		d.Credential = s.credential(&d.Draft)
	}
	if w.Batch {
		s.composeBatch(d)
	}
	s.composeServers(d)
	s.composeProxy(d)
	s.composeSandbox(d)
	s.composeConfined(d)
	s.composeWithholding(d)
	if w.Hook != nil {
		s.composeHook(d)
	}
	s.moveLongArguments(d)
	isInteractive := !s.Found.Headless && w.Rehearsal == nil
	if isInteractive && !s.line.Has("--no-daemon") && strings.Contains(d.Ask("--help"), "--no-daemon") {
		d.add(cmdline.Option("--no-daemon"))
		d.OutlivesTerminal = true // as the daemon does
	}
	d.Resumption = s.resumption(d)
	_, end := subcommands(d.Line)
	d.Line = slices.Insert(d.Line, end, d.flags...)
	return d.Finish()
}

func (s *setup) composeServers(d *draft) {
	if t := d.Tool; t != nil {
		d.OffersTool = true
		servers := d.take("mcp_servers")
		servers[t.Server] = table{
			"command": t.Argv[0], "args": t.Argv[1:], "env_vars": t.Variables,
			"tool_timeout_sec": int(t.Timeout.Seconds()), "default_tools_approval_mode": "approve",
		}
		d.add(setting("mcp_servers", servers))
	}
	if s.Site.MCP == mode.MCPInherit {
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
func (s *setup) composeProxy(d *draft) {
	if len(d.Proxied) == 0 || s.Site.MCP != mode.MCPInherit {
		return
	}
	configured := table{}
	ours := table{}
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

func (s *setup) moveLongArguments(d *draft) {
	for i, w := range d.flags {
		if w.Flag != "--config" || len(w.Raw[len(w.Raw)-1]) <= d.MaxArg {
			continue
		}
		keys, value := Override(w.Value())
		if text, ok := value.(string); ok && slices.Equal(keys, []string{"instructions"}) {
			d.flags[i] = setting("model_instructions_file", d.AddFile(fmt.Sprintf("instructions-%d.md", i), []byte(text)))
		}
	}
	if !s.is("exec", "review") {
		return
	}
	for i, w := range d.Line {
		if w.Flag == "" && i >= len(s.command) && len(w.Value()) > max(d.MaxArg, 256) { // never a session's id
			d.Feed = &agent.Feed{Text: w.Value(), Before: "\n\n<stdin>\n", After: "\n</stdin>"}
			d.Line[i] = cmdline.Operand("-")
			if n := utf8.RuneCountInString(w.Value()); n > MaxPrompt {
				d.Report(agent.PromptTooLong(fmt.Sprintf("the prompt has %d characters, and codex takes at most %d", n, MaxPrompt)))
			}
			return
		}
	}
}

func (s *setup) composeRehearsal(d *draft) {
	r := d.Rehearsal
	d.Line = d.Line.WithoutFlags("", "--", "--skip-git-repo-check", "--ephemeral", "--json", "--ask-for-approval",
		"--search", "--no-alt-screen", "--no-daemon", "--last")
	d.Prepend(cmdline.Operand("exec"), cmdline.Operand(r.Prompt), cmdline.Option("--skip-git-repo-check"), cmdline.Option("--ephemeral"), cmdline.Option("--json"))
	mode := cmp.Or(d.Line.Last("--sandbox"), s.config.SandboxMode)
	if !d.Confined && !d.Line.Has(FullAccessFlag) && mode != "danger-full-access" {
		// The folder must be writable and nothing else need be. Asking for
		// workspace-write makes older codex record the project as trusted.
		d.Line = d.Line.WithoutFlags("--sandbox", "--full-auto")
		d.add(setting("default_permissions", "agentrun-verify"),
			setting("permissions.agentrun-verify", table{"filesystem": table{":root": "read", r.Folder: "write"}}))
	}
	if r.ModelURL == "" {
		return
	}
	d.Line = d.Line.WithoutFlags("--oss", "--local-provider")
	d.add(setting("analytics.enabled", false))
	if len(s.config.Plugins) == 0 {
		d.disable("plugins") // with none installed, all that the feature does is go online
	}
	d.add(setting("model_provider", "agentrun-scripted"), setting("model_providers.agentrun-scripted", table{
		"name": "scripted", "base_url": r.ModelURL + "/v1", "wire_api": "responses", "request_max_retries": 0, "stream_max_retries": 0,
	}))
	d.SetEnv = append(d.SetEnv, "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1")
	d.Credential = agent.Credential{Kind: agent.Provider, Name: "nobody: the model is scripted"}
}
