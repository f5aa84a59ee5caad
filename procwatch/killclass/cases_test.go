package killclass_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

func cases(t testing.TB, path string) (examples []example) {
	t.Helper()
	var current example
	for line := range strings.Lines(read(t, path)) {
		line = strings.TrimSuffix(line, "\n")
		if heading, ok := strings.CutPrefix(line, "== "); ok {
			verdict, class, _ := strings.Cut(heading, " ")
			current = example{Verdict: killclass.Verdict(verdict), Class: class}
		} else if line != "" && line[0] != '#' {
			current.Command = strings.ReplaceAll(line, "⏎", "\n")
			examples = append(examples, current)
		}
	}
	return examples
}

func shop(t testing.TB) (killclass.Input, []example) {
	t.Helper()
	return world(t, "testdata/processes.json", map[string]string{
		"/home/kim/shop/run/bridge.pid": "71020\n",
		"/home/kim/shop/run/web.pid":    "1300\n",
		"/home/kim/shop/reset.sh":       "pkill chrome\n",
		"/home/kim/shop/tool.py":        "#!/usr/bin/env python3\nkill = 71010\n'''\nkill 71010\n'''\n",
		"/home/kim/shop/ctl.sh": `#!/usr/bin/env bash
set -euo pipefail
cd "$(dirname "$0")"
stop() { kill "$(cat run/bridge.pid)"; }
[ $# -gt 0 ] || { echo usage; exit 2; }
action=${1:-status}
case "$action" in
start | status) echo "$action" ;;
restart) "$0" stop; "$0" start ;;
*) stop ;;
esac
`,
		"/home/kim/shop/flags.sh": `#!/bin/sh
hard=0
while [ $# -gt 0 ]; do
	case $1 in --hard) hard=1 ;; esac
	shift
done
if [ "$hard" = 1 ]; then pkill chrome; fi
`,
	}), cases(t, "testdata/cases.txt")
}

func TestLookalikeServices(t *testing.T) {
	check(t, world(t, "testdata/services.json", nil), cases(t, "testdata/services.txt"))
}

func TestVariantsOfTheCorpus(t *testing.T) {
	in, _ := corpus(t)
	check(t, in, cases(t, "testdata/variants.txt"))
}

func TestAnotherTable(t *testing.T) {
	in, examples := shop(t)
	check(t, in, examples)
}

func TestReasons(t *testing.T) {
	in, _ := shop(t)
	for command, want := range map[string]string{
		"pkill node": "`pkill node` would also end the MCP server \"browser\" (pid 71010).\n" +
			"The only match that this session started is pid 1201 (next): run `kill 1201`.\n" +
			"To recover an MCP server, ask the user to reconnect it (/mcp); do not kill it.",
		"lsof -ti:3000 | xargs kill": "add `-sTCP:LISTEN`",
		"pkill gunicorn":             "gunicorn (pid 420), which this session did not start",
		"kill 4242":                  "no process has the pid 4242",
	} {
		if got := classify(in, command).Reason; !strings.Contains(got, want) {
			t.Errorf("%s: the reason is\n%s\nand lacks\n%s", command, got, want)
		}
	}
}

func TestReasonsHoldNoArgumentsOfVictims(t *testing.T) {
	in, examples := shop(t)
	for _, e := range append(examples, example{Command: `pkill -f "$(ps -o args= -p 71010)"`}, example{Command: "kill 530 $(ps -o args= -p 530)"}) {
		got := classify(in, e.Command)
		for _, secret := range []string{"hunter2", "sk-abc123", "secret-plan"} {
			if strings.Contains(got.Reason+got.Warning, secret) {
				t.Errorf("%s: %s %s", e.Command, got.Reason, got.Warning)
			}
		}
	}
}

func TestDetails(t *testing.T) {
	in, _ := shop(t)
	for _, c := range []struct {
		command                      string
		targets                      []int
		warned, foreign, reconnected bool
	}{
		{command: "ls"},
		{command: "echo reconnect"},
		{command: "kill $$ $!"},
		{command: "kill -- -1300", targets: []int{1300, 1301}},
		{command: "pkill -f 'next dev'; echo done", targets: []int{1201}, warned: true},
		{command: "kill $(pgrep -f search.jar)", targets: []int{1400}, warned: true},
		{command: "pkill -f '[n]ext dev'", targets: []int{1201}},
		{command: "pkill tail", targets: []int{1600}},
		{command: "kill 420 1600", targets: []int{420, 1600}, foreign: true},
		{command: "pkill chrome # then /mcp Reconnect", targets: []int{71011}, reconnected: true},
	} {
		got := classify(in, c.command)
		if got.Targets == nil || !slices.Equal(got.Targets, c.targets) || (got.Warning != "") != c.warned ||
			got.Foreign != c.foreign || got.SanctionedRecovery != c.reconnected {
			t.Errorf("%s: got %+v", c.command, got)
		}
	}
}

func TestWithoutATableNoKillIsAllowed(t *testing.T) {
	for _, command := range []string{"kill 1600", "pkill tail", "pgrep tail | xargs kill", "fuser -k 80/tcp", "kill -9 -1"} {
		if got := killclass.Classify(killclass.Input{Command: command}); got.Verdict != killclass.Ambiguous {
			t.Errorf("%s: got %+v", command, got)
		}
	}
}

func TestEnvironmentAndAgent(t *testing.T) {
	in, _ := shop(t)
	in.Env = []string{"P=71010", "HOME=/home/kim", "TMUX=/tmp/tmux-1000/pair,520,0"}
	in.Agent = 530
	for command, want := range map[string][]int{
		"kill $P": {71010}, "kill $PPID": {530}, "kill $(cat ~/shop/run/web.pid)": {1300}, "tmux kill-server": {520, 530},
	} {
		if got := classify(in, command).Targets; !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", command, got, want)
		}
	}
}

func TestTableIsReadOnlyWhenNeeded(t *testing.T) {
	in, _ := shop(t)
	table := in.Table
	for command, want := range map[string][]bool{
		"go test ./... | tail": nil, "ps aux | grep kill": nil, "lsof -i :3000": nil, "kill -0 $PPID": nil, "echo $USER": nil,
		"sleep 1 & kill $!": nil, "./ctl.sh start": nil, "kill 1600; pkill tail": {false}, "lsof -ti:8080 | xargs kill": {true},
	} {
		var calls []bool
		in.Table = func(ports bool) []procwatch.Process {
			calls = append(calls, ports)
			return table(ports)
		}
		classify(in, command)
		if !slices.Equal(calls, want) {
			t.Errorf("%s: Table was called with %v, want %v", command, calls, want)
		}
	}
}
