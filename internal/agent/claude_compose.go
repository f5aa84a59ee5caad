package agent

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/environ"
)

const (
	claudeMaxStdin = 10 << 20
	// claudeStdinWait is how long claude waits for piped input to begin.
	claudeStdinWait = 3 * time.Second
)

// draft is a Command in the making.
type draft struct {
	Command
	Wishes
	line line
}

// file adds a private file and returns its path.
func (d *draft) file(name string, data []byte) string {
	path := filepath.Join(d.Dir, name)
	d.Files = append(d.Files, File{Path: path, Data: data})
	return path
}

func (d *draft) report(problems ...Problem) { d.Problems = append(d.Problems, problems...) }

// prepend puts words first, where no flag can take them for values.
func (d *draft) prepend(words ...word) { d.line = slices.Concat(words, d.line) }

func (d *draft) done() Command {
	d.Args, d.Labels = d.line.render()
	return d.Command
}

func (s *claudeSetup) Compose(w Wishes) Command {
	d := &draft{Wishes: w, line: slices.Clone(s.line)}
	d.SetEnv = []string{"CLAUDE_CODE_DISABLE_AGENT_VIEW=1"}
	d.report(Problem{Check: CheckSession, Level: Note,
		Message: `claude's agent view is off, with /background and its catch-all subagent "claude", because it hands sessions to a shared daemon`})
	d.Credential, d.Endpoints = s.credential(w.Env), s.endpoints(w.Env)

	settings := &claudeSettings{doc: object{}}
	for _, f := range s.inForce() {
		if f.scope == scopeFlag {
			settings = &claudeSettings{doc: maps.Clone(f.doc), from: f.path, theirs: true}
		}
	}
	s.composeServers(d, settings)
	s.composeProxy(d, settings)
	if w.Rehearsal != nil {
		s.composeRehearsal(d, settings)
	}
	if w.Hook != nil {
		s.composeHook(d, settings)
	}
	// A pipe was used up by reading it, and inline JSON shows in ps.
	value := s.line.last("--settings")
	if settings.changed || (settings.theirs && (isInline(value) || strings.HasPrefix(value, "/dev/"))) {
		settings.anchorRules()
		d.line = d.line.withoutFlags("--settings")
		d.prepend(option("--settings", d.file("settings.json", encode(settings.doc))))
		d.Files[len(d.Files)-1].Proxied = settings.proxied
	}
	s.moveLongArguments(d)
	if !s.facts.Headless {
		d.SetEnv = append(d.SetEnv, "CLAUDE_CODE_RELAUNCH_RESUME_HINT_FLAGS="+s.flagsForResuming())
	}
	s.composeRoot(d)
	return d.done()
}

// flagsForResuming returns the flags for the `claude ... --resume ID` that claude
// prints on exit. Left to itself it would repeat ours, whose files are gone by then.
// It prints all of these flags or, if one cannot be repeated, none, as it does bare.
func (s *claudeSetup) flagsForResuming() string {
	const longest = 4096
	args, _ := s.line.withoutFlags("", "--", "--continue", "--resume", "--fork-session", "--session-id", "--name", "--worktree",
		"--from-pr", "--teleport").render()
	flags := strings.Join(args, " ")
	// claude repeats no value that needs quoting, and inline JSON may hold secrets.
	if len(strings.Fields(flags)) != len(args) || strings.Contains(flags, "{") || len(flags) > longest {
		return ""
	}
	return flags
}

// takesSettings is false when the Agent SDK sends the settings, and claude refuses --settings.
func (s *claudeSetup) takesSettings() bool {
	return !slices.Contains(strings.Split(s.line.last("--initialize-fields"), ","), "settings")
}

// composeProxy keeps a proxy in claude's settings from replacing the allowlist's,
// which goes through that proxy in its turn.
func (s *claudeSetup) composeProxy(d *draft, settings *claudeSettings) {
	for _, name := range d.Proxied {
		_, source := s.variable(nil, name)
		managed := slices.ContainsFunc(s.settings, func(f settingsFile) bool { return f.scope == scopeManaged && f.path == source })
		switch {
		case source == "" || !listed(proxyVariables, name):
		case managed || !s.takesSettings():
			d.report(Problem{
				Check: CheckSandbox, Level: Warning, Path: source, Fix: "move the variable to your shell's environment",
				Message: name + " here replaces the allowlist's proxy, and the sandbox refuses connections that go round that",
			})
		default:
			settings.proxied = append(settings.proxied, name)
			settings.changed = true
		}
	}
}

