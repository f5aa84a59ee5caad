package sandbox

import (
	"cmp"
	"fmt"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
	"github.com/agentrun/agentrun/internal/state/journal"
)

const (
	// maxRefusedPaths bounds the paths that one session reports, and maxPerCall those of one tool call.
	maxRefusedPaths, maxPerCall = 1024, 5
	// maxOutput is how much of each end of a call's output is searched.
	maxOutput = 64 << 10
)

// briefing tells the model what it can do, and what to ask for.
func (p *planner) briefing() string {
	policy := p.plan.Policy
	if !policy.ConfinesFiles() {
		return ""
	}
	var writable []string
	for _, r := range policy.Rules {
		isHousekeeping := r.Path == p.plan.tempRule || r.Why == whyCache || slices.Contains(p.req.Agent.StateDirs, r.Path)
		if r.Access.Writes() && !isHousekeeping {
			writable = append(writable, r.Path)
		}
	}
	writable = slices.Concat(writable, []string{"$TMPDIR"}, policy.Mounts.Private)
	text := "This session runs in agentrun's sandbox. You can write only " + strings.Join(writable, ", ") +
		" and the build caches. The rest of the user's home and their other projects cannot be read, and sudo does not work."
	if denied := slices.Concat(policy.Mounts.Hidden, policy.Mounts.Frozen); len(denied) > 0 {
		text += " The user has protected " + redact.Clip(strings.Join(denied, ", "), 1000) + "."
	}
	ask := "to start the session again with `--allow-read PATH` or `--allow-write PATH`"
	if policy.Network == nil {
		text += " The network is open."
	} else {
		text += " Through the proxy in HTTPS_PROXY you can reach only " + redact.Clip(cmp.Or(strings.Join(policy.Network.Hosts, ", "), "no host"), 1000) +
			", and on localhost only servers that you start"
		if len(policy.Network.Ports) > 0 {
			text += fmt.Sprint(" and the ports ", policy.Network.Ports)
		}
		text += "."
		ask += ", or to run `agentrun allow --host NAME` in a terminal of their own"
	}
	return text + p.secretsBriefing() + " `agentrun why PATH|HOST` says what is open. If the sandbox refuses something that you need, do not retry or work round it: ask the user " + ask + "."
}

// Refusals keeps the account of what a session's sandbox has refused, and explains that to the
// model. It is safe for concurrent use.
type Refusals struct {
	Policy Policy
	Home   string
	Log    func(journal.Event)

	mu    sync.Mutex
	paths map[string]bool
	// connections counts those refused, and untold holds the ones that the model has not heard of.
	connections int
	untold      []proxy.Refusal
}

// Refused takes in a refused connection.
func (w *Refusals) Refused(r proxy.Refusal) {
	w.Log(RefusalEvent(r))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.connections++
	w.untold = append(w.untold, r)
}

