// Package execve knows what the kernel will make of a program: where it is,
// which interpreters it needs, and how large its arguments may be.
package execve

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
)

// notFound and notExecutable say why the program at path cannot start.
func notFound(path, message, fix string) *diag.Problem {
	return &diag.Problem{Code: diag.ExitNotFound, Path: path, Message: message, Fix: fix}
}

func notExecutable(path, message, fix string) *diag.Problem {
	return &diag.Problem{Code: diag.ExitNotExecutable, Path: path, Message: message, Fix: fix}
}

// Search says where to look for a program.
type Search struct {
	Path string // as in $PATH
	Dir  string
	// Self is agentrun's own binary, and Tried the shims that led back to it.
	// Both are passed over, whatever names they go by.
	Self  string
	Tried []string
}

const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// Find returns the file to run for name, and whether agentrun stood before it on PATH.
func (s Search) Find(name string) (path string, shimmed bool, failure *diag.Problem) {
	candidates := []string{name}
	isPath := strings.Contains(name, "/")
	if !isPath {
		candidates = nil
		for _, folder := range filepath.SplitList(cmp.Or(s.Path, defaultPath)) {
			candidates = append(candidates, filepath.Join(folder, name))
		}
	}
	var looped bool
	for _, candidate := range candidates {
		candidate = disk.Absolute(s.Dir, candidate)
		info, err := os.Stat(candidate)
		same := func(other string) bool {
			otherInfo, err := os.Stat(other)
			return err == nil && os.SameFile(info, otherInfo)
		}
		avoidsSelf := err == nil && s.Self != ""
		switch {
		case avoidsSelf && (same(s.Self) || isAgentrunLink(candidate)):
			shimmed = true
		case err == nil && slices.ContainsFunc(s.Tried, same):
			looped = true
		default:
			why := runnable(candidate, info, err)
			if why == nil {
				return candidate, shimmed, nil
			}
			if failure == nil && (why.Code == diag.ExitNotExecutable || isPath) {
				failure = why
			}
		}
	}
	install := "install " + filepath.Base(name) + ", or put its folder on PATH"
	switch {
	case failure != nil:
	case looped:
		failure = notFound("", "a loop of shims: each "+name+" on PATH leads back to agentrun ("+strings.Join(s.Tried, ", ")+")", install)
	case shimmed:
		failure = notFound("", "the only "+name+" found is agentrun itself", install)
	default:
		failure = notFound("", name+" was not found on PATH", install)
	}
	return "", shimmed, failure
}

// isAgentrunLink recognises the shim of another copy of agentrun.
func isAgentrunLink(path string) bool {
	target, err := os.Readlink(path)
	return err == nil && filepath.Base(target) == "agentrun"
}

func runnable(path string, info fs.FileInfo, statErr error) *diag.Problem {
	switch {
	case errors.Is(statErr, syscall.ELOOP):
		return notExecutable(path, "a loop of symbolic links", "reinstall it")
	case errors.Is(statErr, fs.ErrPermission):
		return notFound(path, "a folder on the way is closed to you", "correct the path or its permissions")
	case statErr != nil:
		return notFound(path, "no such file", "correct the path, or reinstall it")
	case !info.Mode().IsRegular():
		return notExecutable(path, "not a regular file", "name the program itself")
	case unix.Access(path, unix.X_OK) != nil:
		return notExecutable(path, "not executable", "run chmod +x on it, and see that its file system is not mounted noexec")
	}
	return nil
}

const (
	// headSize is how much of a file the kernel reads to find its format.
	headSize = 256
	// maxScripts is how deep the kernel follows interpreters that are scripts.
	maxScripts = 5
)

// Shebang is a script's interpreter with its one optional argument.
type Shebang struct{ Interpreter, Arg string }

// shebang reads the #! line as the kernel does; ok is false if there is none.
func shebang(head []byte) (s Shebang, ok bool) {
	rest, ok := bytes.CutPrefix(head, []byte("#!"))
	line, _, _ := strings.Cut(string(rest[:min(len(rest), headSize-3)]), "\n")
	line = strings.Trim(line, " \t")
	if at := strings.IndexAny(line, " \t"); at >= 0 {
		return Shebang{line[:at], strings.TrimLeft(line[at:], " \t")}, ok
	}
	return Shebang{Interpreter: line}, ok && line != ""
}

