package ci

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"

	"github.com/agentrun/agentrun/internal/redact"
)

// maxLine is the longest line that is redacted in one piece.
const maxLine = 1 << 20

// logFile is a check's whole output, with its secrets masked. After its first error it drops the rest.
type logFile struct {
	file    *os.File
	partial []byte // a line that has not ended yet
	written int64
	err     error
}

func (r Runner) openLog(name string) *logFile {
	l := &logFile{}
	dir := r.LogDir
	stem := strings.Map(func(r rune) rune {
		if r <= unicode.MaxASCII && (unicode.In(r, unicode.Letter, unicode.Digit) || r == '-') {
			return r
		}
		return '_'
	}, name)
	pattern := fmt.Sprintf("%s-%.40s-*.log", time.Now().Format("20060102-150405"), stem)
	if r.CreateLog != nil {
		l.file, l.err = r.CreateLog(pattern)
		return l
	}
	l.err = os.MkdirAll(dir, 0o700)
	if l.err == nil {
		dir, l.err = filepath.Abs(dir)
	}
	if l.err == nil {
		l.file, l.err = os.CreateTemp(dir, pattern)
	}
	return l
}

// Write never fails, so that a full disk does not break the check's pipe. close reports a failure.
func (l *logFile) Write(p []byte) (int, error) {
	if l.err != nil {
		return len(p), nil
	}
	lines := bytes.LastIndexByte(p, '\n') + 1
	if lines > 0 || len(l.partial) >= maxLine {
		l.partial = append(l.partial, p[:lines]...)
		l.flush()
	}
	l.partial = append(l.partial, p[lines:]...)
	return len(p), nil
}

func (l *logFile) flush() {
	if l.err == nil && len(l.partial) > 0 {
		var n int
		n, l.err = l.file.WriteString(redact.String(string(l.partial)))
		l.written += int64(n)
		l.partial = l.partial[:0]
	}
}

// close returns the log's path, but only if all of the log is to be found there.
func (l *logFile) close() (string, error) {
	if l.file == nil {
		return "", l.err
	}
	l.flush()
	if err := cmp.Or(l.err, l.file.Sync(), l.file.Close()); err != nil {
		return "", err
	}
	// The check itself may have removed or emptied it.
	path := l.file.Name()
	info, err := os.Stat(path)
	if err != nil {
		return "", err
	}
	if info.Size() != l.written {
		return "", fmt.Errorf("%s holds %d of %d bytes", path, info.Size(), l.written)
	}
	return path, nil
}
