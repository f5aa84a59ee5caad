// Package codex has codex answer the prompts of a batch.
package codex

import (
	"cmp"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/agent/codex"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/schema"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
)

// Name is the agent's command.
const Name = codex.Name

// Driver implements [driver.Driver].
type Driver struct{}

// Priced implements [driver.Driver].
func (Driver) Priced() bool { return false }

// TakesPDF implements [driver.Driver].
func (Driver) TakesPDF() bool { return false }

const (
	// leanFeatures bring tools, hooks or a delay at start-up.
	leanFeatures = `shell_tool unified_exec view_image multi_agent goals plugins apps hooks shell_snapshot image_generation
		tool_suggest memories browser_use computer_use sleep_tool model_catalog_lookup unbounded_connection_retries`
	leanSettings = `web_search="disabled" project_doc_max_bytes=0 approval_policy="never" sandbox_mode="read-only" notify=[]
		developer_instructions="" include_environment_context=false include_permissions_instructions=false
		include_apps_instructions=false include_collaboration_mode_instructions=false skills.include_instructions=false
		skills.bundled.enabled=false tools.experimental_request_user_input.enabled=false tools.update_plan.enabled=false
		agents.enabled=false`
)

// Check implements [driver.Driver].
func (Driver) Check(args []string, tools bool) error {
	line := cmdline.Parse(args, codex.Grammar)
	for _, w := range line {
		if !tools && bringsTools(w) {
			return driver.Unguarded(w.Typed() + " " + w.Value())
		}
		if w.Flag == "" && agent.InList("resume fork review", w.Value()) {
			return driver.Owned(w.Value())
		}
	}
	return driver.Refuse(line, tools, "--json --output-schema", codex.FullAccessFlag+" --full-auto")
}

// bringsTools reports whether a flag's value undoes what a batch without tools switches off.
func bringsTools(w cmdline.Word) bool {
	key, value, _ := strings.Cut(w.Value(), "=")
	feature, isFeature := strings.CutPrefix(key, "features.")
	switch w.Flag {
	case "--enable":
		return agent.InList(leanFeatures, feature)
	case "--config":
		return isFeature && value != "false" && agent.InList(leanFeatures, feature)
	case "--sandbox":
		return w.Value() != "read-only"
	}
	return false
}

// Plan implements [driver.Driver].
func (Driver) Plan(s driver.Setup) driver.Plan {
	form := schema.Adapt(s.Schema, true)
	// Processes that set up a new home's databases at the same time can fail.
	p := driver.Plan{Restore: form.Restore, Files: map[string][]byte{}, Staggered: true, Warm: !s.Tools && !s.Fresh}
	home := cmp.Or(environ.Get(s.Env, "CODEX_HOME"), filepath.Join(environ.Get(s.Env, "HOME"), ".codex"))
	line := cmdline.Parse(s.Args, codex.Grammar)
	config := configOf(home, s.Model, line)
	provider := config.customProvider()
	p.Model = config.Model
	if provider == "" || config.Providers[provider].UsesLogin {
		p.Login = &driver.Login{Folder: home, Due: func() time.Time { return renewalTime(home) }, Args: []string{"app-server", "--disable", "plugins"}}
		p.Login.Renew = func(c driver.Conn) error { return renew(c, home) }
	}
	// The service caches whatever requests begin with, so what all prompts share comes first.
	system := s.System
	preface := form.Preface
	if s.Tools || codex.FlagLayer(line)["model_instructions_file"] != nil {
		system = ""
		preface = driver.Paragraphs(s.System, form.Preface)
	}
	frames := framer{preface: preface, suffix: form.Suffix, catalog: sync.OnceValue(config.readCatalog)}
	args, whyExec := forServer(line)
	hasKey := !s.NoKeys && environ.Get(s.Env, codex.KeyVariable) != ""
	if hasKey && codex.ManagesCredentialStore() {
		whyExec = "a warm codex would store " + codex.KeyVariable + " on this machine"
	}
	if whyExec != "" && p.Warm {
		p.Warm = false
		p.Notes = append(p.Notes, whyExec+", so each item gets a process of its own")
	}

	if whyExec == "" {
		p.Args = []string{"app-server"}
		p.Attach = func(c driver.Conn) driver.Session {
			return &appServer{Wire: driver.NewWire(c), schema: form.Native, framer: frames}
		}
	} else {
		p.Args = []string{"exec", "--json"}
		p.Attach = func(c driver.Conn) driver.Session {
			return &execRun{Wire: driver.NewWire(c), framer: frames}
		}
		if p.Login != nil {
			p.Login.Overage = askOverage
		}
		for _, flag := range []string{"--skip-git-repo-check", "--ephemeral"} {
			if !line.Has(flag) { // codex refuses a flag that comes twice
				p.Args = append(p.Args, flag)
			}
		}
		if form.Native != nil {
			path := filepath.Join(s.Dir, "schema.json")
			p.Args = append(p.Args, "--output-schema", path)
			p.Files[path] = form.Native
		}
		args = append(slices.Clone(s.Args), "-")
	}
	set := func(setting string) { p.Args = append(p.Args, "-c", setting) }
	off := []string{"unbounded_connection_retries", "memories"}
	if !s.Tools {
		off = strings.Fields(leanFeatures)
		for setting := range strings.FieldsSeq(leanSettings) {
			set(setting)
		}
		path := filepath.Join(s.Dir, "instructions.md")
		p.Files[path] = []byte(driver.Paragraphs(driver.Instructions, system))
		set("model_instructions_file=" + quote(path))
		if off := skillsOff(home, environ.Get(s.Env, "HOME")); off != "" {
			set(off)
		}
		for _, name := range []string{"AGENTS.override.md", "AGENTS.md"} {
			if info, err := os.Stat(filepath.Join(home, name)); err == nil && info.Size() > 0 {
				p.Notes = append(p.Notes, "codex sends "+filepath.Join(home, name)+" with every item, and has no switch against it")
				break
			}
		}
	}
	// codex refuses to disable a feature that it does not know.
	for row := range strings.Lines(s.Ask("features", "list")) {
		if words := strings.Fields(row); len(words) > 0 && slices.Contains(off, words[0]) {
			p.Args = append(p.Args, "--disable", words[0])
		}
	}
	if provider != "" {
		set("model_providers." + provider + ".request_max_retries=0")
		set("model_providers." + provider + ".stream_max_retries=0")
	}
	if s.Model != "" {
		set("model=" + quote(s.Model))
	}
	p.Args = append(p.Args, args...)
	if whyExec != "" {
		p.PictureArgs = func(paths []string) []string { return withImages(p.Args, paths) }
	}
	return p
}

