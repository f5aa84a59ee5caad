package sandbox

import (
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/held"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
)

// Policy is what is enforced. At best effort it may be nothing: see [Policy.ConfinesFiles]. No path in it has a link.
type Policy struct {
	Namespace mounts.Namespace
	Landlock  int // the ABI version whose rights are handled
	// Nests leaves files to the mounts alone, so that the agent's own sandbox can start inside.
	Nests   bool
	Rules   []landlock.Rule
	View    View
	Network *proxy.Network // nil when it is open
	Secrets *Secrets       `json:"-"` // nil when there are none
	Filters []landlock.Filter
	// ShieldsSignals has the shield keep signals inside, and BrokersSockets has it judge unix sockets, where nothing else can.
	ShieldsSignals, BrokersSockets bool
	// SeesCalls says that the shield can judge calls on files.
	SeesCalls bool
	// Brokers says that it makes some of the session's changes itself: see [brokering].
	Brokers bool

	Home, Runtime string
	// Socket is the session's; "" if there is no session.
	Socket string
	// Helper is the agentrun binary, for a session without mounts.
	Helper string
	// Sealed is the state folder, of which only rules within it open anything.
	Sealed  string
	Project Project
	Guarded held.Names
	// Caches are the build caches. CacheHomes are the folders that variables put in their place, without mounts.
	Caches, CacheHomes []string

	// Agents are the folders of the agent and of its guests, and InAgents what else of the host's is shown there.
	Agents   []agent.Folder
	InAgents []landlock.Rule
	Mirror   *Mirror
	Tools    ToolView

	// Files are made in the settingsFolder and Fixed in the fixedFolder, by name. Shims are the names of links to agentrun.
	Files, Fixed map[string][]byte
	Shims        []string
}

// View is how the session's files differ from the host's, beside what the rules leave out.
type View struct {
	// Temp is the session's temporary folder, which a private /tmp shows.
	Temp    string
	Private []string
	// Links are those that lead to something open.
	Links []string
	// Replaced files show the contents of their [replacementName].
	Replaced []string
	// These are as in [mounts.Layout].
	Pinned, Frozen, Hidden []string
}

// HasMounts reports whether the session has namespaces of its own.
func (p Policy) HasMounts() bool { return p.Namespace != mounts.None }

// ConfinesFiles reports whether file rules are in force.
func (p Policy) ConfinesFiles() bool { return p.HasMounts() || p.Landlock > 0 }

// Binary returns where agentrun is inside.
func (p Policy) Binary() string {
	if p.HasMounts() {
		return mounts.Binary
	}
	return p.Helper
}

// Reads reports whether a path of the host's, with its links resolved, can be read inside.
func (p Policy) Reads(path string) bool { return p.AccessTo(path).Readable }

// Access is what a policy makes of a path or a host.
type Access struct {
	// Readable is, for a host, that it can be reached.
	Readable, Writable bool
	// Why gives the rule behind that.
	Why string
	// ToRead and ToWrite say what the user can do to have it so, if it is not.
	ToRead, ToWrite string
	// isGrantable says that an --allow option is the way.
	isGrantable bool
}

func heldBy(dirs []string, path string) string {
	for _, dir := range dirs {
		if holds(dir, path) {
			return dir
		}
	}
	return ""
}

// rule returns the rule that grants most of a path.
func (p Policy) rule(path string) (best landlock.Rule, found bool) {
	for _, r := range p.Rules {
		grantsMore := !found || (r.Access.Writes() && !best.Access.Writes())
		isSealed := holds(p.Sealed, path) && !holds(p.Sealed, r.Path)
		applies := holds(r.Path, path) && r.Access != landlock.List && !isSealed
		if grantsMore && applies {
			best = r
			found = true
		}
	}
	return best, found
}

