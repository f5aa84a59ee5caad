// Package container runs a command as PID 1 of a real runc container, for
// tests: no capabilities, Docker's default seccomp profile, and a read-only root
// made of bind mounts. It needs Linux, runc and root, and the test's TestMain
// must call testbed.Main.
//
//	c := container.New(t, bed, container.Spec{Argv: []string{agentrun, "run", "--", "true"}, UID: 1000, ReadOnly: []string{agentrun}})
//	p := c.Start() // or run c.Argv in a terminal of the bed's
//	c.Signal(syscall.SIGTERM)
//	result := p.Wait()
//
// The container shares the test's private network, so it reaches the scripted
// model, and every path is the same inside as outside. Unlike Docker's it has no
// AppArmor profile, no masked paths and no cgroup limits.
package container
