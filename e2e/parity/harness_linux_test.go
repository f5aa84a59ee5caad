// Package parity holds agentrun to its first rule: what works bare works under
// agentrun, and any difference is said aloud.
//
// A scenario is played twice, in two lived-in homes, as an ordinary user: with
// the bare agent, and under agentrun. What the user and the model get is compared
// line by line. A line that differs fails the test, unless the scenario lists it
// as intended and agentrun told the user of it.
package parity

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestMain(m *testing.M) { testbed.Main(m) }

var (
	claudes = []testbed.Agent{testbed.Claude, testbed.OldClaude}
	codexes = []testbed.Agent{testbed.Codex, testbed.OldCodex}
	// noAgent is for a scenario about `agentrun run`.
	noAgent = []testbed.Agent{testbed.None}
)

// scenario is something that a user does.
type scenario struct {
	// sandboxesOldAgents has the older of its agents play in the sandbox too.
	sandboxesOldAgents bool
	agents             []testbed.Agent
	// play does it in one world. It also checks that the thing worked, since two
	// failures would compare equal.
	play     func(w *world)
	intended []difference
	// places are where it is played; when nil, only unconfined.
	places []place
}

// difference is one that agentrun means to make.
type difference struct {
	agent string // the only agent that shows it; "" for all
	// lines is a regular expression for the lines of a facet that only one side has.
	// With neither, nothing differs but that agentrun has something to say.
	facet, lines string
	// Either agentrun says told to the user during the scenario, or, for what
	// changes nothing that the user does, `agentrun preflight` says inPreflight.
	told, inPreflight string
	// standing is set for one that any scenario may show, and none must.
	standing bool
}

var standing = []difference{
	{agent: "codex", facet: "stderr", lines: `^hook: \w+( Completed| Blocked)?$`, inPreflight: "codex shows agentrun's hook", standing: true},
	{agent: "claude", facet: "context", lines: `^- claude: Catch-all`, inPreflight: "agent view is off", standing: true},
}

// world is one side of a comparison.
type world struct {
	*testbed.Bed
	t          *testing.T
	supervised bool
	place      place
	user       string
	// options are agentrun's; the bare side ignores them.
	options []string
	script  atomic.Pointer[func(model.Request) model.Reply]
	// facets is what the user and the model got, and voice what agentrun said.
	facets map[string]string
	voice  string
}

func newWorld(t *testing.T, agent testbed.Agent, supervised bool) *world {
	t.Helper()
	w := &world{t: t, supervised: supervised, facets: map[string]string{}}
	w.cue()
	w.Bed = testbed.NewLivedIn(t, agent, func(r model.Request) model.Reply { return (*w.script.Load())(r) })
	w.Link("agentrun", testbed.Agentrun(t))
	w.user = w.Getenv("USER")
	return w
}

// compare plays s on each of its agents and in each of its places, bare and supervised.
func compare(t *testing.T, s scenario) {
	t.Parallel()
	if s.places == nil {
		s.places = []place{unconfined}
	}
	for _, at := range s.places {
		t.Run(string(at), func(t *testing.T) {
			t.Parallel()
			testbed.Each(t, at.agentsOf(s), func(t *testing.T, agent testbed.Agent) { compareAt(t, s, agent, at) })
		})
	}
}

func compareAt(t *testing.T, s scenario, agent testbed.Agent, at place) {
	var sides []*world
	for _, supervised := range []bool{false, true} {
		w := newWorld(t, agent, supervised)
		w.moveTo(at)
		s.play(w)
		if t.Failed() {
			t.Fatalf("the scenario failed %s; agentrun said:\n%s", w.side(), w.voice)
		}
		sides = append(sides, w)
	}
	intended := slices.DeleteFunc(slices.Concat(s.intended, standing, at.standing()), func(d difference) bool { return d.agent != "" && d.agent != agent.Name })
	for _, complaint := range judge(sides[0].facets, sides[1].facets, intended, sides[1].voice, sync.OnceValue(sides[1].preflight)) {
		t.Error(complaint)
	}
}

// judge returns all that is wrong with a pair of runs. voice is what agentrun
// said in its run, and preflight returns what `agentrun preflight` says.
func judge(bare, supervised map[string]string, intended []difference, voice string, preflight func() string) (complaints []string) {
	met := map[difference]bool{}
	both := maps.Clone(bare)
	maps.Copy(both, supervised)
	for _, facet := range slices.Sorted(maps.Keys(both)) {
		for _, change := range changedLines(bare[facet], supervised[facet]) {
			at := slices.IndexFunc(intended, func(d difference) bool {
				return d.facet == facet && regexp.MustCompile(d.lines).MatchString(change.line)
			})
			if at < 0 {
				complaints = append(complaints, fmt.Sprintf("%s, %s: %.600s", facet, change.side, change.line))
				continue
			}
			met[intended[at]] = true
		}
	}
	for _, d := range intended {
		if d.standing && !met[d] {
			continue
		}
		said := d.told != "" && strings.Contains(voice, d.told)
		said = said || (d.inPreflight != "" && strings.Contains(preflight(), d.inPreflight))
		switch {
		case !met[d] && d.facet != "":
			complaints = append(complaints, fmt.Sprintf("the intended difference %q in %s did not occur", d.lines, d.facet))
		case !said:
			complaints = append(complaints, fmt.Sprintf("the user was not told %q of the difference %q; agentrun said:\n%s", d.told+d.inPreflight, d.lines, voice))
		}
	}
	if voice != "" && !slices.ContainsFunc(intended, func(d difference) bool { return d.told != "" }) {
		complaints = append(complaints, "nothing differs that the user must know of, but agentrun said:\n"+voice)
	}
	return complaints
}

