package procwatch

import (
	"cmp"
	"os/user"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/proc"
)

// Session is what a Watcher needs to know. With the zero Session there are no
// jobs, and the hosts are the caller's ancestors.
type Session struct {
	ID string
	// Root is the process below which all of the session is found, and Agent
	// the child of Root that is the agent.
	Root, Agent int
	// Plain says that Agent is an ordinary program: all that it starts is a job.
	Plain   bool
	Servers []Server
	// Protect matches the command lines of more daemons.
	Protect []*regexp.Regexp
	// IsOwn, if not nil, picks out the processes below Root that work for Root itself. They are no part of the
	// session, but their children are.
	IsOwn func(pid int) bool
	// Network is the session's own network namespace; nil if it has none.
	Network *proc.Network
	// OnChange is told when a daemon of the session comes or goes. It must not
	// call the Watcher.
	OnChange func(Change)
}

// Server is a configured MCP server, with its variables expanded.
type Server struct {
	Name    string
	Command string
	Args    []string
	Env     map[string]string
	URL     string
}

// Change is a daemon's start or end.
type Change struct {
	Daemon Process
	Ended  bool
	// Status is how it ended; nil where the kernel does not say.
	Status *syscall.WaitStatus
}

// Watcher follows one session. It is safe for concurrent use.
type Watcher struct {
	session Session

	mu      sync.Mutex
	members []*member // each after its parent
	byID    map[proc.ID]*member
	// outsiders holds what the last reading of the whole table found of the other processes.
	outsiders map[proc.ID]details
	daemons   map[proc.ID]*daemon
	users     map[int]string
	// scriptWords holds the identifying words of each server's start script, by the server's name.
	scriptWords map[string][]string
	// judging is set during a scan that answers a question, where no name can
	// wait for a process to settle.
	judging bool
	// listeners caches who holds the sockets of the configured HTTP servers.
	listeners map[uint64]proc.ID
}

// member is a process with what has been worked out about it.
type member struct {
	details
	argv   []string
	role   Role
	server string
	ours   bool
	// session is the id of the other session that the process is in, if any.
	session string
	// top is the outermost process of the daemon that this one is part of.
	top   *member
	since time.Time
	// unmarked says that the agent did not start it as it starts its daemons.
	unmarked bool
	// contained says that it is in the container that its daemon runs, or is that container's parent.
	contained bool
}

// daemon is one whose start has been reported.
type daemon struct {
	row    Process
	status *syscall.WaitStatus
	ended  chan struct{}
}

const (
	// settling is how long a child of the agent is given to become what it will be.
	settling = time.Second
	// helperLife is how long one without the agent's mark must live to count as
	// a daemon. Most are the git and ripgrep that the agent runs for itself, but
	// a daemon's wrapper can lose the mark, as with env -i.
	helperLife = 30 * time.Second
)

func (m *member) settled() bool { return time.Since(m.since) >= settling }

func (m *member) likelyHelper() bool { return m.unmarked && time.Since(m.since) < helperLife }

// NewWatcher returns a Watcher that has not looked yet.
func NewWatcher(s Session) *Watcher {
	return &Watcher{session: s, daemons: map[proc.ID]*daemon{}, users: map[int]string{}, scriptWords: map[string][]string{}}
}

// SetAgent names the child of Root that has taken the place of the Session's Agent.
func (w *Watcher) SetAgent(pid int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.session.Agent = pid
}

// Scan looks at the session's own processes, which is cheap however many others
// there are, and returns them, each after its parent.
func (w *Watcher) Scan() []Process {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.scan()
	rows := make([]Process, len(w.members))
	for i, m := range w.members {
		rows[i] = w.row(m)
	}
	return rows
}

func (w *Watcher) scan() {
	sight := proc.Look()
	members := w.readMembers()
	if sight.Failed() {
		return // what was missed would count as gone, and lose its role
	}
	before := w.byID
	w.members = members
	w.byID = make(map[proc.ID]*member, len(members))
	for i, m := range members {
		if known := before[m.ID]; known != nil {
			known.details = m.details
			known.argv = m.argv
			members[i] = known
		}
		w.byID[m.ID] = members[i]
	}
	w.assignRoles()
	w.reportChanges()
}

// readMembers returns the session's own processes, with no roles.
func (w *Watcher) readMembers() (members []*member) {
	if w.session.Root == 0 {
		return nil
	}
	for _, st := range proc.Descendants(w.session.Root, nil) {
		if w.session.IsOwn != nil && w.session.IsOwn(st.PID) {
			continue
		}
		m := &member{ours: true, since: time.Now()}
		if known := w.byID[st.ID]; known != nil && known.isCurrent(st) {
			m.details = known.details
		} else if d, ok := readDetails(st); ok {
			m.details = d
			m.cpuSeconds, m.state = activityOf(st.PID)
		} else {
			continue
		}
		// Read after the name, so that a process which has just called exec is not taken for its parent.
		m.argv = proc.BehindStep(commandLine(st.PID))
		members = append(members, m)
	}
	return members
}

func (w *Watcher) scanForVerdict() {
	w.judging = true
	w.scan()
	w.judging = false
}

func (w *Watcher) reportChanges() {
	if w.session.OnChange == nil {
		return
	}
	for id, d := range w.daemons {
		if w.byID[id] == nil && !id.Alive() {
			<-d.ended
			delete(w.daemons, id)
			w.session.OnChange(Change{Daemon: d.row, Ended: true, Status: d.status})
		}
	}
	for _, m := range w.members {
		if w.daemons[m.ID] != nil || !w.isWorthReporting(m) {
			continue
		}
		d := &daemon{row: w.row(m), ended: make(chan struct{})}
		w.daemons[m.ID] = d
		wait := proc.Observe(m.ID)
		go func() {
			if status, known := wait(); known {
				d.status = &status
			}
			close(d.ended)
			w.Scan()
		}()
		w.session.OnChange(Change{Daemon: d.row})
	}
}

