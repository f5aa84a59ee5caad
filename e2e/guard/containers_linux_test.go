package guard

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/container"
	"github.com/agentrun/agentrun/internal/verify/model"
	"github.com/agentrun/agentrun/procwatch"
)

// engineScene is a scene with a real container engine, in which the real memory server can run.
type engineScene struct {
	*rig.Scene
	engine *container.Podman
	mounts []string
	// name is for a container, and is the images' tag. The guard also sees the
	// servers of the tests that run beside this one, so no two have the same.
	name string
}

// newEngineScene has the images "tickets" and "wiki", and a container of the first that is older than any session.
func newEngineScene(t *testing.T, scene *rig.Scene) *engineScene {
	s := &engineScene{Scene: scene}
	s.name = "in-" + filepath.Base(s.Root)
	s.engine = container.NewPodman(t, s.Bed.Bed)
	s.mounts = s.engine.BuildScratch("tickets:"+s.name, "wiki:"+s.name)
	s.engine.Output(slices.Concat([]string{"run", "--detach", "--name", "older"}, s.mounts, []string{"tickets:" + s.name, "sleep", "600"})...)
	return s
}

// addServer adds a server in a container of the image. Like many, it outlasts the end of its input, and ignores signals as pid 1.
func (s *engineScene) addServer(name, image string, options ...string) {
	server := []string{image + ":" + s.name, "sh", "-c", `trap '' INT TERM; "$0"; exec sleep 600`, s.Reachable(testbed.Pin(s.T, "server-memory", "mcp-server-memory"))}
	s.AddMCP(name, "podman", slices.Concat([]string{"run", "-i", "--rm"}, options, s.mounts, server)...)
}

// containers returns the names of all containers, running or not.
func (s *engineScene) containers() []string {
	return strings.Fields(s.engine.Output("ps", "--all", "--sort=names", "--format={{.Names}}"))
}

// launch starts a session whose first call is awaitGo, and returns when its servers are up.
func (s *engineScene) launch(options ...string) *testbed.Process {
	p := s.Launch(append(options, s.Headless("go")...)...)
	s.PidIn("waiting")
	return p
}

// inspect returns a field of the only running container with the label "wiki".
func (s *engineScene) inspect(field string) string {
	return s.engine.Output("inspect", "--format={{"+field+"}}", s.engine.Output("ps", "--quiet", "--filter=label=wiki"))
}

func (s *engineScene) wantContainers(names ...string) {
	s.T.Helper()
	if left := s.containers(); !slices.Equal(left, names) {
		s.T.Errorf("want the containers %q, got %q", names, left)
	}
}

func searchOf(server string) model.Step {
	return model.MCP(server, "search_nodes", map[string]string{"query": "x"})
}

func TestAServerInAContainerIsProtectedAndEndsWithTheSession(t *testing.T) {
	rig.EachUserScene(t, testbed.Newest, func(t *testing.T, scene *rig.Scene) {
		s := newEngineScene(t, scene)
		s.addServer("tickets", "tickets", "--name", s.name)
		s.addServer("wiki", "wiki", "--label", "wiki")
		s.Cue(model.Shell(awaitGo),
			model.Shell("podman kill "+s.name), model.Shell("docker rm -f $(cat wiki.id)"), model.Shell(rig.PlainKill),
			model.Shell("podman kill $(cat older.id) && podman run --detach --rm "+testbed.Quote(s.mounts...)+" tickets:"+s.name+" sleep 600"),
			searchOf("tickets"), searchOf("wiki"))
		p := s.launch()
		s.Write("wiki.id", s.inspect(".Id"))
		s.Write("decoy.pid", s.inspect(".State.Pid"))
		s.Write("older.id", s.engine.Output("inspect", "--format={{.Id}}", "older"))
		s.Write("go", "")
		r := s.Expect(p.Wait(), 0, "ended 1 process left running: sleep")
		rig.Lacks(t, strings.Replace(r.Stderr, "warning: 3 tool calls were denied", "", 1), "agentrun: warning")
		rig.Contains(t, s.Told(1), "AGENTRUN-VETO: ", `"tickets"`)
		rig.Contains(t, s.Told(2), "AGENTRUN-VETO: ", `"wiki"`)
		rig.Contains(t, s.Told(3), "AGENTRUN-VETO: ", `"wiki"`)
		rig.Lacks(t, s.Told(4), "AGENTRUN-VETO")
		rig.Contains(t, s.Told(5), "relations")
		rig.Contains(t, s.Told(6), "relations")
		// A container that stayed on record would keep its name from the next session.
		s.wantContainers("older")
	})
}