// Explain returns what the model is told of a tool call that ran in dir: each path in its
// output that the sandbox really denies, and each refused host that the call names.
func (w *Refusals) Explain(command, output, dir string) (remarks []string) {
	if len(output) > 2*maxOutput {
		output = output[:maxOutput] + "\n" + output[len(output)-maxOutput:]
	}
	for line := range strings.Lines(output) {
		path, verb, fix := w.deniedIn(line, command, dir)
		if path == "" || len(remarks) == maxPerCall {
			continue
		}
		if w.notePath(path) {
			w.Log(journal.Event{Kind: journal.KindFileRefused, Command: command, Path: path, Detail: path + " cannot be " + verb + "; " + fix})
		}
		remark := fmt.Sprintf("agentrun's sandbox does not let %s be %s. Do not retry or work round it. If the task needs it, ask the user to %s and start the session again.", path, verb, fix)
		if !slices.Contains(remarks, remark) {
			remarks = append(remarks, remark)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// The agent itself tries hosts too, which are no concern of the model's.
	w.untold = slices.DeleteFunc(w.untold, func(r proxy.Refusal) bool {
		host, _, _ := net.SplitHostPort(r.Target)
		concernsCall := r.Sender != 0 || strings.Contains(command, host) || strings.Contains(output, host)
		if concernsCall && len(remarks) < 2*maxPerCall {
			remarks = append(remarks, "agentrun: "+r.Error()+". For a host, `agentrun allow --host NAME` in a terminal of their own does that at once.")
		}
		return concernsCall
	})
	return remarks
}

// notePath counts a refused path, and reports whether it is new.
func (w *Refusals) notePath(path string) (isNew bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.paths == nil {
		w.paths = map[string]bool{}
	}
	if w.paths[path] || len(w.paths) == maxRefusedPaths {
		return false
	}
	w.paths[path] = true
	return true
}

// errorPatterns find an error, and the path that it is about, in a line of output.
var errorPatterns = sync.OnceValue(func() (patterns struct{ denied, missing, speaker, quoted, bare *regexp.Regexp }) {
	patterns.denied = regexp.MustCompile(`(?i)permission denied|read-only file system|operation not permitted|device or resource busy|\b(EACCES|EROFS|EPERM|EBUSY)\b|AccessDenied`)
	patterns.missing = regexp.MustCompile(`(?i)no such file|\bENOENT\b|does not exist`)
	patterns.speaker = regexp.MustCompile(`^\S+: (line \d+: |\d+: )?`)
	patterns.quoted = regexp.MustCompile("(?:^|[\\s(=:])['\"‘`]([^'\"’`]+)['\"’`]")
	patterns.bare = regexp.MustCompile(`[^\s:'"()‘’,]+`)
	return patterns
})

// pathIn returns the path that an error is about, which is the last in its line.
func pathIn(line string) string {
	patterns := errorPatterns()
	if quoted := patterns.quoted.FindAllStringSubmatch(line, -1); quoted != nil {
		return quoted[len(quoted)-1][1]
	}
	// In "cat: FILE: Permission denied" the first word is the program.
	rest := patterns.speaker.ReplaceAllString(line, "")
	if subject, _, found := strings.Cut(rest, ": "); found && (strings.HasPrefix(subject, "/") || !strings.Contains(subject, " ")) {
		return subject
	}
	for _, word := range slices.Backward(patterns.bare.FindAllString(line, -1)) {
		if strings.Contains(word, "/") {
			return strings.TrimSuffix(word, ".")
		}
	}
	return ""
}

// deniedIn returns the path in a line of output, if the sandbox has refused what the file's
// own permissions would have allowed; otherwise "". verb says how, and fix what opens it.
func (w *Refusals) deniedIn(line, command, dir string) (path, verb, fix string) {
	saysDenied := errorPatterns().denied.MatchString(line)
	if !saysDenied && !errorPatterns().missing.MatchString(line) {
		return "", "", ""
	}
	named := pathIn(strings.TrimSpace(line))
	if rest, inHome := strings.CutPrefix(named, "~/"); inHome {
		named = below(w.Home, rest)
	}
	at := resolver{Disk(), map[string]place{}}.resolve(against(dir, named))
	access := w.Policy.AccessTo(at.path)
	mayRead := unix.Access(at.path, unix.R_OK) == nil
	mayWrite := unix.Access(existing(at.path), unix.W_OK) == nil
	isSessionsOwn := w.Policy.IsPrivate(at.path) || holds("/proc", at.path)
	isReadOnlyHere := access.Readable && mayRead && mayWrite
	switch {
	case named == "" || access.Writable || isSessionsOwn:
	case !saysDenied: // what is in the host's /tmp, or in a hidden folder, seems not to be there
		if mayRead && !access.Readable {
			return at.path, "read", access.ToRead
		}
	case !at.exists && mayWrite:
		return at.path, "written", access.ToWrite
	case !access.Readable && mayRead:
		return at.path, "read", access.ToRead + " (or --allow-write, to change it)"
	case isReadOnlyHere && !isRun(at, command):
		return at.path, "written", access.ToWrite
	}
	return "", "", ""
}

// isRun reports whether a command tries to run a file that is no program, which fails anywhere.
func isRun(at place, command string) bool {
	runs, _ := regexp.MatchString(`(?m)(^|[;&|(])\s*[^\s<>]*`+regexp.QuoteMeta(filepath.Base(at.path))+`['"]?($|[\s;&|)])`, command)
	return runs && (at.isDir() || at.mode&0o111 == 0)
}

// Summary counts what was refused, for the user; "" if nothing was.
func (w *Refusals) Summary() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var counts []string
	count := func(n int, noun string) {
		if n == 1 {
			counts = append(counts, "1 "+noun)
		} else if n > 1 {
			counts = append(counts, fmt.Sprintf("%d %ss", n, noun))
		}
	}
	count(len(w.paths), "path")
	count(w.connections, "host")
	if len(counts) == 0 {
		return ""
	}
	return "the sandbox refused " + strings.Join(counts, " and ")
}
