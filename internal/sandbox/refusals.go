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

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/sandbox/held"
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
		isCache := r.Why == whyCache || slices.Contains(policy.Caches, r.Path)
		isHousekeeping := isCache || r.Path == policy.View.Temp || heldBy(policy.Tools.Closed, r.Path) != ""
		if r.Access.Writes() && !isHousekeeping {
			writable = append(writable, r.Path)
		}
	}
	writable = slices.Concat(writable, []string{"$TMPDIR"}, policy.View.Private)
	text := "This session runs in agentrun's sandbox. You can write only " + strings.Join(writable, ", ") +
		" and the build caches. The rest of the user's home and their other projects cannot be read, and sudo does not work." +
		" Changes to git's hooks and configuration, and to agents' and editors' settings and instructions, are held back for the user."
	if denied := slices.Concat(policy.View.Hidden, policy.View.Frozen); len(denied) > 0 {
		text += " The user has protected " + redact.Clip(strings.Join(denied, ", "), 1000) + "."
	}
	ask := "to start the session again with `--allow-read PATH` or `--allow-write PATH`"
	if policy.Network == nil {
		text += " The network is open."
	} else {
		text += " You can reach only " + redact.Clip(cmp.Or(strings.Join(policy.Network.Hosts, ", "), "no host"), 1000) +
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
	Log    func(journal.Event)

	mu    sync.Mutex
	paths map[string]bool
	// grants are the options of `agentrun allow` that would let through what was refused.
	grants []string
	// held are the paths of changes that the model has not heard were held back.
	held []string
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
	w.addGrant(r.Grant)
	w.untold = append(w.untold, r)
}

func (w *Refusals) addGrant(grant string) {
	const most = 20
	if grant != "" && len(w.grants) < most {
		w.grants = union(w.grants, []string{grant})
	}
}

// Held takes in a change that was held back.
func (w *Refusals) Held(c held.Change) {
	w.Log(HeldEvent(c))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.held = union(w.held, []string{c.Path})
}

