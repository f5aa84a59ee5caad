package sandbox

import (
	"fmt"
	"strings"

	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/launcher/mode"
)

// lacks handles something asked for that the kernel cannot do.
func (p *planner) lacks(what string) {
	if p.req.Spec.Sandbox == mode.SandboxBestEffort {
		p.plan.Missing = append(p.plan.Missing, what)
		return
	}
	p.problem("run without that protection with --sandbox=best-effort", "%s", what)
}

func (p *planner) enforced(line string) { p.plan.Enforced = append(p.plan.Enforced, line) }

func (p *planner) judgeKernel(k landlock.Kernel) {
	if k.Landlock == 0 {
		p.lacks("files and signals cannot be confined: " + k.WhyNot)
		return
	}
	var writes []string
	for _, r := range p.plan.Policy.Rules {
		if r.Access.Writes() {
			writes = append(writes, r.Path)
		}
	}
	p.enforced(fmt.Sprintf("writes (Landlock ABI %d): only terminals and %s", k.Landlock, strings.Join(writes, ", ")))
	p.enforced("reads: those, and " + strings.Join(append([]string{"the system", "agentrun's files", "toolchains", "git config", "tools' settings", "what the agent's configuration names"}, p.req.Spec.AllowRead...), ", "))
	if k.Landlock < landlock.ABITruncate {
		p.lacks(fmt.Sprintf("files outside the sandbox can be truncated: that needs Landlock ABI 3 (Linux 6.2), and this is ABI %d", k.Landlock))
	}
	switch {
	case k.Landlock >= landlock.ABIScope:
		p.enforced("signals: none leaves the sandbox")
	case k.WhyNoShield == "":
		p.plan.Policy.ShieldsSignals = true
		p.enforced("signals: none leaves the sandbox; the shield sees to that, as Landlock does from Linux 6.12")
		p.plan.Open = append(p.plan.Open, "abstract unix sockets outside the sandbox can be reached: closing them needs Landlock ABI 6 (Linux 6.12)")
	default:
		p.lacks(fmt.Sprintf("signals can leave the sandbox: that needs Landlock ABI 6 (Linux 6.12), and this is ABI %d, or else the shield: %s", k.Landlock, k.WhyNoShield))
	}
	if k.Landlock < landlock.ABIUnix {
		p.plan.Open = append(p.plan.Open, "unix sockets outside the sandbox, such as Docker's or an SSH agent's, can be reached by path: closing them needs Landlock ABI 9")
	} else {
		p.enforced("unix sockets: only the session's own, the user database's, and those in writable directories")
	}
}
