package testbed

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
)

// The test binary runs three times: to call unshare, as pid 1, and for the tests.
const (
	stageVar   = "TESTBED_STAGE"
	stageInit  = "init"
	stageTests = "tests"
)

// isolate returns nil inside the namespaces, or why they cannot be made.
func isolate() error {
	switch os.Getenv(stageVar) {
	case stageTests:
		return nil
	case stageInit:
		code, err := runInit()
		if err != nil {
			fmt.Fprintln(os.Stderr, "testbed:", err)
		}
		// os.Exit would have the race detector sleep for a second.
		syscall.Exit(code)
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	flags := []string{"--net", "--pid", "--fork", "--kill-child", "--mount-proc"}
	// The user keeps their id, and pid 1 the capability to bring loopback up.
	asUser := slices.Concat(flags, []string{"--user", "--map-current-user", "--keep-caps"})
	var out []byte
	for _, flags := range [][]string{flags, asUser} {
		if out, err = exec.Command(unshare, slices.Concat(flags, []string{"true"})...).CombinedOutput(); err == nil {
			argv := slices.Concat([]string{unshare}, flags, []string{self}, os.Args[1:])
			return syscall.Exec(unshare, argv, append(os.Environ(), stageVar+"="+stageInit))
		}
	}
	return fmt.Errorf("%s (%w)", bytes.TrimSpace(out), err)
}

// runInit starts the tests and reaps every orphan until they end. When it
// exits, the kernel ends whatever is left in the namespace.
func runInit() (code int, err error) {
	if err := loopbackUp(); err != nil {
		return 1, fmt.Errorf("bring loopback up: %w", err)
	}
	// Capabilities belong to a thread, so the one that drops them must fork.
	runtime.LockOSThread()
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return 1, fmt.Errorf("drop capabilities: %w", err)
	}
	if err := os.Setenv(stageVar, stageTests); err != nil {
		return 1, err
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	// A session that began outside the namespace would have the id 0 inside.
	tests, err := os.StartProcess(os.Args[0], os.Args, &os.ProcAttr{
		Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	if err != nil {
		return 1, err
	}
	go func() {
		for sig := range signals {
			_ = tests.Signal(sig)
		}
	}()
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && err != syscall.EINTR {
			return 1, err
		}
		if pid == tests.Pid {
			return exitCode(status), nil
		}
	}
}

func loopbackUp() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { _ = unix.Close(fd) }()
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}
