package agent

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/environ"
)

// Limits on what is read of the agents' files.
const (
	maxConfig = 16 << 20
	maxState  = 256 << 20 // .claude.json also holds history
	maxScript = 256 << 10 // a hook's program, searched for a rewrite
	// A pipe's writer may be a password manager that waits to be unlocked.
	pipeWait = 5 * time.Minute
	// writerWait is how long a named FIFO may be without any writer.
	writerWait = 3 * time.Second
)

var errTooLarge = errors.New("too large")

// readFile reads a regular file, less its byte order mark. It never blocks.
func readFile(path string, limit int64) ([]byte, error) {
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
		if time.Sleep(10 * time.Millisecond); time.Since(start) > writerWait {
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

// readArgument reads a file named on the command line. That may be a pipe, as
// from <(...), which is used up by reading: then once is true.
func readArgument(path string) (data []byte, once bool, err error) {
	if info, err := os.Stat(path); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		data, err = readOpen(path, maxConfig)
		return data, true, err
	}
	data, err = readFile(path, maxConfig)
	return data, strings.HasPrefix(path, "/dev/") || strings.HasPrefix(path, "/proc/"), err
}

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// cause is err without the operation and path that the os package adds.
func cause(err error) string {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err.Error()
	}
	return err.Error()
}

