package sandbox

import (
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/exposure"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
)

// shimFolder holds the Policy's Shims, in the mounts.SettingsFolder.
const shimFolder = "bin"

// Policy is what is enforced. At best effort it may be nothing: see [Policy.ConfinesFiles].
type Policy struct {
	Landlock int             `json:"landlock"` // the ABI version whose rights are handled
	Rules    []landlock.Rule `json:"rules"`
	Network  *proxy.Network  `json:"network,omitempty"` // nil when it is open
	Mounts   mounts.Layout   `json:"mounts"`
	Secrets  *Secrets        `json:"-"` // nil when there are none
	// Sealed is the folder of the snapshots, which no rule opens.
	Sealed string `json:"sealed,omitempty"`
	// ShieldsSignals has the shield keep signals inside, where Landlock cannot.
	ShieldsSignals bool `json:"shields_signals,omitempty"`

	// Files are made in the mounts.SettingsFolder, by name. Shims are links there, by name and target.
	Files  map[string][]byte `json:"files,omitempty"`
	Shims  map[string]string `json:"shims,omitempty"`
	Mirror *Mirror           `json:"mirror,omitempty"`
	// Exposure is what the session adds to the ledger; nil if it can plant nothing.
	Exposure *exposure.Entry `json:"exposure,omitempty"`
}

// ConfinesFiles reports whether file rules are in force. Exactly then a sandbox
// built on bubblewrap, such as an agent's own, cannot start inside.
func (p Policy) ConfinesFiles() bool { return p.Landlock > 0 }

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
		if grantsMore && holds(r.Path, path) {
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
	if p.Sealed != "" && holds(p.Sealed, path) {
		const fix = "run `agentrun diff` outside the sandbox"
		return Access{Why: "agentrun's snapshots are closed to every sandbox", ToRead: fix, ToWrite: fix}
	}
	if hidden := heldBy(p.Mounts.Hidden, path); hidden != "" {
		const fix = "leave it out of --deny-read"
		return Access{Why: "--deny-read hides " + hidden, ToRead: fix, ToWrite: fix}
	}
	if slices.Contains(p.Mounts.Private, path) {
		return Access{Readable: true, Writable: true, Why: "the session has a private " + path}
	}
	a := Access{Why: "no rule of the sandbox opens it", ToRead: "add --allow-read " + proc.ShellQuote(path), ToWrite: "add --allow-write " + proc.ShellQuote(existing(path))}
	if private := heldBy(p.Mounts.Private, path); private != "" {
		a.Why = "the session has a private " + private + ", and the host's is closed"
	}
	if r, found := p.rule(path); found {
		a.Readable = true
		a.Writable = r.Access.Writes() || r.Access == landlock.Device
		a.Why = r.Why + ", " + r.Path
	}
	if frozen := heldBy(p.Mounts.Frozen, path); frozen != "" {
		a.Writable = false
		a.Why = "--deny-write freezes " + frozen
		a.ToWrite = "leave it out of --deny-write"
	}
	return a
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
	private := heldBy(p.Mounts.Private, path)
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
			path = heldBy(p.Mounts.Private, path)
		}
		return p.AccessTo(path), nil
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
	if refusal != nil {
		return Access{Why: refusal.Problem.Message, ToRead: refusal.Problem.Fix}, nil
	}
	return Access{Readable: true, Why: "the allowlist has " + entry}, nil
}