// Explain returns what the model is told of a tool call that ran in dir: each path in its
// output that the sandbox really denies, and each refused host that the call names.
func (w *Refusals) Explain(command, output, dir string) (remarks []string) {
	if len(output) > 2*maxOutput {
		output = output[:maxOutput] + "\n" + output[len(output)-maxOutput:]
	}
	for line := range strings.Lines(output) {
		d := w.deniedIn(line, command, dir)
		if d.path == "" || len(remarks) == maxPerCall {
			continue
		}
		if w.notePath(d) {
			w.Log(journal.Event{Kind: journal.KindFileRefused, Command: command, Path: d.path, Detail: d.path + " cannot be " + d.verb + "; " + d.fix})
		}
		remark := fmt.Sprintf("agentrun's sandbox does not let %s be %s. Do not retry or work round it. If the task needs it, ask the user to %s and start the session again.", d.path, d.verb, d.fix)
		if !slices.Contains(remarks, remark) {
			remarks = append(remarks, remark)
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.held) > 0 {
		remarks = append(remarks, "agentrun's sandbox holds back the change to "+redact.Clip(strings.Join(w.held, ", "), 1000)+
			", which could run outside it. Nothing is lost, and the user is told how to take it. Do not write it again. "+
			"Where git now shows such a file as changed or deleted although you did not mean that, leave it out of your commits.")
		w.held = nil
	}
	// The agent itself tries hosts too, which are no concern of the model's.
	w.untold = slices.DeleteFunc(w.untold, func(r proxy.Refusal) bool {
		host, _, err := net.SplitHostPort(r.Target)
		if err != nil {
			host = r.Target
		}
		isDirect := r.Sender != 0 || len(proxy.LocalAddrs(host)) > 0
		concernsCall := isDirect || strings.Contains(command, host) || strings.Contains(output, host)
		if concernsCall && len(remarks) < 2*maxPerCall {
			remarks = append(remarks, "agentrun: "+r.Error()+". `agentrun allow "+cmp.Or(r.Grant, "--host NAME")+"` in a terminal of their own does that at once.")
		}
		return concernsCall
	})
	return remarks
}

// notePath counts a refused path, and reports whether it is new.
func (w *Refusals) notePath(d denial) (isNew bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.paths == nil {
		w.paths = map[string]bool{}
	}
	if w.paths[d.path] || len(w.paths) == maxRefusedPaths {
		return false
	}
	w.paths[d.path] = true
	w.addGrant(d.grant)
	return true
}

// errorPatterns find an error, and the paths that it may be about, in a line of output.
var errorPatterns = sync.OnceValue(func() (patterns struct{ denied, failed, speaker, quoted, bare *regexp.Regexp }) {
	patterns.denied = regexp.MustCompile(`(?i)denied|read-?only|not permitted|not writ|unauthori[sz]ed|resource busy|\b(EACCES|EROFS|EPERM|EBUSY)\b|(errno|os error|code)\W+(1|13|16|30)\b`)
	// Runtimes word a missing file in many ways, and in many languages. What counts is whether the path is closed.
	patterns.failed = regexp.MustCompile(`(?i)no such|not? (found|exist)|n't|cannot|could not|unable|fail|error|exception|missing|ENOENT|^\S+: .*: `)
	patterns.speaker = regexp.MustCompile(`^\S+: (line \d+: |\d+: )?`)
	patterns.quoted = regexp.MustCompile("(?:^|[\\s(=:\\[{])['\"‘`„«]([^'\"’`“»]+)['\"’`“»]")
	patterns.bare = regexp.MustCompile(`[^\s:;='"()<>\[\]‘’,]*/[^\s:;'"()<>\[\]‘’,]+`)
	return patterns
})

// pathsIn returns what an error may be about, the likeliest first.
func pathsIn(line string) (paths []string) {
	patterns := errorPatterns()
	for _, quoted := range slices.Backward(patterns.quoted.FindAllStringSubmatch(line, maxPerCall)) {
		paths = append(paths, quoted[1])
	}
	// In "cat: FILE: Permission denied" the first word is the program.
	rest := patterns.speaker.ReplaceAllString(line, "")
	if subject, _, found := strings.Cut(rest, ": "); found && (strings.HasPrefix(subject, "/") || !strings.Contains(subject, " ")) {
		paths = append(paths, subject)
	}
	for _, word := range slices.Backward(patterns.bare.FindAllString(line, maxPerCall)) {
		paths = append(paths, strings.TrimSuffix(word, "."))
	}
	return paths
}

// denial is a path that the sandbox has refused. verb says how, fix what opens it, and grant is as in [proxy.Refusal].
type denial struct{ path, verb, fix, grant string }

// deniedIn finds the path in a line of output for which the sandbox has refused what the file's own permissions would have allowed.
func (w *Refusals) deniedIn(line, command, dir string) denial {
	saysDenied := errorPatterns().denied.MatchString(line)
	if !saysDenied && !errorPatterns().failed.MatchString(line) {
		return denial{}
	}
	for i, named := range pathsIn(strings.TrimSpace(line)) {
		if rest, inHome := strings.CutPrefix(named, "~/"); inHome {
			named = below(w.Policy.Home, rest)
		}
		// Any program that an error names is read-only, so only the likeliest path is blamed for that.
		at := resolver{Disk(), map[string]place{}}.resolve(against(dir, named))
		if d := w.judge(at, saysDenied && i == 0, command); d.path != "" {
			return d
		}
	}
	return denial{}
}

func (w *Refusals) judge(at place, saysDenied bool, command string) denial {
	access := w.Policy.toolsAccessTo(at.path)
	mayRead := unix.Access(at.path, unix.R_OK) == nil
	mayWrite := unix.Access(existing(at.path), unix.W_OK) == nil
	// A closed folder is not in the view at all, so a write there finds no such file.
	isInClosedFolder := disk.Exists(filepath.Dir(at.path)) && !w.Policy.Reads(filepath.Dir(at.path)) && strings.Contains(command, filepath.Base(at.path))
	isOpenOutside := mayRead && mayWrite
	couldBeMade := !at.exists && mayWrite
	isReadOnlyHere := access.Readable && isOpenOutside && !isRun(at, command)
	reading := denial{at.path, "read", access.ToRead, "--read " + proc.ShellQuote(at.path)}
	writing := denial{at.path, "written", access.ToWrite, "--write " + proc.ShellQuote(existing(at.path))}
	if !access.isGrantable || holds(at.path, w.Policy.Home) {
		reading.grant = ""
	}
	if !access.isGrantable || holds(existing(at.path), w.Policy.Home) {
		writing.grant = ""
	}
	switch {
	case access.Writable || w.Policy.IsPrivate(at.path) || holds("/proc", at.path):
	case at.exists && !access.Readable && mayRead:
		return reading
	case couldBeMade && saysDenied, isReadOnlyHere && saysDenied:
		return writing
	case couldBeMade && isInClosedFolder && createsFile().MatchString(command):
		return writing
	}
	return denial{}
}

var createsFile = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`> *[~/$"]|\b(touch|mkdir|cp|mv|tee|ln)\b`) })

// isRun reports whether a command tries to run a file that is no program, which fails anywhere.
func isRun(at place, command string) bool {
	runs, _ := regexp.MatchString(`(?m)(^|[;&|(])\s*[^\s<>]*`+regexp.QuoteMeta(filepath.Base(at.path))+`['"]?($|[\s;&|)])`, command)
	return runs && (at.isDir() || at.mode&0o111 == 0)
}

// Summary counts what was refused, and gives the command that would allow it; "" if nothing was.
func (w *Refusals) Summary(sessionID string) string {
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
	summary := "the sandbox refused " + strings.Join(counts, " and ") + "; see `agentrun log --session " + sessionID + "`"
	if len(w.grants) > 0 {
		summary += "; to allow that in this project: agentrun allow --save " + strings.Join(w.grants, " ")
	}
	return summary
}
