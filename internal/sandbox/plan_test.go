package sandbox

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/sandbox/secret"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

// tree is a made-up file system. "a -> b" is a link, "a/" a directory, and "a: text" a file's text.
type tree struct{ fstest.MapFS }

func newTree(entries ...string) tree {
	files := fstest.MapFS{}
	for _, entry := range append([]string{"/home/u/proj/", "/usr/bin/agentrun", "/etc/passwd"}, entries...) {
		if name, target, ok := strings.Cut(entry[1:], " -> "); ok {
			files[name] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target)}
		} else if name, ok := strings.CutSuffix(entry[1:], "/"); ok {
			files[name] = &fstest.MapFile{Mode: fs.ModeDir}
		} else {
			name, text, _ := strings.Cut(entry[1:], ": ")
			files[name] = &fstest.MapFile{Data: []byte(text), Mode: 0o755}
		}
	}
	return tree{files}
}

func rel(path string) string {
	if path == "/" {
		return "."
	}
	return path[1:]
}

func (t tree) Lstat(path string) (fs.FileInfo, error)     { return t.MapFS.Lstat(rel(path)) }
func (t tree) Readlink(path string) (string, error)       { return t.ReadLink(rel(path)) }
func (t tree) ReadDir(path string) ([]fs.DirEntry, error) { return t.MapFS.ReadDir(rel(path)) }
func (t tree) Changed(path string) time.Time              { return t.MapFS[rel(path)].ModTime }
func (t tree) Head(path string, n int) string {
	text, _ := t.ReadFile(rel(path))
	return string(text[:min(n, len(text))])
}

func request() Request {
	return Request{
		Spec: spec.Spec{Sandbox: mode.SandboxOn}, Workspace: "/home/u/proj", Home: "/home/u", Helper: "/usr/bin/agentrun", Temp: "/tmp/s/tmp", Runtime: "/tmp/s/run",
		Own: []string{"/home/u/.config/agentrun", "/home/u/.config/agentrun/config.toml", "/home/u/.local/state/agentrun"},
	}
}

var able = landlock.Kernel{Landlock: 11, Seccomp: true, Namespace: mounts.User}

func TestProblems(t *testing.T) {
	write := func(path string) func(*Request) { return func(r *Request) { r.Spec.AllowWrite = []string{path} } }
	host := func(name string) func(*Request) {
		return func(r *Request) {
			r.Spec.Net = mode.NetAllowlist
			r.Spec.AllowHosts = []string{name}
		}
	}
	for _, c := range []struct {
		files  []string
		change func(*Request)
		want   string // empty when there is no problem
	}{
		{nil, func(*Request) {}, ""},
		{nil, func(r *Request) { r.Home = "/" }, ""},
		{nil, func(r *Request) { r.Home = "" }, ""},
		{nil, func(r *Request) { r.Temp = "/home/u/.local/state/agentrun/tmp" }, ""},
		{[]string{"/home/u2/"}, write("/home/u2"), ""},
		{nil, func(r *Request) { r.Workspace = "/home/u" }, "holds your home"},
		{nil, func(r *Request) { r.Agent.Folder.Dir = "/home/u/" }, "holds your home"},
		{nil, write("/"), "holds your home"},
		{nil, write(".."), "holds your home"},
		{nil, write("~"), "holds your home"},
		{[]string{"/l -> /home"}, write("/l"), "holds your home"},
		{[]string{"/l -> /home/u/proj"}, write("/l/.."), "holds your home"},
		{[]string{"/h -> /home/u/proj/h"}, func(r *Request) { r.Home = "/h" }, "holds your home"},
		{[]string{"/home/u/.config/"}, write("~/.config"), "holds agentrun's own"},
		{[]string{"/home/u/.local/state/agentrun/markers/"}, write("~/.local/state/agentrun/markers"), "lies in agentrun's own"},
		{[]string{"/home/u/.config/agentrun/config.toml -> ../../proj/c"}, func(*Request) {}, "holds agentrun's own"},
		{[]string{"/home/u/.config -> proj/l", "/home/u/proj/l -> /srv", "/srv/"}, func(*Request) {}, "a link on the way"},
		{[]string{"/a -> /b", "/b -> /a"}, write("/a"), "no such file"},
		{nil, write(""), "no such file"},
		{nil, func(r *Request) { r.Spec.Sandbox = "yes" }, "not a sandbox mode"},
		{nil, func(r *Request) { r.Spec.Net = "none" }, "not a network mode"},
		{nil, func(r *Request) { r.Temp = "tmp" }, "absolute"},
		{nil, func(r *Request) { r.Spec.AllowPorts = make([]int, maxEntries+1) }, "more than"},
		{nil, func(r *Request) {
			r.Spec.Net = mode.NetAllowlist
			r.Spec.AllowPorts = []int{65536}
		}, "not a port"},
		{nil, func(r *Request) {
			r.Spec.Net = mode.NetAllowlist
			r.Agent.Endpoints = []string{"nowhere"}
		}, "not a URL"},
		{nil, func(r *Request) {
			r.Spec.Net = mode.NetAllowlist
			r.Env = []string{"ALL_PROXY=socks5://p.test"}
		}, "your own proxy"},
		{nil, host("*.example.com"), ""},
		{nil, host("localhost:80"), ""},
		{nil, host("localhost"), "every local service"},
		{nil, host("0.0.0.0"), "every local service"},
		{nil, host("https://example.com"), "not a URL"},
		{nil, host("a*.example.com"), "not a host"},
	} {
		req := request()
		c.change(&req)
		got := Decide(req, able, newTree(c.files...)).Problems
		if (c.want == "") != (len(got) == 0) || (len(got) > 0 && (!strings.Contains(got[0].Message, c.want) || got[0].Fix == "")) {
			t.Errorf("%q, %+v: want %q, got %v", c.files, req, c.want, got)
		}
	}
}

