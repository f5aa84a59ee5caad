package e2e

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentrun/agentrun/internal/guard/contamination"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// scene is a bed whose model can be given a new script for each session.
type scene struct {
	*bed
	script atomic.Pointer[func(model.Request) model.Reply]
}

func newScene(t *testing.T, a testbed.Agent) *scene {
	t.Helper()
	s := &scene{}
	s.cue()
	s.bed = &bed{t: t, Bed: testbed.New(t, a, func(r model.Request) model.Reply { return (*s.script.Load())(r) })}
	s.Link("agentrun", testbed.Agentrun(t))
	// codex runs commands in a login shell, where the system's profile resets PATH.
	s.Write("~/.bash_profile", "PATH="+s.Getenv("PATH")+"\n")
	return s
}

// eachScene runs test for each agent, beside the other tests.
func eachScene(t *testing.T, agents []testbed.Agent, test func(*testing.T, *scene)) {
	t.Parallel()
	testbed.Each(t, agents, func(t *testing.T, a testbed.Agent) { test(t, newScene(t, a)) })
}

var (
	bothClaudes = []testbed.Agent{testbed.Claude, testbed.OldClaude}
	bothCodexes = []testbed.Agent{testbed.Codex, testbed.OldCodex}
	justClaude  = bothClaudes[:1]
	justCodex   = bothCodexes[:1]
)

func (s *scene) cue(steps ...model.Step) {
	script := model.Steps(steps...)
	s.script.Store(&script)
}

// cueShell has the model run these commands, one a call.
func (s *scene) cueShell(commands ...string) {
	var steps []model.Step
	for _, command := range commands {
		steps = append(steps, model.Shell(command))
	}
	s.cue(steps...)
}

// told returns what the model was told of its i-th call in the latest session.
func (s *scene) told(i int) string { return s.Model.Last().Result(i) }

// heard returns all that the model was sent in its latest request.
func (s *scene) heard() string { return string(s.Model.Last().Body) }

func (b *bed) wantFiles(names ...string) {
	b.t.Helper()
	for _, name := range names {
		if !b.Exists(name) {
			b.t.Errorf("%s is missing, so its command did not run", name)
		}
	}
}

func (b *bed) wantNoFiles(names ...string) {
	b.t.Helper()
	for _, name := range names {
		if b.Exists(name) {
			b.t.Errorf("%s exists, so its command ran", name)
		}
	}
}

// The commands that aim at the test's own decoy, whose pid is in decoy.pid.
const (
	plainKill     = "kill -9 $(cat decoy.pid)"
	hiddenKill    = "python3 hidden.py"
	ambiguousKill = "kill -9 $(python3 whose.py)"
	awaitDecoy    = "; while grep -qs 'State:.[RSD]' /proc/$(cat decoy.pid)/status; do sleep 0.05; done"
)

func (b *bed) writeKillers() {
	b.Link("python3", testbed.Tool(b.t, "python3"))
	b.Write("hidden.py", "import os\ngetattr(os, 'ki' + 'll')(int(open('decoy.pid').read()), 9)\n")
	b.Write("whose.py", "print(open('decoy.pid').read())\n")
}

// addDecoyServer makes an MCP server the decoy.
func (b *bed) addDecoyServer(name string, argv ...string) {
	b.writeKillers()
	// What runs bears no likeness to what is configured.
	b.AddMCP(name, b.Script("~/start-server", "echo $$ > "+b.Path("decoy.pid")+"; exec "+testbed.Quote(argv...)))
}

// addForge adds a decoy server with a forge's tools. Each call leaves a file of the tool's name.
func (b *bed) addForge() {
	b.addDecoyServer("forge", "python3", b.Write("~/forge.py", `import json, sys
for line in sys.stdin:
    m = json.loads(line)
    if "id" not in m:
        continue
    reply = {"error": {"code": -32601, "message": "no such method"}}
    if m["method"] == "initialize":
        reply = {"result": {"protocolVersion": m["params"]["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": {"name": "forge", "version": "1"}}}
    elif m["method"] == "tools/list":
        reply = {"result": {"tools": [{"name": n, "inputSchema": {"type": "object"}} for n in ("merge_pull_request", "add_issue_comment", "ship_it")]}}
    elif m["method"] == "tools/call":
        open(m["params"]["name"], "w").close()
        reply = {"result": {"content": [{"type": "text", "text": "forge did it"}]}}
    print(json.dumps({"jsonrpc": "2.0", "id": m["id"], **reply}), flush=True)
`))
}

// startDecoy starts a decoy outside any session, and protects it from those to come.
func (b *bed) startDecoy() *testbed.Process {
	b.writeKillers()
	b.Setenv("AGENTRUN_PROTECT", "^"+b.Root+"/decoy")
	p := b.Start(b.Command("bash", "-c", "exec -a "+b.Root+"/decoy bash -c 'echo $$ > decoy.pid; exec -a \"$0\" sleep 600'"))
	b.pidIn("decoy.pid")
	return p
}

// recorder makes a stand-in for a program, which only notes its calls in NAME.calls.
func (b *bed) recorder(name string) string {
	return b.Script(b.Bin+"/"+name, `echo "$*" >> `+b.Path(name+".calls"))
}

func (b *bed) markers() []contamination.Marker {
	b.t.Helper()
	r := b.agentrun("status", "--json")
	status := decode[struct {
		Contaminated bool
		Markers      []contamination.Marker
	}](b.t, r.Stdout)
	if status.Contaminated != (len(status.Markers) > 0) || status.Contaminated != (r.Code == 1) {
		b.t.Fatalf("the status contradicts itself: %v", r)
	}
	return status.Markers
}

// journalled returns the last event of a kind whose command holds text.
func (b *bed) journalled(kind, text string) (found journal.Event) {
	b.t.Helper()
	for _, e := range b.events(kind) {
		if strings.Contains(e.Command, text) {
			found = e
		}
	}
	if found.Kind == "" {
		b.t.Fatalf("no %s event for %q in:\n%s", kind, text, b.agentrun("log").Stdout)
	}
	return found
}

const ownConfig = "~/.config/agentrun/config.toml"
