package guard

import (
	"time"

	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
)

// pollSwitchesEvery is short enough to see a change before the agent reloads its settings.
const pollSwitchesEvery = 200 * time.Millisecond

// CheckSwitches ends a session whose hook is not pinned on, once a settings file would
// switch the hook off. It returns the reason; "" if all is well.
func (g *Guard) CheckSwitches() string {
	if !g.unpinned.Load() {
		return ""
	}
	for _, path := range g.Switches {
		if text, err := disk.ReadLimited(path, configfile.MaxSize); err == nil && g.Agent.Disarms(text) {
			why := path + " now switches the guard's hook off, so the session was ended; remove that setting, or run without the guard: " +
				diag.Retry(g.Agent.Name(), "--guard=off")
			g.session.Abort(why)
			return why
		}
	}
	return ""
}

// pollSwitches is for the writes that no hook call shows: by an editor, or by a tool that is not hooked.
func (g *Guard) pollSwitches() {
	for !g.session.Ending() {
		why := g.CheckSwitches()
		if why != "" {
			return
		}
		g.clock.Sleep(pollSwitchesEvery)
	}
}
