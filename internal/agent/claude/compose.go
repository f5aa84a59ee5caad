package claude

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/launcher/mode"
)

const (
	maxStdin = 10 << 20
	// stdinWait is how long claude waits for piped input to begin.
	stdinWait = 3 * time.Second
)

func (s *setup) Compose(w agent.Additions) agent.Command {
	d := &agent.Draft{Additions: w, Line: slices.Clone(s.line)}
	d.Credential = s.credential(w.Env)

	settings := &settingsArgument{doc: configfile.Object{}}
	for _, f := range s.inForce() {
		if f.scope == scopeFlag {
			settings = &settingsArgument{doc: maps.Clone(f.doc), from: f.path, theirs: true}
		}
	}
	s.composeServers(d, settings)
	s.composeProxy(d, settings)
	s.composeSandbox(d, settings)
	s.composeToolShell(d, settings)
	s.composeWithholding(d, settings)
	if w.Rehearsal != nil {
		s.composeRehearsal(d, settings)
	}
	if w.Hook != nil {
		s.composeHook(d, settings)
	}
	// A pipe was used up by reading it, and inline JSON shows in ps.
	value := s.line.Last("--settings")
	needsFile := isInline(value) || strings.HasPrefix(value, "/dev/")
	if settings.changed || (settings.theirs && needsFile) {
		settings.anchorRules()
		d.Line = d.Line.WithoutFlags("--settings")
		d.Prepend(cmdline.Option("--settings", d.AddFile("settings.json", configfile.Encode(settings.doc))))
		d.Files[len(d.Files)-1].Proxied = settings.proxied
	}
	s.composeHandover(d)
	s.checkCloud(d)
	s.moveLongArguments(d)
	if !s.Found.Headless {
		d.SetEnv = append(d.SetEnv, "CLAUDE_CODE_RELAUNCH_RESUME_HINT_FLAGS="+s.flagsForResuming(d.Confined))
	}
	s.composeRoot(d)
	d.Resumption = resumption(d.Line)
	return d.Finish()
}

// flagsForResuming returns the flags for the `claude ... --resume ID` that claude
// prints on exit. Left to itself it would repeat ours, whose files are gone by then.
// It prints all of these flags or, if one cannot be repeated, none, as it does bare.
// That line starts no sandbox, so from one it gets no flag that skips permissions.
func (s *setup) flagsForResuming(isConfined bool) string {
	const longest = 4096
	line := s.line
	if isConfined {
		line = line.WithoutFlags("--dangerously-skip-permissions", "--allow-dangerously-skip-permissions", "--permission-mode", "--allowedTools", "--allowed-tools")
	}
	args, _ := line.WithoutFlags("", "--", "--continue", "--resume", "--fork-session", "--session-id", "--name", "--worktree",
		"--from-pr", "--teleport").Render()
	flags := strings.Join(args, " ")
	// claude repeats no value that needs quoting, and inline JSON may hold secrets.
	if len(strings.Fields(flags)) != len(args) || strings.Contains(flags, "{") || len(flags) > longest {
		return ""
	}
	return flags
}

// takesSettings is false when the Agent SDK sends the settings, and claude refuses --settings.
func (s *setup) takesSettings() bool {
	return !slices.Contains(strings.Split(s.line.Last("--initialize-fields"), ","), "settings")
}

// composeProxy keeps a proxy in claude's settings from replacing the allowlist's,
// which goes through that proxy in its turn.
func (s *setup) composeProxy(d *agent.Draft, settings *settingsArgument) {
	for _, name := range d.Proxied {
		_, source := s.variable(noEnvironment, name)
		managed := slices.ContainsFunc(s.settings, func(f settingsFile) bool { return f.scope == scopeManaged && f.path == source })
		switch {
		case source == "" || !agent.InList(proxyVariables, name):
		case managed || !s.takesSettings():
			d.Report(diag.Problem{
				Check: diag.CheckSandbox, Level: diag.Warning, Path: source, Fix: "move the variable to your shell's environment",
				Message: name + " here replaces the allowlist's proxy, and the sandbox refuses connections that go round that",
			})
		default:
			settings.proxied = append(settings.proxied, name)
			settings.changed = true
		}
	}
}