// Inspect follows path through its interpreters, which it returns outermost
// first, and says why it could not start with this Search as its environment.
func (s Search) Inspect(path string) ([]Shebang, *diag.Problem) {
	var chain []Shebang
	for file := path; ; {
		f, err := os.Open(file)
		if err != nil {
			return chain, nil // it may be execute-only
		}
		head := make([]byte, headSize)
		n, _ := io.ReadFull(f, head)
		line, isScript := shebang(head[:n])
		loader := ""
		if !isScript {
			loader = loaderOf(f, head[:n])
		}
		_ = f.Close()

		missing := func(what, name string, why *diag.Problem) *diag.Problem {
			message := fmt.Sprintf("its %s %q cannot be run: %s", what, name, why.Message)
			return &diag.Problem{Code: why.Code, Path: path, Message: message, Fix: "install " + filepath.Base(name)}
		}
		switch {
		case !isScript && loader != "":
			info, err := os.Stat(loader)
			if why := runnable(loader, info, err); why != nil {
				failure := missing("loader", loader, why)
				failure.Fix = "install the build that is made for this system's C library"
				return chain, failure
			}
			return chain, nil
		case !isScript && bytes.HasPrefix(head, []byte("\xef\xbb\xbf#!")):
			return chain, notExecutable(file, "a byte order mark hides its #! line", "save it as UTF-8 without one")
		case !isScript:
			return chain, nil
		case strings.HasSuffix(line.Interpreter+line.Arg, "\r") && (line.Arg == "" || filepath.Base(line.Interpreter) == "env"):
			return chain, notExecutable(file, "its #! line ends in a carriage return", "save it with Unix line ends")
		case len(chain) == maxScripts:
			return chain, notExecutable(path, "its interpreters are scripts that nest too deeply, or in a loop", "name a real interpreter in its #! line")
		}
		chain = append(chain, line)
		file = disk.Absolute(s.Dir, line.Interpreter)
		info, err := os.Stat(file)
		if why := runnable(file, info, err); why != nil {
			return chain, missing("interpreter", line.Interpreter, why)
		}
		if name := envProgram(line); name != "" {
			if _, _, why := (Search{Path: s.Path, Dir: s.Dir}).Find(name); why != nil {
				return chain, missing("interpreter", name, why)
			}
		}
	}
}

// envProgram returns the program that `#!/usr/bin/env ...` looks up; "" if the
// line is of another kind, or too intricate to tell.
func envProgram(line Shebang) string {
	words := strings.Fields(strings.TrimPrefix(line.Arg, "-S"))
	if filepath.Base(line.Interpreter) != "env" || len(words) == 0 {
		return ""
	}
	if isName := !strings.ContainsAny(words[0], `=$'"`) && words[0][0] != '-'; !isName {
		return ""
	}
	return words[0]
}

// loaderOf returns the dynamic loader that a 64-bit little-endian ELF file
// names in its first program headers; "" for any other file.
func loaderOf(f *os.File, head []byte) string {
	const (
		entrySize = 56
		entries   = 8
		maxLoader = 1024
	)
	if len(head) < 64 || string(head[:6]) != "\x7fELF\x02\x01" {
		return ""
	}
	le := binary.LittleEndian
	table := make([]byte, entrySize*min(int(le.Uint16(head[56:])), entries))
	if _, err := f.ReadAt(table, int64(le.Uint64(head[32:]))); err != nil {
		return ""
	}
	for entry := range slices.Chunk(table, entrySize) {
		if le.Uint32(entry) == 3 { // PT_INTERP
			name := make([]byte, min(le.Uint64(entry[32:]), maxLoader))
			n, _ := f.ReadAt(name, int64(le.Uint64(entry[8:])))
			return unix.ByteSliceToString(name[:n])
		}
	}
	return ""
}

// IsText reports whether a file that the kernel will not execute looks like a script
// with no #! line, which a shell would run itself.
func IsText(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	head := make([]byte, 128)
	n, _ := f.Read(head)
	return len(unix.ByteSliceToString(head[:n])) == n
}

// TrailVariable carries a Trail to a program that may be another tool's shim.
const TrailVariable = "AGENTRUN_TRAIL"

// MaxHops is how often agentrun may be reached through shims in one line of
// descent. It ends a loop in which a shim rewrites the arguments.
const MaxHops = 8

// Trail lets agentrun notice that the "claude" it started was a shim that led
// back to it. The sign is that the very arguments it passed on have returned;
// a session that an agent starts inside its own has others.
type Trail struct {
	Hops  int
	Tried []string
	count int
	sum   uint64
}

// ParseTrail reads the variable's value; anything unfit is the empty Trail.
func ParseTrail(value string) Trail {
	var t Trail
	head, tried, _ := strings.Cut(value, ":")
	if _, err := fmt.Sscanf(head, "%d,%d,%x", &t.Hops, &t.count, &t.sum); err != nil || t.count < 0 {
		return Trail{}
	}
	t.Tried = filepath.SplitList(tried)
	return t
}

// Returned reports whether args hold those that the trail was laid for.
func (t Trail) Returned(args []string) bool {
	if t.count == 0 {
		return t.Hops > 0 && len(args) == 0
	}
	// A shim adds a few arguments at most.
	for at := 0; at+t.count <= len(args) && at < 64; at++ {
		if checksum(args[at:at+t.count]) == t.sum {
			return true
		}
	}
	return false
}

// Extend returns the NAME=value pair for starting program with args.
func (t Trail) Extend(program string, args []string) string {
	tried := strings.Join(append(slices.Clone(t.Tried), program), ":")
	return fmt.Sprintf("%s=%d,%d,%x:%s", TrailVariable, t.Hops+1, len(args), checksum(args), tried)
}

func checksum(args []string) uint64 {
	h := fnv.New64a()
	for _, arg := range args {
		_, _ = h.Write(append([]byte(arg), 0))
	}
	return h.Sum64()
}
