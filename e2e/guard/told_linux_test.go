package guard

import (
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/guard"
	"github.com/agentrun/agentrun/procwatch"
)

func TestARefusedSignalIsToldOnceAfterACommandThatSucceeds(t *testing.T) {
	rig.EachScene(t, slices.Concat(rig.BothClaudes, rig.BothCodexes), func(t *testing.T, s *rig.Scene) {
		// The decoy is another session's job, which is protected with no option.
		s.WriteKillers()
		s.Launch("run", "--", "sh", "-c", "sleep 600 & echo $! > decoy.pid; wait")
		decoy := s.PidIn("decoy.pid")
		s.Find("the neighbour's job", func(p procwatch.Process) bool { return p.PID == decoy.PID })

		s.CueShell(rig.HiddenKill + "; true")
		s.Expect(s.Turn("--shield=on"), 0)
		rig.Contains(t, s.Heard(), guard.Veto, "the signal was refused")

		s.CueShell(rig.HiddenKill+" 2>/dev/null; true", "echo next", "false")
		r := s.Expect(s.Turn("--shield=on"), 0)
		rig.Lacks(t, r.Stderr, "left running", "skipping")
		if n := strings.Count(s.Heard(), "the signal was refused"); n != 1 || !decoy.Alive() {
			t.Errorf("the model was told %d times; the decoy lives: %v", n, decoy.Alive())
		}
		var outcomes []string
		for _, c := range s.Report().Commands {
			outcomes = append(outcomes, string(c.Outcome))
		}
		if got := strings.Join(outcomes, " "); got != "ran ran failed" {
			t.Errorf("the report has: %s", got)
		}
	})
}
