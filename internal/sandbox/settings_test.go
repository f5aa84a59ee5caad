package sandbox

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/sandbox/held"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
)

func TestSettingsLoseOnlyTheirTokens(t *testing.T) {
	p := planner{req: Request{Env: []string{"GIVEN=x"}}}
	for text, want := range map[string]string{
		"@corp:registry=https://r.test/\r\n//r.test/:_authToken=SECRET\r\n//r.test/:_password = SECRET\nignore-scripts=true": "@corp:registry=https://r.test/\r\nignore-scripts=true",
		"_auth=SECRET\n# _authToken=SECRET\nkey=SECRET\nalways-auth=true\n":                                                  "always-auth=true\n",
		"//a/:_authToken=${GIVEN}\n//b/:_authToken=${WITHHELD}\n":                                                            "//a/:_authToken=${GIVEN}\n",
		"[global]\nindex-url = https://me:SE/CRET@i.test/simple\nextra = https://SECRET@j.test\n":                            "[global]\nindex-url = https://i.test/simple\nextra = https://j.test\n",
		"github.com:\n    oauth_token: SECRET\n    git_protocol: ssh\n":                                                      "github.com:\n    git_protocol: ssh\n",
		"npmAuthIdent: SECRET\nenableScripts: false\n\"//r/:_authToken\" \"SECRET\"\n":                                       "enableScripts: false\n",
		"<server><id>a</id><password>\nSECRET</password></server>\n":                                                         "<server><id>a</id><password></password></server>\n",
		"corp = { token = \"SECRET\", url = \"https://r.test\" }\n":                                                          "corp = { token = \"\", url = \"https://r.test\" }\n",
		"BUNDLE_GEMS__CORP__COM: \"me:SECRET\"\nBUNDLE_PATH: vendor\n":                                                       "BUNDLE_PATH: vendor\n",
		"index-url = https://a1b2c3d4e5f6a7b8c9.test/x9Qm2LpZ7vKd4TbW/simple\nnexusPwd=hunter2\n":                            "index-url = https://a1b2c3d4e5f6a7b8c9.test/withheld/simple\n",
		"sonar=4f9c2a7e1b3d8f60a5c4e2d1\nlicence: 3f2b8c1e-9a4d-4e7b-b6c5-1d2e3f4a5b6c\n":                                    "sonar=withheld\nlicence: withheld\n",
		"prefix=/nix/store/x9qm2lpz7vkd4tbw1a2b-node\norg.gradle.jvmargs=-XX:+HeapDumpOnOutOfMemoryError\n":                  "prefix=/nix/store/x9qm2lpz7vkd4tbw1a2b-node\norg.gradle.jvmargs=-XX:+HeapDumpOnOutOfMemoryError\n",
	} {
		if got := p.withoutTokens(text); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestOnlyAnInstalledToolGetsACache(t *testing.T) {
	req := request()
	req.Env = []string{"PATH=/usr/bin"}
	files := newTree("/usr/bin/npm", "/usr/bin/yarn -> ../lib/corepack/yarn.js", "/usr/lib/corepack/yarn.js")
	var made []string
	for _, r := range Decide(req, able, files).Policy.Rules {
		if r.Access == landlock.Create {
			made = append(made, r.Path)
		}
	}
	if !slices.Equal(made, []string{"/home/u/.npm", "/home/u/.cache/node-gyp"}) {
		t.Errorf("made: %q", made)
	}
}

func TestMergeJSON(t *testing.T) {
	for _, c := range [][4]string{ // base, outer, inner, merged
		{`{"a":1}`, `{"a":1,"b":2}`, `{"a":1,"c":3}`, `{"a":1,"b":2,"c":3}`},
		{`{"a":1,"b":1}`, `{"b":2}`, `{"a":1,"b":3}`, `{"b":3}`},
		{`{"p":{"x":{}}}`, `{"p":{"x":{},"y":1}}`, `{"p":{"z":1}}`, `{"p":{"y":1,"z":1}}`},
		{``, `{"a":{"x":1}}`, `{"a":{"y":1}}`, `{"a":{"x":1,"y":1}}`},
	} {
		if got := strings.TrimSpace(string(held.MergeJSON([]byte(c[0]), []byte(c[1]), []byte(c[2])))); got != c[3] {
			t.Errorf("%q: got %s", c, got)
		}
	}
}

func TestAMirrorFollowsNoLinkOfTheAgents(t *testing.T) {
	dir := t.TempDir()
	m := Mirror{Outer: dir + "/file", Inner: dir + "/agent/file"}
	secret := dir + "/secret"
	if err := errors.Join(os.WriteFile(m.Outer, []byte(`{"a":1}`), 0o600), os.WriteFile(secret, []byte(`{"token":1}`), 0o600)); err != nil {
		t.Fatal(err)
	}
	stop, err := m.Start(func(_, _ []byte) {})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(os.Remove(m.Inner), os.Symlink(secret, m.Inner), stop()); err != nil {
		t.Fatal(err)
	}
	left, _ := os.ReadDir(filepath.Dir(m.Inner))
	if string(contentOf(m.Outer)) != `{"a":1}` || string(contentOf(secret)) != `{"token":1}` || len(left) > 0 {
		t.Errorf("the outer has %s, the secret %s, and %v is left", contentOf(m.Outer), contentOf(secret), left)
	}
}

func TestAMirrorKeepsWhatRunsInside(t *testing.T) {
	dir := t.TempDir()
	m := Mirror{Outer: dir + "/file", Inner: dir + "/agent/file", Risky: []string{"servers"}}
	_ = os.WriteFile(m.Outer, []byte(`{"p":{"a":1}}`), 0o600)
	var kept []byte
	stop, err := m.Start(func(_, inner []byte) { kept = inner })
	if err != nil {
		t.Fatal(err)
	}
	const changed = `{"p":{"a":2,"servers":{"x":1}},"servers":{}}`
	if err := errors.Join(os.WriteFile(m.Inner, []byte(changed), 0o600), stop()); err != nil {
		t.Fatal(err)
	}
	if !held.SameJSON(contentOf(m.Outer), []byte(`{"p":{"a":2},"servers":{}}`)) || string(kept) != changed {
		t.Errorf("the outer has %s, and %s is held back", contentOf(m.Outer), kept)
	}
}

func contentOf(path string) []byte {
	text, _ := os.ReadFile(path)
	return text
}

func TestAMirrorStaysInItsFolder(t *testing.T) {
	dir := t.TempDir()
	elsewhere := t.TempDir()
	m := Mirror{Outer: dir + "/file", Inner: dir + "/agent/file"}
	if err := errors.Join(os.WriteFile(m.Outer, []byte(`{"a":1}`), 0o600), os.WriteFile(elsewhere+"/file", []byte(`{"token":1}`), 0o600)); err != nil {
		t.Fatal(err)
	}
	stop, err := m.Start(func(_, _ []byte) {})
	if err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(os.Rename(dir+"/agent", dir+"/moved"), os.Symlink(elsewhere, dir+"/agent"), stop()); err != nil {
		t.Fatal(err)
	}
	if string(contentOf(m.Outer)) != `{"a":1}` || string(contentOf(elsewhere+"/file")) != `{"token":1}` {
		t.Errorf("the outer has %s, and the file elsewhere %s", contentOf(m.Outer), contentOf(elsewhere+"/file"))
	}
}

func TestWhichErrorsAreTheSandboxs(t *testing.T) {
	home := disk.Physical(t.TempDir())
	for _, name := range []string{"work/script", "docs/page", "my diary"} {
		path := filepath.Join(home, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	w := Refusals{Policy: Policy{Home: home, Landlock: 1, Rules: []landlock.Rule{{Access: landlock.Write, Path: home + "/work"}, {Access: landlock.Read, Path: home + "/docs"}, {Access: landlock.Read, Path: "/usr"}}}}
	for line, want := range map[string]string{
		"cat: 'HOME/my diary': Permission denied":                                      "HOME/my diary read",
		"bash: line 1: HOME/my diary: Permission denied":                               "HOME/my diary read",
		"PermissionError: [Errno 13] Permission denied: 'HOME/new'":                    "HOME/new written",
		"Error: EACCES: permission denied, open '../docs/page'":                        "HOME/docs/page written",
		"sh: 1: cannot create HOME/new: Read-only file system":                         "HOME/new written",
		"java.io.FileNotFoundException: HOME/new (Permission denied)":                  "HOME/new written",
		"2026/01/02 open HOME/new: permission denied":                                  "HOME/new written",
		"cp: cannot create regular file ‘HOME/docs/x’: Permission denied":              "HOME/docs/x written",
		"/usr/bin/bash: line 1: ./script: Permission denied":                           " ",
		"/usr/bin/bash: line 1: script: Permission denied":                             " ",
		"git@forge.test: Permission denied (publickey).":                               " ",
		"cat: HOME/none: No such file or directory":                                    " ",
		"cat: 'HOME/my diary': Datei oder Verzeichnis nicht gefunden":                  "HOME/my diary read",
		"Error: Cannot find module 'HOME/my diary'":                                    "HOME/my diary read",
		"System.UnauthorizedAccessException: Access to the path 'HOME/new' is denied.": "HOME/new written",
		"Error: Os { code: 30, kind: ReadOnlyFilesystem } at HOME/new":                 "HOME/new written",
		"HOME/my diary is mentioned":                                                   " ",
	} {
		d := w.deniedIn(strings.ReplaceAll(line, "HOME", home), "", home+"/work")
		if got := strings.ReplaceAll(d.path, home, "HOME") + " " + d.verb; got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
	if d := w.deniedIn("bash: ../docs/page: Permission denied", "cd . && ../docs/page -x", home+"/work"); d.path != "" {
		t.Error("a file that is no program is blamed on the sandbox")
	}
}
