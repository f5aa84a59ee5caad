package parity

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/container"
)

// place is where a scenario is played.
type place string

const (
	unconfined place = "unconfined"
	// sandboxed has agentrun confine the agent, with an allowlist.
	sandboxed place = "sandboxed"
	// contained does so too, and plays both sides under runc, where there is no user namespace.
	contained place = "contained"
)

var (
	everywhere = []place{unconfined, sandboxed, contained}
	onTheHost  = []place{unconfined, sandboxed}
	confined   = []place{sandboxed, contained}
	inSandbox  = []place{sandboxed}
)

// agentsOf leaves the older agents out of the sandbox, to save time, unless the scenario asks for them.
func (p place) agentsOf(s scenario) []testbed.Agent {
	takesAll := p == unconfined || (p == sandboxed && s.sandboxesOldAgents)
	return slices.DeleteFunc(slices.Clone(s.agents), func(a testbed.Agent) bool { return !takesAll && a != testbed.None && !a.Newest })
}

// options are those that agentrun gets there. The user signs commits, and the image opens its own /tmp.
func (p place) options() []string {
	switch p {
	case sandboxed:
		return []string{"--sandbox", "--env-allow=SSH_AUTH_SOCK"}
	case contained:
		return append(sandboxed.options(), "--allow-write=/tmp", "--allow-write=/dev/shm")
	}
	return nil
}

// standing returns the differences that the sandbox makes in any scenario.
func (p place) standing() []difference {
	if p != sandboxed && p != contained {
		return nil
	}
	const isTold, codexsWords = "an agent's model is told what is open", "its own instructions on permissions are left out"
	return []difference{
		{facet: "context", lines: `This session runs in agentrun's sandbox|^</?system-reminder>$`, inPreflight: isTold, standing: true},
		{agent: "codex", facet: "context", lines: `^</?permissions instructions>$|^Filesystem sandboxing defines|^Approval policy is`, inPreflight: codexsWords, standing: true},
		{agent: "codex", facet: "results", lines: `bash -l?c .* rejected|^(PAGER|TERM|PATH)=`, inPreflight: "no login shell", standing: true},
		{agent: "claude", facet: "results", lines: `^CLAUDE_CODE_PERSONS_COREDUMP_FILTER=`, inPreflight: "/proc is read-only", standing: true},
		{facet: "results", lines: `^(NoNewPrivs|Seccomp):`, inPreflight: "sudo does not work", standing: true},
		{facet: "results", lines: `^(TE?MP|TMPDIR|XDG_RUNTIME_DIR|SHLVL|BASH_ENV|CLAUDE_CONFIG_DIR|npm_config_userconfig|JAVA_TOOL_OPTIONS|CLAUDE_CODE_CHILD_NOTES_DIR)=`, inPreflight: "TEMP, TMP, TMPDIR", standing: true},
		{facet: "results", lines: `^(ANTHROPIC|OPENAI)_API_KEY=`, inPreflight: "tools get less than the agent", standing: true},
		{facet: "results", lines: `/copied-caches`, inPreflight: "what is written to them stays with this project", standing: true},
		{agent: "claude", facet: "exit line", lines: `--resume`, inPreflight: "has no flag that skips permissions", standing: true},
		{facet: "results", lines: `(?i)^(\w+_PROXY|NODE_USE_ENV_PROXY)=`, inPreflight: "through the proxy", standing: true},
	}
}

// moveTo readies the world for a place. Its user keeps their key in an SSH agent.
func (w *world) moveTo(at place) {
	w.t.Helper()
	w.place = at
	if at == unconfined {
		return
	}
	if k := landlock.Probe(); (at == contained && k.Landlock < landlock.ABITCP) || k.WhyNoBroker != "" {
		w.t.Skipf("this kernel cannot enforce the sandbox: %+v", k)
	}
	socket := filepath.Join(w.Tmp, "ssh-agent")
	w.Setenv("SSH_AUTH_SOCK", socket)
	w.Start(w.Command(testbed.Tool(w.t, "ssh-agent"), "-D", "-a", socket))
	// Left to itself, ssh-add looks in the account's home, which need not be HOME.
	key := w.Path("~/.ssh/id_ed25519")
	testbed.Eventually(w.t, "the SSH agent", func() bool { return w.Exists(socket) && w.Run("ssh-add", key).Code == 0 })
}

// launch starts a command line in the world's place.
func (w *world) launch(argv ...string) *testbed.Process {
	w.t.Helper()
	if w.place != contained {
		return w.Start(w.Command(argv...))
	}
	uid, _ := strconv.Atoi(strings.TrimSpace(w.Run("id", "-u").Stdout))
	java, _ := filepath.Glob("/etc/java*")
	mounted := append(java, testbed.Agentrun(w.t))
	for _, tool := range []string{"node", "go"} {
		if root := filepath.Dir(filepath.Dir(disk.Physical(testbed.Tool(w.t, tool)))); !strings.HasPrefix(root, "/usr") {
			mounted = append(mounted, w.Reachable(root))
		}
	}
	return container.New(w.t, w.Bed, container.Spec{Argv: argv, UID: uid, ReadOnly: mounted}).Start()
}
