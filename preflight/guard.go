package preflight

import "github.com/agentrun/agentrun/internal/agent"

// checkGuard adds the agent's own word on the hook to what planning found in
// its flags and files.
func checkGuard(r *run) []Finding {
	d := r.Detail
	switch {
	case r.Management || d.Guard == "": // the second is a plan built by hand
		return nil
	case d.Agent == nil:
		return []Finding{{Level: Note, Message: "an ordinary program takes no hook, so only the shield guards what it runs"}}
	case d.Hosting:
		return []Finding{{Level: Note, Message: "this command takes no hook, so only the shield guards what it runs"}}
	case d.Facts.NoTools:
		return []Finding{{Level: Note, Message: "the agent has no tools, so it needs no guard"}}
	case d.Guard == "off":
		return []Finding{{Level: Note, Message: "the kill guard is off"}}
	case r.failed:
		return nil
	}
	if q := d.Command.HookQuery; q != nil && d.Prober != nil {
		if trust, why := d.Prober.CachedTrust(r.ctx, q); trust != agent.Trusted {
			return []Finding{{Level: Error, Message: why, Fix: "remove the cause, or run without the guard: " + agent.Retry(r.Agent, "--guard=off")}}
		}
	}
	return []Finding{{Level: Note, Message: "the kill guard is in " + d.Guard + " mode"}}
}