func absolute(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// upwards returns dir and each folder above it, nearest first.
func upwards(dir string) []string {
	dirs := []string{dir}
	for parent := filepath.Dir(dir); parent != dir; dir, parent = parent, filepath.Dir(parent) {
		dirs = append(dirs, parent)
	}
	return dirs
}

// gitRoots returns the root of the work tree that holds dir and that of its
// main repository, which differ in a linked worktree. Outside git both are dir.
func gitRoots(dir string) (tree, main string) {
	for _, root := range upwards(dir) {
		if !exists(filepath.Join(root, ".git")) {
			continue
		}
		link, _ := readFile(filepath.Join(root, ".git"), maxScript)
		target := absolute(root, strings.TrimSpace(strings.TrimPrefix(string(link), "gitdir:")))
		if repo, _, ok := strings.Cut(target, "/.git/worktrees/"); ok {
			return root, repo
		}
		return root, root
	}
	return dir, dir
}

// homeOf returns the home folder as the agents find it; "" if there is none.
func homeOf(env []string) string {
	if home := environ.Get(env, "HOME"); home != "" {
		return home
	}
	if u, err := user.Current(); err == nil {
		return u.HomeDir
	}
	return ""
}

// unwritable says why files cannot be made in dir, or in the nearest folder
// above it that exists; "" if they can.
func unwritable(dir string) string {
	for _, candidate := range upwards(dir) {
		info, err := os.Stat(candidate)
		if missing(err) {
			continue
		}
		if err == nil && !info.IsDir() {
			return candidate + " is a file"
		}
		if err == nil {
			err = unix.Access(candidate, unix.W_OK|unix.X_OK)
		}
		if err != nil {
			return candidate + " is not writable (" + cause(err) + ")"
		}
		break
	}
	return ""
}

// configDir finds an agent's folder, from its variable or else under HOME, and
// says what is wrong with it.
func configDir(site Site, variable, inHome string) (string, []Problem) {
	fail := func(check, message, fix string) []Problem {
		return []Problem{{Check: check, Level: Error, Message: message, Fix: fix}}
	}
	value := environ.Get(site.Env, variable)
	if value == "" {
		home := homeOf(site.Env)
		dir := filepath.Join(absolute(site.Dir, home), inHome)
		why := unwritable(dir)
		if home == "" {
			why = "HOME is not set, and this user has no passwd entry"
		}
		if why != "" {
			return dir, fail(CheckConfigDir, "no writable HOME for the agent's state: "+why,
				"point HOME or "+variable+" at a writable folder; in a container, at a volume")
		}
		return dir, nil
	}
	dir := absolute(site.Dir, value)
	if value == "~" || strings.HasPrefix(value, "~/") {
		return dir, fail(CheckConfigDir, variable+" starts with a literal ~, which the agent takes for a folder named ~ in the working directory",
			"write $HOME in place of ~")
	}
	if why := unwritable(dir); why != "" {
		return dir, fail(CheckConfigDir, variable+" cannot hold the agent's state: "+why,
			"point "+variable+" at a writable folder, or unset it")
	}
	return dir, nil
}

// fault is what is wrong with a document, and where.
type fault struct {
	what      string
	line, col int
}

func (f *fault) problem(check, level, path, consequence, fix string) Problem {
	return Problem{Check: check, Level: level, Path: path, Line: f.line, Col: f.col, Message: f.what + consequence, Fix: fix}
}

func faultAt(data []byte, offset int, what string) *fault {
	before := data[:max(0, min(offset, len(data)))]
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	return &fault{what: what, line: bytes.Count(before, []byte{'\n'}) + 1, col: utf8.RuneCount(before[lineStart:]) + 1}
}

// lineOf returns the line on which the last of texts is first found, each
// being looked for after the one before; 0 if one is missing.
func lineOf(data []byte, texts ...string) int {
	offset := 0
	for _, text := range texts {
		at := bytes.Index(data[offset:], []byte(text))
		if at < 0 {
			return 0
		}
		offset += at + len(text)
	}
	return faultAt(data, offset, "").line
}

func isUTF16(data []byte) bool {
	return len(data) >= 2 && (data[0] == 0 || data[1] == 0 || (data[0] >= 0xfe && data[1] >= 0xfe))
}

// object is a JSON object whose keys are matched exactly, as the agents match
// them, and whose values pass through untouched.
type object map[string]json.RawMessage

// field decodes one value; a missing or mistyped one is the zero value.
func field[T any](o object, key string) T {
	var value, zero T
	if raw, ok := o[key]; ok && json.Unmarshal(raw, &value) != nil {
		return zero
	}
	return value
}

func (o object) set(key string, value any) { o[key] = encode(value) }

// child returns the object under key, or a new one.
func (o object) child(key string) object {
	if child := field[object](o, key); child != nil {
		return child
	}
	return object{}
}

// encode marshals a value of ours, which cannot fail, without HTML escapes.
func encode(value any) []byte {
	var buf bytes.Buffer
	enc := json.NewEncoder(&buf)
	enc.SetEscapeHTML(false)
	_ = enc.Encode(value)
	return bytes.TrimSuffix(buf.Bytes(), []byte{'\n'})
}

// parseObject parses a JSON object. Its faults never quote the text, which may
// hold secrets.
func parseObject(data []byte) (object, *fault) {
	switch {
	case isUTF16(data):
		return nil, &fault{what: "saved as UTF-16, not UTF-8"}
	case len(bytes.TrimSpace(data)) == 0:
		return nil, &fault{what: "empty, which is not JSON"}
	}
	var o object
	err := json.Unmarshal(data, &o)
	if err == nil && o != nil {
		return o, nil
	}
	syntax, ok := errors.AsType[*json.SyntaxError](err)
	if !ok {
		return nil, faultAt(data, 0, "not a JSON object")
	}
	if strings.HasPrefix(syntax.Error(), "unexpected end") {
		return nil, faultAt(data, len(data), "the JSON ends too early")
	}
	at := max(int(syntax.Offset)-1, 0)
	before := bytes.TrimRight(data[:at], " \t\r\n")
	switch c := data[at]; {
	case (c == '}' || c == ']') && bytes.HasSuffix(before, []byte{','}):
		return nil, faultAt(data, len(before)-1, "trailing comma")
	case c == '/' || c == '#':
		return nil, faultAt(data, at, "comment, which JSON does not allow")
	case c == '\'' || bytes.HasPrefix(data[at:], []byte("“")):
		return nil, faultAt(data, at, `JSON needs plain double quotes (")`)
	case c == '"':
		return nil, faultAt(data, at, "missing comma or colon")
	}
	return nil, faultAt(data, at, "not valid JSON")
}

// readObject reads a JSON file. A missing one gives neither object nor fault.
func readObject(path string, limit int64) (object, []byte, *fault) {
	data, err := readFile(path, limit)
	if missing(err) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, &fault{what: "cannot be read: " + cause(err)}
	}
	o, f := parseObject(data)
	return o, data, f
}
