package monitor

import (
	"bytes"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/session/hookclient"
	"github.com/agentrun/agentrun/internal/state/journal"
	"github.com/agentrun/agentrun/procwatch"
)

// agentExitTakes is longer than an agent needs between stopping its daemons and its own exit.
const agentExitTakes = 3 * time.Second

// serverStatus is what has been seen of one configured server.
type serverStatus struct {
	procwatch.Server
	required bool
	// seen says that a process of it has run or, for a URL on this machine, that something has listened there.
	seen bool
	// answered says that it has seemed to be up. silent says that it had not by a turn's end.
	answered, silent bool
	// gone is when it was first found not to run any more; zero while it runs. exit says how it ended.
	gone time.Time
	exit string
}

// serverCheck keeps track of whether the configured MCP servers came up, and stayed up. It is safe for concurrent use.
type serverCheck struct {
	mu    sync.Mutex
	all   []*serverStatus
	began time.Time
	// atWork is the last time that the agent was known not to be on its way out, and so to need its servers.
	atWork time.Time
	// turnEnded says that atWork was the end of a turn.
	turnEnded bool
	headless  bool
	// nameless are the daemons of the latest scan that could not be told to be any of the servers.
	// unnamed is the most of them that have lasted, or were there at a turn's end.
	nameless []proc.ID
	unnamed  int
	piledUp  bool
}

func newServerCheck(order *session.Order) *serverCheck {
	r := &serverCheck{began: time.Now(), headless: order.Headless}
	for _, s := range order.Servers {
		r.all = append(r.all, &serverStatus{Server: s, required: slices.Contains(order.Spec.RequireMCP, s.Name)})
	}
	return r
}

// restart forgets what was seen of the servers, which a resumed agent starts anew.
func (r *serverCheck) restart() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.all {
		*s = serverStatus{Server: s.Server, required: s.required}
	}
	r.began = time.Now()
	r.atWork = time.Time{}
	r.turnEnded = false
	r.unnamed = 0
}

// checkRequired refuses a required server that is not configured, and warns of one that cannot be watched.
func (r *serverCheck) checkRequired(names []string, account *account) error {
	for _, name := range names {
		at := slices.IndexFunc(r.all, func(s *serverStatus) bool { return s.Name == name })
		if at < 0 {
			return fmt.Errorf("--require-mcp %s: no MCP server of that name would start; `agentrun preflight` lists those that would", name)
		}
		if !r.all[at].isWatched() {
			account.Warn("--require-mcp %s has no effect: agentrun cannot see whether a server at that URL is up", name)
		}
	}
	return nil
}

func (s *serverStatus) port() int { return proc.LocalPort(s.URL) }

func (s *serverStatus) isWatched() bool {
	return s.Command != "" || (s.port() != 0 && runtime.GOOS == "linux")
}

func (s *serverStatus) mark(running bool) {
	switch {
	case running:
		s.seen = true
		s.gone = time.Time{}
	case s.seen && s.gone.IsZero():
		s.gone = time.Now()
	}
}

// observe takes in a scan. It returns the warning about a pile-up, the first time that there is one.
func (r *serverCheck) observe(rows []procwatch.Process) (warning string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.all {
		if s.Command == "" {
			continue
		}
		processes := slices.DeleteFunc(slices.Clone(rows), func(p procwatch.Process) bool { return p.Server != s.Name })
		s.mark(len(processes) > 0)
		// Until the agent is at work, a server may seem to be up only because it has not been greeted yet.
		isSettled := s.answered && !r.atWork.IsZero()
		if len(processes) > 0 && !isSettled {
			s.answered = seemsUp(processes)
		}
	}
	r.nameless = namelessDaemons(rows)
	lasting := slices.DeleteFunc(slices.Clone(r.nameless), func(id proc.ID) bool { return time.Since(id.Started()) < agentExitTakes })
	r.unnamed = max(r.unnamed, len(lasting))
	if !r.piledUp {
		warning = session.PileUp(session.TotalServers(rows))
		r.piledUp = warning != ""
	}
	return warning
}

// seemsUp reports whether a copy of a server has taken the agent's greeting, and has written something.
// Writing alone says little: a server that hangs or crashes as it starts most often logs a line first.
// In processes, each must come after its parent.
func seemsUp(processes []procwatch.Process) bool {
	hasContainer := slices.ContainsFunc(processes, func(p procwatch.Process) bool { return p.ContainerOf != 0 })
	greetingIsUnread := map[int]bool{}
	for _, p := range processes {
		isInContainer := p.ContainerOf != 0 && p.Name != proc.ContainerParent
		if hasContainer && !isInContainer {
			continue // it only passes the greeting on
		}
		greetingIsUnread[p.PID] = greetingIsUnread[p.PPID] || isGreeting(proc.UnreadInput(p.PID))
		if !greetingIsUnread[p.PID] && proc.HasWritten(p.PID) {
			return true
		}
	}
	return false
}

// isGreeting reports whether input holds the request with which an MCP client opens.
func isGreeting(input []byte) bool {
	return bytes.Contains(input, []byte(`"initialize"`)) || bytes.Contains(input, []byte(`"server/discover"`))
}

