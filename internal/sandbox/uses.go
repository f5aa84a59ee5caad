package sandbox

import (
	"fmt"
	"io/fs"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
)

// Bounds on the search for links in one of the agent's folders, such as its skills.
const (
	// Below deepestLink, where a skill may keep a whole installation, only links to folders and to Markdown count.
	deepestLink  = 3
	mostSearched = 4096
)

// grantGivenUses opens the paths on the agent's command line, as the user's own choice.
func (p *planner) grantGivenUses() {
	for _, u := range p.req.Agent.Uses {
		at := p.resolve(u.Path)
		if u.Given {
			p.grantInAgentsFolder(u, at)
			p.closeToTools(u, at)
		}
		switch {
		case !u.Given || holds("/dev", u.Path) || holds("/proc", at.path): // a pipe, or a stream
		case u.How != agent.Writes && at.exists:
			p.grantNamed(landlock.Read, u.What, u.Path, "")
		case u.How == agent.Writes && at.exists:
			p.grantNamed(landlock.Write, u.What, u.Path, fewerFolders)
		case u.How == agent.Writes:
			p.grantNamed(landlock.CreateFile, u.What, u.Path, fewerFolders)
		}
	}
}

// grantUses opens what the agent's configuration loads, runs or names, if that is the user's own.
func (p *planner) grantUses() {
	uses := slices.DeleteFunc(slices.Clone(p.req.Agent.Uses), func(u agent.Use) bool { return u.Given || !filepath.IsAbs(u.Path) })
	for _, u := range uses {
		if u.How == agent.LoadsTree {
			uses = append(uses, p.linksBelow(u)...)
		}
	}
	p.req.Agent.Uses = uses
	for _, u := range uses {
		p.why = u.What
		at := p.resolve(u.Path)
		if (!at.exists && u.How != agent.Logs) || !p.isUsersOwn(u) {
			continue
		}
		p.grantInAgentsFolder(u, at)
		p.closeToTools(u, at)
		switch u.How {
		case agent.Runs:
			p.grantProgram(u.Path, true)
		case agent.Writes:
			p.offer(landlock.Write, u.Path)
		case agent.Logs:
			if isLog(at) {
				p.offer(landlock.CreateFile, u.Path)
			}
		default:
			p.offer(landlock.Read, u.Path)
		}
	}
}

// closeToTools keeps a file that is opened for the agent's login from its tools. It comes before that is opened.
func (p *planner) closeToTools(u agent.Use, at place) {
	if u.IsLogin && at.isFile() && !p.readable(at.path) {
		p.plan.Policy.Tools.Closed = append(p.plan.Policy.Tools.Closed, at.path)
	}
}

// isLog reports whether a file seems to be one that nothing runs or obeys. Every tool
// of the session will be able to write it.
func isLog(at place) bool {
	name := strings.ToLower(filepath.Base(at.path))
	isTextLog := filepath.Ext(name) == ".txt" && strings.Contains(at.path, "log")
	isNamedSo := strings.HasSuffix(name, "log") || strings.HasSuffix(name, ".jsonl") || isTextLog
	isData := at.isFile() && at.mode&0o111 == 0
	return isNamedSo && (!at.exists || isData)
}

// linksBelow returns a use of each link in the folder of a use, as a dotfile manager makes them.
func (p *planner) linksBelow(u agent.Use) (uses []agent.Use) {
	mayEnter := func(at place) bool { return at.isDir() && p.doubtedLink(at) == "" }
	if !mayEnter(p.resolve(u.Path)) {
		return nil
	}
	walker := disk.Walker{Limit: mostSearched, ReadDir: p.ReadDir, Physical: func(path string) string { return p.resolve(path).path }}
	walker.Walk(u.Path, func(entry disk.Entry) (enter bool) {
		isToolsOwn := entry.Name() == "node_modules" || strings.HasPrefix(entry.Name(), ".")
		if entry.Type().IsRegular() || isToolsOwn {
			return false
		}
		at := p.resolve(entry.Path)
		mayBeLoaded := entry.Depth <= deepestLink || at.isDir() || strings.HasSuffix(entry.Name(), ".md")
		if entry.Type()&fs.ModeSymlink != 0 && mayBeLoaded {
			uses = append(uses, u.At(entry.Path, agent.Loads))
		}
		return mayEnter(at)
	})
	return uses
}

