package extract

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"github.com/agentrun/agentrun/internal/batch/results"
)

type codex struct{}

func (codex) Priced() bool { return false }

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

func (codex) Check(args []string, tools bool) error {
	for _, o := range options(args) {
		key, value, _ := strings.Cut(o[1], "=")
		feature, isFeature := strings.CutPrefix(key, "features.")
		setting := o[0] == "-c" || o[0] == "--config"
		if !tools && (o[0] == "--enable" || setting && isFeature && value != "false") && slices.Contains(strings.Fields(leanFeatures), feature) ||
			!tools && (o[0] == "-s" || o[0] == "--sandbox") && key != "read-only" {
			return unguarded(o[0] + " " + o[1])
		}
	}
	return refuse(args, tools, "resume fork review --json --output-schema", "--dangerously-bypass-approvals-and-sandbox --yolo --full-auto")
}

func (codex) Plan(s Setup) Plan {
	form := adapt(s.Schema, true)
	// Processes that set up a new home's databases at the same time can fail.
	p := Plan{Restore: form.restore, Files: map[string][]byte{}, Staggered: true, Warm: !s.Tools && !s.Fresh}
	home := cmp.Or(lookup(s.Env, "CODEX_HOME"), filepath.Join(lookup(s.Env, "HOME"), ".codex"))
	provider := customProvider(home, s.Args)
	args, portable := forServer(s.Args)
	cold := func(why string) {
		if p.Warm {
			p.Warm, p.Notes = false, append(p.Notes, why+", so each item gets a process of its own")
		}
	}
	if !portable {
		cold("of the arguments after --, a warm codex takes only -c, -m, --enable and --disable")
	}
	if provider == "" && !s.NoKeys && lookup(s.Env, "CODEX_API_KEY") != "" {
		cold("a warm codex ignores CODEX_API_KEY")
	}

	if p.Warm {
		p.Args = []string{"app-server"}
		p.Attach = func(c Conn) Session { return &codexServer{wire: newWire(c), form: form} }
	} else {
		p.Args = []string{"exec", "--json"}
		p.Attach = func(c Conn) Session { return &codexExec{wire: newWire(c), suffix: form.suffix} }
		for _, flag := range []string{"--skip-git-repo-check", "--ephemeral"} {
			if !hasFlag(s.Args, flag) { // codex refuses a flag that comes twice
				p.Args = append(p.Args, flag)
			}
		}
		if form.native != nil {
			path := filepath.Join(s.Dir, "schema.json")
			p.Args, p.Files[path] = append(p.Args, "--output-schema", path), form.native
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
		p.Files[path] = []byte(instructions)
		set("model_instructions_file=" + quote(path))
		if off := skillsOff(home, lookup(s.Env, "HOME")); off != "" {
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
	for line := range strings.Lines(s.Ask("features", "list")) {
		if words := strings.Fields(line); len(words) > 0 && slices.Contains(off, words[0]) {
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
	return p
}

// skillsOff returns a setting that disables each of the user's skills. With no
// switch for them all, $name in a document would send the skill of that name.
func skillsOff(codexHome, home string) string {
	const depth = 6 // as far as codex looks
	var entries []string
	seen := map[string]bool{}
	var search func(dir string, level int)
	search = func(dir string, level int) {
		dir, err := filepath.EvalSymlinks(dir)
		if err != nil || seen[dir] {
			return
		}
		seen[dir] = true
		children, _ := os.ReadDir(dir)
		for _, child := range children {
			switch path := filepath.Join(dir, child.Name()); {
			case child.Name() == "SKILL.md":
				entries = append(entries, "{path="+quote(path)+",enabled=false}")
			case level < depth && !child.Type().IsRegular() && !strings.HasPrefix(child.Name(), "."):
				search(path, level+1)
			}
		}
	}
	for _, root := range []string{filepath.Join(codexHome, "skills"), filepath.Join(home, ".agents", "skills"), "/etc/codex/skills"} {
		search(root, 0)
	}
	if entries == nil {
		return ""
	}
	return "skills.config=[" + strings.Join(entries, ",") + "]"
}

// quote writes a string in a form that is both JSON and TOML.
func quote(text string) string {
	quoted, _ := json.Marshal(text)
	return string(quoted)
}

func lookup(env []string, name string) string {
	for _, pair := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value
		}
	}
	return ""
}

// options pairs each argument with its value, as if all were flags that take one.
func options(args []string) (pairs [][2]string) {
	for i := 0; i < len(args); i++ {
		flag, value, joined := strings.Cut(args[i], "=")
		if !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			i++
			value = args[i]
		}
		pairs = append(pairs, [2]string{flag, value})
	}
	return pairs
}

// forServer respells arguments of exec for app-server, if it has their like.
func forServer(args []string) (respelled []string, ok bool) {
	for _, o := range options(args) {
		switch o[0] {
		case "-c", "--config", "--enable", "--disable":
			respelled = append(respelled, o[0], o[1])
		case "-m", "--model":
			respelled = append(respelled, "-c", "model="+quote(o[1]))
		default:
			return nil, false
		}
	}
	return respelled, true
}

// customProvider returns the model provider in use if the user has defined it.
// codex refuses any setting, retries included, for one that is built in.
func customProvider(home string, args []string) string {
	if hasFlag(args, "--ignore-user-config", "--oss", "--profile", "-p") {
		return ""
	}
	var config struct {
		Provider  string              `toml:"model_provider"`
		Providers map[string]struct{} `toml:"model_providers"`
	}
	// Preflight reports a file that is broken.
	if info, err := os.Stat(filepath.Join(home, "config.toml")); err == nil && info.Mode().IsRegular() && info.Size() < 16<<20 {
		data, _ := os.ReadFile(filepath.Join(home, "config.toml"))
		_ = toml.Unmarshal([]byte(strings.TrimPrefix(string(data), "\ufeff")), &config)
	}
	for _, o := range options(args) {
		key, value, _ := strings.Cut(o[1], "=")
		if o[0] != "-c" && o[0] != "--config" {
			continue
		}
		if key == "model_provider" {
			config.Provider = strings.Trim(value, `"' `)
		}
	}
	if _, ok := config.Providers[config.Provider]; !ok || strings.ContainsAny(config.Provider, ". ") ||
		slices.Contains([]string{"openai", "ollama", "lmstudio", "amazon-bedrock", "amazon-bedrock-runtime", "gcp"}, config.Provider) {
		return ""
	}
	return config.Provider
}

// codexFailure classifies an error of codex. info is its type, which exec and
// older versions often leave out, so the wording counts as well.
func codexFailure(message, info string) *Failure {
	status := 0
	for _, lead := range []string{`"httpStatusCode":`, "unexpected status ", "last status: "} {
		if _, rest, ok := strings.Cut(info+message, lead); ok && status == 0 && len(rest) >= 3 {
			status, _ = strconv.Atoi(rest[:3])
		}
	}
	f := &Failure{Message: message}
	if _, rest, ok := strings.Cut(message, "try again in "); ok {
		word, _, _ := strings.Cut(rest, " ")
		f.Wait, _ = time.ParseDuration(strings.TrimRight(word, `.,"}`))
	}
	switch all := info + " " + message; {
	case status != 0:
		f.Class = byStatus(status, message)
	case mentions(all, "quota exceeded", "unauthorized", "missing environment variable", "sign in again"),
		mentions(all, "upgrade to plus") && !mentions(all, "usage limit"): // the free plan's limit advertises too
		f.Class = results.Auth
	case mentions(all, "usageLimitExceeded", "usage limit", "rateLimitExceeded", "rate limit"):
		f.Class = results.RateLimited
	case mentions(all, "content_filter", "cyberPolicy", "invalid_prompt", "usage polic"):
		f.Class = results.Refused
	case mentions(all, "contextWindowExceeded", "exceeds the maximum length"):
		f.Class = results.TooLong
	case mentions(all, "incomplete response", "stream closed before"):
		f.Class = results.Truncated
	case mentions(all, "badRequest") || strings.HasPrefix(message, "{"): // codex passes on the body of a 400
		f.Class = byStatus(400, message)
	default:
		f.Class = byStatus(0, message)
	}
	return f
}

// hopeless reports whether to stop codex from retrying by itself, which under
// a built-in provider no setting does. Its retries after faults of the
// connection are left alone, since they lead to its fallback from WebSocket.
func hopeless(f *Failure) bool {
	return f.Class == results.Auth && !mentions(f.Message, "403") || f.Class == results.Refused || mentions(f.Message, "incomplete response")
}
