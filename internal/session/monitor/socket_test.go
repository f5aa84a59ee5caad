package monitor

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/activity"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/procwatch"
)

// Whatever arrives on the socket gets an error or an answer that an agent can read.
func FuzzSocket(f *testing.F) {
	f.Add([]byte(`{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":"echo hi"}}`))
	f.Add([]byte(`{"hook_event_name":"Stop","last_assistant_message":7}`))
	f.Fuzz(func(t *testing.T, body []byte) {
		order := &session.Order{Terms: guard.Terms{Mode: mode.GuardBlock}}
		s := &server{order: order, agent: registry.Default(), table: newProcessTable(), calls: &hookCalls{}, account: newAccount(order)}
		s.daemons = &daemonScan{table: s.table, servers: newServerCheck(order), account: s.account}
		s.table.watch(procwatch.Session{})
		s.guard = guard.New(guard.Config{Terms: order.Terms, Agent: s.agent}, guardedSession{account: s.account, lifecycle: &lifecycle{}}, s.table, guard.SystemClock{})
		s.exits = &daemonExits{log: s.account.Log}
		s.tracker = activity.Start(order, s.agent, "agent", trackedSession{account: s.account, table: s.table, agent: s.agent, guard: s.guard, daemons: s.daemons}, &activity.Interrupts{})
		defer s.tracker.Pause()
		reply, err := s.handle(bytes.NewReader(append([]byte(hookclient.RequestLine(hookclient.Verb)), body...)))
		if (err != nil && strings.HasPrefix(err.Error(), "internal error")) || (len(reply) > 0 && !json.Valid(reply)) {
			t.Fatalf("%q, %v", reply, err)
		}
	})
}
