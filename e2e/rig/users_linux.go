package rig

import (
	"fmt"
	"testing"

	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// UserBed makes a bed for an ordinary user, who has no shield by default.
func UserBed(t *testing.T, a testbed.Agent, steps ...model.Step) *Bed {
	t.Helper()
	b := &Bed{T: t, Bed: testbed.NewAsUser(t, a, model.Steps(steps...))}
	b.Link("agentrun", testbed.Agentrun(t))
	b.Write("~/.bash_profile", "PATH="+b.Getenv("PATH")+"\n")
	return b
}

// NeedSandbox skips the test on a kernel that cannot enforce the sandbox.
func NeedSandbox(t *testing.T) {
	t.Helper()
	testbed.Isolated(t)
	if k := landlock.Probe(); k.Landlock < 6 || k.WhyNoBroker != "" {
		t.Skipf("this kernel cannot enforce the sandbox: %+v", k)
	}
}

// SandboxBed has a secret in HOME, and a start-up file as most users have.
func SandboxBed(t *testing.T, a testbed.Agent, steps ...model.Step) *Bed {
	t.Helper()
	NeedSandbox(t)
	b := NewBed(t, a, steps...)
	b.Write("~/.ssh/id", "made-up secret\n")
	b.Write("~/.bashrc", "export MADE_UP=1\n")
	b.Write("~/.profile", "export MADE_UP=1\n")
	return b
}

// Hog holds this many MiB until it is ended.
func Hog(mib int) string {
	return fmt.Sprintf(`python3 -c 'import time; held = b"x" * (%d << 20); time.sleep(600)'`, mib)
}
