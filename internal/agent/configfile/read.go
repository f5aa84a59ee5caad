// Package configfile reads the agents' configuration files within limits, and says
// where one is broken without quoting it.
package configfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/diag"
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
	isNamedFIFO := isPipe && !strings.HasPrefix(path, "/dev/")
	for start := time.Now(); isNamedFIFO && len(data) == 0 && err == nil; {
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

// Fault is what is wrong with a document, and where.
type Fault struct {
	What      string
	Line, Col int
}

// Problem returns the fault as preflight shows it. consequence follows its description.
func (f *Fault) Problem(check diag.Check, level diag.Level, path, consequence, fix string) diag.Problem {
	return diag.Problem{Check: check, Level: level, Path: path, Line: f.Line, Col: f.Col, Message: f.What + consequence, Fix: fix}
}

// FaultAt places a fault at a byte offset of data.
func FaultAt(data []byte, offset int, what string) *Fault {
	before := data[:max(0, min(offset, len(data)))]
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	return &Fault{What: what, Line: bytes.Count(before, []byte{'\n'}) + 1, Col: utf8.RuneCount(before[lineStart:]) + 1}
}

// LineOf returns the line on which the last of texts is first found, each
// being looked for after the one before; 0 if one is missing.
func LineOf(data []byte, texts ...string) int {
	offset := 0
	for _, text := range texts {
		at := bytes.Index(data[offset:], []byte(text))
		if at < 0 {
			return 0
		}
		offset += at + len(text)
	}
	return FaultAt(data, offset, "").Line
}

// LinesOfNames returns the line on which each name is first found, from the text start on.
// A name is what stands in double quotes, or a word outside them. It serves for JSON and TOML.
func LinesOfNames(data []byte, start string) map[string]int {
	lines := map[string]int{}
	before, rest, _ := strings.Cut(string(data), start)
	number := 1 + strings.Count(before, "\n")
	isSeparator := func(r rune) bool { return strings.ContainsRune(" \t\r\n.,:=[]{}'", r) }
	for line := range strings.Lines(rest) {
		for i, part := range strings.Split(line, `"`) {
			names := []string{part}
			if isQuoted := i%2 == 1; !isQuoted {
				names = strings.FieldsFunc(part, isSeparator)
			}
			for _, name := range names {
				lines[name] = cmp.Or(lines[name], number)
			}
		}
		number++
	}
	return lines
}

// IsUTF16 reports whether data begins as ASCII text in UTF-16 does.
func IsUTF16(data []byte) bool {
	if len(data) < 2 {
		return false
	}
	hasByteOrderMark := data[0] >= 0xfe && data[1] >= 0xfe
	return hasByteOrderMark || data[0] == 0 || data[1] == 0
}
