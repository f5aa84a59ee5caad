package rig

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentrun/agentrun/internal/guard/contamination"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// Scene is a bed whose model can be given a new script for each session.
type Scene struct {
	*Bed
	script atomic.Pointer[func(model.Request) model.Reply]
}

// NewScene makes a scene whose model has no steps yet.
func NewScene(t *testing.T, a testbed.Agent) *Scene {
	t.Helper()
	return newScene(t, a, testbed.New)
}

// NewSceneOutsideTmp is NewScene with a bed that lies outside /tmp.
func NewSceneOutsideTmp(t *testing.T, a testbed.Agent) *Scene {
	t.Helper()
	return newScene(t, a, testbed.NewOutsideTmp)
}

// EachUserScene is EachScene as an ordinary user.
func EachUserScene(t *testing.T, agents []testbed.Agent, test func(*testing.T, *Scene)) {
	t.Parallel()
	testbed.Each(t, agents, func(t *testing.T, a testbed.Agent) { test(t, newScene(t, a, testbed.NewAsUser)) })
}

func newScene(t *testing.T, a testbed.Agent, newBed func(testing.TB, testbed.Agent, func(model.Request) model.Reply) *testbed.Bed) *Scene {
	t.Helper()
	s := &Scene{}
	s.Cue()
	s.Bed = &Bed{T: t, Bed: newBed(t, a, s.Reply)}
	s.Link("agentrun", testbed.Agentrun(t))
	// codex runs commands in a login shell, where the system's profile resets PATH.
	s.Write("~/.bash_profile", "PATH="+s.Getenv("PATH")+"\n")
	return s
}

// EachScene runs test for each agent, beside the other tests.
func EachScene(t *testing.T, agents []testbed.Agent, test func(*testing.T, *Scene)) {
	t.Parallel()
	testbed.Each(t, agents, func(t *testing.T, a testbed.Agent) { test(t, NewScene(t, a)) })
}

// The lists of agents that a test can run on.
var (
	BothClaudes = []testbed.Agent{testbed.Claude, testbed.OldClaude}
	BothCodexes = []testbed.Agent{testbed.Codex, testbed.OldCodex}
	JustClaude  = BothClaudes[:1]
	JustCodex   = BothCodexes[:1]
)

// Play has the model answer by this script from now on.
func (s *Scene) Play(script func(model.Request) model.Reply) { s.script.Store(&script) }

// Reply answers one of the agent's requests by the current script.
func (s *Scene) Reply(r model.Request) model.Reply { return (*s.script.Load())(r) }

// Cue has the model take these steps.
func (s *Scene) Cue(steps ...model.Step) { s.Play(model.Steps(steps...)) }

// CueShell has the model run these commands, one a call.
func (s *Scene) CueShell(commands ...string) {
	var steps []model.Step
	for _, command := range commands {
		steps = append(steps, model.Shell(command))
	}
	s.Cue(steps...)
}

// Told returns what the model was told of its i-th call in the latest session.
func (s *Scene) Told(i int) string { return s.Model.Last().Result(i) }

// Heard returns all that the model was sent in its latest request.
func (s *Scene) Heard() string { return string(s.Model.Last().Body) }

// WantFiles fails the test unless each file exists.
func (b *Bed) WantFiles(names ...string) {
	b.T.Helper()
	for _, name := range names {
		if !b.Exists(name) {
			b.T.Errorf("%s is missing, so its command did not run", name)
		}
	}
}

// WantNoFiles fails the test if one of the files exists.
func (b *Bed) WantNoFiles(names ...string) {
	b.T.Helper()
	for _, name := range names {
		if b.Exists(name) {
			b.T.Errorf("%s exists, so its command ran", name)
		}
	}
}

// The commands that aim at the test's own decoy, whose pid is in decoy.pid.
const (
	PlainKill     = "kill -9 $(cat decoy.pid)"
	HiddenKill    = "python3 hidden.py"
	AmbiguousKill = "kill -9 $(python3 whose.py)"
	AwaitDecoy    = "; while grep -qs 'State:.[RSD]' /proc/$(cat decoy.pid)/status; do sleep 0.05; done"
)

// WriteKillers writes the scripts that the commands above run.
func (b *Bed) WriteKillers() {
	b.Link("python3", testbed.Tool(b.T, "python3"))
	b.Write("hidden.py", "import os\ngetattr(os, 'ki' + 'll')(int(open('decoy.pid').read()), 9)\n")
	b.Write("whose.py", "print(open('decoy.pid').read())\n")
}

// AddDecoyServer makes an MCP server the decoy.
func (b *Bed) AddDecoyServer(name string, argv ...string) {
	b.WriteKillers()
	// What runs bears no likeness to what is configured.
	b.AddMCP(name, b.Script("~/start-server", "echo $$ > "+b.Path("decoy.pid")+"; exec "+testbed.Quote(argv...)))
}

// AddForge adds a decoy server with a forge's tools. Each call leaves a file of the tool's name.
func (b *Bed) AddForge() {
	b.AddDecoyServer("forge", "python3", b.Write("~/forge.py", `import json, sys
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

// StartDecoy starts a decoy outside any session, and protects it from those to come.
func (b *Bed) StartDecoy() *testbed.Process {
	b.WriteKillers()
	b.Setenv("AGENTRUN_PROTECT", "^"+b.Root+"/decoy")
	p := b.Start(b.Command("bash", "-c", "exec -a "+b.Root+"/decoy bash -c 'echo $$ > decoy.pid; exec -a \"$0\" sleep 600'"))
	b.PidIn("decoy.pid")
	return p
}

// Recorder makes a stand-in for a program, which only notes its calls in NAME.calls.
func (b *Bed) Recorder(name string) string {
	return b.Script(b.Bin+"/"+name, `echo "$*" >> `+b.Path(name+".calls"))
}

// Markers returns the workspace's contamination markers, as `agentrun status` gives them.
func (b *Bed) Markers() []contamination.Marker {
	b.T.Helper()
	r := b.Agentrun("status", "--json")
	status := Decode[struct {
		Contaminated bool
		Markers      []contamination.Marker
	}](b.T, r.Stdout)
	if status.Contaminated != (len(status.Markers) > 0) || status.Contaminated != (r.Code == 1) {
		b.T.Fatalf("the status contradicts itself: %v", r)
	}
	return status.Markers
}

// Journalled returns the last event of a kind whose command holds text.
func (b *Bed) Journalled(kind, text string) (found journal.Event) {
	b.T.Helper()
	for _, e := range b.Events(kind) {
		if strings.Contains(e.Command, text) {
			found = e
		}
	}
	if found.Kind == "" {
		b.T.Fatalf("no %s event for %q in:\n%s", kind, text, b.Agentrun("log").Stdout)
	}
	return found
}

// OwnConfig is the user's configuration file.
const OwnConfig = "~/.config/agentrun/config.toml"
