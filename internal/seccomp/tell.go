package seccomp

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"
)

// Tell writes text to the sender's stderr, if that is a pipe with room for it or a file that the
// sender appends to. In any other file, the sender's next words would overwrite it.
func (a Attempt) Tell(text string) {
	path := fmt.Sprintf("/proc/%d/fd/2", a.Sender)
	info, err := os.Stat(path)
	if err != nil {
		return
	}
	isPipe := info.Mode()&fs.ModeNamedPipe != 0
	isLog := info.Mode().IsRegular() && stderrFlags(a.Sender)&syscall.O_APPEND != 0
	if !isPipe && !isLog {
		return
	}
	fd, err := syscall.Open(path, syscall.O_WRONLY|syscall.O_APPEND|syscall.O_NONBLOCK|syscall.O_NOCTTY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	_, _ = syscall.Write(fd, []byte(text))
	_ = syscall.Close(fd)
}

// stderrFlags returns the flags with which a process has its stderr open; 0 if they cannot be read.
func stderrFlags(pid int) (flags int) {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/fdinfo/2", pid))
	_, value, _ := strings.Cut(string(text), "flags:")
	_, _ = fmt.Sscanf(value, "%o", &flags)
	return flags
}
