package sandbox

import (
	"io/fs"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/sandbox/exposure"
)

func TestWhichLinksAreFollowed(t *testing.T) {
	const folder = "/home/u/.agent"
	const diary = "/home/u/diary"
	made := time.Unix(1e9, 0)
	for name, c := range map[string]struct {
		link, target string
		past         exposure.History
		opens        bool
	}{
		"the user's":                  {link: folder + "/skills/new", target: diary, opens: true},
		"made after the old sessions": {link: folder + "/skills/new", target: diary, past: exposure.History{Writable: []string{folder}, Until: made.Add(-time.Hour)}, opens: true},
		"made during an old session":  {link: folder + "/skills/new", target: diary, past: exposure.History{Writable: []string{folder}, Until: made}},
		"to a secret":                 {link: folder + "/skills/key", target: "/home/u/.ssh/id"},
		"a project's":                 {link: "/home/u/proj/RULES.md", target: diary},
	} {
		files := newTree(diary, "/home/u/.ssh/id")
		files.MapFS[rel(c.link)] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(c.target), ModTime: made}
		req := request()
		req.Past = c.past
		req.Agent = AgentNeeds{Folder: agent.Folder{Dir: folder}, Uses: []agent.Use{{Path: folder + "/skills", How: agent.LoadsTree}, {Path: "/home/u/proj/RULES.md"}}}
		plan := Decide(req, able, files)
		if plan.Policy.Reads(c.target) != c.opens || (len(plan.Problems) == 0) != c.opens {
			t.Errorf("a link that is %s: %v, %v", name, plan.Problems, plan.Policy.Rules)
		}
	}
}

func TestTheAllowlistStartsWithWhatTheProjectNeeds(t *testing.T) {
	files := newTree("/usr/bin/npm", "/usr/bin/pip",
		"/home/u/.npmrc: registry=https://npm.corp.test/\n# registry=https://old.test\nproxy=http://proxy.test:8\n@a:registry=https://a.test:8443/x",
		"/home/u/proj/.npmrc: registry=https://planted.test", "/home/u/proj/.env: DB=postgres://me@localhost:5432/x\nPORT=3000\nREDIS_PORT=6379",
		"/home/u/proj/.git/config: [remote \"a\"]\nurl = git@forge.test:me/x.git\n[remote \"b\"]\nurl = http://localhost:2375/x\n[remote \"c\"]\nurl = ../x")
	req := request()
	req.Env = []string{"PATH=/usr/bin", "PIP_INDEX_URL=https://pip.corp.test/simple"}
	plan := Decide(req, able, files)
	if want := []string{"npm.corp.test:443", "a.test:8443", "pip.corp.test:443", "forge.test:22"}; !slices.Equal(plan.Policy.Network.Hosts, want) {
		t.Errorf("got %q", plan.Policy.Network.Hosts)
	}
	if notes := strings.Join(plan.Open, "\n"); !strings.Contains(notes, "allow --save --port 5432 --port 6379") {
		t.Errorf("notes: %s", notes)
	}
	req.Agent.Chosen.ClosesNetwork = true
	if hosts := Decide(req, able, files).Policy.Network.Hosts; len(hosts) > 0 {
		t.Errorf("the agent's own sandbox would have closed %q", hosts)
	}
}
