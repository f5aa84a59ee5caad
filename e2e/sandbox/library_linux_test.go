package sandbox

import (
	"net/http"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/launcher"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

func TestAGoProgramHasSecretsChecksAndNotification(t *testing.T) {
	rig.EachScene(t, testbed.Newest, func(t *testing.T, s *rig.Scene) {
		rig.NeedSandbox(t)
		forge := rig.NewCompany(s.Bed).Host(rig.Only(rig.RealToken, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write([]byte("let in"))
		})))
		s.CueShell(`echo $GH_TOKEN; curl -s -H "Authorization: Bearer $GH_TOKEN" https://`+forge, "agentrun ci")
		argv := s.Headless("go")
		result := launcher.Run(t.Context(), launcher.Spec{
			Agent: argv[0], Args: argv[1:], Dir: s.Work, Env: s.Env, Helper: testbed.Agentrun(t),
			Sandbox: mode.SandboxOn,
			Secrets: []spec.Secret{{Name: "GH_TOKEN", Hosts: []string{forge}}},
			Checks:  []spec.Check{{Name: "lint", Command: "touch linted"}},
			Notify:  "touch ~/notified",
		}, launcher.Stdio{})
		if result.Code != 0 || result.Err != nil {
			t.Fatalf("got %+v", result)
		}
		rig.Contains(t, s.Told(0), tokenStandIn, "let in")
		rig.Lacks(t, s.Heard(), rig.RealToken)
		s.WantFiles("linted")
		testbed.Eventually(t, "the notification", func() bool { return s.Exists("~/notified") })
	})
}