// isWorthReporting reports whether a process is the outermost one of a daemon, and not
// a program that the agent runs briefly for itself.
func (w *Watcher) isWorthReporting(m *member) bool {
	if m.top != m {
		return false
	}
	if m.server != "" {
		return true
	}
	return m.settled() && (!m.likelyHelper() || w.protects(m))
}

// Daemons returns the processes whose end would be the end of one of this
// session's daemons: a stdio server with its wrappers, the listener of an HTTP
// server, or a match of Protect. It reads the whole table.
func (w *Watcher) Daemons() []Process {
	w.mu.Lock()
	defer w.mu.Unlock()
	var rows []Process
	for _, m := range w.everyone() {
		if w.keepsDaemonAlive(m) {
			rows = append(rows, w.row(m))
		}
	}
	return rows
}

// keepsDaemonAlive reports whether the end of a process would be the end of a daemon.
func (w *Watcher) keepsDaemonAlive(m *member) bool {
	if m.top == nil {
		return false
	}
	if !m.ours {
		return m.top == m
	}
	// One that has no name and has not been reported may yet turn out to be something else.
	confirmed := m.top.server != "" || w.daemons[m.top.ID] != nil
	if !confirmed && !w.protects(m) {
		return false
	}
	// A wrapper hands its input on to the server, and the server does not to its children.
	return m.top == m || stdinOf(m.PID) == stdinOf(m.top.PID)
}

// Table returns every process on the machine, oldest first. Ports are slow to
// read, and are filled in only if asked for.
func (w *Watcher) Table(ports bool) []Process {
	w.mu.Lock()
	defer w.mu.Unlock()
	var sockets map[uint64]socket
	if ports {
		sockets = w.readSockets()
	}
	all := w.everyone()
	rows := make([]Process, len(all))
	for i, m := range all {
		rows[i] = w.row(m)
		if len(sockets) > 0 && !m.kernel {
			rows[i].Listens, rows[i].Connects = portsOf(m.PID, sockets)
		}
	}
	slices.SortFunc(rows, func(a, b Process) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.PID, b.PID)) })
	return rows
}

func (w *Watcher) everyone() []*member {
	stats := proc.All()
	// The session is read second, so that none of its processes is taken for a stranger.
	w.scanForVerdict()
	view := w.outside(stats)
	all := slices.Clone(w.members)
	outsiders := make(map[proc.ID]details, len(stats))
	for _, st := range stats {
		if w.byID[st.ID] != nil || st.Zombie {
			continue
		}
		if m := view.member(st.PID); m != nil {
			all = append(all, m)
			outsiders[m.ID] = m.details
		}
	}
	w.outsiders = outsiders
	return all
}

// Find returns one process, without reading the whole table.
func (w *Watcher) Find(pid int) (Process, bool) {
	st, ok := proc.Read(pid)
	if !ok || st.Zombie {
		return Process{}, false
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.staysAJob(w.byID[st.ID]) {
		w.scan()
	}
	if awaitsName(w.byID[st.ID]) {
		w.scanForVerdict()
	}
	m := w.byID[st.ID]
	if m == nil {
		m = w.outside([]proc.Stat{st}).member(pid)
	}
	if m == nil {
		return Process{}, false
	}
	return w.row(m), true
}

// staysAJob reports whether no scan could give a process another role. m may be nil.
func (w *Watcher) staysAJob(m *member) bool {
	mayBecomeProtected := len(w.session.Protect) > 0 // by a change of its command line
	if m == nil || mayBecomeProtected {
		return false
	}
	return m.role == Job && m.settled()
}

// awaitsName reports whether a process is of a daemon that is too young to have been named. m may be nil.
func awaitsName(m *member) bool {
	if m == nil || m.role != MCP {
		return false
	}
	return m.server == "" && !m.settled()
}

func (w *Watcher) row(m *member) Process {
	p := Process{
		PID: m.PID, PPID: m.PPID, PGID: m.PGID, SID: m.SID, Name: m.Name, Argv: m.argv,
		Role: m.role, Server: m.server, RSS: m.RSS, Start: m.Start, TTY: ttyName(m.TTY),
		CPUSeconds: m.cpuSeconds, State: m.state,
	}
	if p.Argv == nil {
		p.Argv = []string{}
	}
	if m.ours || m.PID == w.session.Root {
		p.Session = w.session.ID
	}
	if m.contained {
		p.ContainerOf = m.top.PID
	}
	if m.role == Neighbour {
		p.Session = m.session
	}
	if m.uid != nil {
		p.UID = new(*m.uid)
		p.User = w.userName(*m.uid)
	}
	return p
}

// userName returns a user's name, or else the number.
func (w *Watcher) userName(uid int) string {
	if name, known := w.users[uid]; known {
		return name
	}
	name := strconv.Itoa(uid)
	if account, err := user.LookupId(name); err == nil {
		name = account.Username
	}
	w.users[uid] = name
	return name
}

// AgentPID returns the parent of the tool shells: the agent proper, where the
// session was started through a wrapper.
func (w *Watcher) AgentPID() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range slices.Backward(w.members) {
		if m.role == Agent && !registry.IsHelper(m.Name) {
			return m.PID
		}
	}
	return w.session.Agent
}