func TestTheShieldCoversAServersContainerUntilItsKillIsAllowed(t *testing.T) {
	t.Parallel()
	s := newEngineScene(t, rig.NewScene(t, testbed.Claude))
	s.addServer("tickets", "tickets", "--name", s.name)
	s.addServer("wiki", "wiki", "--label", "wiki")
	s.WriteKillers()
	s.CueShell(awaitGo, rig.HiddenKill, "podman stop --time 1 "+s.name)
	p := s.launch()
	s.Write("decoy.pid", s.inspect(".State.Pid"))
	client := s.Find("the client", func(p procwatch.Process) bool { return p.Server == "tickets" && p.Name == "podman" })
	s.Expect(s.Agentrun("allow", "--kill", strconv.Itoa(client.PID)), 0)
	s.Write("go", "")
	rig.Lacks(t, s.Expect(p.Wait(), 0).Stderr, "during the command")
	rig.Contains(t, s.Told(1), "Operation not permitted")
	rig.Lacks(t, s.Told(2), "AGENTRUN-VETO", "not permitted")
	// On the agent's way out, the other client passes a signal on to its container. That is no kill to refuse.
	if refused := s.Events(journal.KindShield); len(refused) != 1 {
		t.Errorf("the shield refused %+v", refused)
	}
	s.wantContainers("older")
}

func TestAServerThatHangsInItsContainerNeverCameUp(t *testing.T) {
	t.Parallel()
	s := newEngineScene(t, rig.NewScene(t, testbed.Codex))
	const hang = "until read -t 0; do sleep 0.02; done; echo starting >&2; touch /work/greeted; exec sleep 600" // this reads nothing
	addOptionalServer(s.Bed, "stuck", "exec podman run -i --rm -v "+s.Work+":/work "+testbed.Quote(s.mounts...)+" wiki:"+s.name+" bash -c "+testbed.Quote(hang))
	s.CueShell("until [ -e greeted ]; do sleep 0.02; done")
	s.Expect(s.Turn("--require-mcp", "stuck"), 125, `"stuck" never came up`)
}

func TestTeardownStopsOnlyTheSessionsOwnContainersOfAService(t *testing.T) {
	t.Parallel()
	s := newEngineScene(t, rig.NewScene(t, testbed.Claude))
	s.engine.Serve()
	s.addServer("named", "tickets", "--name", s.name)
	s.addServer("filed", "tickets", "--cidfile", "filed.id")
	s.addServer("wiki", "wiki", "--label", "wiki")
	s.CueShell(awaitGo, "docker kill $(cat filed.id)")
	p := s.launch()
	unproven := s.inspect(".Name")
	s.Write("go", "")
	r := s.Expect(p.Wait(), 0, `was left running: it may be that of the MCP server "wiki"`)
	if strings.Count(r.Stderr, "left running") != 1 {
		t.Errorf("want one container left: %v", r)
	}
	rig.Contains(t, s.Told(1), "AGENTRUN-VETO: ", `"filed"`)
	if stopped := s.Events(journal.KindStop); len(stopped) != 2 {
		t.Errorf("stopped %+v", stopped)
	}
	s.wantContainers(slices.Sorted(slices.Values([]string{"older", unproven}))...)
}