// refuseClosedUses comes when all that will be open is known. An agent passes over a rule
// or a hook that it cannot read without a word, and would then do what that forbids.
func (p *planner) refuseClosedUses() {
	var refused []string
	for _, u := range p.req.Agent.Uses {
		at := p.resolve(u.Path)
		access := p.plan.Policy.AccessTo(at.path)
		verb := "read"
		fix := access.ToRead
		isOpen := access.Readable
		if u.How == agent.Writes || u.How == agent.Logs {
			// A path that the user has frozen is meant to be so.
			verb = "written"
			fix = access.ToWrite
			isOpen = access.Writable || heldBy(p.plan.Policy.View.Frozen, at.path) != ""
		}
		switch {
		case isOpen || slices.Contains(refused, at.path):
		case u.How == agent.Logs && p.resolve(filepath.Dir(at.path)).isDir() && !slices.Contains(p.plan.Policy.View.Private, filepath.Dir(u.Path)):
			p.warn("if the agent and its tools may write it too, "+fix, "%s, %s, cannot be written in the sandbox", u.What, u.Path)
		case !at.exists || u.How == agent.Logs:
		case u.Untrusted:
			p.warn("if the agent and its tools may use it, "+fix, "%s, %s, cannot be %s in the sandbox", u.What, u.Path, verb)
		default:
			refused = append(refused, at.path)
			p.problem("if that is what you want, "+fix, "%s, %s, could not be %s in the sandbox: %s", u.What, u.Path, verb, p.whyNotOpened(u, at, access))
		}
	}
}

func (p *planner) whyNotOpened(u agent.Use, at place, access Access) string {
	link := p.doubtedLink(at)
	switch {
	case heldBy(p.plan.Policy.View.Hidden, at.path) != "":
		return access.Why
	case link != "":
		return "it leads to " + at.path + " through " + link + ", a link that a sandboxed agent or a project could have made"
	case !p.isUsersOwn(u):
		return "it is named in " + strings.Join(u.Sources, " or ") + ", where a sandboxed agent could have put it"
	}
	return "that would open secrets, or all of your home"
}

// Want is something that the session will miss if it is closed. It is never
// granted for that: the agent can edit the configuration that names it.
type Want struct {
	What string // as in "What cannot be read"
	Path string // or else
	URL  string
}

func (p *planner) warn(fix, format string, args ...any) {
	if w := (diag.Problem{Message: fmt.Sprintf(format, args...), Fix: fix}); !slices.Contains(p.plan.Warnings, w) {
		p.plan.Warnings = append(p.plan.Warnings, w)
	}
}

// explainWants comes last, when all that will be allowed is known.
func (p *planner) explainWants() {
	for _, w := range p.req.Wants {
		if w.URL != "" {
			p.explainURL(w)
			continue
		}
		if at := p.resolve(w.Path); at.exists && !p.plan.Policy.Reads(at.path) {
			p.warn("if the agent and its tools may read it, "+p.plan.Policy.AccessTo(at.path).ToRead, "%s, %s, cannot be read in the sandbox", w.What, w.Path)
		}
	}
}

func (p *planner) explainURL(w Want) {
	u, err := url.Parse(w.URL)
	if p.plan.Policy.Network == nil || err != nil {
		return
	}
	host, port, err := proxy.HostPort(u)
	if err != nil {
		return
	}
	if _, refusal := p.plan.Policy.Network.Judge(host, port); refusal != nil {
		p.warn(refusal.Problem.Fix, "%s, at %s, is not on the allowlist", w.What, proxy.JoinHostPort(host, port))
	}
}