// change is a line that one side has more often than the other.
type change struct{ side, line string }

// changedLines ignores the order of lines, which the agents' own parallel work varies.
func changedLines(bare, supervised string) (changes []change) {
	surplus := map[string]int{}
	for line := range strings.Lines(bare) {
		surplus[strings.TrimSpace(line)]--
	}
	for line := range strings.Lines(supervised) {
		surplus[strings.TrimSpace(line)]++
	}
	delete(surplus, "")
	for _, line := range slices.Sorted(maps.Keys(surplus)) {
		if surplus[line] < 0 {
			changes = append(changes, change{"only bare", line})
		} else if surplus[line] > 0 {
			changes = append(changes, change{"only under agentrun", line})
		}
	}
	return changes
}

func (w *world) side() string {
	if w.supervised {
		return "under agentrun"
	}
	return "bare"
}

// cue gives the model its script for the sessions that start from now on.
func (w *world) cue(steps ...model.Step) {
	script := model.Steps(steps...)
	w.script.Store(&script)
}

// command returns an agent's command line as this side runs it.
func (w *world) command(argv ...string) []string {
	if !w.supervised {
		return argv
	}
	return slices.Concat([]string{"agentrun"}, w.place.options(), w.options, argv)
}

// program is command for a program that is no agent.
func (w *world) program(argv ...string) []string {
	if !w.supervised {
		return argv
	}
	return w.command(append([]string{"run", "--"}, argv...)...)
}

func (w *world) preflight() string {
	argv := w.Headless("go")
	if w.Agent == testbed.None {
		argv = []string{"run", "--", "true"}
	}
	result := w.launch(w.command(append([]string{"preflight"}, argv...)...)...).Wait()
	return result.Stdout + result.Stderr
}

// turn runs one headless turn, in which the model plays steps, and observes all of it.
func (w *world) turn(steps ...model.Step) testbed.Result {
	w.t.Helper()
	w.cue(steps...)
	return w.finish(w.startTurn())
}

// startTurn starts a headless turn with these flags of the agent's.
func (w *world) startTurn(flags ...string) *testbed.Process {
	return w.launch(w.command(w.Headless("go", flags...)...)...)
}

// pause returns a step that waits for the test, a function that waits for the
// model to get there, and one that lets it go on with reply.
func (w *world) pause(reply model.Reply) (step model.Step, await, resume func()) {
	var reached atomic.Bool
	resumed := make(chan struct{})
	resume = sync.OnceFunc(func() { close(resumed) })
	w.t.Cleanup(resume)
	step = model.Func(func(model.Request) model.Reply {
		reached.Store(true)
		<-resumed
		return reply
	})
	return step, func() { testbed.Eventually(w.t, "the agent to reach the model", reached.Load) }, resume
}

// pidIn waits for a process to write its pid to a file, and returns its identity.
func (w *world) pidIn(name string) proc.ID {
	w.t.Helper()
	testbed.Eventually(w.t, "a pid in "+name, func() bool { return w.Exists(name) && strings.HasSuffix(w.Read(name), "\n") })
	pid, _ := strconv.Atoi(strings.TrimSpace(w.Read(name)))
	st, ok := proc.Read(pid)
	if !ok {
		w.t.Fatalf("%s: the process in %s has ended; agentrun said:\n%s", w.side(), name, w.voice)
	}
	return st.ID
}

// finish waits for a headless turn, which must succeed, and observes all of it.
func (w *world) finish(session *testbed.Process) testbed.Result {
	w.t.Helper()
	result := session.Wait()
	w.observeResult(result)
	if result.Code != 0 {
		w.t.Fatalf("%s: %v", w.side(), result)
	}
	w.observeModel()
	w.observeFiles()
	return result
}

// shell returns a step for each command.
func shell(commands ...string) (steps []model.Step) {
	for _, command := range commands {
		steps = append(steps, model.Shell(command))
	}
	return steps
}

// toolResult returns what the model was told of its i-th call in the latest session.
func (w *world) toolResult(i int) string { return w.Model.Last().Result(i) }

// want checks that text has each of wanted.
func (w *world) want(text string, wanted ...string) {
	w.t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			w.t.Errorf("%s: %q is missing from:\n%.3000s", w.side(), want, text)
		}
	}
}
