package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-multierror"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

// site is a home with a project in it. Loading starts below the project's folder.
type site struct {
	testing.TB
	home, user, project, dir string
	env                      map[string]string
	state                    state.Dir
}

func newSite(t testing.TB, user, project string) *site {
	home := disk.Physical(t.TempDir())
	s := &site{t, home, home + "/.config/agentrun/config.toml", home + "/src/p/.agentrun.toml", home + "/src/p/sub",
		map[string]string{"HOME": home}, state.Dir(home + "/.local/state/agentrun")}
	s.write(s.user, user)
	s.write(s.project, project)
	return s
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *site) write(path, text string) {
	s.must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.must(os.WriteFile(path, []byte(text), 0o600))
}

func (s *site) try(flags ...Flag) (*Config, error) {
	return Load(Source{s.dir, func(k string) string { return s.env[k] }, flags})
}

func (s *site) load(flags ...Flag) *Config {
	s.Helper()
	c, err := s.try(flags...)
	s.must(err)
	return c
}

func (s *site) trust() *Config {
	s.Helper()
	s.must(Trust(s.state, s.load()))
	return s.load()
}

func equal(t *testing.T, got, want any) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

func full(t testing.TB) string {
	data, err := os.ReadFile("testdata/full.toml")
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func defaults() Config {
	return Config{Spec: spec.Spec{
		EnvMode: "standard", MCP: "inherit", Auth: "auto", Grace: 5 * time.Second, MaxOutput: 1 << 30, Guard: "block", Shield: "auto", Sandbox: "off", Net: "auto", Role: "worker",
		Snapshot: "auto",
	}}
}

// fullsCheck is the check in the file that has every key.
var fullsCheck = Check{Check: spec.Check{Name: "test", Command: "go vet ./...\ngo test ./...", Glob: "*.go,go.mod", Timeout: 10 * time.Minute}, Project: true}

func TestTheCommandsAndTheLibraryHaveTheSameDefaults(t *testing.T) {
	s := newSite(t, "", "")
	configured := s.load().Spec
	library, err := spec.Spec{Agent: "a", Env: []string{}, Project: configured.Project}.Resolve()
	s.must(err)
	configured.Agent = "a"
	configured.Env = []string{}
	equal(t, configured, library)
}

func TestAZeroThatIsGivenIsNoDefault(t *testing.T) {
	request := newSite(t, "", "").load(Flag{"grace", []string{"0"}}, Flag{"max_output", []string{"0"}}).Spec
	request.Agent = "a"
	resolved, err := request.Resolve()
	equal(t, []any{resolved.Grace > 1000*time.Hour, resolved.MaxOutput, err}, []any{true, int64(0), nil})
}

func TestNoFiles(t *testing.T) {
	s := newSite(t, "", "")
	s.dir = s.home
	s.env["XDG_CONFIG_HOME"] = "/dev/null"
	equal(t, *s.load(), defaults())
	equal(t, Trust(s.state, s.load()), ErrNoProject)
}

func TestEveryKey(t *testing.T) {
	for _, text := range []string{full(t), "\ufeff" + strings.ReplaceAll(full(t), "\n", "\r\n")} {
		s := newSite(t, "", text)
		dir := filepath.Dir(s.project)
		equal(t, *s.trust(), Config{
			Spec: spec.Spec{
				Role: "worker", EnvMode: "inherit", EnvAllow: []string{"GH_TOKEN", "NPM_*"}, EnvDeny: []string{"KUBECONFIG"}, MCP: "none", Auth: "login",
				SkipChecks: []string{"auth"}, SkipPreflight: true, Timeout: 90 * time.Second, Grace: time.Minute, MaxOutput: 5e6, ExpectOutput: 1024,
				Protect: []string{`a{1,2}\.py`}, Keep: []string{"café"}, Guard: "off", Shield: "on", Sandbox: "on",
				AllowRead: []string{s.home + "/a,b"}, AllowWrite: []string{dir + "/out"}, Net: "allowlist", AllowHosts: []string{"*.example.test"},
				RequireMCP: []string{"memory"}, DenyRead: []string{"*.pem"}, DenyWrite: []string{".git"},
				AllowPorts: []int{5432, 6379}, MaxMemory: 512 << 20, GateCommands: []string{"make release"}, GateTools: []string{"*deploy*"},
				Secrets:  []spec.Secret{{Name: "GH_TOKEN", Hosts: []string{"github.com", "api.github.com"}, Command: []string{"/bin/sh", "-c", "gh auth token"}, FromFile: true}},
				Snapshot: "on", Notify: "notify-send agentrun", StallTimeout: 5 * time.Minute,
				MaxWait: 6 * time.Hour, RequireChecks: spec.RequiredChecks{On: true, Turns: 2},
				Hooks: []hook.Command{{
					Name: "no-prod", Argv: []string{dir + "/scripts/no-prod", ""}, Tools: []string{"Bash"}, Timeout: 2 * time.Second, OnFailure: "allow", Protocol: "claude", Project: true, Dir: dir,
				}},
				Project: spec.Project{File: s.project},
			},
			Declared: []Check{fullsCheck},
			UserFile: s.user, ProjectTrusted: true, projectHash: hash([]byte(text)),
		})
	}
}

func TestUntrustedProjectOnlyTightens(t *testing.T) {
	c := newSite(t, "", `trusted = ["/"]`+"\n"+full(t)).load()
	want := defaults()
	want.Project = spec.Project{EnvDeny: []string{"KUBECONFIG"}, MCP: "none"}
	want.Protect = []string{`a{1,2}\.py`}
	want.Shield = "on"
	want.Net = "allowlist"
	want.GateCommands = []string{"make release"}
	want.GateTools = []string{"*deploy*"}
	want.Declared = []Check{fullsCheck}
	want.Project.Ignored = strings.Fields(`trusted env env_allow require_mcp auth skip_check skip_preflight timeout grace max_output expect_output stall_timeout max_wait require_checks snapshot notify keep guard
		sandbox allow_read allow_write allow_host allow_port max_memory hook secret deny_read deny_write`)
	want.UserFile = c.UserFile
	want.Project.File = c.Project.File
	want.projectHash = c.projectHash
	equal(t, *c, want)

	c = newSite(t, "guard = 'strict'\nsandbox = true", `guard = "block"
		sandbox = false
		net = "open"
		env = "strict"`).load(Flag{"env", []string{"inherit"}})
	equal(t, []any{c.Guard, c.Sandbox, c.Project}, []any{mode.GuardStrict, mode.SandboxOn, spec.Project{File: c.Project.File, Ignored: []string{"guard", "sandbox", "net"}}})
}

func TestALongListOfAnUntrustedProjectIsIgnored(t *testing.T) {
	list := func(count int, format string) string {
		var entries []string
		for i := range count {
			entries = append(entries, fmt.Sprintf(format, i))
		}
		return "['" + strings.Join(entries, "', '") + "']"
	}
	for key, text := range map[string]string{
		"protect": list(12_000, "server%d"), "gate_commands": list(201, "make %d"), "env_deny": "'" + strings.Repeat("A,", 201) + "'",
	} {
		equal(t, newSite(t, "", key+" = "+text).load().Project.Ignored, []string{key})
	}
	equal(t, newSite(t, "", "protect = "+list(20, "[a-z]{1000}%d")).load().Project.Ignored, []string{"protect"})
	equal(t, len(newSite(t, "", "protect = "+list(200, `node .*/server%d\.js`)).load().Protect), 200)
	equal(t, len(newSite(t, "", "protect = "+list(1000, "server%d")).trust().Protect), 1000)
}

func TestLayers(t *testing.T) {
	s := newSite(t, "trusted = '~/src'\nguard = 'off'\nmcp = 'none'\nenv = 'strict'\nauth = 'login'\nenv_allow = ['U']",
		"guard = 'audit'\nmcp = 'forbid'\nenv = 'inherit'\nenv_allow = ['P']")
	for k, v := range map[string]string{"GUARD": "block", "MCP": "inherit", "AUTH": "", "ENV_ALLOW": "V, U,", "KEEP": "a,b\nc", "ALLOW_READ": "/a:b", "SKIP_PREFLIGHT": "1", "TRUSTED": "/", "ROLE": "reconciler"} {
		s.env["AGENTRUN_"+k] = v
	}
	c := s.load(Flag{"guard", []string{"off", "strict"}}, Flag{"env_allow", []string{"F,G"}}, Flag{Key: "sandbox"}, Flag{"skip_preflight", []string{"false"}})
	equal(t, fmt.Sprintln(c.Guard, c.MCP, c.EnvMode, c.Auth, c.Sandbox), "strict inherit inherit login on\n")
	equal(t, [][]string{c.EnvAllow, c.Keep, c.AllowRead, c.Trusted}, [][]string{{"U", "P", "V", "F", "G"}, {"a,b", "c"}, {"/a", s.dir + "/b"}, {s.home + "/src"}})
	equal(t, []any{c.SkipPreflight, c.Role}, []any{false, mode.RoleWorker})
}

func TestSameNameInBothFiles(t *testing.T) {
	s := newSite(t, "hook = [{name = 'h', command = ['u']}]\nci = [{name = 'c', command = 'u'}]", "hook = [{name = 'h', command = ['p']}]\nci = [{name = 'c', command = 'p'}]")
	c := s.load()
	equal(t, c.Hooks, []hook.Command{{Name: "h", Argv: []string{"u"}, Timeout: 5 * time.Second, OnFailure: "deny", Protocol: "agentrun"}})
	equal(t, []any{c.Declared, c.Project.Ignored}, []any{[]Check{{Check: spec.Check{Name: "c", Command: "u"}}}, []string{"hook", "ci.c"}})
	c = s.trust()
	equal(t, []any{c.Declared, c.Hooks[0].Name, c.Hooks[1].Name}, []any{[]Check{{Check: spec.Check{Name: "c", Command: "p"}, Project: true}}, "h", "h (project)"})
}

func TestTrust(t *testing.T) {
	s := newSite(t, "", "guard = 'off'")
	seen := s.load()
	s.write(s.project, "guard = 'audit'")
	s.must(Trust(s.state, seen))
	equal(t, s.load().ProjectTrusted, false)
	equal(t, s.trust().Guard, mode.GuardAudit)

	s.write(s.dir+"/"+ProjectFileName, "guard = 'audit'")
	equal(t, s.load().ProjectTrusted, false)
	s.must(os.RemoveAll(s.dir))
	for range 2 {
		s.must(Revoke(s.state, s.load()))
		equal(t, s.load().Guard, mode.GuardBlock)
	}
	s.write(trustPath(s.state, s.trust().Project.File), "{")
	equal(t, s.load().ProjectTrusted, false)
}

func TestTrustedFoldersArePhysical(t *testing.T) {
	s := newSite(t, "trusted = ['~/link', '~/sr']", "")
	equal(t, s.load().ProjectTrusted, false)
	s.must(os.Symlink("src", s.home+"/link"))
	equal(t, s.load().TrustedBy, s.home+"/link")
	s.write(s.home+"/stranger/"+ProjectFileName, "")
	s.dir = s.home + "/src/out"
	s.must(os.Symlink("../stranger", s.dir))
	equal(t, s.load().ProjectTrusted, false)
}

func mistakes(t testing.TB, err error) (list []string) {
	t.Helper()
	all, ok := errors.AsType[*multierror.Error](err)
	if !ok {
		t.Fatalf("got %v", err)
	}
	for _, err := range all.Errors {
		e, _ := errors.AsType[*diag.Problem](err)
		if e.Fix == "" || strings.ContainsAny(e.Message+e.Fix, "\x1b\n") {
			t.Errorf("no fix, or not printable: %#v", e)
		}
		list = append(list, e.Error()+" | "+e.Fix)
	}
	return list
}

func TestMistakes(t *testing.T) {
	const hook = "[[hook]]\nname = 'a'\ncommand = ['b']\n"
	for text, want := range map[string]string{
		"\n  guardd = 'off'":                `:2:3: unknown key "guardd"; the nearest known key is "guard"`,
		"\ufeff#\r\nenv-allow = []":         `:2:1: unknown key "env-allow"; the nearest known key is "env_allow"`,
		"[[hooks]]\nname = 'a'":             `nearest known key is "hook"`,
		`"\u001b" = 1`:                      `unknown key "\x1b"`,
		"sandbox.net = 'open'":              `unknown key "sandbox.net"`,
		"role = 'reconciler'":               `unknown key "role"`,
		"allow_project_ci = true":           `unknown key "allow_project_ci"`,
		"guard = 'of'":                      `:1:9: guard: "of" is not a choice | use off, audit, block or strict`,
		"guard = ['off']":                   "expected a string, found a list",
		"[sandbox]\nnet = 'open'":           "found a table",
		"keep = ['é', 2]":                   ":1:14: keep: expected a string, found a number",
		"keep = ['*.py']":                   "not a glob",
		"keep = ['']":                       "is empty",
		"env_allow = ['A=hunter2']":         `env_allow: "A" is given with a value | export`,
		"allow_port = [65536]":              "not a port",
		"allow_read = ['$HOME/x']":          "not expanded",
		"timeout = -1":                      "not a duration",
		"timeout = 00:05:00":                "found a date or time",
		"max_memory = '1,5GB'":              "not a size",
		"mcp = 'none'\nmcp = 'none'":        `:2:1: "mcp" is given twice`,
		"#\nguard = off":                    ":2:9: not valid TOML",
		"guard = “off”":                     "straight quotes",
		"guard =\u00a0'off'":                ":1:8: not valid TOML: unexpected character U+00A0",
		"guard = '":                         "not valid TOML",
		"\xff\xfeg\x00":                     "UTF-16",
		"#\n# caf\xe9":                      ":2:6: the file is not UTF-8",
		strings.Repeat("#", maxFile+1):      "larger than 256 KiB",
		"[hook]\nname = 'a'":                "double brackets",
		"[[ci]]\ncommand = 'x'":             ":1:3: this [[ci]] has no name",
		"[[ci]]\nname = 'x'\ncommand = ' '": "command: the value is empty",
		"[[hook]]\nname='a'\ncommand='b c'": "list of strings",
		hook + hook:                         `:5:8: a second [[hook]] is named "a"`,
		hook + "guard = 'off'":              "move the line above",
		hook + "tool = 'Bash'":              `nearest known key is "tools"`,
		hook + "timeout = 0":                "cannot be zero",
		hook + "on_failure = 'x'":           "use deny or allow",
	} {
		_, err := newSite(t, "", text).try()
		if got := mistakes(t, err); len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("%.50q: got %q, want %q", text, got, want)
		}
	}
}