// AccessTo judges a path of the host's that has no links in it.
func (p Policy) AccessTo(path string) Access {
	if !p.ConfinesFiles() {
		return Access{Readable: true, Writable: true, Why: "files are not confined"}
	}
	if _, isOpened := p.rule(path); holds(p.Sealed, path) && !isOpened {
		const fix = "run agentrun's own commands outside the sandbox"
		return Access{Why: "agentrun's snapshots and its records of other sessions are closed to every sandbox", ToRead: fix, ToWrite: fix}
	}
	if hidden := heldBy(p.View.Hidden, path); hidden != "" {
		const fix = "leave it out of --deny-read"
		return Access{Why: "--deny-read hides " + hidden, ToRead: fix, ToWrite: fix}
	}
	if slices.Contains(p.View.Private, path) {
		return Access{Readable: true, Writable: true, Why: "the session has a private " + path}
	}
	a := Access{Why: "no rule of the sandbox opens it", ToRead: "add --allow-read " + proc.ShellQuote(path), ToWrite: "add --allow-write " + proc.ShellQuote(existing(path))}
	a.isGrantable = true
	if p.isPrivateKey(path) {
		a.ToRead = "add the key to your SSH agent, and let the session use that: --env-allow SSH_AUTH_SOCK"
		a.ToWrite = "change it outside the sandbox"
		a.isGrantable = false
	}
	if private := heldBy(p.View.Private, path); private != "" {
		a.Why = "the session has a private " + private + ", and the host's is closed"
	}
	if r, found := p.rule(path); found {
		a.Readable = true
		a.Writable = r.Access.Writes() || r.Access == landlock.Device
		a.Why = r.Why + ", " + r.Path
	}
	if frozen := heldBy(p.View.Frozen, path); frozen != "" {
		a.Writable = false
		a.Why = "--deny-write freezes " + frozen
		a.ToWrite = "leave it out of --deny-write"
		a.isGrantable = false
	}
	isGuarded := heldBy(p.Guarded.Roots, path) != "" && p.Guarded.Guards(path)
	if a.Writable && isGuarded && filepath.Base(path) != ".git" {
		a.Why += "; a change to it is held back"
	}
	return a
}

// isPrivateKey reports whether a path is, or may hold, a key that an SSH agent can use in the session's place.
func (p Policy) isPrivateKey(path string) bool {
	name := filepath.Base(path)
	isPublic := strings.HasSuffix(name, ".pub") || name == "config" || strings.HasPrefix(name, "known_hosts")
	inFolder := slices.Contains(strings.Split(path, "/"), ".ssh")
	return !isPublic && (inFolder || strings.Contains(Disk().Head(path, 64), "OPENSSH PRIVATE KEY"))
}

// toolsAccessTo is [Policy.AccessTo] for one of the agent's tools.
func (p Policy) toolsAccessTo(path string) Access {
	a := p.AccessTo(path)
	if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSocket != 0 && p.ConfinesFiles() {
		return p.accessToSocket(path, a)
	}
	closed := heldBy(p.Tools.Closed, path)
	if closed == "" || slices.Contains(p.Tools.Exposed, closed) {
		return a
	}
	const fix = "do that outside the sandbox"
	r, found := Policy{Rules: p.Tools.Within}.rule(path)
	if !found {
		return Access{Why: "only the agent itself gets its login, its settings and other projects' work", ToRead: fix, ToWrite: fix}
	}
	return Access{Readable: true, Writable: r.Access.Writes(), Why: r.Why + ", " + r.Path, ToWrite: fix}
}

func (p Policy) accessToSocket(path string, asFile Access) Access {
	switch {
	case !p.closesSockets():
		return Access{Readable: true, Writable: true, Why: "a unix socket; " + whySocketsAreOpen}
	case p.namesSocket(path):
		return Access{Readable: true, Writable: true, Why: asFile.Why}
	}
	fix := "add --allow-write " + proc.ShellQuote(path)
	return Access{Why: "it is a unix socket that was not allowed", ToRead: fix, ToWrite: fix}
}

// existing returns the nearest path, from this one upwards, that exists.
func existing(path string) string {
	for !disk.Exists(path) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return path
}

// IsPrivate reports whether a path that the host lacks is one that the session can make in
// its private /tmp or /dev/shm.
func (p Policy) IsPrivate(path string) bool {
	private := heldBy(p.View.Private, path)
	if private == "" || disk.Exists(path) {
		return false
	}
	name, _, _ := strings.Cut(path[len(private)+1:], "/")
	return !slices.ContainsFunc(p.Rules, func(r landlock.Rule) bool { return holds(private+"/"+name, r.Path) })
}

// Explain judges what a user asks about: a host, with a port or as a URL, or else an absolute path.
func (p Policy) Explain(target string) (Access, error) {
	if filepath.IsAbs(target) {
		path := resolver{Disk(), map[string]place{}}.resolve(target).path
		if p.IsPrivate(path) {
			path = heldBy(p.View.Private, path)
		}
		return p.toolsAccessTo(path), nil
	}
	if !strings.Contains(target, "://") {
		target = "https://" + target
	}
	u, err := url.Parse(target)
	if err != nil {
		return Access{}, err
	}
	host, port, err := proxy.HostPort(u)
	if err != nil || p.Network == nil {
		return Access{Readable: true, Why: "the network is open"}, err
	}
	entry, refusal := p.Network.Judge(host, port)
	if refusal != nil && !p.Network.IsOwn && !p.Network.Broker {
		return Access{Readable: true, Why: "the proxy refuses it, but nothing here stops a direct connection"}, nil
	}
	if refusal != nil {
		return Access{Why: refusal.Problem.Message, ToRead: refusal.Problem.Fix}, nil
	}
	return Access{Readable: true, Why: "the allowlist has " + entry}, nil
}