// SetVariables implements [agent.Agent], for a settings file.
func (Agent) SetVariables(data []byte, proxied, env []string) []byte {
	doc, _ := configfile.ParseObject(data)
	if doc == nil || len(proxied) == 0 {
		return data
	}
	settings := settingsArgument{doc: doc}
	for _, name := range proxied {
		settings.setIn("env", name, environ.Get(env, name))
	}
	return configfile.Encode(doc)
}

// settingsArgument is the one --settings document, since claude reads only the last.
type settingsArgument struct {
	doc     configfile.Object
	from    string
	theirs  bool // it began as the user's
	changed bool
	proxied []string // as in File
}

func (c *settingsArgument) set(key string, value any) {
	c.doc.Set(key, value)
	c.changed = true
}

// setIn sets a key of the object under parent.
func (c *settingsArgument) setIn(parent, key string, value any) {
	child := c.doc.Child(parent)
	child.Set(key, value)
	c.set(parent, child)
}

// anchorRules keeps the meaning of rules such as Read(/secrets), whose path is
// relative to the settings file, now that the file has moved.
func (c *settingsArgument) anchorRules() {
	permissions := configfile.Field[configfile.Object](c.doc, "permissions")
	if !filepath.IsAbs(c.from) {
		return
	}
	for _, list := range []string{"allow", "ask", "deny"} {
		rules := configfile.Field[[]string](permissions, list)
		for i, rule := range rules {
			tool, path, _ := strings.Cut(rule, "(")
			if agent.InList("Read Edit Write", tool) && strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
				rules[i] = tool + "(/" + strings.TrimSuffix(filepath.Dir(c.from), "/") + path
				c.setIn("permissions", list, rules)
			}
		}
	}
}

func (s *setup) composeServers(d *agent.Draft, settings *settingsArgument) {
	exclusive := exclusiveServers()
	if s.Site.MCP != mode.MCPInherit {
		d.Line = d.Line.WithoutFlags("--mcp-config", "--strict-mcp-config")
		if exclusive == "" {
			d.Prepend(cmdline.Option("--strict-mcp-config"))
		} else {
			denyManagedServers(exclusive, settings)
		}
		s.stripSubagents(d)
		if s.line.Has("--await-initialize") {
			d.Report(diag.Problem{Check: diag.CheckMCPConfig, Level: diag.Warning, Message: "the Agent SDK sends its own MCP servers over stdin, where --mcp=" + string(s.Site.MCP) + " cannot stop them",
				Fix: "leave mcpServers out of the SDK's options"})
		}
		return
	}
	for i, w := range d.Line {
		if w.Flag != "--mcp-config" || len(w.Values) == 0 {
			continue
		}
		values := slices.Clone(w.Values)
		for j, value := range values {
			if text, ok := s.inline[value]; ok {
				values[j] = d.AddFile(fmt.Sprintf("mcp-%d.json", len(d.Files)+1), text)
			}
		}
		d.Line[i] = w.WithValues(values...)
	}
	policy := cmp.Or(exclusive, s.sideloadingBan())
	if d.Tool != nil && policy != "" {
		d.Report(diag.Problem{
			Check: diag.CheckMCPConfig, Level: diag.Warning, Path: policy, Fix: "ask the agent to run `agentrun ci` in its shell",
			Message: "managed policy allows no added MCP server, so this session has no " + d.Tool.Name + " tool",
		})
	} else if t := d.Tool; t != nil {
		d.OffersTool = true
		type entry struct {
			Command    string   `json:"command"`
			Args       []string `json:"args"`
			Timeout    int64    `json:"timeout"`
			AlwaysLoad bool     `json:"alwaysLoad"`
		}
		servers := map[string]map[string]entry{"mcpServers": {t.Server: {t.Argv[0], t.Argv[1:], t.Timeout.Milliseconds(), true}}}
		d.Prepend(cmdline.Joined("--mcp-config", d.AddFile("mcp-agentrun.json", configfile.Encode(servers))), cmdline.Joined("--allowedTools", "mcp__"+t.Server+"__"+t.Name))
	}
}

