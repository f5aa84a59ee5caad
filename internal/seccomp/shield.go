// Package seccomp is the listener that the shield and the sandbox share. The shield
// sees the true sender and target of each signal that a session
// sends, and refuses those that would hit a protected process. It uses seccomp
// user notification (Linux 5.9, amd64 and arm64). A process can have only one
// listener, so the sandbox's connect broker is served here too.
//
// # The rule
//
// A signal is refused when a target is protected and the sender is neither
// that target nor one of its ancestors. A group signal is all or nothing.
// These also pass:
//   - signals 0, SIGURG, SIGCHLD, SIGWINCH and SIGCONT;
//   - an agent's signal to its own group, as for Ctrl-Z, whoever shares the group;
//   - a signal to a group whose leader the sender started;
//   - an agent's signal to the session's orphans, which were its descendants.
//
// # Wiring
//
//	go func() {
//		runtime.LockOSThread() // never unlocked: the thread ends with the goroutine
//		s, err := seccomp.Install(policy) // ErrNested: go on, the outer shield answers
//		id, release, err := proc.ForkExec(...)
//		<-agentGone // a thread that ends earlier fires the agent's Pdeathsig
//	}()
//	...
//	<-s.Unused() // when daemons were spared: without us, their kill calls fail with ENOSYS
//
// A child forked from any other thread has no filter. [Run] gives one a
// filtered thread of its own, as a sandboxed hook needs for the broker.
//
// # Limits
//
// The shield guards against accidents and is no security boundary. It does not
// see 32-bit programs, SIGIO, ptrace, or tgkill with a signal other than
// SIGKILL, SIGTERM and SIGSTOP. A signal whose target cannot be learnt, such as
// one through the pidfd of a sender that is not dumpable, passes. One that
// comes while the serving process is out of descriptors is refused. Senders wait
// while that process is stopped, and kill can return EINTR if a signal whose
// handler asks for no restart arrives just as the call is made.
package seccomp

import (
	"errors"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/proc"
)

// ErrNested means that a listener, normally an outer session's, already serves
// this process. Signals then go to that one, and there can be no broker.
var ErrNested = errors.New("another seccomp listener, such as an outer session's shield, already serves this process")

// IsWSL reports whether this is Linux under Windows.
func IsWSL() bool { return disk.Exists("/run/WSL") || disk.Exists("/mnt/wsl") }

// WhyTaken explains a listener that is no session's.
func WhyTaken() string {
	if IsWSL() {
		return "WSL's mirrored networking holds the only seccomp listener; set networkingMode=NAT in .wslconfig, and restart WSL"
	}
	return "another program's seccomp listener already serves this process"
}

// Support says what the shield can do here.
type Support struct {
	Available bool
	Why       string // when not Available
	// BreaksSudo: the shield needs no_new_privs, which is not yet set, and we are not root.
	BreaksSudo bool
	// Nested: Install will return ErrNested.
	Nested bool
}

// Policy is what the shield asks its owner. The functions are called from many
// goroutines at once, and each call holds up only its own sender. All pids are
// process ids, not thread ids, in the owner's pid namespace. Only Connect and
// Unreadable get the id of the sender's thread, which saves a read on each call.
type Policy struct {
	// Protected reports whether a process must be shielded. When it is nil no
	// signal is looked at, and the filter serves Connect alone.
	Protected func(pid int) bool
	// Agent reports whether a process is an agent or an agent's wrapper. When it
	// is nil, any protected process may signal its own group, and none the orphans.
	Agent func(pid int) bool
	// Refuse is called for a signal that the rule forbids: true answers EPERM,
	// and false lets it through. When it is nil, all such signals are refused.
	Refuse func(Attempt) bool
	// Passed, if set, is told of a signal that the rule allows, before it is sent.
	Passed func(Attempt)
	// Connect, when set, decides each connect to an IP address. On 0 the shield
	// makes the connection for the sender; anything else is the sender's error.
	// It is a boundary only for a sender whom Landlock denies every TCP port.
	// With it, a sender that asks for a UDP socket gets one that cannot send.
	Connect func(sender int, to netip.AddrPort) syscall.Errno
	// Unix, when set beside Connect, decides each connect to a unix socket, by its path with no
	// link in it. No connect is then left to the kernel. It stands in for Landlock's own rule.
	Unix func(path string) bool
	// Divert, when set, is asked before Connect. It may name another port of the same address,
	// to which the shield then connects the sender; 0 leaves the call as it is.
	Divert func(to netip.AddrPort) (port uint16)
	// Unreadable, if set, is told of a sender whose connect could not be judged, because
	// the kernel hides its memory or its descriptors. Landlock then refuses the call.
	Unreadable func(sender int)
	// Files, when set, judges calls on files.
	Files *FileJudge
	// Exec, when set, judges the start of each program.
	Exec *ExecJudge
	// Confine refuses every signal to a process that does not descend from the owner, and
	// every one whose target cannot be learnt. It stands in for Landlock's own scope.
	Confine bool
	// AsBefore519 says that the kernel is older than Linux 5.19, or is to stand in for one that is.
	AsBefore519 bool
	// NoNewPrivs sets no_new_privs even where the kernel would do without.
	NoNewPrivs bool
}

// IsPartOfSandbox reports whether the policy does more than shield processes.
func (p Policy) IsPartOfSandbox() bool {
	judgesSockets := p.Connect != nil || p.Divert != nil
	judgesFiles := p.Files != nil || p.Exec != nil
	return judgesSockets || judgesFiles || p.Confine
}

// Attempt is a signal that the rule forbids.
type Attempt struct {
	Sender  int
	Targets []int // the protected ones that the sender has no right to; none if the process table could not be read
	Signal  syscall.Signal
}

// Shield is an installed filter and its server.
type Shield struct {
	policy   Policy
	listener int
	unused   chan struct{}
	// waitsKillably says that only a fatal signal interrupts a call that we have received.
	waitsKillably bool
	narrowed      narrowed
	// missed has, by thread, the request for a change that we have made, and whose answer a signal has cut off.
	missed map[int]any
	// answering is held while a call on files is answered, unless waitsKillably. It guards missed.
	answering sync.Mutex

	// domains is guarded by the file judge's Changing.
	domains domains

	receiving sync.Mutex   // held by the server that waits for the next call
	idle      atomic.Int32 // how many servers are answering none
	servers   sync.WaitGroup
	// judges bounds the answers that read /proc. Each can hold a thread, of which there may be no more to have.
	judges chan struct{}
}

// domain is a Landlock domain that a program in the session has made.
type domain struct {
	outer   *domain
	ruleset int // its place among those that we have made; -1 if it is none of them
}

// domains knows which of them each process is in. The kernel does not tell, so a process that enters one is
// marked: its limit on file locks, which Linux has long ignored, is lowered to a number that stands for the
// domain. Its children inherit that, and none can raise it.
type domains struct {
	made []*domain
	// rulesets has our descriptors, and -1 for those that we have closed.
	rulesets []int
}

// narrowed holds the processes that entered a Landlock domain while they had descendants. They may have
// lost the right to signal their own children, and the kernel does not show that.
type narrowed struct {
	mu  sync.Mutex
	ids []proc.ID
	// lostTrack says that there may be others.
	lostTrack bool
}

// Unused is closed once nothing has the filter any more: the thread that
// called Install has ended, and so have all its descendants, and been reaped.
func (s *Shield) Unused() <-chan struct{} { return s.unused }