func TestGrants(t *testing.T) {
	for _, c := range []struct {
		name                string
		files               []string
		home, env, program  string
		write, read, closed string
	}{
		{name: "HOME on PATH", files: []string{"/home/u/tool"}, env: "PATH=/home/u:/home:/:.", closed: "~/tool /home/v"},
		{name: "program in HOME", files: []string{"/home/u/claude", "/home/u/package.json"}, program: "~/claude", read: "~/claude", closed: "~/x"},
		{name: "bin in HOME", files: []string{"/home/u/bin/go", "/home/u/pkg/tool/", "/home/u/lib/"}, env: "PATH=/home/u/bin", read: "~/bin/go", closed: "~/x ~/lib/x"},
		{name: "HOME as a toolchain", env: "GOROOT=/home/u GOCACHE=/home/u PATH=/usr/bin", files: []string{"/usr/bin/go"}, closed: "~/x"},
		{name: "another project's bin", files: []string{"/home/u/other/bin/t"}, env: "PATH=/home/u/other/bin", read: "~/other/bin/t", closed: "~/other/.env"},
		{name: "cargo", files: []string{"/home/u/.cargo/bin/cargo", "/home/u/.rustup/"}, env: "PATH=/home/u/.cargo/bin:/home/u/.cargo", write: "~/.cargo/registry/x", read: "~/.rustup/x ~/.cargo/bin/cargo", closed: "~/.cargo/credentials.toml"},
		{name: "links in .local/bin", files: []string{"/home/u/.local/bin/t -> ../../n/node_modules/t/cli", "/home/u/n/node_modules/t/cli", "/home/u/.local/share/keyrings/"}, env: "PATH=/home/u/.local/bin", read: "~/n/node_modules/dep/x", closed: "~/n/.env ~/.local/share/keyrings/x"},
		{name: "Go in HOME", files: []string{"/home/u/sdk/go/bin/go", "/home/u/sdk/go/pkg/tool/", "/home/u/.config/go/env: GOPATH=/srv/go"}, env: "PATH=/home/u/sdk/go/bin", write: "~/.cache/go-build/x /srv/go/pkg/mod/x", read: "~/sdk/go/src/x", closed: "~/.cache/x ~/.npm"},
		{name: "a server's source", files: []string{"/home/u/s/dist/i.js", "/home/u/s/package.json", "/home/u/Documents/"}, program: "~/s/dist/i.js", read: "~/s/node_modules/x", closed: "~/Documents/x"},
		{name: "a server's venv", files: []string{"/home/u/t: #!/home/u/v/bin/python\n", "/home/u/v/bin/python -> /usr/bin/python", "/usr/bin/python", "/home/u/v/pyvenv.cfg"}, program: "~/t", read: "~/v/lib/x"},
		{name: "a link the agent can have made", files: []string{"/home/u/proj/bin -> ../other", "/home/u/other/"}, env: "PATH=/home/u/proj/bin", closed: "~/other/x"},
		{name: "an include the agent can have written", files: []string{"/home/u/.gitconfig -> proj/g", "/home/u/proj/g: [include]\npath=~/diary", "/home/u/diary"}, closed: "~/diary"},
		{name: "git's stored passwords", files: []string{"/home/u/.config/git/config", "/home/u/.config/git/credentials"}, read: "~/.config/git/config", closed: "~/.config/git/credentials"},
		{name: "a submodule", files: []string{"/home/u/proj/.git: gitdir: ../.git/modules/p", "/home/u/.git/modules/p/config: [core]\n\tworktree = ../../../proj"}, write: "~/.git/modules/p/HEAD", closed: "~/.git/config"},
		{name: "HOME in a system directory", home: "/opt/app/u", files: []string{"/opt/app/u/x", "/opt/app/lib/", "/opt/node/"}, read: "/opt/app/lib/x /opt/node/x", closed: "/opt/app/u/x"},
	} {
		req := request()
		req.Env = strings.Fields(c.env)
		req.Program = c.program
		if c.home != "" {
			req.Home = c.home
		}
		p := planner{plan: Decide(req, able, newTree(c.files...))}
		for want, paths := range map[[2]bool]string{{true, true}: c.write + " ~/proj/x", {true, false}: c.read + " /etc/passwd", {}: c.closed + " ~/.ssh/id"} {
			for path := range strings.FieldsSeq(strings.ReplaceAll(paths, "~", "/home/u")) {
				if got := [2]bool{p.readable(path), p.writable(path)}; got != want {
					t.Errorf("%s: %s is readable and writable: %v, want %v", c.name, path, got, want)
				}
			}
		}
	}
}

