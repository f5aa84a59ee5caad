package agent

import (
	"fmt"
	"os/user"
	"path/filepath"
	"strings"

	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/launcher/mode"
)

// Site is where and how an agent is about to start.
type Site struct {
	Args []string
	Dir  string // absolute, with links resolved
	// Getenv returns a variable that passes the environment filter. One that passes only
	// because the agent's configuration refers to it is not seen yet.
	Getenv   func(name string) string
	Terminal bool // stdout is a terminal
	MCP      mode.MCP
	// ProjectsMCP says that MCP is an untrusted project's choice, and the user's is to inherit.
	ProjectsMCP bool
}

// Setup is an agent's arguments and configuration, read once. It is safe for concurrent use.
type Setup interface {
	Facts() Facts
	// Endpoints returns the URLs that the agent needs, in env, to reach its model and log in.
	Endpoints(env []string) []string
	// KeyVariables names those from which it takes an API key for the first of its Endpoints.
	KeyVariables() []string
	// Uses returns the paths that it loads, runs and writes, apart from those of its MCP servers.
	Uses() []Use
	// Compose works out the command line and files of one session.
	Compose(Additions) Command
}

// Facts is what reading a Site showed.
type Facts struct {
	Headless bool
	// Converses says that a program exchanges messages with the agent over stdio.
	Converses bool
	// DropsOutput says that the agent may exit with a full pipe left unwritten.
	DropsOutput bool
	NoTools     bool
	// Servers will start. Declared also has those that will not.
	Servers, Declared []Server
	// Needs names the variables that the provider and trusted configuration use.
	Needs    []string
	Problems []diag.Problem
	// StateDirs and StateFiles are what the agent writes.
	StateDirs, StateFiles []string
	Folder                Folder
	// Mirror is empty for an agent with no state file.
	Mirror Mirror
	// Keys name the variables that may hold what pays for the model.
	Keys   []string
	Chosen ChosenSandbox
	// Settings are the files that say how the agent runs. Some may not exist.
	Settings []string
	// Resumes says that the session goes on with an earlier conversation.
	Resumes bool
	// MCP is the mode in force: the Site's, unless that was overruled.
	MCP mode.MCP
	// Proxy holds the NAME=value pairs by which the user's settings choose a proxy, or the authorities to trust.
	Proxy []string
	// Shells are those of which one runs each tool call.
	Shells []string
	// EndHooks says that the user may have hooks that run as a turn or the session ends.
	EndHooks bool
	// HasHooks says that a hook of the user's was found, for any event.
	HasHooks bool
	// Transcripts is a folder in which a file changes only if this session, or one
	// beside it, has begun; "" if there is none.
	Transcripts string
	// TranscriptMark, if not empty, narrows that to a new file that has this text near its start.
	TranscriptMark string
	// NoTranscript says that the agent may record none of the conversation.
	NoTranscript bool
	// Strays are the flags that the agent does not take as they are given.
	Strays []cmdline.Stray
}

// Signs is what the output of a Rehearsal shows.
type Signs struct {
	// Version is that of the agent that ran; "" if it did not say.
	Version string
	// Blocked says that a hook, anyone's, refused a tool call.
	Blocked bool
}

// Reading collects what is found while an agent's configuration is read. Each agent's
// Setup embeds one.
type Reading struct {
	Site  Site
	Found Facts

	// sources has the source of each server that will start, by its name.
	sources map[string]string
}

// Facts implements a part of [Setup].
func (r *Reading) Facts() Facts { return r.Found }

// Report adds problems for preflight to show.
func (r *Reading) Report(problems ...diag.Problem) {
	r.Found.Problems = append(r.Found.Problems, problems...)
}

// SettleMCP settles the mode of MCP. dependent is a file with a hook of the user's that
// runs only if servers start, or "". An untrusted project cannot switch that hook off.
func (r *Reading) SettleMCP(dependent string) {
	switch {
	case dependent == "" || r.Site.MCP == mode.MCPInherit:
	case r.Site.ProjectsMCP:
		r.Report(diag.Problem{
			Check: diag.CheckConfig, Level: diag.Warning, Fix: "read the project's .agentrun.toml, and then run `agentrun trust`",
			Message: "this project is not trusted, so its key mcp was ignored: it would switch off your hook in " + dependent,
		})
		r.Site.MCP = mode.MCPInherit
	default:
		r.Report(diag.Problem{Check: diag.CheckConfig, Level: diag.Note, Path: dependent, Message: "a hook in this file does not run under --mcp=" + string(r.Site.MCP)})
	}
	r.Found.MCP = r.Site.MCP
}

// Load adds a server that will start. Sources come in order of precedence, so
// the first of a name wins.
func (r *Reading) Load(s Server) {
	if winner, isTaken := r.sources[s.Name]; isTaken {
		r.Report(s.Problem(diag.Warning, fmt.Sprintf("name clash: the MCP server %q is also in %s, which wins", s.Name, winner), "rename or remove one of the two"))
		return
	}
	if r.sources == nil {
		r.sources = map[string]string{}
	}
	r.sources[s.Name] = s.Source
	r.Found.Servers = append(r.Found.Servers, s)
	if s.Trusted {
		r.Found.Needs = append(r.Found.Needs, s.Refs...)
	}
}

// HomeOf returns the home folder as the agents find it; "" if there is none.
func HomeOf(getenv func(string) string) string {
	if home := getenv("HOME"); home != "" {
		return home
	}
	if u, err := user.Current(); err == nil {
		return u.HomeDir
	}
	return ""
}

// ConfigDir finds an agent's folder, from its variable or else under HOME, and
// says what is wrong with it.
func ConfigDir(site Site, variable, inHome string) (string, []diag.Problem) {
	fail := func(message, fix string) []diag.Problem {
		return []diag.Problem{{Check: diag.CheckConfigDir, Level: diag.Error, Message: message, Fix: fix}}
	}
	value := site.Getenv(variable)
	if value == "" {
		home := HomeOf(site.Getenv)
		dir := filepath.Join(disk.Absolute(site.Dir, home), inHome)
		why := disk.Unwritable(dir)
		if home == "" {
			why = "HOME is not set, and this user has no passwd entry"
		}
		if why != "" {
			return dir, fail("no writable HOME for the agent's state: "+why,
				"point HOME or "+variable+" at a writable folder; in a container, at a volume")
		}
		return dir, nil
	}
	dir := disk.Absolute(site.Dir, value)
	if value == "~" || strings.HasPrefix(value, "~/") {
		return dir, fail(variable+" starts with a literal ~, which the agent takes for a folder named ~ in the working directory",
			"write $HOME in place of ~")
	}
	if why := disk.Unwritable(dir); why != "" {
		return dir, fail(variable+" cannot hold the agent's state: "+why,
			"point "+variable+" at a writable folder, or unset it")
	}
	return dir, nil
}
