package killclass_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
)

const indirectCorpus = "../../testdata/kill-corpus/indirect/"

func TestIndirectCorpus(t *testing.T) {
	in := world(t, indirectCorpus+"processes.json", nil)
	in.Dir, _ = filepath.Abs(indirectCorpus + "project")
	in.ReadFile = os.ReadFile
	var examples []example
	for line := range strings.Lines(read(t, indirectCorpus+"cases.jsonl")) {
		var e example
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatal(err)
		}
		examples = append(examples, e)
	}
	check(t, in, examples)
}

const packageFile = `{"workspaces": ["packages/*"], "config": {"port": 8931}, "scripts": {
	"stop": "pkill ledgerd", "prestart": "npm stop", "start": "vite", "build": "tsc", "postbuild": "kill 4040", "end": "kill",
	"port": "kill-port $npm_package_config_port", "all": "run-s via:*", "both": "npm-run-all -p forever stop",
	"loop": "npm run loop; kill 4040", "forever": "npm run forever", "via:make": "make stop", "via:node": "node stop.js",
	"via:self": "$npm_execpath run stop", "preversion": "kill 4040", "prepack": "kill 4040"}}`

const makefile = `NAME ?= ledgerd
FOUND := $(shell pgrep -f mcp_server)
OBJECTS = $(patsubst %.c,%.o,main.c util.c)
export VICTIM = 4040

define end_by_name
	@echo ending $(1)
	pkill $(1)
endef

.PHONY: app stop
app: $(OBJECTS) # never kill here
	$(CC) -o $@ $^
%.o: %.c
	$(CC) -c $<
stop: ; -pkill $(NAME)
again: app | stop
by-file:
	@if [ -f run/ledger.pid ]; then \
		kill $$(cat run/ledger.pid); \
	fi
by-function:
	$(call end_by_name,$(NAME))
by-target-variable: PID = 4040
by-target-variable: end
kill-%:
	killall $*
end:
	kill $(PID)
end-exported:
	kill $$VICTIM
recursive:
	$(MAKE) -C packages/api
conditional:
ifeq ($(HARD),1)
	kill $(FOUND)
else
	kill 5200
endif
forced:
	+pkill $(NAME)
circular: circular
	$(MAKE) circular
port:
	lsof -ti:3000 | xargs kill
-include extra.mk absent.mk
`

const justfile = `set shell := ["bash", "-c"]
name := "absent"
found := ` + "`pgrep ledgerd`" + `
alias s := stop
import 'extra.just'
mod? api 'packages/api'

# never kill here
build:
    cargo build

[group('service')]
@stop:
    -pkill ledgerd

again: build && stop
end pid signal="TERM":
    kill -{{signal}} {{ pid }}
by-dependency: (end "4040")
by-backtick:
    kill {{found}}
by-python:
    #!/usr/bin/env python3
    import os
    os.kill(4040, 9)
named:
    pkill {{name}}
`

func project(t testing.TB, changed map[string]string) killclass.Input {
	t.Helper()
	files := map[string]string{}
	for _, set := range []map[string]string{{
		"package.json": packageFile, "Makefile": makefile, "justfile": justfile, "run/ledger.pid": "4040\n",
		"extra.mk": "included:\n\tkill 4040\n", "other.mk": "first:\n\tkill 4040\n",
		"packages/api/package.json": `{"name": "@shop/api", "scripts": {"halt": "kill 4040", "postinstall": "kill 4040"}}`,
		"packages/api/Makefile":     "all:\n\tkill 4040\n",
		"packages/web/package.json": `{"name": "@shop/web", "scripts": {"halt": "kill 5200"}}`,
		"stop.py":                   "#!/usr/bin/env python3\nimport os, signal\nwith open('run/ledger.pid') as f:\n    pid = int(f.read())\nos.kill(pid, signal.SIGTERM)\n",
		"end.py":                    "import os, sys\nos.kill(int(sys.argv[1]), 15)\n",
		"child.py":                  "import subprocess\np = subprocess.Popen(['node', 'mcp-server.js'])\np.kill()\n",
		"deep.py":                   strings.Repeat("(", 5000),
		"stop.js":                   "#!/usr/bin/env node\nconst { execSync } = require('child_process')\nexecSync('pkill ledgerd')\n",
		"extra.just":                "imported:\n    kill 4040\n",
		"packages/api/mod.just":     "down:\n    make\n",
		"stop.sh":                   "kill 4040\n",
		"tool/__main__.py":          "import os\nos.kill(4040, 15)\n",
		"tool/index.js":             "process.kill(4040)\n",
		"typed.ts":                  "const pid: number = 4040\nprocess.kill(pid)\n",
		"zx.mjs":                    "await $`pkill ledgerd`\n",
		"execa.mjs":                 "await execa('pkill', ['ledgerd'])\n",
		"fkill.mjs":                 "await fkill('ledgerd', {force: true})\n",
		"port.js":                   "const killPort = require('kill-port')\nkillPort(8931)\n",
		"node_modules/.bin/nodemon": "#!/usr/bin/env node\nrequire('../nodemon')\n",
		".venv/bin/watchfiles":      "#!/usr/bin/python3\nfrom watchfiles.cli import cli\ncli()\n",
		"end.js":                    "process.kill(Number(process.argv[2]))\n",
	}, changed} {
		for name, contents := range set {
			files["/home/kim/shop/"+name] = contents
		}
	}
	in := world(t, indirectCorpus+"processes.json", files)
	in.ListFolder = func(string) []string { return []string{"api", "web"} }
	in.ContainerNames = func(procwatch.Process) []string { return []string{strings.Repeat("3f4e2a9b", 8), "tickets"} }
	return in
}

