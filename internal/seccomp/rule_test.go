package seccomp

import (
	"slices"
	"testing"
)

const (
	initPID = 1 + iota
	terminal
	monitor
	wrapper // node, in front of the agent; leads the agent's group
	agent
	daemon // in the agent's group
	daemonChild
	browser       // started by daemon, leads a group
	browserOrphan // in browser's group, adopted by the monitor
	shell
	job
	neighbour // another session's agent
	stranger
)

func testWorld() world {
	parent := map[int]int{
		terminal: initPID, monitor: terminal, wrapper: monitor, agent: wrapper, daemon: agent, daemonChild: daemon,
		browser: daemon, browserOrphan: monitor, shell: agent, job: shell, neighbour: terminal, stranger: initPID,
	}
	return world{
		monitor: monitor,
		ancestors: func(pid int) (line []int) {
			for pid = parent[pid]; pid != 0; pid = parent[pid] {
				line = append(line, pid)
			}
			return line
		},
		protected: func(pid int) bool { return pid != shell && pid != job && pid != stranger },
		agent:     func(pid int) bool { return pid == wrapper || pid == agent || pid == neighbour },
	}
}

func TestRule(t *testing.T) {
	one := func(sender, target int) sending { return sending{sender: sender, targets: []int{target}} }
	group := func(sender, own int, members ...int) sending {
		return sending{sender: sender, senderGroup: own, reach: oneGroup, group: members[0], targets: members}
	}
	for _, c := range []struct {
		name    string
		s       sending
		noAgent bool
		want    []int
	}{
		{name: "job at a daemon", s: one(job, daemon), want: []int{daemon}},
		{name: "job at its agent", s: one(job, agent), want: []int{agent}},
		{name: "job at an orphaned daemon", s: one(job, browserOrphan), want: []int{browserOrphan}},
		{name: "job at a stranger", s: one(job, stranger)},
		{name: "job at its shell", s: one(job, shell)},
		{name: "daemon at itself", s: one(daemon, daemon)},
		{name: "daemon at its child", s: one(daemon, daemonChild)},
		{name: "daemon at its agent", s: one(daemon, agent), want: []int{agent}},
		{name: "agent at a daemon's child", s: one(agent, daemonChild)},
		{name: "agent at an orphaned daemon", s: one(agent, browserOrphan)},
		{name: "agent at its wrapper", s: one(agent, wrapper), want: []int{wrapper}},
		{name: "agent at the monitor", s: one(agent, monitor), want: []int{monitor}},
		{name: "agent at a neighbour", s: one(agent, neighbour), want: []int{neighbour}},
		{name: "monitor at anything", s: one(monitor, terminal)},
		{name: "agent at its own group", s: group(agent, wrapper, wrapper, agent, daemon)},
		{name: "the same when agents are not told apart", s: group(agent, wrapper, wrapper, agent, daemon), noAgent: true},
		{name: "daemon at the group it shares", s: group(daemon, wrapper, wrapper, agent, daemon, daemonChild), want: []int{wrapper, agent}},
		{name: "job at the group it shares", s: group(job, wrapper, wrapper, job), noAgent: true, want: []int{wrapper}},
		{name: "job at the agent's group", s: group(job, shell, wrapper, agent), want: []int{wrapper, agent}},
		{name: "job at its own group", s: group(job, shell, shell, job)},
		{name: "daemon at a group it started", s: group(daemon, wrapper, browser, browserOrphan)},
		{name: "job at everyone", s: sending{sender: job, reach: everyone, targets: []int{terminal, daemon, job, stranger}}, want: []int{terminal, daemon}},
		{name: "agent at everyone", s: sending{sender: agent, reach: everyone, targets: []int{monitor, daemon, stranger}}, want: []int{monitor}},
	} {
		w := testWorld()
		if c.noAgent {
			w.agent = nil
		}
		if got := w.forbidden(c.s); !slices.Equal(got, c.want) {
			t.Errorf("%s: forbidden %v, want %v", c.name, got, c.want)
		}
	}
}