// namelessDaemons returns the agent's daemons that could be any server, less our hook and the agent's own helpers.
// A second daemon of one name is among them: a wrapper may have turned into another server's command line.
func namelessDaemons(rows []procwatch.Process) (ids []proc.ID) {
	named := map[string]bool{}
	for _, p := range rows {
		if p.Role != procwatch.MCP || strings.Contains(strings.Join(p.Argv, " "), hookclient.DeadlineFlag) {
			continue
		}
		isTop := slices.ContainsFunc(rows, func(parent procwatch.Process) bool { return parent.PID == p.PPID && parent.Role == procwatch.Agent })
		switch {
		case !isTop:
		case p.Server != "" && !named[p.Server]:
			named[p.Server] = true
		case p.Server != "" || !slices.Contains([]string{"git", "rg"}, p.Name):
			ids = append(ids, idOf(p))
		}
	}
	return ids
}

// listen looks for the listeners of the servers that are reached by a URL on this machine.
func (r *serverCheck) listen() {
	sockets := sync.OnceValue(proc.TCPSockets)
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.all {
		if s.Command == "" && s.isWatched() {
			s.mark(slices.ContainsFunc(sockets(), func(socket proc.TCPSocket) bool { return socket.Listens && int(socket.Local.Port()) == s.port() }))
			s.answered = s.seen
		}
	}
}

// ended takes down how a daemon has ended, and reports whether it had ever answered.
func (r *serverCheck) ended(e journal.Event) (answered bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	at := slices.IndexFunc(r.all, func(s *serverStatus) bool { return s.Name == e.Server })
	if at < 0 {
		return true
	}
	s := r.all[at]
	s.seen = true
	switch {
	case e.Signal != "":
		s.exit = "died by " + e.Signal
	case e.Code != nil:
		s.exit = fmt.Sprint("exited with status ", *e.Code)
	}
	return s.answered
}

// awaitsFirstLook reports whether the agent has yet to be seen at work. Its servers have started by then.
func (r *serverCheck) awaitsFirstLook() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.atWork.IsZero()
}

// noteWork says that the agent is still at work, after a scan that is up to date. With turnEnded, a server has had all its time.
func (r *serverCheck) noteWork(turnEnded bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.atWork = time.Now()
	r.turnEnded = turnEnded
	if turnEnded {
		r.unnamed = max(r.unnamed, len(r.nameless))
	}
	for _, s := range r.all {
		s.silent = turnEnded && s.seen && !s.answered
	}
}

// absence is a server that is not there when it is needed.
type absence struct {
	server, how string
	required    bool
}

func (a absence) String() string { return fmt.Sprintf("the MCP server %q %s", a.server, a.how) }

// absences returns the servers that never came up, or that ended before the agent had finished with them.
func (r *serverCheck) absences() (absent []absence) {
	r.mu.Lock()
	defer r.mu.Unlock()
	needed := time.Now().Add(-agentExitTakes)
	// After its answer a headless agent only shuts down, which a server that hangs can draw out.
	if r.atWork.After(needed) || (r.headless && r.turnEnded) {
		needed = r.atWork
	}
	unseen := 0
	for _, s := range r.all {
		if !s.seen && s.Command != "" {
			unseen++
		}
	}
	for _, s := range r.all {
		var how string
		switch {
		case !s.isWatched():
		case !s.seen && needed.Before(r.began) && !s.required: // the agent ended before it needed any
		case !s.seen && s.Command == "":
			how = fmt.Sprint("never came up: nothing listens on port ", s.port())
		case !s.seen && r.unnamed == 0:
			how = "never came up"
		case !s.seen && r.unnamed < unseen:
			how = "never came up, unless it ran under a command line that could not be told from another server's"
		case !s.gone.IsZero() && s.gone.Before(needed) && !s.answered:
			how = "never came up: it " + s.ending()
		case !s.gone.IsZero() && s.gone.Before(needed):
			how = s.ending() + " before the session's end"
		case s.silent && !s.answered:
			how = "never came up: it started, and did not answer"
		}
		if how != "" {
			absent = append(absent, absence{s.Name, how, s.required})
		}
	}
	return absent
}

func (s *serverStatus) ending() string {
	if s.exit == "" {
		return "exited"
	}
	return s.exit
}

// requirementFailure returns why the session must fail; nil if no required server is among the absent.
func requirementFailure(absent []absence) error {
	at := slices.IndexFunc(absent, func(a absence) bool { return a.required })
	if at < 0 {
		return nil
	}
	return fmt.Errorf("%v, and --require-mcp asks for it", absent[at])
}

// conclude comes when the agent has ended. It journals the absent servers, names them after
// a headless run, and fails a session that lacks a required one.
func (r *serverCheck) conclude(account *account) {
	r.listen()
	absent := r.absences()
	for _, a := range absent {
		account.Log(journal.Event{Kind: journal.KindServerDown, Server: a.server, Detail: a.how})
		if r.headless && !a.required {
			account.Warn("%v", a)
		}
	}
	outcome := account.snapshot()
	cutShort := outcome.Failure != "" || outcome.TimedOut || outcome.Forwarded != 0
	if err := requirementFailure(absent); err != nil && !cutShort {
		account.fail(err)
	}
}
