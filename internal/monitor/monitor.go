package monitor

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/contamination"
	"github.com/agentrun/agentrun/internal/idle"
	"github.com/agentrun/agentrun/internal/journal"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/shield"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/terminal"
	"github.com/agentrun/agentrun/internal/title"
	"github.com/agentrun/agentrun/procwatch"
)

// Argv is a monitor's command line. A session inside this one reads the guard's
// mode and the socket from it, where no descendant can alter them.
func Argv(control int, guard, folder string) []string {
	return []string{"agentrun", "monitor", strconv.Itoa(control), guard, folder}
}

// session is a monitor's state.
type session struct {
	Order
	link    *Link
	kind    agent.Agent // nil for an ordinary program
	env     []string
	keep    []*regexp.Regexp
	journal *journal.Writer
	markers contamination.Store

	agent  proctree.ID
	shield *shield.Shield
	box    *sandbox.Box // nil outside a sandbox
	// ready is closed once agent and watcher are set.
	ready   chan struct{}
	watcher *procwatch.Watcher
	record  recorder
	// rescan asks for a look at the session, and abort for its end, with the reason.
	rescan chan struct{}
	abort  chan string
	// remarks wait for the end of a tool call, to be told to the model.
	remarks chan string
	// ending is set once daemons are expected to die, and over once only spared ones are left.
	ending, over         atomic.Bool
	unpinned, hadDaemons atomic.Bool

	// graceEnds is set, by supervise alone, once the session has been told to end.
	graceEnds time.Time
	// hurried says that nobody will wait out a long grace any more.
	hurried atomic.Bool
	calls   hookCalls
	started time.Time

	guard   guardState
	remotes remotes

	mu      sync.Mutex
	ended   []proctree.Stat // by a sweep, less the agent and its own servers
	outcome Outcome
	undo    terminal.Undo
}

// spareThreads covers the system calls that can block at one time: the waits for
// the agent, the shield and teardown, and reads of /proc for scans and verdicts.
const spareThreads = 10

// Main runs `agentrun monitor` with the arguments after that name.
func Main(args []string) error {
	control := -1
	if len(args) == 3 {
		control, _ = strconv.Atoi(args[0])
	}
	if control < 3 || syscall.SetNonblock(control, true) != nil {
		return errors.New("the monitor is started by agentrun itself")
	}
	syscall.CloseOnExec(control)
	title.Name()
	title.Seal()
	signals := make(chan os.Signal, 8)
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM} {
		if !signal.Ignored(sig) { // or the agent would not inherit what nohup did
			signal.Notify(signals, sig)
		}
	}
	_ = proctree.Adopt() // where there are no subreapers, teardown goes by what the watcher saw

	s := &session{
		link:  NewLink(os.NewFile(uintptr(control), "control")),
		ready: make(chan struct{}), rescan: make(chan struct{}, 1), abort: make(chan string, 1), remarks: make(chan string, maxNotes),
	}
	proctree.ReserveThreads(spareThreads)
	if err := s.link.Receive(&s.Order); err != nil {
		return nil // the parent has died, and nothing has been made yet
	}
	s.run(signals)
	return nil
}

func (s *session) run(signals <-chan os.Signal) {
	var chores sync.WaitGroup
	closeSocket, err := s.prepare()
	var statuses <-chan syscall.WaitStatus
	if err == nil {
		statuses, err = s.spawn()
	}
	orphaned := make(chan struct{})
	if err == nil {
		s.link.Send(Event{Started: &s.agent})
		s.log(journal.Event{Kind: journal.KindLaunch, Agent: s.programName(), PID: s.agent.PID, Ticket: s.Ticket, Detail: s.terms()})
		chores.Go(s.tidyState)
		s.supervise(statuses, signals, orphaned)
	} else {
		s.outcome.Failure = err.Error()
	}
	s.ending.Store(true)
	closeSocket()
	s.removeFolder()
	var spared spares
	if err == nil {
		spared = s.tearDown()
		s.warnIfNeverCalled()
	}
	if !spared.finishing {
		removeTemp(string(s.Temp))
	}
	chores.Wait()
	s.record.remove()

	s.mu.Lock()
	s.outcome.Lingers = s.shield != nil && proctree.HasChildren() || spared.lent
	outcome := s.outcome
	s.mu.Unlock()
	s.link.Send(Event{Outcome: &outcome})
	// The parent closes its end when it has restored the terminal, or by dying.
	if s.User != 0 && err == nil {
		<-orphaned
	}
	if outcome.Lingers {
		s.linger(spared)
	}
	if spared.finishing {
		removeTemp(string(s.Temp))
	}
}

