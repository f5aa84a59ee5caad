package launcher

import (
	"os"
	"syscall"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/preflight"
)

// startService starts the agent's background service, as the bare agent would have. Below the monitor, it would end
// with the session, and its sessions could have no shield of their own. If this fails, the agent says that it has none.
func (s *Session) startService() {
	service := s.plan.Command.Service
	if service == nil {
		return
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer null.Close()
	home, _ := state.Home(s.plan.Spec.Getenv)
	_, release, err := proc.ForkExec(s.plan.Binary, append([]string{s.plan.Binary}, service.Args...), &syscall.ProcAttr{
		Dir: home, Env: environ.With(environ.Without(s.plan.Spec.Env, preflight.TicketVariable), service.Env...),
		Files: []uintptr{null.Fd(), null.Fd(), null.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
	if err == nil {
		release()
	}
}