func TestMistakesComeTogether(t *testing.T) {
	s := newSite(t, "x = 1\nnet = 2\nnet = 3", "")
	s.must(os.Remove(s.project))
	s.must(syscall.Mkfifo(s.project, 0o600))
	s.env["AGENTRUN_TIMEOUT"] = "soon"
	_, err := s.try(Flag{Key: "max_output"})
	want := []string{s.user + ":1:", s.user + ":2:", s.user + ":3:", s.project + ": this is not a regular file", "AGENTRUN_TIMEOUT: ", "--max-output: "}
	if got := mistakes(t, err); !slices.EqualFunc(got, want, strings.HasPrefix) {
		t.Errorf("got %q", got)
	}
}

func TestUnits(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "010": 10, "5MB": 5e6, "1GiB": 1 << 30, "512m": 512 << 20, " 1.5 gib": 3 << 29, "4.1MB": 41e5, "7B": 7} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "MB", "-1", "1.000", "1e3", "1.2.3k", "5 apples", "9999999TiB"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("ParseSize(%q) = %d", text, got)
		}
	}
	for n, want := range map[int64]string{0: "0 B", 999: "999 B", 5e6: "5 MB", 1 << 30: "1 GiB", 3 << 29: "1.5 GiB", 1234567: "1.2 MiB"} {
		equal(t, FormatSize(n), want)
	}
	for text, want := range map[string]time.Duration{"0": 0, "1.5": 1500 * time.Millisecond, "1h30m": 90 * time.Minute, "": -1, "2d": -1, "-1s": -1} {
		if got, err := ParseDuration(text); (err != nil) != (want < 0) || (err == nil && got != want) {
			t.Errorf("ParseDuration(%q) = %v, %v", text, got, err)
		}
	}
}

