package monitor

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
)

// folders are those that the monitor has made, and so must remove.
type folders struct {
	private string // holds the socket and the agent's files
	temp    string // a sandbox's TMPDIR
}

func (f *folders) create(order *session.Order) error {
	if err := os.Mkdir(order.Folder, 0o700); err != nil {
		return fmt.Errorf("cannot make the session's folder: %w", err)
	}
	f.private = order.Folder
	if order.Temp == "" {
		return nil
	}
	if err := os.Mkdir(order.Temp, 0o700); err != nil {
		return fmt.Errorf("cannot make the sandbox's temporary folder: %w", err)
	}
	f.temp = order.Temp
	return nil
}

func (f *folders) removePrivate() { disk.RemoveAll(f.private) }

func (f *folders) removeTemp() { disk.RemoveAll(f.temp) }

// writeFiles writes the agent's private files. env has the address of the sandbox's
// proxy, which planning could not know.
func writeFiles(files []agent.File, a agent.Agent, env []string) error {
	for _, f := range files {
		data := f.Data
		if len(f.Proxied) > 0 {
			data = a.SetVariables(data, f.Proxied, env)
		}
		err := os.MkdirAll(filepath.Dir(f.Path), 0o700)
		if err == nil {
			err = os.WriteFile(f.Path, data, 0o600)
		}
		if err != nil {
			return fmt.Errorf("cannot write the session's files: %w; free some space there, or set XDG_RUNTIME_DIR", err)
		}
	}
	return nil
}

// tidyState does the housekeeping that no launch should wait for.
func tidyState(dir state.Dir, account *account) {
	if dir == "" {
		return
	}
	if ended := session.SweepStale(dir); len(ended) > 0 {
		account.Note("ended %s that an earlier session, killed outright, left running: %s", session.CountProcesses(ended), session.ListProcesses(ended))
	}
	_ = dir.Prune()
	sandbox.PruneCaches(dir)
}

// openFiles are the monitor's descriptors for the session.
type openFiles struct {
	// stdin, stdout and stderr are the agent's.
	stdin, stdout, stderr int
	// pty is the controlling terminal. It and userTerminal are 0 where there is none.
	pty, userTerminal int
}

// install makes the streams that the parent has sent this process's own, and the pty its controlling terminal.
func install(descriptors []int) (openFiles, error) {
	const streams = 3
	files := openFiles{stdin: 0, stdout: 1, stderr: 2}
	if len(descriptors) <= streams {
		return files, syscall.EMFILE // the kernel drops those that there is no room for
	}
	for number, fd := range descriptors[:streams] {
		if err := unix.Dup2(fd, number); err != nil {
			return files, err
		}
		_ = unix.Close(fd)
	}
	terminals := descriptors[streams:]
	for _, fd := range terminals {
		syscall.CloseOnExec(fd)
	}
	files.pty = terminals[0]
	if len(terminals) > 1 {
		files.userTerminal = terminals[1]
	}
	return files, unix.IoctlSetInt(files.pty, unix.TIOCSCTTY, 0)
}