func (s *setup) moveLongArguments(d *agent.Draft) {
	for i, w := range d.Line {
		if agent.InList("--system-prompt --append-system-prompt", w.Flag) && len(w.Raw[len(w.Raw)-1]) > d.MaxArg && !d.Line.Has(w.Flag+"-file") {
			d.Line[i] = cmdline.Option(w.Flag+"-file", d.AddFile(fmt.Sprintf("%s-%d.txt", w.Flag[2:], i), []byte(w.Value())))
		}
	}
	at := slices.IndexFunc(d.Line, func(w cmdline.Word) bool { return w.Flag == "" })
	hasOneLongPrompt := at >= 0 && len(d.Line[at].Value()) > d.MaxArg && len(d.Line.Values("")) == 1
	readsPromptFromStdin := s.Found.Headless && !s.Found.Converses
	if !hasOneLongPrompt || !readsPromptFromStdin {
		return
	}
	d.Feed = &agent.Feed{Text: d.Line[at].Value(), Before: "\n", Patience: stdinWait}
	d.Line = slices.Delete(d.Line, at, at+1)
	if len(d.Feed.Text) > maxStdin {
		d.Report(agent.PromptTooLong(fmt.Sprintf("the prompt has %d bytes, and claude takes at most %d", len(d.Feed.Text), maxStdin)))
	}
}

// permissionMode is the one that the user chose. Newer claude lets no project choose to bypass.
func (s *setup) permissionMode() string {
	if mode := s.line.Last("--permission-mode"); mode != "" {
		return mode
	}
	for _, f := range s.inForce() {
		if mode := configfile.Field[string](f.doc, "permissions", "defaultMode"); mode != "" {
			if f.scope == scopeProject || f.scope == scopeLocal {
				return ""
			}
			return mode
		}
	}
	return ""
}

// composeRoot deals with claude's refusal to skip permissions as root.
func (s *setup) composeRoot(d *agent.Draft) {
	skips := s.line.Has("--dangerously-skip-permissions", "--allow-dangerously-skip-permissions") || s.permissionMode() == "bypassPermissions"
	declared, _ := s.variable(environ.Getter(d.Env), "IS_SANDBOX")
	wrapped, _ := s.variable(environ.Getter(d.Env), "CLAUDE_CODE_BUBBLEWRAP")
	knowsOfSandbox := declared == "1" || agent.Truthy(wrapped)
	switch {
	case !skips || os.Getuid() != 0 || knowsOfSandbox:
	case d.Confined:
		d.SetEnv = append(d.SetEnv, "IS_SANDBOX=1")
		d.Report(diag.Problem{Check: diag.CheckContainer, Level: diag.Note, Message: "IS_SANDBOX=1 is set, so that claude skips permissions as root inside the sandbox"})
	default:
		d.Report(diag.Problem{
			Check: diag.CheckContainer, Level: diag.Error, Message: "claude refuses to skip permissions as root unless it is told that it runs in a sandbox",
			Fix: "run as another user; or use " + diag.Retry(Name, "--sandbox") + "; or, if this container is your sandbox, set IS_SANDBOX=1",
		})
	}
}

func (s *setup) composeRehearsal(d *agent.Draft, settings *settingsArgument) {
	r := d.Rehearsal
	d.Line = d.Line.WithoutFlags("", "--", "--print", "--output-format", "--input-format", "--no-session-persistence", "--verbose")
	words := cmdline.Line{cmdline.Option("--print"), cmdline.Operand(r.Prompt), cmdline.Option("--output-format", "stream-json"), cmdline.Option("--verbose"),
		cmdline.Option("--no-session-persistence"), cmdline.Joined("--add-dir", r.Folder)}
	for _, command := range r.Commands {
		words = append(words, cmdline.Joined("--allowedTools", "Bash("+command+")"))
	}
	d.Prepend(words...)
	if r.ModelURL == "" {
		return
	}
	env := []string{"ANTHROPIC_BASE_URL=" + r.ModelURL, "ANTHROPIC_AUTH_TOKEN=scripted", "ANTHROPIC_API_KEY=scripted",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "CLAUDE_CODE_MAX_RETRIES=0", "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1"}
	for _, p := range providers() {
		env = append(env, p.variable+"=0")
	}
	d.SetEnv = append(d.SetEnv, env...)
	// The env of the user's settings beats the process's, and --settings beats both.
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		if _, source := s.variable(noEnvironment, name); source != "" {
			settings.setIn("env", name, value)
		}
	}
}
