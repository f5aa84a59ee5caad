package sandbox

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/launcher/mode"
)

// lacks handles something asked for that the kernel cannot do.
func (p *planner) lacks(what string) { p.lacksUnless("", what) }

// lacksUnless is lacks, with another way on.
func (p *planner) lacksUnless(remedy, what string) {
	if p.req.Spec.Sandbox == mode.SandboxBestEffort {
		p.plan.Missing = append(p.plan.Missing, what)
		return
	}
	p.problem(remedy+"run without that protection with --sandbox=best-effort", "%s", what)
}

func (p *planner) enforced(line string) { p.plan.Enforced = append(p.plan.Enforced, line) }

func (p *planner) judgeKernel(k landlock.Kernel) {
	policy := &p.plan.Policy
	if !policy.ConfinesFiles() {
		p.lacks("files and signals cannot be confined: " + k.WhyNot)
		return
	}
	var writes []string
	for _, r := range policy.Rules {
		if r.Access.Writes() && !slices.Contains(policy.Caches, r.Path) {
			writes = append(writes, r.Path)
		}
	}
	p.enforced(fmt.Sprintf("writes (Landlock ABI %d): only %s", k.Landlock, strings.Join(writes, ", ")))
	p.enforced("reads: those, and " + strings.Join(append([]string{"the system", "toolchains", "git config", "tools' settings", "what the agent's configuration names"}, p.req.Spec.AllowRead...), ", "))
	if len(policy.Caches) > 0 {
		p.enforced("build caches: what is written to them stays with this project")
	}
	if !policy.HasMounts() {
		p.doWithoutNamespaces(k)
		return
	}
	p.enforced("processes, terminals, shared memory and unix sockets: only the session's own, in namespaces; signals: none leaves the sandbox")
	if p.req.Spec.Net == mode.NetOpen && k.Landlock < landlock.ABIScope {
		p.plan.Open = append(p.plan.Open, "with --net=open, abstract unix sockets outside can be reached: closing them needs Landlock ABI 6 (Linux 6.12)")
	}
}

// doWithoutNamespaces closes what Landlock and seccomp can, and judges the rest.
func (p *planner) doWithoutNamespaces(k landlock.Kernel) {
	policy := &p.plan.Policy
	if !k.InContainer {
		policy.Filters = append(policy.Filters, landlock.NoNeighbours)
		const remedy = "allow user namespaces: under AppArmor, install share/doc/agentrun/examples/apparmor/agentrun as it describes; or "
		p.lacksUnless(remedy, k.WhyNoNamespace+", so a tool could read and write your other terminals, see other processes' command lines, and be reached on a port")
	}
	if policy.SeesCalls {
		policy.Filters = append(policy.Filters, landlock.StaysReadable)
	}
	if k.Landlock < landlock.ABITruncate {
		p.lacks(fmt.Sprintf("files outside the sandbox can be truncated: that needs Landlock ABI 3 (Linux 6.2), and this is ABI %d", k.Landlock))
	}
	switch {
	case k.Landlock >= landlock.ABIScope:
		p.enforced("signals: none leaves the sandbox")
	case k.WhyNoShield == "":
		policy.ShieldsSignals = true
		p.enforced("signals: none leaves the sandbox; the shield sees to that, as Landlock does from Linux 6.12")
	default:
		p.lacks(fmt.Sprintf("signals can leave the sandbox: that needs Landlock ABI 6 (Linux 6.12), and this is ABI %d, or else the shield: %s", k.Landlock, k.WhyNoShield))
	}
	policy.BrokersSockets = k.Landlock < landlock.ABIUnix && policy.Network != nil && policy.Network.Broker
	if policy.BrokersSockets {
		policy.Filters = append(policy.Filters, landlock.NoUnixDatagrams)
	}
	if policy.closesSockets() {
		p.enforced("unix sockets: only the session's own, the user database's, and those that you allowed")
	} else {
		p.plan.Open = append(p.plan.Open, "unix sockets outside the sandbox, such as Docker's or an SSH agent's, can be reached: "+whySocketsAreOpen)
	}
}

const whySocketsAreOpen = "closing them needs namespaces, the allowlist, or Landlock ABI 9 (Linux 7.1)"

func (p Policy) closesSockets() bool {
	return p.HasMounts() || p.BrokersSockets || p.Landlock >= landlock.ABIUnix
}
