// Package landlock is the step between the monitor's fork and the confined program:
// agentrun starts itself, applies Landlock and a seccomp filter, and executes the program.
package landlock

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc/execve"
	"github.com/agentrun/agentrun/internal/proc/keeper"
)

const (
	// Command is the subcommand that calls Enter.
	Command = "confine"
	// Self is the program to start with what Box.Wrap returns: the running
	// binary itself, whatever the agent may since have put at its path.
	Self = "/proc/self/exe"
)

// Filter names a seccomp filter.
type Filter string

// The filters.
const (
	// Always closes what no namespace does: the keys in the kernel, a virtual machine's host, and typing into a terminal.
	Always Filter = "always"
	// PlainTCP leaves only unix, netlink and plain TCP sockets. With MutedUDP in its place,
	// a UDP socket can be asked for too, since the broker then gives one that cannot send.
	PlainTCP Filter = "plain-tcp"
	MutedUDP Filter = "muted-udp"
	// NoUnixDatagrams refuses the unix sockets that send with no connect for the broker to judge.
	NoUnixDatagrams Filter = "no-unix-datagrams"
	// StaysReadable ignores a program's wish to close its memory to debuggers. Without a user namespace, that would close it to the shield too.
	StaysReadable Filter = "stays-readable"
	// NoNeighbours refuses System V's shared memory, and changes to the priority and limits of other processes.
	NoNeighbours Filter = "no-neighbours"
)

// Confinement is the work of one run of Enter. It travels as arguments, so that it
// leaves nothing in the program's environment or among its descriptors.
type Confinement struct {
	// ABI is 0 for no Landlock. With no Rules, files are left alone.
	ABI   int
	Rules []Rule
	// Closed are paths that a rule for a folder above them does not open.
	Closed []string
	// Covered are paths to hide in a mount namespace, which the step was started in, but for the rules Within them.
	Covered []string
	Within  []Rule
	// HasBroker says that the shield brokers folders, and that the Rules ask for nothing else in those.
	HasBroker bool
	// Scoped keeps signals and abstract sockets inside.
	Scoped   bool
	CloseTCP bool
	Ports    []uint16 // left open by CloseTCP
	Filters  []Filter
	// Keeper is the descriptor of the socket for a keeper, which is started inside; 0 for none.
	Keeper int
	Path   string
	Argv   []string
}

// Args returns the arguments that follow [Command].
func (s Confinement) Args() []string {
	args := []string{"landlock=" + strconv.Itoa(s.ABI)}
	for _, r := range s.Rules {
		args = append(args, string(r.Access)+"="+r.Path)
	}
	for _, path := range s.Closed {
		args = append(args, "closed="+path)
	}
	for _, path := range s.Covered {
		args = append(args, "covered="+path)
	}
	for _, r := range s.Within {
		args = append(args, "within="+string(r.Access)+"="+r.Path)
	}
	for _, port := range s.Ports {
		args = append(args, "port="+strconv.Itoa(int(port)))
	}
	for _, filter := range s.Filters {
		args = append(args, "filter="+string(filter))
	}
	if s.HasBroker {
		args = append(args, "has-broker")
	}
	if s.Scoped {
		args = append(args, "scoped")
	}
	if s.CloseTCP {
		args = append(args, "close-tcp")
	}
	return append(append(args, "--", s.Path), s.Argv...)
}

// WithKeeper adds [Confinement.Keeper] to a whole command line of this step.
func WithKeeper(argv []string, socket int) []string {
	return slices.Insert(argv, slices.Index(argv, "--"), "keeper="+strconv.Itoa(socket))
}

func parseArgs(args []string) (s Confinement, err error) {
	end := slices.Index(args, "--")
	if end < 1 || len(args) < end+3 || !strings.HasPrefix(args[0], "landlock=") {
		return s, errors.New("this command is agentrun's own; to confine a program, use: agentrun --sandbox run -- PROGRAM")
	}
	s.Path = args[end+1]
	s.Argv = args[end+2:]
	for _, arg := range args[:end] {
		switch key, value, _ := strings.Cut(arg, "="); Access(key) {
		case List, Read, Socket, Device, Write, Create, CreateFile, Brokered, BrokeredPaths:
			s.Rules = append(s.Rules, Rule{Access: Access(key), Path: value})
		case "closed":
			s.Closed = append(s.Closed, value)
		case "landlock":
			var abi uint64
			abi, err = strconv.ParseUint(value, 10, 8)
			s.ABI = int(abi)
		case "port":
			var port uint64
			port, err = strconv.ParseUint(value, 10, 16)
			s.Ports = append(s.Ports, uint16(port))
		case "keeper":
			s.Keeper, err = strconv.Atoi(value)
		case "filter":
			s.Filters = append(s.Filters, Filter(value))
		case "covered":
			s.Covered = append(s.Covered, value)
		case "within":
			access, path, _ := strings.Cut(value, "=")
			s.Within = append(s.Within, Rule{Access: Access(access), Path: path})
		case "has-broker":
			s.HasBroker = true
		case "scoped":
			s.Scoped = true
		case "close-tcp":
			s.CloseTCP = true
		default:
			err = errors.New("unknown argument")
		}
		if err != nil {
			return s, fmt.Errorf("%q: %w", arg, err)
		}
	}
	return s, nil
}

// Enter confines the calling process and replaces it with the program, keeping
// its pid, descriptors, environment and Pdeathsig. It returns only on failure.
// Call it from the main goroutine, with the arguments that follow [Command].
func Enter(args []string) *diag.Problem {
	s, err := parseArgs(args)
	if err == nil {
		err = s.confine()
	}
	if err != nil {
		return &diag.Problem{Message: fmt.Sprintf("cannot enter the sandbox: %v", err), Code: diag.ExitRefused}
	}
	if s.Keeper != 0 {
		syscall.CloseOnExec(s.Keeper)
		_ = keeper.Start(s.Keeper, true) // without one, the installed binary serves
	}
	err = syscall.Exec(s.Path, s.Argv, os.Environ())
	if err == syscall.ENOEXEC && execve.IsText(s.Path) {
		// A script with no #! line, which a shell would have run itself.
		err = syscall.Exec("/bin/sh", append([]string{"sh", s.Path}, s.Argv[1:]...), os.Environ())
	}
	code := diag.ExitNotExecutable
	if errors.Is(err, fs.ErrNotExist) {
		code = diag.ExitNotFound
	}
	return &diag.Problem{Message: fmt.Sprintf("%s: %v; if it or its interpreter lies outside the sandbox, pass that to --allow-read", s.Path, err), Code: code}
}