func TestWhatTheKernelLacks(t *testing.T) {
	for want, k := range map[string]landlock.Kernel{
		"switched off":     {WhyNot: "switched off", Seccomp: true},
		"truncated":        {Landlock: 2, Seccomp: true},
		"connect anywhere": {Landlock: 3, Seccomp: true},
		"signals can":      {Landlock: 5, Seccomp: true, WhyNoShield: "nested"},
		"nested":           {Landlock: 9, Seccomp: true, WhyNoBroker: "nested"},
		"UDP":              {Landlock: 9},
	} {
		k.InContainer = true
		req := request()
		strict := Decide(req, k, newTree())
		req.Spec.Sandbox = mode.SandboxBestEffort
		lenient := Decide(req, k, newTree())
		if len(strict.Problems) != len(lenient.Missing) || len(lenient.Problems) > 0 || !strings.Contains(strings.Join(lenient.Missing, "\n"), want) {
			t.Errorf("%s: problems %v; at best effort %v, missing %q", want, strict.Problems, lenient.Problems, lenient.Missing)
		}
		if claims := strings.Contains(strings.Join(lenient.Enforced, "\n"), "signals"); claims != (k.Landlock > 0 && k.WhyNoShield == "") {
			t.Errorf("%s: enforced %q", want, lenient.Enforced)
		}
	}
}

func TestASecretNeedsConfinedFiles(t *testing.T) {
	req := request()
	req.Spec.Sandbox = mode.SandboxBestEffort
	req.Secrets = []secret.Secret{{Name: "A", Hosts: []string{"a.test"}}}
	if problems := Decide(req, landlock.Kernel{}, newTree()).Problems; len(problems) != 1 || !strings.Contains(problems[0].Message, "needs Landlock") {
		t.Error(problems)
	}
}

func TestPlanTravels(t *testing.T) {
	req := request()
	req.Spec.Net = mode.NetAllowlist
	req.Agent.Endpoints = []string{"https://API.example.com/v1", "http://localhost:8"}
	req.Spec.AllowPorts = []int{9}
	req.Agent.Folder.Dir = "/home/u/.agent"
	plan := Decide(req, able, newTree("/home/u/.agent/settings -> ../dotfiles/s", "/home/u/dotfiles/s"))
	text, _ := json.Marshal(plan.Policy)
	var back Policy
	err := json.Unmarshal(text, &back)
	again, _ := json.Marshal(back)
	if err != nil || !bytes.Equal(again, text) || !slices.Equal(back.Rules, plan.Policy.Rules) {
		t.Errorf("%v: %s", err, text)
	}
	if n := back.Network; !slices.Equal(n.Hosts, []string{"api.example.com:443", "localhost:8"}) || len(n.Local) != 2 {
		t.Errorf("%+v", n)
	}
	if !slices.Contains(plan.DropEnv, "SSH_AUTH_SOCK") || !slices.Contains(plan.Environ(nil), "TMPDIR=/tmp/s/tmp") {
		t.Errorf("set %q, drop %q", plan.SetEnv, plan.DropEnv)
	}
	if len(plan.Open) != 1 || !strings.HasSuffix(plan.Open[0], "--allow-read /home/u/dotfiles/s") {
		t.Errorf("notes %q", plan.Open)
	}
}

func FuzzGitConfigNeverOpensHome(f *testing.F) {
	f.Add("[includeIf \"gitdir:~/w/\"] path = \"~/a\" ; b\n[core]\nhooksPath=~\nexcludesfile=~/.ssh/id")
	f.Fuzz(func(t *testing.T, text string) {
		files := newTree("/home/u/.ssh/id")
		files.MapFS["home/u/.gitconfig"] = &fstest.MapFile{Data: []byte(text)}
		if p := (planner{plan: Decide(request(), able, files)}); p.readable("/home/u/.ssh/id") {
			t.Error(p.plan.Policy.Rules)
		}
	})
}