// SetInSettings returns a File's data with those of env's variables set that it names in Proxied.
func SetInSettings(data []byte, proxied, env []string) []byte {
	doc, _ := parseObject(data)
	if doc == nil || len(proxied) == 0 {
		return data
	}
	settings := claudeSettings{doc: doc}
	for _, name := range proxied {
		settings.setIn("env", name, environ.Get(env, name))
	}
	return encode(doc)
}

// claudeSettings is the one --settings document, since claude reads only the last.
type claudeSettings struct {
	doc     object
	from    string
	theirs  bool // it began as the user's
	changed bool
	proxied []string // as in File
}

func (c *claudeSettings) set(key string, value any) {
	c.doc.set(key, value)
	c.changed = true
}

// setIn sets a key of the object under parent.
func (c *claudeSettings) setIn(parent, key string, value any) {
	child := c.doc.child(parent)
	child.set(key, value)
	c.set(parent, child)
}

// anchorRules keeps the meaning of rules such as Read(/secrets), whose path is
// relative to the settings file, now that the file has moved.
func (c *claudeSettings) anchorRules() {
	permissions := field[object](c.doc, "permissions")
	if !filepath.IsAbs(c.from) {
		return
	}
	for _, list := range []string{"allow", "ask", "deny"} {
		rules := field[[]string](permissions, list)
		for i, rule := range rules {
			tool, path, _ := strings.Cut(rule, "(")
			if listed("Read Edit Write", tool) && strings.HasPrefix(path, "/") && !strings.HasPrefix(path, "//") {
				rules[i] = tool + "(/" + strings.TrimSuffix(filepath.Dir(c.from), "/") + path
				c.setIn("permissions", list, rules)
			}
		}
	}
}