// prepare makes all that must exist before the agent does.
func (s *session) prepare() (closeSocket func(), err error) {
	closeSocket = func() {}
	if s.Protocol != Protocol {
		s.Folder, s.Temp = "", ""
		return closeSocket, errors.New("the agentrun binary is of another release than the program that uses it; install the same one")
	}
	for _, fd := range []int{s.PTY, s.User} {
		if fd != 0 {
			syscall.CloseOnExec(fd)
		}
	}
	s.kind, s.env, s.keep = agent.Named(s.Agent), Strings[string](s.Env), compile(s.Keep)
	s.unpinned.Store(s.Unpinned)
	s.Grace, s.started = cmp.Or(s.Grace, DefaultGrace), time.Now()
	if dir := state.Dir(s.State); dir != "" {
		s.journal = journal.Open(dir, s.ID, string(s.Workspace))
		s.markers = contamination.Open(dir, string(s.Workspace))
		if err := s.record.create(dir, s); err != nil {
			s.noteState(err)
		}
	}
	if err := os.Mkdir(string(s.Folder), 0o700); err != nil {
		s.Folder = "" // not ours to remove
		return closeSocket, fmt.Errorf("cannot make the session's folder: %w", err)
	}
	if err := s.openSandbox(); err != nil {
		return closeSocket, err
	}
	for _, f := range s.Files {
		data := []byte(f.Data)
		if len(f.Proxied) > 0 && s.box != nil {
			data = agent.SetInSettings(data, f.Proxied, s.box.Environ(s.env))
		}
		if err = os.MkdirAll(filepath.Dir(string(f.Path)), 0o700); err == nil {
			err = os.WriteFile(string(f.Path), data, 0o600)
		}
		if err != nil {
			return closeSocket, fmt.Errorf("cannot write the session's files: %w; free some space there, or set XDG_RUNTIME_DIR", err)
		}
	}
	listener, err := listen(SocketIn(string(s.Folder)))
	if err != nil {
		return closeSocket, fmt.Errorf("cannot open the session's socket: %w", err)
	}
	go s.serve(listener)
	return func() { _ = listener.Close() }, nil
}

func (s *session) removeFolder() {
	if s.Folder != "" {
		_ = os.RemoveAll(string(s.Folder))
	}
}

// compile compiles patterns that the launcher has checked.
func compile(patterns []string) []*regexp.Regexp {
	var compiled []*regexp.Regexp
	for _, p := range patterns {
		if re, err := regexp.Compile(p); err == nil {
			compiled = append(compiled, re)
		}
	}
	return compiled
}

func (s *session) programName() string {
	if s.Agent != "" {
		return s.Agent
	}
	return filepath.Base(string(s.Binary))
}

// terms describes the session for the journal.
func (s *session) terms() string {
	terms := []string{"guard=" + s.Guard, "shield=off"}
	if s.shield != nil && s.Shield != "off" {
		terms[1] = "shield=on"
	}
	if s.box != nil {
		terms = append(terms, s.box.Terms())
	}
	if s.Role != "" {
		terms = append(terms, "role="+s.Role)
	}
	return strings.Join(terms, " ")
}

// maxNotes bounds what is kept to tell the user when the session ends.
const maxNotes = 20

func (s *session) note(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if text := fmt.Sprintf(format, args...); len(s.outcome.Notes) < maxNotes && !slices.Contains(s.outcome.Notes, text) {
		s.outcome.Notes = append(s.outcome.Notes, text)
	}
}

// noteState says once that the state folder cannot be written. The session goes on.
func (s *session) noteState(err error) {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno
	}
	s.note("cannot write to %s (%v), so this session is missing from `agentrun ps` and `agentrun log`", s.State, err)
}

func (s *session) log(e journal.Event) {
	if s.journal == nil {
		return
	}
	if err := s.journal.Write(e); err != nil {
		s.noteState(err)
	}
}

// tidyState does the housekeeping that no launch should wait for.
func (s *session) tidyState() {
	if s.State == "" {
		return
	}
	if ended := SweepStale(state.Dir(s.State)); len(ended) > 0 {
		s.note("ended %s that an earlier session, killed outright, left running: %s", count(ended), list(ended))
	}
	_ = state.Dir(s.State).Prune()
}

// scanEvery is how often an idle session is looked at. A busy one is also looked
// at after each tool call, and a new one more often.
const scanEvery = 2 * time.Second

// watch keeps the map of processes, and the record of them on disk, fresh.
func (s *session) watch(stop <-chan struct{}) {
	const soon = 100 * time.Millisecond
	defer time.AfterFunc(idle.After, idle.Shrink).Stop()
	for wait := soon / 4; ; wait = min(2*wait, scanEvery) {
		select {
		case <-stop:
			return
		case <-s.rescan:
			wait = soon / 2
			continue
		case <-time.After(wait):
		}
		rows := s.watcher.Scan()
		if s.record.update(rows) {
			wait = min(wait, scanEvery/8)
		}
		s.lookForWork(rows)
		s.admitReaders(rows)
		s.checkSwitches()
	}
}

func (s *session) lookSoon() {
	select {
	case s.rescan <- struct{}{}:
	default:
	}
}

func (s *session) daemonChanged(c procwatch.Change) {
	s.hadDaemons.Store(true)
	e := journal.Event{Kind: journal.KindDaemonStart, PID: c.Daemon.PID, Server: c.Daemon.Server, Detail: c.Daemon.Name}
	if c.Ended {
		e.Kind = journal.KindDaemonExit
		if c.Status != nil {
			describeExit(&e, *c.Status)
		}
		if s.ending.Load() {
			e.Recent = []journal.Recent{} // nobody wonders who ended it
		} else {
			go s.daemonEnded()
		}
	}
	s.log(e)
}

// describeExit also takes 128+n for a signal, which is how a wrapper such as
// npx or a shell reports one.
func describeExit(e *journal.Event, status syscall.WaitStatus) {
	code := ExitCode(status)
	if e.Code = &code; code > 128 {
		e.Signal = signalName(syscall.Signal(code - 128))
	}
}

// ExitCode is a wait status as a shell reports it.
func ExitCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}
