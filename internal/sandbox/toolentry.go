package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/namespaces"
	"github.com/agentrun/agentrun/internal/state"
)

// A program enters the tools' view by a link to agentrun, which confines itself and then becomes that program.

const (
	// toolsFolder, in a session's runtime folder, has the toolsFile and a folder for each link.
	toolsFolder = "tools.d"
	toolsFile   = "view"
	// programSuffix, after the name of a link's folder, is the name of its [toolProgram].
	programSuffix = ".program"
)

// toolEntry is how every link confines its program.
type toolEntry struct {
	landlock.Confinement
	// Binary is agentrun's.
	Binary string
	Keys   []string
	// Env has the session's values of the variables by which an agent is led to the links.
	Env []string
	// These two are as in [ToolView].
	Agent         string
	StartsSandbox bool
}

// toolProgram is what one link stands for.
type toolProgram struct {
	Path string
	// Keys are those of the agent's that it keeps, and Transcripts those that it may read.
	Keys, Transcripts []string
	// Writes are the paths in the agent's folder that it is started to change.
	Writes []string
}

// linkOf returns the path of a program's link. It has the program's name, which its process then keeps.
func (p Policy) linkOf(program toolProgram) string {
	return filepath.Join(p.Runtime, toolsFolder, state.Key(fmt.Sprintf("%q", program)), filepath.Base(program.Path))
}

// ToolShells returns the program that an agent must run in the place of each shell, by the shell's name.
func (p Policy) ToolShells() map[string]string {
	links := map[string]string{}
	for name, shell := range p.Tools.Shells {
		links[name] = p.linkOf(toolProgram{Path: shell})
	}
	return links
}

// makeLink makes a program's link, unless that is there.
func (p Policy) makeLink(program toolProgram) (link string, err error) {
	link = p.linkOf(program)
	if _, err := os.Lstat(link); err == nil {
		return link, nil
	}
	dir := filepath.Dir(link)
	return link, cmp.Or(os.MkdirAll(dir, 0o700), writeGob(dir+programSuffix, program), os.Symlink(p.Binary(), link))
}

func (b *Box) linkTo(program toolProgram) (string, error) {
	b.linking.Lock()
	defer b.linking.Unlock()
	return b.policy.makeLink(program)
}

// makeToolsFolder writes the entry, and the links of the shells. env is the session's.
func (p Policy) makeToolsFolder(env []string) error {
	tools := p.Tools
	if !tools.isOn() {
		return nil
	}
	e := toolEntry{Confinement: p.toolsConfinement(), Binary: p.Binary(), Keys: tools.Keys, Agent: tools.Agent, StartsSandbox: tools.StartsSandbox}
	e.Env = slices.DeleteFunc(slices.Clone(env), func(pair string) bool { return !agent.InList("SHELL BASH_ENV ZDOTDIR", environ.Name(pair)) })
	dir := filepath.Join(p.Runtime, toolsFolder)
	failures := []error{os.MkdirAll(dir, 0o700), writeGob(filepath.Join(dir, toolsFile), e)}
	for _, shell := range tools.Shells {
		_, err := p.makeLink(toolProgram{Path: shell})
		failures = append(failures, err)
	}
	return cmp.Or(failures...)
}

func (p Policy) toolsConfinement() landlock.Confinement {
	tools := p.Tools
	c := landlock.Confinement{ABI: p.fileABI(), HasBroker: p.Brokers}
	closed := tools.reallyClosed()
	rules := slices.DeleteFunc(p.landlockRules(), func(r landlock.Rule) bool { return heldBy(closed, r.Path) != "" })
	rules = append(rules, tools.Within...)
	if tools.ByMounts {
		c.Covered = closed
		c.Within = tools.Within
	} else {
		c.Closed = closed
	}
	if !p.HasMounts() && p.Sealed != "" {
		c.Closed = append(c.Closed, p.Sealed)
	}
	// Each command has a domain of its own, and must reach the servers of earlier ones. The sandbox's domain closes all others.
	for _, r := range rules {
		if r.Access.Writes() {
			rules = append(rules, landlock.Rule{Access: landlock.Socket, Path: r.Path})
		}
	}
	c.Rules = p.brokering().applyTo(rules)
	return c
}

