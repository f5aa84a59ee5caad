package agent

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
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
	d.SetEnv = []string{"CLAUDE_CODE_DISABLE_AGENT_VIEW=1"} // or /background hands the session to a shared daemon
	d.Credential, d.Endpoints = s.credential(w.Env), s.endpoints(w.Env)

	settings := &claudeSettings{doc: object{}}
	for _, f := range s.inForce() {
		if f.scope == scopeFlag {
			settings = &claudeSettings{doc: maps.Clone(f.doc), from: f.path, theirs: true}
		}
	}
	s.composeServers(d)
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
	}
	s.moveLongArguments(d)
	s.composeRoot(d)
	return d.done()
}

// claudeSettings is the one --settings document, since claude reads only the last.
type claudeSettings struct {
	doc     object
	from    string
	theirs  bool // it began as the user's
	changed bool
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

func (s *claudeSetup) composeServers(d *draft) {
	if s.site.MCP != "inherit" {
		d.line = d.line.withoutFlags("--mcp-config", "--strict-mcp-config")
		d.prepend(option("--strict-mcp-config"))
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
	if t := d.Tool; t != nil {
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
			Fix: "run as another user; or use agentrun --sandbox; or, if this container is your sandbox, set IS_SANDBOX=1",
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
