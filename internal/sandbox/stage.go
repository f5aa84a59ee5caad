package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

const (
	// Command is the subcommand that calls [Stage].
	Command = "confine"
	// Self is the program to start with what [Box.Wrap] returns: the running
	// binary itself, whatever the agent may since have put at its path.
	Self = "/proc/self/exe"
)

// stage is the work of one run of Stage. It travels as arguments, so that it
// leaves nothing in the program's environment or among its descriptors.
type stage struct {
	landlock int
	rules    []Rule
	closeTCP bool
	ports    []uint16 // left open by closeTCP
	filter   bool
	path     string
	argv     []string
}

func (s stage) args() []string {
	args := []string{"landlock=" + strconv.Itoa(s.landlock)}
	for _, r := range s.rules {
		args = append(args, string(r.Access)+"="+r.Path)
	}
	for _, port := range s.ports {
		args = append(args, "port="+strconv.Itoa(int(port)))
	}
	if s.closeTCP {
		args = append(args, "close-tcp")
	}
	if s.filter {
		args = append(args, "filter")
	}
	return append(append(args, "--", s.path), s.argv...)
}

func parseStage(args []string) (s stage, err error) {
	end := slices.Index(args, "--")
	if end < 1 || len(args) < end+3 || !strings.HasPrefix(args[0], "landlock=") {
		return s, errors.New("this command is agentrun's own; to confine a program, use: agentrun --sandbox run -- PROGRAM")
	}
	s.path, s.argv = args[end+1], args[end+2:]
	for _, arg := range args[:end] {
		switch key, value, _ := strings.Cut(arg, "="); Access(key) {
		case Read, Socket, Device, Write, Create:
			s.rules = append(s.rules, Rule{Access(key), value})
		case "landlock":
			var abi uint64
			abi, err = strconv.ParseUint(value, 10, 8)
			s.landlock = int(abi)
		case "port":
			var port uint16
			port, err = parsePort(value)
			s.ports = append(s.ports, port)
		case "close-tcp":
			s.closeTCP = true
		case "filter":
			s.filter = true
		default:
			err = errors.New("unknown argument")
		}
		if err != nil {
			return s, fmt.Errorf("%q: %w", arg, err)
		}
	}
	return s, nil
}

// Failure is why Stage did not become the program.
type Failure struct {
	Err  error
	Code int // to exit with: 125, or 126 if the program cannot be run, or 127 if it is not found
}

// Stage confines the calling process and replaces it with the program, keeping
// its pid, descriptors, environment and Pdeathsig. It returns only on failure.
// Call it from the main goroutine, with the arguments that follow [Command].
func Stage(args []string) Failure {
	s, err := parseStage(args)
	if err == nil {
		err = s.confine()
	}
	if err != nil {
		return Failure{fmt.Errorf("cannot enter the sandbox: %w", err), 125}
	}
	err = syscall.Exec(s.path, s.argv, os.Environ())
	if err == syscall.ENOEXEC && !strings.Contains(Disk().Head(s.path, 128), "\x00") {
		// A script with no #! line, which a shell would have run itself.
		err = syscall.Exec("/bin/sh", append([]string{"sh", s.path}, s.argv[1:]...), os.Environ())
	}
	if errors.Is(err, fs.ErrNotExist) {
		return Failure{fmt.Errorf("%s: %w", s.path, err), 127}
	}
	return Failure{fmt.Errorf("%s: %w; if it or its interpreter lies outside the sandbox, pass that to --allow-read", s.path, err), 126}
}
