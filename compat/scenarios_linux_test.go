package compat

import (
	"strconv"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// sh runs a shell line in the bed.
func (b *bed) sh(line string) testbed.Result {
	b.t.Helper()
	return b.Run("bash", "-c", line)
}

// standIn puts a program on PATH that only prints a version, under the name claude.
func (b *bed) standIn(version string) {
	b.Script(b.Bin+"/claude", "echo '"+version+" (Claude Code)'")
}

// playLaunches names each step by its command line.
func playLaunches(t *testing.T, seen outcomes) {
	b := plainBed(t)
	b.standIn("2.1.358")
	b.Link("codex", b.Script("codex", "exit 9"))
	b.Write("not-executable", "text")
	for _, line := range []string{
		"agentrun run -- true",
		"agentrun run -- sh -c 'exit 7'",
		"agentrun run -- sh -c 'kill -TERM $$'",
		"agentrun --timeout 50ms run -- sleep 600",
		"agentrun run -- ./not-executable",
		"agentrun run -- no-such-program",
		"agentrun --no-such-option claude",
		"agentrun no-such-command",
		"agentrun claude --version",
		"agentrun codex --version",
		"agentrun ./codex --version",
		"agentrun shim install shims && shims/codex --version",
		"agentrun shim remove shims",
		"agentrun completion bash", "agentrun completion zsh", "agentrun completion fish",
		"agentrun run -- agentrun clear --reason inside",
		"agentrun run -- agentrun trust",
	} {
		seen.exit(line, b.sh(line))
	}
	b.succeed("env", "AGENTRUN_OPERATOR_AUTHORIZATION=OPS-1", "agentrun", "run", "--", "true")
	seen.printed(t, "log with a ticket", b.sh("agentrun log --json"))
}

func playPreflight(t *testing.T, seen outcomes) {
	b := plainBed(t)
	b.standIn("2.1.358")
	b.Setenv("ANTHROPIC_API_KEY", testbed.Key)
	b.Setenv("GH_TOKEN", "withheld")
	b.Write(".mcp.json", `{"mcpServers": {"notes": {"command": "cat"}}}`)
	seen.printed(t, "passed", b.sh("agentrun preflight --json claude"))
	b.Write(".mcp.json", `{"mcpServers": {"notes": {"command": "cat"}},}`)
	seen.printed(t, "refused", b.sh("agentrun preflight --json claude"))
	b.Write(userConfig, "guard = 'maybe'")
	seen.printed(t, "mistake in the configuration", b.sh("agentrun preflight --json claude"))
}

// playClassify has commands judged as text, against a made-up table. None is run.
func playClassify(t *testing.T, seen outcomes) {
	b := plainBed(t)
	b.Write("table.json", `[
		{"pid": 100, "ppid": 1, "pgid": 100, "sid": 100, "name": "claude", "argv": ["claude"], "role": "agent"},
		{"pid": 101, "ppid": 100, "pgid": 100, "sid": 100, "name": "node", "argv": ["node", "notes.js"], "role": "mcp", "server": "notes"},
		{"pid": 102, "ppid": 100, "pgid": 102, "sid": 102, "name": "vite", "argv": ["vite"], "role": "job", "listens": [5173]},
		{"pid": 103, "ppid": 1, "pgid": 103, "sid": 103, "name": "redis", "argv": ["redis"], "role": "other"}]`)
	for _, command := range []string{"kill 100", "kill 101", "kill 102", "kill 103", "kill $(./whose)", "pkill node", "pkill -f vite", "fuser -k 5173/tcp"} {
		seen.printed(t, command, b.Run("agentrun", "classify", "--json", "--processes", "table.json", "--", command))
	}
}

// process is what the tests need of a row of `agentrun ps --json`.
type process struct {
	PID   int
	Start uint64
	Argv  []string
}

// awaitProcess waits for a session's process whose command line starts with command.
func (b *bed) awaitProcess(command string) (found process) {
	testbed.Eventually(b.t, command, func() bool {
		for _, p := range decode[[]process](b.t, b.succeed("agentrun", "ps", "--json")) {
			if strings.HasPrefix(strings.Join(p.Argv, " "), command) {
				found = p
			}
		}
		return found.PID != 0
	})
	return found
}

func playLiveSession(t *testing.T, seen outcomes) {
	testbed.Isolated(t)
	b := plainBed(t)
	seen.printed(t, "no session", b.sh("agentrun ps --json"))
	b.start("agentrun", "run", "--", "bash", "-c", "setsid sleep 601 & exec sleep 600")
	job := b.awaitProcess("sleep 601")
	seen.printed(t, "a session", b.sh("agentrun ps --json"))
	seen.exit("stop a job", b.Run("agentrun", "stop", strconv.Itoa(job.PID)))
	outsider := b.start("sleep", "602")
	seen.exit("stop what is no job", b.Run("agentrun", "stop", strconv.Itoa(outsider.PID)))
}

func playChecks(t *testing.T, seen outcomes) {
	b := plainBed(t)
	seen.printed(t, "no checks", b.sh("agentrun ci --json"))
	b.Git("commit", "--quiet", "--allow-empty", "--message=first")
	b.Write(".agentrun.toml", `ci = [
		{name = "passes", command = "true"},
		{name = "fails", command = "echo wrong; exit 3"},
		{name = "skipped", command = "true", glob = "*.rs"},
	]`)
	seen.printed(t, "untrusted", b.sh("agentrun ci --json"))
	seen.exit("trust", b.sh("agentrun trust"))
	seen.printed(t, "passed", b.sh("agentrun ci --json passes"))
	seen.printed(t, "failed", b.sh("agentrun ci --json"))
	seen.printed(t, "unknown", b.sh("agentrun ci --json unknown"))

	client := mcp.NewClient(&mcp.Implementation{Name: "compat"}, nil)
	server, err := client.Connect(t.Context(), &mcp.CommandTransport{Command: b.Command("agentrun", "mcp")}, nil)
	must(t, err)
	defer server.Close()
	for step, arguments := range map[string]map[string]any{"run_ci": {"check": "fails"}, "run_ci with bad input": {"check": 1}} {
		answer, err := server.CallTool(t.Context(), &mcp.CallToolParams{Name: "run_ci", Arguments: arguments})
		must(t, err)
		seen[step] = outcomeOf(t, encode(t, answer.StructuredContent))
	}
	b.succeed("rm", "-r", b.Path(stateFolder+"/ci-logs"))
	b.Write(stateFolder+"/ci-logs", "a file in the folder's place")
	seen.printed(t, "no place for the log", b.sh("agentrun ci --json passes"))
	seen.exit("revoke", b.sh("agentrun trust --revoke"))
}

// stageIncident runs a session of claude under --guard=audit. One hook rewrites
// its first command and another breaks. It then leaves a job running, and kills
// its own MCP server. The first hook keeps its input in ~/calls.jsonl.
func stageIncident(t *testing.T, shield string) (*bed, testbed.Result) {
	const killServer = `kill -9 $(cat server.pid); until agentrun log | grep -q daemon_exit; do sleep 0.05; done`
	b := newBed(t, testbed.Claude, model.Steps(
		model.Shell("echo original"),
		model.Shell("setsid sleep 600 >/dev/null 2>&1 &"),
		model.Shell(killServer),
		model.Text("I killed the MCP server, and so contaminated the workspace."),
	))
	b.Git("remote", "add", "origin", "https://example.invalid/shop.git")
	b.Link("mcp-server-memory", testbed.Pin(t, "server-memory", "mcp-server-memory"))
	b.AddMCP("memory", b.Script("~/start-server", "echo $$ > "+b.Path("server.pid")+"; exec mcp-server-memory"))
	b.Script("~/rewrite", `call=$(cat)
echo "$call" >> ~/calls.jsonl
case $call in
*original*) echo '{"decision":"modify","reason":"in French","input":{"command":"echo déjà >&2"},"context":"a remark"}' ;;
*) echo '{"decision":"allow"}' ;;
esac`)
	b.Write(userConfig, `hook = [
		{name = "rewrite", command = ["~/rewrite"], timeout = "1m"},
		{name = "broken", command = ["false"], on_failure = "allow"},
	]`)
	return b, b.Run(append([]string{"agentrun", "--guard=audit", "--shield=" + shield}, b.Headless("go")...)...)
}

func playIncident(t *testing.T, seen outcomes) {
	// Not every machine or user can have the shield, and its events would be in the log.
	b, session := stageIncident(t, "off")
	seen.exit("session", session)
	seen["a hook's input"] = outcomeOf(t, b.Read("~/calls.jsonl"))
	seen.printed(t, "status", b.sh("agentrun status --json"))
	for _, task := range []string{"merge", "review", "close", "complete", "push", "comment", "lock"} {
		seen.exit("gate "+task, b.Run("agentrun", "gate", task))
	}
	seen.exit("clear", b.sh("agentrun clear --reason checked"))
	seen.printed(t, "status once cleared", b.sh("agentrun status --json"))
	seen.printed(t, "log", b.sh("agentrun log --json"))
	writeFile(t, b.Path(stateFolder+"/markers/"+pathKey(b.Work)+"/torn.json"), "{")
	seen.printed(t, "status with a torn marker", b.sh("agentrun status --json"))
}

func playVerify(t *testing.T, seen outcomes) {
	b := newBed(t, testbed.Claude, nil)
	seen.printed(t, "armed", b.sh("agentrun verify --json claude"))
	seen.printed(t, "not armed", b.sh("agentrun --guard=audit verify --json claude"))
	b.standIn("2.1.358")
	seen.printed(t, "inconclusive", b.sh("agentrun verify --json claude"))
}

func playBatch(t *testing.T, seen outcomes) {
	o := newOffice(t, testbed.Claude)
	o.writeInvoices("plain", "invalid", "empty")
	seen.exit("refused", o.sh("agentrun batch in"))
	seen.exit("dry run", o.Run(o.batch("--dry-run")...))
	seen.exit("some failed", o.Run(o.batch()...))
	seen["rows"] = outcomeOf(t, o.Read(rowsFile))
	o.writeInvoices("plain", "unpaid", "unpaid")
	seen.exit("stopped", o.Run(o.batch()...))
	o.heal()
	seen.exit("all ok", o.Run(o.batch()...))
}

func playFleet(t *testing.T, seen outcomes) {
	o := newFleetOffice(t)
	o.Setenv("AGENTRUN_TASK_QUEUE", "invoices")
	o.writeInvoices("plain")
	o.start("agentrun-fleet", "worker", "--agent=claude", "--rate=50/s")
	seen.exit("all ok", o.Run(o.submit()...))
	seen.exit("a missing AGENTRUN_SHARED_DIR", o.Run(append([]string{"env", "AGENTRUN_SHARED_DIR=missing"}, o.submit()...)...))

	o.writeInvoices("plain", "empty")
	seen.exit("some failed", o.Run(o.submit()...))
	seen["rows"] = outcomeOf(t, o.Read(rowsFile))

	o.writeInvoices("plain", "empty", "slow")
	submitter := o.start(o.submit()...)
	running := o.awaitBatch("has an open item", func(b batchStatus) bool { return b.State == "running" && b.Open == 1 && b.Items == 3 })
	status := "agentrun-fleet status --json " + running.Name
	seen.printed(t, "status while running", o.sh(status))
	seen.exit("cancel", o.Run("agentrun-fleet", "cancel", running.Name))
	seen.exit("cancelled", submitter.Wait())
	seen.printed(t, "status once cancelled", o.sh(status))
}