func TestVariantsOfTheIndirectCorpus(t *testing.T) {
	check(t, project(t, nil), cases(t, "testdata/indirect.txt"))
}

func TestAContainersIDThatIsNotKnownIsAmbiguous(t *testing.T) {
	in := project(t, nil)
	in.ContainerNames = nil
	check(t, in, []example{{Command: "docker kill 3f4e2a9b", Verdict: killclass.Ambiguous}, {Command: "docker kill db", Verdict: killclass.Allow}})
}

func TestAKillInAScriptTooLongToEvaluateIsAmbiguous(t *testing.T) {
	padding := strings.Repeat("# a comment\n", killclass.MaxFile/10)
	files := map[string]string{
		"long.sh": padding + "pkill node\n", "long.py": padding + "os.kill(4040, 9)\n", "Makefile": padding + "all:\n\tpkill node\n", "quiet.sh": padding + "ls\n",
	}
	var examples []example
	for _, command := range []string{"bash long.sh", "./long.sh", ". ./long.sh", "python3 long.py", "make"} {
		examples = append(examples, example{Command: command, Verdict: killclass.Ambiguous})
	}
	for _, command := range []string{"cat long.sh", "bash quiet.sh"} {
		examples = append(examples, example{Command: command, Verdict: killclass.Allow})
	}
	check(t, project(t, files), examples)
}

func TestABuildTooLargeToFollowIsNotDenied(t *testing.T) {
	bomb := "A = x x x x x x x x\nB = $(foreach a,$A,$(foreach b,$A,$(foreach c,$A,$(foreach d,$A,$(foreach e,$A,$(foreach f,$A,$(foreach g,$A,$A)))))))\nall:\n\techo $B\n"
	check(t, project(t, map[string]string{"Makefile": bomb}), []example{
		{Command: "make", Verdict: killclass.Allow}, {Command: "make; kill 4040", Verdict: killclass.Deny, Class: killclass.ManualDaemonKill},
	})
	check(t, project(t, map[string]string{"Makefile": bomb + "\tkill 4040\n"}), []example{{Command: "make", Verdict: killclass.Ambiguous}})
}

func TestTheVetoNamesTheNeighbour(t *testing.T) {
	const want = "Pid 5700 belongs to the session of codex (pid 2000)"
	if got := classify(project(t, nil), "kill 5700").Reason; !strings.Contains(got, want) {
		t.Errorf("the reason is\n%s\nand lacks\n%s", got, want)
	}
}

func FuzzProjectFiles(f *testing.F) {
	for _, seed := range []string{packageFile, makefile, justfile} {
		f.Add(seed, "stop")
	}
	f.Add("", "run -it --name x -l a=b image")
	f.Fuzz(func(t *testing.T, contents, words string) {
		in := project(t, map[string]string{"package.json": contents, "Makefile": contents, "justfile": contents, "stop.py": contents})
		table := append(in.Table(false), procwatch.Process{PID: 9, Role: procwatch.MCP, Argv: strings.Fields("docker " + words)})
		in.Table = func(bool) []procwatch.Process { return table }
		for _, program := range []string{"npm run", "yarn", "make", "just", "python3 stop.py", "docker stop x; docker", "stranger"} {
			if got := classify(in, program+" "+words); strings.Contains(got.Reason, "checking it failed") {
				t.Errorf("%s %s: %s", program, words, got.Reason)
			}
		}
	})
}

func BenchmarkBuild(b *testing.B) {
	in := project(b, nil)
	for _, command := range []string{"npm run build --ignore-scripts", "make app", "just build", "python3 child.py"} {
		b.Run(strings.Fields(command)[0], func(b *testing.B) {
			for b.Loop() {
				classify(in, command)
			}
		})
	}
}
