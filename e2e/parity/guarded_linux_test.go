package parity

import (
	"strconv"
	"testing"

	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/testbed"
)

func TestEverydayWorkOnGuardedFiles(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, sandboxed)
	w.want(w.Run("sh", "-ec", `mkdir app old; echo first | tee CLAUDE.md app/CLAUDE.md old/CLAUDE.md > .envrc; git add .; git commit -qm first
		git switch -qc other; echo second | tee CLAUDE.md > app/CLAUDE.md; git commit -qam second; git switch -q -`).String(), "exit 0")
	result := w.Run(w.program("sh", "-ec", `exec 2>&1; git switch -q other; cat CLAUDE.md app/CLAUDE.md; git status -s
		git switch -q -; cat CLAUDE.md app/CLAUDE.md; git status -s
		sed -i.bak s/first/third/ CLAUDE.md; cat CLAUDE.md CLAUDE.md.bak; rm -r old .envrc
		echo one >> .mcp.json; echo two >> .mcp.json`)...)
	if result.Stdout != "second\nsecond\nfirst\nfirst\nthird\nfirst\n" || result.Code != 0 || w.Exists("old") {
		t.Error(result)
	}
	w.want(result.Stderr, "outside it: .envrc, .mcp.json, CLAUDE.md;")
	w.want(w.Read("CLAUDE.md")+w.Read("app/CLAUDE.md")+w.Read(".envrc"), "first\nfirst\nfirst\n")
	w.want(w.Run("agentrun", "allow", "--path", ".").String(), "exit 0")
	if taken := w.Read("CLAUDE.md") + w.Read(".mcp.json"); taken != "third\none\ntwo\n" || w.Exists(".envrc") {
		t.Errorf("taken: %q", taken)
	}
}

func TestADeniedFileThatIsReplacedStaysDenied(t *testing.T) {
	t.Parallel()
	w := sandboxWorld(t, testbed.None, sandboxed)
	w.Write(".env", "old")
	w.Write("frozen", "old")
	w.options = []string{"--deny-read=.env", "--deny-write=frozen"}
	session := w.launch(w.program("sh", "-c", `touch ready; until test -e replaced && test -c .env && ! test -w frozen; do sleep 0.02; done; cat frozen .env`)...)
	testbed.Eventually(t, "the session", func() bool { return w.Exists("ready") })
	w.want(w.Run("sh", "-c", "sed -i s/old/new/ .env && rm frozen && echo thawed > frozen && touch replaced").String(), "exit 0")
	w.want(session.Wait().String(), "thawed", ".env: Permission denied")
}

func TestTheSessionsOwnSocketsWork(t *testing.T) {
	t.Parallel()
	const script = `import socket, subprocess, sys
server = socket.socket(socket.AF_UNIX)
server.bind(sys.argv[1])
server.listen()
subprocess.run([sys.executable, "-c", "import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1]); print('reached')", sys.argv[1]])`
	for _, at := range confined {
		t.Run(string(at), func(t *testing.T) {
			w := sandboxWorld(t, testbed.None, at)
			w.Setenv("AGENTRUN_LANDLOCK_ABI", strconv.Itoa(landlock.ABITCP))
			for _, net := range []string{"open", "allowlist"} {
				w.options = []string{"--net=" + net}
				w.want(w.launch(w.program("python3", "-c", script, net+".sock")...).Wait().String(), "reached")
			}
		})
	}
}
