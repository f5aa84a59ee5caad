// Package guard protects the processes that a live session depends on. It answers the
// agent's hook calls, decides on the signals that the shield catches, and marks the
// workspace as contaminated when a harmful kill gets through.
//
// It reads no clock and no process table of its own: [New] takes both.
package guard

import (
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass"
	"github.com/agentrun/agentrun/procwatch/killclass/container"
)

// The marks that open what the guard says to the model.
const (
	Veto     = "AGENTRUN-VETO: "
	VetoWarn = "AGENTRUN-VETO-WARN: "
)

// Terms are what a launch has settled for its guard. They travel to the monitor as JSON.
type Terms struct {
	Mode mode.Guard `json:"Guard"`
	Role mode.Role
	// Ticket is an operator's authorisation, under which kills run and are only journalled.
	Ticket string
	// GateCommands and GateTools add to what contamination holds back.
	GateCommands, GateTools []string
	// Withheld names the variables that the model is told it will not find.
	Withheld []string
	// Switches are the settings files that could switch the hook off in mid-session,
	// unless it is pinned on. Unpinned says that it is known not to be.
	Switches []string
	Unpinned bool
	// Rehearsal says that this is a run of `agentrun verify`, which writes no marker.
	Rehearsal bool
}

// refusesKills reports whether a forbidden kill is stopped, and not only recorded.
func (t Terms) refusesKills() bool {
	return t.Ticket == "" && t.Mode != mode.GuardAudit && t.Mode != mode.GuardOff
}

// marksKills reports whether a forbidden kill, tried or done, contaminates the workspace.
func (t Terms) marksKills() bool {
	return t.Ticket == "" && (t.Mode == mode.GuardAudit || t.Mode == mode.GuardStrict)
}

// Config describes the session that a Guard is for.
type Config struct {
	Terms
	Agent                     agent.Agent // nil for an ordinary program, which has no hook
	SessionID, Workspace, Dir string
	Env                       []string  // the agent's
	State                     state.Dir // "" if there is no state folder
	// Hooks are asked about each tool call before the guard's own participants are.
	Hooks hook.Chain
	// Engine is asked about the containers of MCP servers.
	Engine container.Engine
	// Inside returns those rows of the table that a command can see, as it numbers them. Root returns the
	// path of the root that it sees. Both are nil for a session that sees what the monitor does.
	Inside func([]procwatch.Process) []procwatch.Process
	Root   func() string
}

// Session is what a Guard needs of the session around it. It must be safe for concurrent use.
type Session interface {
	Log(journal.Event)
	// Note keeps a line to tell the user when the session ends.
	Note(format string, args ...any)
	// Warn is Note for a warning.
	Warn(format string, args ...any)
	// Abort has the session ended, for this reason.
	Abort(why string)
	// Ending reports whether the session's daemons are by now expected to die.
	Ending() bool
	// Over reports whether only the processes that teardown spared are left.
	Over() bool
}

// Processes is the process table, with each process's role in the session. The
// methods other than Alive are those of [procwatch.Watcher].
type Processes interface {
	Table(ports bool) []procwatch.Process
	Find(pid int) (procwatch.Process, bool)
	Daemons() []procwatch.Process
	AgentPID() int
	Alive(procwatch.Process) bool
}

// Clock tells the time, and lets it pass.
type Clock interface {
	Now() time.Time
	Sleep(time.Duration)
}

// SystemClock is the real Clock.
type SystemClock struct{}

// Now implements [Clock].
func (SystemClock) Now() time.Time { return time.Now() }

// Sleep implements [Clock].
func (SystemClock) Sleep(d time.Duration) { time.Sleep(d) }

// Guard guards one session. It is safe for concurrent use.
type Guard struct {
	Config
	session   Session
	processes Processes
	clock     Clock

	suspects suspects
	losses   lossLog
	permits  permits
	markers  markers
	// unpinned is Terms.Unpinned, or that a call has since shown the hook to be so.
	unpinned      atomic.Bool
	watchSwitches sync.Once

	mu sync.Mutex
	// lastCommand is the latest that was let through, and lastMarked says that it has its marker.
	lastCommand string
	lastMarked  bool
	// refusedSignal and remarks wait to be told to the model. hasJustStopped says that its latest step was put off for such news.
	refusedSignal  string
	remarks        []string
	hasJustStopped bool
	evidence       Evidence
	// strangers are the user's own processes that the session has aimed at, by pid.
	strangers map[int]stranger
}

// New returns the guard of a session.
func New(config Config, session Session, processes Processes, clock Clock) *Guard {
	g := &Guard{Config: config, session: session, processes: processes, clock: clock, strangers: map[int]stranger{}}
	g.suspects = suspects{processes: processes, clock: clock}
	g.losses = lossLog{clock: clock}
	g.markers = markers{config: config, session: session}
	g.unpinned.Store(config.Unpinned)
	return g
}

// Evidence returns what the guard has seen of its hook so far.
func (g *Guard) Evidence() Evidence {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.evidence
}

// maxListed bounds the names that the classifier is given of one folder.
const maxListed = 1024

// ListFolder gives the classifier the names in a folder.
func ListFolder(path string) []string {
	folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(maxListed)
	return names
}

// ReadScript gives the classifier a pid file or a script.
func ReadScript(path string) ([]byte, error) { return disk.ReadLimited(path, killclass.MaxSkimmed) }