func TestSecrets(t *testing.T) {
	s := newSite(t, "[[secret]]\nname = 'A'\nhosts = 'a.test'\ncommand = ['pass', 'a']", "")
	s.env["AGENTRUN_SECRET"] = "B@b.test,c.test:8443 KEY"
	equal(t, s.load(Flag{"secret", []string{"A@d.test, a.test"}}).Secrets, []spec.Secret{
		{Name: "A", Hosts: []string{"a.test", "d.test"}, Command: []string{"pass", "a"}}, {Name: "B", Hosts: []string{"b.test", "c.test:8443"}}, {Name: "KEY"},
	})
	for _, text := range []string{"A=hunter2@a.test", "hunter2-x", "A@", "@a.test", "1A"} {
		if _, err := s.try(Flag{"secret", []string{text}}); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestEveryKeyIsDocumented(t *testing.T) {
	page, err := os.ReadFile("../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, k := range Keys {
		if k.FlagOnly || (k.Kind == Secrets && strings.Contains(string(page), "| `[[secret]]` |")) {
			continue
		}
		if !strings.Contains(string(page), "| `"+k.Name+"` |") || !strings.Contains(full(t), "\n"+k.Name+" = ") {
			t.Errorf("%s is missing from the manual or from full.toml", k.Name)
		}
	}
}

func FuzzUntrustedProject(f *testing.F) {
	f.Add(full(f))
	f.Add("hook = [{name = 'h', command = ['p']}]\n[a.b]\nmax_memory = '1.5g'")
	f.Fuzz(func(t *testing.T, text string) {
		c := defaults()
		l := &loader{getenv: func(string) string { return "/h" }, config: &c}
		l.loadFile("/p/f", []byte(text), true)
		if len(l.errs) > 0 {
			mistakes(t, l.err())
		}
		granted := slices.Concat(c.EnvAllow, c.AllowRead, c.AllowWrite, c.AllowHosts, c.Keep, c.SkipChecks, c.Trusted)
		if len(granted)+len(c.Secrets)+len(c.Hooks)+len(c.AllowPorts) > 0 || c.Guard == "off" || c.Guard == "audit" || c.Sandbox != "off" || c.EnvMode == "inherit" || c.SkipPreflight {
			t.Errorf("loosened: %+v", c)
		}
	})
}

func BenchmarkLoad(b *testing.B) {
	s := newSite(b, "guard = 'strict'", full(b))
	for b.Loop() {
		s.load()
	}
}