func (s *claudeSetup) composeServers(d *draft, settings *claudeSettings) {
	exclusive := exclusiveServers()
	if s.site.MCP != "inherit" {
		d.line = d.line.withoutFlags("--mcp-config", "--strict-mcp-config")
		if exclusive == "" {
			d.prepend(option("--strict-mcp-config"))
		} else {
			denyManagedServers(exclusive, settings)
		}
		s.stripSubagents(d)
		if s.line.has("--await-initialize") {
			d.report(Problem{Check: CheckMCPConfig, Level: Warning, Message: "the Agent SDK sends its own MCP servers over stdin, where --mcp=" + s.site.MCP + " cannot stop them",
				Fix: "leave mcpServers out of the SDK's options"})
		}
		return
	}
	for i, w := range d.line {
		if w.flag != "--mcp-config" || len(w.values) == 0 {
			continue
		}
		values := slices.Clone(w.values)
		for j, value := range values {
			if text, ok := s.inline[value]; ok {
				values[j] = d.file(fmt.Sprintf("mcp-%d.json", len(d.Files)+1), text)
			}
		}
		d.line[i] = w.withValues(values...)
	}
	if policy := cmp.Or(exclusive, s.sideloadingBan()); d.Tool != nil && policy != "" {
		d.report(Problem{
			Check: CheckMCPConfig, Level: Warning, Path: policy, Fix: "ask the agent to run `agentrun ci` in its shell",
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
		d.prepend(joined("--mcp-config", d.file("mcp-agentrun.json", encode(servers))), joined("--allowedTools", "mcp__"+t.Server+"__"+t.Name))
	}
}

func (s *claudeSetup) moveLongArguments(d *draft) {
	for i, w := range d.line {
		if listed("--system-prompt --append-system-prompt", w.flag) && len(w.raw[len(w.raw)-1]) > d.MaxArg && !d.line.has(w.flag+"-file") {
			d.line[i] = option(w.flag+"-file", d.file(fmt.Sprintf("%s-%d.txt", w.flag[2:], i), []byte(w.value())))
		}
	}
	at := slices.IndexFunc(d.line, func(w word) bool { return w.flag == "" })
	if at < 0 || len(d.line[at].value()) <= d.MaxArg || len(d.line.values("")) > 1 ||
		!s.facts.Headless || s.facts.Converses {
		return
	}
	d.Feed = &Feed{Text: d.line[at].value(), Before: "\n", Patience: claudeStdinWait}
	d.line = slices.Delete(d.line, at, at+1)
	if len(d.Feed.Text) > claudeMaxStdin {
		d.report(promptTooLong(fmt.Sprintf("the prompt has %d bytes, and claude takes at most %d", len(d.Feed.Text), claudeMaxStdin)))
	}
}

func promptTooLong(message string) Problem {
	return Problem{Check: CheckArgMax, Level: Error, Message: message, Fix: "put the text in a file, and name the file in the prompt"}
}

// permissionMode is the one that the user chose. Newer claude lets no project choose to bypass.
func (s *claudeSetup) permissionMode() string {
	if mode := s.line.last("--permission-mode"); mode != "" {
		return mode
	}
	for _, f := range s.inForce() {
		if mode := field[string](field[object](f.doc, "permissions"), "defaultMode"); mode != "" {
			if f.scope == scopeProject || f.scope == scopeLocal {
				return ""
			}
			return mode
		}
	}
	return ""
}

// composeRoot deals with claude's refusal to skip permissions as root.
func (s *claudeSetup) composeRoot(d *draft) {
	skips := s.line.has("--dangerously-skip-permissions", "--allow-dangerously-skip-permissions") || s.permissionMode() == "bypassPermissions"
	declared, _ := s.variable(d.Env, "IS_SANDBOX")
	wrapped, _ := s.variable(d.Env, "CLAUDE_CODE_BUBBLEWRAP")
	switch {
	case !skips || os.Getuid() != 0 || declared == "1" || truthy(wrapped):
	case d.Confined:
		d.SetEnv = append(d.SetEnv, "IS_SANDBOX=1")
		d.report(Problem{Check: CheckContainer, Level: Note, Message: "IS_SANDBOX=1 is set, so that claude skips permissions as root inside the sandbox"})
	default:
		d.report(Problem{
			Check: CheckContainer, Level: Error, Message: "claude refuses to skip permissions as root unless it is told that it runs in a sandbox",
			Fix: "run as another user; or use " + Retry("claude", "--sandbox") + "; or, if this container is your sandbox, set IS_SANDBOX=1",
		})
	}
}

func (s *claudeSetup) composeRehearsal(d *draft, settings *claudeSettings) {
	r := d.Rehearsal
	d.line = d.line.withoutFlags("", "--", "--print", "--output-format", "--input-format", "--no-session-persistence", "--verbose")
	words := line{option("--print"), operand(r.Prompt), option("--output-format", "stream-json"), option("--verbose"),
		option("--no-session-persistence"), joined("--add-dir", r.Folder)}
	for _, command := range r.Commands {
		words = append(words, joined("--allowedTools", "Bash("+command+")"))
	}
	d.prepend(words...)
	if r.ModelURL == "" {
		return
	}
	env := []string{"ANTHROPIC_BASE_URL=" + r.ModelURL, "ANTHROPIC_AUTH_TOKEN=scripted", "ANTHROPIC_API_KEY=scripted",
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1", "CLAUDE_CODE_MAX_RETRIES=0", "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1"}
	for _, p := range claudeProviders() {
		env = append(env, p.variable+"=0")
	}
	d.SetEnv = append(d.SetEnv, env...)
	d.Endpoints = []string{r.ModelURL}
	// The env of the user's settings beats the process's, and --settings beats both.
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		if _, source := s.variable(nil, name); source != "" {
			settings.setIn("env", name, value)
		}
	}
}

// appendHooks adds our groups after those that the document has.
func appendHooks(events object, ours map[string]hookGroup) object {
	for event, group := range ours {
		events.set(event, append(field[[]json.RawMessage](events, event), encode(group)))
	}
	return events
}