// withImages adds pictures to the arguments of exec. They go first, before another
// flag, since --image would also take the operands that follow it.
func withImages(execArgs, paths []string) []string {
	args := []string{execArgs[0]}
	for _, path := range paths {
		args = append(args, "--image", path)
	}
	return append(args, execArgs[1:]...)
}

// skillsOff returns a setting that disables each of the user's skills. With no
// switch for them all, $name in a document would send the skill of that name.
func skillsOff(codexHome, home string) string {
	const depth = 6 // as far as codex looks
	var entries []string
	visit := func(entry disk.Entry) (enter bool) {
		if entry.Name() == "SKILL.md" {
			path := filepath.Join(disk.Physical(filepath.Dir(entry.Path)), entry.Name())
			entries = append(entries, "{path="+quote(path)+",enabled=false}")
		}
		return entry.Depth <= depth && !strings.HasPrefix(entry.Name(), ".")
	}
	for _, root := range []string{filepath.Join(codexHome, "skills"), filepath.Join(home, ".agents", "skills"), "/etc/codex/skills"} {
		disk.Walker{Limit: math.MaxInt}.Walk(root, visit)
	}
	if entries == nil {
		return ""
	}
	return "skills.config=[" + strings.Join(entries, ",") + "]"
}

// forServer respells arguments of exec for app-server, which reports more and can stay warm. If one has no like there, it says so.
func forServer(line cmdline.Line) (respelled []string, whyNot string) {
	var overrides []string // these flags beat any -c
	override := func(key, value string) { overrides = append(overrides, "-c", key+"="+quote(value)) }
	for _, w := range line {
		switch w.Flag {
		case "--config":
			respelled = append(respelled, "-c", w.Value())
		case "--enable", "--disable":
			respelled = append(respelled, w.Flag, w.Value())
		case "--strict-config":
			respelled = append(respelled, w.Flag)
		case "--model":
			override("model", w.Value())
		case "--sandbox", codex.FullAccessFlag:
			if codex.FlagLayer(line)["default_permissions"] != nil {
				return nil, "only codex exec takes " + w.Typed() + " beside a permissions profile"
			}
		case "--skip-git-repo-check", "--ephemeral", "--color":
		default:
			return nil, "only codex exec takes " + w.Typed()
		}
	}
	if line.Has(codex.FullAccessFlag) {
		override("sandbox_mode", "danger-full-access")
		override("approval_policy", "never")
	} else if line.Has("--sandbox") {
		override("sandbox_mode", line.Last("--sandbox"))
	}
	return append(respelled, overrides...), ""
}

// MapPaths implements [driver.Driver].
func (Driver) MapPaths(args []string, change func(string, driver.PathUse) string) []string {
	const read = "model_instructions_file experimental_instructions_file experimental_compact_prompt_file model_catalog_json config_file"
	return driver.MapValues(cmdline.Parse(args, codex.Grammar), func(flag, value string) string {
		switch flag {
		case "--image":
			paths := strings.Split(value, ",")
			for i, path := range paths {
				paths[i] = change(path, driver.Content)
			}
			return strings.Join(paths, ",")
		case "--cd", "--add-dir", "--output-last-message":
			return change(value, driver.Place)
		case "--config":
			keys, setTo := codex.Override(value)
			if path, _ := setTo.(string); path != "" && agent.InList(read, keys[len(keys)-1]) {
				key, _, _ := strings.Cut(value, "=")
				return key + "=" + quote(change(path, driver.Content))
			}
		}
		return value
	})
}

// quote writes a string in a form that is both JSON and TOML.
func quote(text string) string {
	quoted, _ := json.Marshal(text) // a string always encodes
	return string(quoted)
}
