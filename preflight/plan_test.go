package preflight

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/seccomp"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

// requestIn returns a request for an agent that is an empty script, in a home of its own.
func requestIn(t *testing.T, a agent.Agent, args ...string) spec.Spec {
	t.Helper()
	root := disk.Physical(t.TempDir())
	work := filepath.Join(root, "work")
	if err := errors.Join(os.Mkdir(work, 0o700), os.WriteFile(filepath.Join(root, a.Name()), []byte("#!/bin/sh\n"), 0o700)); err != nil {
		t.Fatal(err)
	}
	request := spec.Spec{Agent: a.Name(), Args: args}
	request.Dir = work
	request.Helper = "/bin/true"
	request.Env = []string{"PATH=" + root, "HOME=" + root, "TMPDIR=" + root, "DRY_RUN=1", "DEPLOY_TOKEN=secret", TicketVariable + "=OPS-1"}
	return request
}

func mustMake(t *testing.T, request spec.Spec) *Plan {
	t.Helper()
	p, err := Make(t.Context(), request)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPlanningOnlyReads(t *testing.T) {
	for _, a := range registry.All() {
		request := requestIn(t, a, a.Traits().OneTurn, "hello")
		before := fmt.Sprint(request)
		p := mustMake(t, request)
		if fmt.Sprint(request) != before || disk.Exists(p.Folder()) {
			t.Errorf("%s: the request was changed, or the session's folder made", a.Name())
		}
		if !p.expectsHookCalls() || !environ.Has(p.Env, "DRY_RUN") || !slices.Equal(p.Withheld, []string{"DEPLOY_TOKEN"}) {
			t.Errorf("%s: armed %v, with %q", a.Name(), p.expectsHookCalls(), p.Env)
		}
	}
}

func TestALaterSessionIsComposedAnew(t *testing.T) {
	for _, a := range registry.All() {
		p := mustMake(t, requestIn(t, a, a.Traits().OneTurn))
		// The user's own text must stay as it is, even where it holds the first session's id.
		p.Passed = append(p.Passed, "NOTE="+p.ID)
		later := p.Another()
		rest := fmt.Sprint(later.Argv, environ.Without(later.Env, "NOTE"), later.Command.Files)
		if environ.Get(later.Env, "NOTE") != p.ID || strings.Contains(rest, p.ID) || !strings.Contains(rest, later.Folder()) {
			t.Errorf("%s: after %s comes %+v", a.Name(), p.ID, later)
		}
	}
}

func TestAManagementCommandIsPassedOn(t *testing.T) {
	for _, a := range registry.All() {
		p := mustMake(t, requestIn(t, a, "--version"))
		if !p.Management || !slices.Equal(p.Argv, []string{a.Name(), "--version"}) {
			t.Errorf("got %q", p.Argv)
		}
		if !environ.Has(p.Env, "DEPLOY_TOKEN") || environ.Has(p.Env, TicketVariable) {
			t.Errorf("%s gets %q", a.Name(), p.Env)
		}
	}
}

func TestAnUntrustedProjectOnlyTakesTokensAway(t *testing.T) {
	request := requestIn(t, registry.Default())
	request.EnvAllow = []string{"DEPLOY_TOKEN"}
	request.Project.EnvDeny = []string{"D*"}
	env := mustMake(t, request).Environment
	if !slices.Equal(env.KeptDespiteProject, []string{"DRY_RUN"}) || !slices.Equal(env.DroppedByProject, []string{"DEPLOY_TOKEN"}) {
		t.Errorf("got %+v", env)
	}
}

func TestANestedSessionIsNoLessGuarded(t *testing.T) {
	request := spec.Spec{}
	request.Guard = mode.GuardOff
	request.Role = mode.RoleReconciler
	request.Authorization = "OPS-1"
	g := guardWithin(&request, session.Enclosure{Guard: mode.GuardStrict}, true)
	if g.Mode != mode.GuardStrict || g.Role != mode.RoleWorker || g.Ticket != "" {
		t.Errorf("got %+v", g)
	}
}

func TestDecideShield(t *testing.T) {
	for _, c := range []struct {
		asked   mode.Shield
		sandbox mode.Sandbox
		support seccomp.Support
		want    ShieldState
	}{
		{mode.ShieldAuto, mode.SandboxOff, seccomp.Support{Available: true}, ShieldOn},
		{mode.ShieldAuto, mode.SandboxOff, seccomp.Support{Available: true, BreaksSudo: true}, ShieldBreaksSudo},
		{mode.ShieldOn, mode.SandboxOff, seccomp.Support{Available: true, BreaksSudo: true}, ShieldOn},
		{mode.ShieldOff, mode.SandboxOff, seccomp.Support{Available: true}, ShieldNotWanted},
		{mode.ShieldOff, mode.SandboxOn, seccomp.Support{Available: true}, ShieldOn},
		{mode.ShieldOn, mode.SandboxOff, seccomp.Support{Nested: true}, ShieldUnavailable},
	} {
		request := spec.Spec{}
		request.Shield = c.asked
		request.Sandbox = c.sandbox
		if got := decideShield(&request, Guard{Mode: mode.GuardBlock}, func() seccomp.Support { return c.support }); got.State != c.want {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestASetVariableChoosesTheConfiguration(t *testing.T) {
	for _, a := range registry.All() {
		request := requestIn(t, a)
		folder := t.TempDir()
		request.SetEnv = []string{a.Variables(nil, nil).ConfigDir + "=" + folder}
		if got := mustMake(t, request).Facts.StateDirs; !slices.Equal(got, []string{folder}) {
			t.Errorf("%s is planned for %q", a.Name(), got)
		}
	}
}