// Pdeathsig belongs to the main thread and is lost by an exec from any other.
func init() {
	if isToolLink(proc.StartedAs()) {
		runtime.LockOSThread()
	}
}

func isToolLink(path string) bool {
	return filepath.Base(filepath.Dir(filepath.Dir(path))) == toolsFolder
}

// Enter runs the step into a sandbox that this process was started for, if it was, and returns its exit code.
func Enter(argv []string) (isStep bool, code int) {
	var failure *diag.Problem
	switch link := proc.StartedAs(); {
	case isToolLink(link):
		failure = enterToolView(link, argv)
	case len(argv) < 2 || argv[1] != landlock.Command || filepath.Base(argv[0]) != "agentrun":
		return false, 0
	default:
		if isHelper, code := namespaces.Main(argv[2:]); isHelper {
			return true, code
		}
		failure = landlock.Enter(argv[2:])
	}
	fmt.Fprintln(os.Stderr, "agentrun: error:", redact.Printable(failure.Message))
	return true, failure.Code
}

// enterToolView replaces the caller with the program that its link stands for. It returns only on failure.
func enterToolView(link string, argv []string) *diag.Problem {
	dir := filepath.Dir(filepath.Dir(link))
	var e toolEntry
	var program toolProgram
	err := cmp.Or(readGob(filepath.Join(dir, toolsFile), &e), readGob(filepath.Dir(link)+programSuffix, &program))
	if err == nil {
		e.resetVariables(filepath.Dir(dir)+"/", program.Keys)
		c := e.confinementOf(program, argv, link)
		markAsTool()
		if len(c.Covered) == 0 {
			return landlock.Enter(c.Args())
		}
		path, argv := stepInto(c, e.Binary)
		err = syscall.Exec(path, argv, os.Environ())
	}
	return &diag.Problem{Message: "cannot enter the tools' part of the sandbox: " + err.Error(), Code: diag.ExitRefused}
}

// stepInto returns the program by which a process of agentrun's enters a confinement, and its arguments. binary is agentrun's.
func stepInto(c landlock.Confinement, binary string) (path string, argv []string) {
	if len(c.Covered) == 0 {
		return landlock.Self, append([]string{"agentrun", landlock.Command}, c.Args()...)
	}
	return landlock.Unshare, append([]string{"unshare", "--map-current-user", "--mount", "--keep-caps", binary, landlock.Command}, c.Args()...)
}

func (e toolEntry) confinementOf(program toolProgram, argv []string, link string) landlock.Confinement {
	c := e.Confinement
	c.Path = program.Path
	c.Argv = slices.Clone(argv)
	if argv[0] == link {
		c.Argv[0] = program.Path
	}
	for _, path := range program.Transcripts {
		readable := landlock.Rule{Access: landlock.Read, Path: path}
		c.Rules = append(c.Rules, readable)
		c.Within = append(c.Within, readable)
	}
	for _, path := range program.Writes {
		writable := landlock.Rule{Access: landlock.Write, Path: path}
		c.Rules = append(c.Rules, writable)
		c.Within = slices.DeleteFunc(c.Within, func(r landlock.Rule) bool { return r.Path == path })
		c.Within = append(c.Within, writable)
	}
	if isTool("self") { // the mounts have been made
		c.Covered = nil
	}
	if e.StartsSandbox && shellSandboxOf(e.Agent).IsSandboxStep(argv[len(argv)-1], link) {
		c.Rules = nil // under which it could not mount
	}
	if len(c.Covered) == 0 {
		c.Within = nil
	}
	return c
}

// resetVariables takes away the keys that are not kept, and the variables that have led here.
func (e toolEntry) resetVariables(runtimeFolder string, kept []string) {
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		leadsHere := strings.HasPrefix(value, runtimeFolder+toolsFolder) || strings.HasPrefix(value, runtimeFolder+agent.StartUpFolder)
		isAgentsKey := slices.Contains(e.Keys, name) && !slices.Contains(kept, name)
		if original, wasSet := environ.Lookup(e.Env, name); leadsHere && wasSet {
			_ = os.Setenv(name, original)
		} else if leadsHere || isAgentsKey {
			_ = os.Unsetenv(name)
		}
	}
}
