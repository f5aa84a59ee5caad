// Package configfile reads the agents' configuration files within limits, and says
// where one is broken without quoting it.
package configfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"
)

// Limits on what is read of the agents' files.
const (
	MaxSize   = 16 << 20
	MaxState  = 256 << 20 // a file that also holds the agent's history
	MaxScript = 256 << 10 // a hook's program, searched for a rewrite
	// A pipe's writer may be a password manager that waits to be unlocked.
	pipeWait = 5 * time.Minute
	// writerWait is how long a named FIFO may be without any writer.
	writerWait = 3 * time.Second
)

var errTooLarge = errors.New("too large")

// Read reads a regular file, less its byte order mark. It never blocks.
func Read(path string, limit int64) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a directory")
	case info.Mode()&fs.ModeNamedPipe != 0:
		return nil, errors.New("it is a FIFO")
	case !info.Mode().IsRegular():
		return nil, errors.New("it is not a regular file")
	case info.Size() > limit:
		return nil, tooLarge(limit)
	}
	return readOpen(path, limit)
}

func tooLarge(limit int64) error {
	return fmt.Errorf("it is %w (the limit is %d MiB)", errTooLarge, limit>>20)
}

func readOpen(path string, limit int64) ([]byte, error) {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	isPipe := f.SetReadDeadline(time.Now().Add(pipeWait)) == nil
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	// Until its first writer comes, a FIFO reads as empty, and no event says when one does.
	for start := time.Now(); isPipe && len(data) == 0 && err == nil && !strings.HasPrefix(path, "/dev/"); {
		time.Sleep(10 * time.Millisecond)
		if time.Since(start) > writerWait {
			return nil, fmt.Errorf("it is a FIFO that nothing wrote to in %v", writerWait)
		}
		data, err = io.ReadAll(io.LimitReader(f, limit+1))
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("it is a pipe whose writer did not finish in %v", pipeWait)
	}
	if err == nil && int64(len(data)) > limit {
		err = tooLarge(limit)
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// ReadArgument reads a file named on the command line. That may be a pipe, as
// from <(...), which is used up by reading: then once is true.
func ReadArgument(path string) (data []byte, once bool, err error) {
	if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		data, err = readOpen(path, MaxSize)
		return data, true, err
	}
	data, err = Read(path, MaxSize)
	return data, strings.HasPrefix(path, "/dev/") || strings.HasPrefix(path, "/proc/"), err
}
