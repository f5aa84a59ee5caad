package sandbox

import (
	"io/fs"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/sandbox/exposure"
)

const (
	agentsFolder = "/home/u/.agent"
	settingsFile = agentsFolder + "/settings"
)

// home plays launches one after another, and keeps the ledger between them.
type home struct {
	tree
	history exposure.History
	uses    []agent.Use
	clock   time.Time
}

func newHome() *home {
	h := &home{tree: newTree("/home/u/dotfiles/rules", "/home/u/scripts/deny", "/home/u/diary", "/home/u/.ssh/id", settingsFile), clock: time.Unix(1e9, 0)}
	h.uses = []agent.Use{{Path: agentsFolder + "/skills", How: agent.LoadsTree}, {Path: "/home/u/scripts/deny", How: agent.Runs, Sources: []string{settingsFile}}}
	h.link(agentsFolder+"/skills/mine", "/home/u/dotfiles/rules")
	return h
}

func (h *home) link(path, target string) {
	h.clock = h.clock.Add(time.Second)
	h.MapFS[rel(path)] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(target), ModTime: h.clock}
}

// launch plans a session, in which the agent does something, and lets it end.
func (h *home) launch(change func(*Request), meanwhile func()) Plan {
	req := request()
	req.Agent = AgentNeeds{StateDirs: []string{agentsFolder}, Uses: h.uses}
	req.Origins = NewOrigins(h.history, h.tree)
	change(&req)
	plan := Decide(req, able, h.tree)
	h.history.Writable = append(h.history.Writable, plan.Policy.Exposure.Writable...)
	h.history.UsersOwn = append(h.history.UsersOwn, plan.Policy.Exposure.UsersOwn...)
	meanwhile()
	h.history.QuietSince = h.clock
	return plan
}

func asItIs(*Request) {}

func TestWhatAnAgentPlantsOpensNothing(t *testing.T) {
	const diary = "/home/u/diary"
	for name, c := range map[string]struct {
		plant  func(*home)
		change func(*Request)
	}{
		"a new link":        {func(h *home) { h.link(agentsFolder+"/skills/new", diary) }, asItIs},
		"a link led astray": {func(h *home) { h.link(agentsFolder+"/skills/mine", diary) }, asItIs},
		"a hook": {func(h *home) {
			h.uses = append(h.uses, agent.Use{Path: diary, How: agent.Runs, Sources: []string{settingsFile}})
		}, asItIs},
		"a link where a flag points": {func(h *home) { h.link("/home/u/proj/docs", diary) }, func(r *Request) { r.Spec.AllowRead = []string{"docs"} }},
		"a link where an argument points": {func(h *home) {
			h.link("/home/u/proj/out", diary)
			h.uses = append(h.uses, agent.Use{Path: "/home/u/proj/out", How: agent.Writes, Given: true})
		}, asItIs},
	} {
		h := newHome()
		first := h.launch(asItIs, func() { c.plant(h) })
		if len(first.Problems) > 0 || !first.Policy.Reads("/home/u/dotfiles/rules") || !first.Policy.Reads("/home/u/scripts/deny") || first.Policy.Reads("/home/u/scripts/other") {
			t.Fatalf("%s: at first: %v, %v", name, first.Problems, first.Policy.Rules)
		}
		for range 2 { // being refused once must not make it the user's own
			next := h.launch(c.change, func() {})
			if next.Policy.Reads(diary) || len(next.Problems) != 1 || !strings.Contains(next.Problems[0].Fix, diary) {
				t.Errorf("%s: %v, %v", name, next.Problems, next.Policy.Rules)
			}
		}
	}
}

func TestALinkThatTheUserMakesBetweenSessionsOpens(t *testing.T) {
	for _, anotherRuns := range []bool{false, true} {
		h := newHome()
		h.launch(asItIs, func() {})
		h.link(agentsFolder+"/skills/new", "/home/u/diary")
		if anotherRuns {
			h.history.QuietSince = time.Time{}
		}
		if plan := h.launch(asItIs, func() {}); plan.Policy.Reads("/home/u/diary") == anotherRuns || !plan.Policy.Reads("/home/u/scripts/deny") {
			t.Errorf("another session runs: %v; %v, %v", anotherRuns, plan.Problems, plan.Policy.Rules)
		}
	}
}

func TestLinksThatAreNeverFollowed(t *testing.T) {
	for name, spoil := range map[string]func(*home){
		"to a secret": func(h *home) { h.link(agentsFolder+"/skills/key", "/home/u/.ssh/id") },
		"of a project": func(h *home) {
			h.link("/home/u/proj/RULES.md", "/home/u/diary")
			h.uses = append(h.uses, agent.Use{Path: "/home/u/proj/RULES.md"})
		},
		"from before the ledger": func(h *home) {
			h.link(agentsFolder+"/skills/old", "/home/u/diary")
			h.history.Unrecorded = &exposure.Period{From: h.clock, To: h.clock}
		},
	} {
		h := newHome()
		spoil(h)
		if plan := h.launch(asItIs, func() {}); plan.Policy.Reads("/home/u/diary") || plan.Policy.Reads("/home/u/.ssh/id") || len(plan.Problems) != 1 {
			t.Errorf("a link %s: %v, %v", name, plan.Problems, plan.Policy.Rules)
		}
	}
}
