// Package early answers a hook call, or runs a keeper, while the program is still being initialised.
//
// The libraries that agentrun links spend a third of its start-up time in their
// init functions, and those two need none of them. Go initialises a package as
// soon as its imports are ready, and all of those libraries wait for package os,
// which waits for syscall; this one waits for syscall alone. Where it does not
// get the command line, main answers a hook call itself.
package early

import (
	"syscall"

	"github.com/agentrun/agentrun/internal/proc/keeper"
	"github.com/agentrun/agentrun/internal/session/hookclient"
)

func init() {
	switch argv := arguments(); {
	case hookclient.Wanted(argv):
		syscall.Exit(hookclient.Run(argv))
	case keeper.Wanted(argv):
		keeper.Run()
		syscall.Exit(0)
	}
}

// arguments stands in for os.Args; nil if they are long, or there is no /proc.
func arguments() (argv []string) {
	fd, err := syscall.Open("/proc/self/cmdline", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = syscall.Close(fd) }()
	var buf [1024]byte
	n, _ := syscall.Read(fd, buf[:])
	start := 0
	for i := 0; i < n && n < len(buf); i++ {
		if buf[i] == 0 {
			argv = append(argv, string(buf[start:i]))
			start = i + 1
		}
	}
	return argv
}
