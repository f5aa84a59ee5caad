package plan

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/proc/execve"
	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/mode"
)

// Place is where a launch happens.
type Place struct {
	// Dir is the working directory without links; "" if it has been deleted.
	Dir, Workspace string
	State          state.Dir // "" if there is no state folder
	Helper         string    // the agentrun binary
	// FolderBase is where a session's private folder goes, and TempBase where its
	// temporary files do. Both are "" if nothing can be written.
	FolderBase, TempBase string
}

// folder returns the private folder of a session; "" if it can have none.
func (p Place) folder(id string) string {
	if p.FolderBase == "" {
		return ""
	}
	return filepath.Join(p.FolderBase, session.FolderName(id))
}

func (p Place) temp(id string) string { return filepath.Join(p.TempBase, session.TempName(id)) }

// Program is what a launch runs.
type Program struct {
	Agent agent.Agent // nil for any other program
	// Binary is the file to run, and Argv0 the name that it gets.
	Binary, Argv0 string
	// Missing says why there is nothing to run; nil if there is.
	Missing *diag.Problem
	Version string // "" where the installation does not say
	// Management says that the arguments and the environment are passed on as they are,
	// and Hosting is as in [agent.Hosting].
	Management, Hosting bool
	// Script says that Binary is one.
	Script bool

	// setEnv is what a wrapper that was skipped would have set.
	setEnv []string
	// trail is nil unless the program may be a shim that leads back to agentrun.
	trail *execve.Trail
}

// AgentName returns the agent's name; "" for any other program.
func (p Program) AgentName() string {
	if p.Agent == nil {
		return ""
	}
	return p.Agent.Name()
}

// withTrail lets a later agentrun see that a shim has led back to it with these arguments.
func (p Program) withTrail(env, args []string) []string {
	if p.trail == nil {
		return env
	}
	return environ.With(env, p.trail.Extend(p.Binary, args))
}

// Locate is the first step: it settles where the launch is, and which program it runs.
func Locate(request Request) (Place, Program, error) {
	var a agent.Agent
	if !request.Plain {
		a = registry.Identify(request.Program)
	}
	if !request.Plain && a == nil {
		return Place{}, Program{}, fmt.Errorf("%q is neither %s; any other program is started with: agentrun run -- PROGRAM", request.Program, registry.Names(" nor "))
	}
	place, err := findPlace(&request)
	if err != nil {
		return Place{}, Program{}, err
	}
	search := execve.Search{Path: request.getenv("PATH"), Dir: cmp.Or(place.Dir, ".")}
	if a != nil {
		search.Self = place.Helper
		return place, findAgent(&request, a, search), nil
	}
	binary, _, missing := search.Find(request.Program)
	return place, Program{Binary: binary, Argv0: request.Program, Missing: missing}, nil
}

func findAgent(request *Request, a agent.Agent, search execve.Search) Program {
	// Another tool's shim can call agentrun again with the same arguments. The outer
	// agentrun has planned that launch, so this one only executes the next program.
	trail := execve.ParseTrail(request.getenv(execve.TrailVariable))
	reentered := trail.Returned(request.Args)
	if !reentered {
		trail.Tried = nil
	}
	search.Tried = trail.Tried
	binary, behindShim, missing := search.Find(request.Program)
	p := Program{Agent: a, Binary: binary, Argv0: request.Program, Missing: missing, Management: reentered}
	if missing != nil {
		return p
	}
	if trail.Hops >= execve.MaxHops {
		p.Missing = &diag.Problem{
			Code: diag.ExitNotExecutable, Path: binary,
			Message: "a loop of shims: it keeps leading back to agentrun", Fix: "take one of the shims off PATH, or give the real program's path",
		}
	}
	install := a.Install(binary)
	purpose := a.Purpose(request.Args, install.Version)
	p.Version = install.Version
	p.Management = reentered || purpose == agent.Management
	p.Hosting = purpose == agent.Hosting
	if !p.Management && install.Binary != binary {
		p.Binary = install.Binary
		p.Argv0 = install.Binary
		p.setEnv = install.SetEnv
	}
	interpreters, _ := search.Inspect(p.Binary)
	p.Script = len(interpreters) > 0
	if install.Version == "" && (behindShim || p.Script) {
		p.trail = &trail
	}
	return p
}

func findPlace(request *Request) (Place, error) {
	var place Place
	dir, err := filepath.Abs(request.Dir)
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	switch {
	case err == nil:
		place.Dir = dir
		place.Workspace = gitrepo.Root(dir)
	case request.Dir != "":
		return place, fmt.Errorf("cannot work in %s: %w", request.Dir, errors.Unwrap(err))
	}
	place.State, _ = state.Locate(request.getenv)
	place.Helper, err = findHelper(request, place.Dir)
	if err != nil {
		return place, err
	}
	place.FolderBase = folderBase(request, place)
	place.TempBase = cmp.Or(disk.FirstWritable(request.getenv("TMPDIR"), "/tmp"), place.FolderBase)
	return place, nil
}

func findHelper(request *Request, dir string) (string, error) {
	if request.Helper != "" {
		return filepath.Abs(request.Helper)
	}
	helper, _, missing := execve.Search{Path: request.getenv("PATH"), Dir: cmp.Or(dir, ".")}.Find("agentrun")
	if missing != nil {
		return "", errors.New("a session needs the agentrun binary: put it on PATH, or name it in Spec.Helper")
	}
	return filepath.Abs(helper)
}

// folderBase returns where a session's private folder goes; "" if nowhere. On a
// read-only root, the one writable volume may be all there is.
func folderBase(request *Request, place Place) string {
	home := request.getenv("HOME")
	candidates := []string{request.getenv("XDG_RUNTIME_DIR"), request.getenv("TMPDIR"), "/tmp", "/dev/shm", home, request.getenv("XDG_STATE_HOME"), place.Dir}
	if request.Sandbox == mode.SandboxOff {
		return disk.FirstWritable(candidates...)
	}
	// The folder holds the hook's socket and settings, which the sandbox should not write.
	open := []string{place.Workspace}
	for _, path := range request.AllowWrite {
		if rest, ok := strings.CutPrefix(path, "~/"); ok {
			path = filepath.Join(home, rest)
		}
		open = append(open, disk.Physical(disk.Absolute(place.Dir, path)))
	}
	closed := slices.DeleteFunc(slices.Clone(candidates), func(candidate string) bool {
		candidate = disk.Physical(candidate) + "/"
		return slices.ContainsFunc(open, func(dir string) bool { return strings.HasPrefix(candidate, dir+"/") })
	})
	return cmp.Or(disk.FirstWritable(closed...), disk.FirstWritable(candidates...))
}
