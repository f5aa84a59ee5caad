package preflight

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
	"github.com/agentrun/agentrun/launcher/spec"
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
	// Known is the agent; nil for any other program.
	Known agent.Agent
	// Missing says why there is nothing to run; nil if there is.
	Missing *diag.Problem
	Version string // "" where the installation does not say
	// Management says that the arguments ask for something other than a session, such as a login.
	// They and the environment are passed on as they are. Hosting is as in [agent.Hosting].
	Management, Hosting bool
	// Purpose is what the arguments ask of the agent.
	Purpose agent.Purpose
	// Script says that the file to run is one.
	Script bool

	// path is the file to run, and argv0 the name that it gets.
	path, argv0 string
	// setEnv is what a wrapper that was skipped would have set.
	setEnv []string
	// trail is nil unless the program may be a shim that leads back to agentrun.
	trail *execve.Trail
}

// withTrail lets a later agentrun see that a shim has led back to it with these arguments.
func (p Program) withTrail(env, args []string) []string {
	if p.trail == nil {
		return env
	}
	return environ.With(env, p.trail.Extend(p.path, args))
}

// findProgram settles which program a launch runs.
func findProgram(request *spec.Spec, place Place) (Program, error) {
	search := execve.Search{Path: request.Getenv("PATH"), Dir: cmp.Or(place.Dir, ".")}
	if request.Plain {
		binary, _, missing := search.Find(request.Agent)
		return Program{path: binary, argv0: request.Agent, Missing: missing}, nil
	}
	a := registry.Identify(request.Agent)
	if a == nil {
		return Program{}, fmt.Errorf("%q is neither %s; any other program is started with: agentrun run -- PROGRAM", request.Agent, registry.Names(" nor "))
	}
	search.Self = place.Helper
	return findAgent(request, a, search), nil
}

func findAgent(request *spec.Spec, a agent.Agent, search execve.Search) Program {
	// Another tool's shim can call agentrun again with the same arguments. The outer
	// agentrun has planned that launch, so this one only executes the next program.
	trail := execve.ParseTrail(request.Getenv(execve.TrailVariable))
	reentered := trail.Returned(request.Args)
	if !reentered {
		trail.Tried = nil
	}
	search.Tried = trail.Tried
	binary, behindShim, missing := search.Find(request.Agent)
	p := Program{Known: a, path: binary, argv0: request.Agent, Missing: missing, Management: reentered}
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
	p.Purpose = purpose
	if reentered {
		p.Purpose = agent.Management
	}
	p.Management = p.Purpose != agent.Session && p.Purpose != agent.Hosting
	p.Hosting = purpose == agent.Hosting
	if !p.Management && install.Binary != binary {
		p.path = install.Binary
		p.argv0 = install.Binary
		p.setEnv = install.SetEnv
	}
	interpreters, _ := search.Inspect(p.path)
	p.Script = len(interpreters) > 0
	if install.Version == "" && (behindShim || p.Script) {
		p.trail = &trail
	}
	return p
}

func findPlace(request *spec.Spec) (Place, error) {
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
	place.State, _ = state.Locate(request.Getenv)
	place.Helper, err = findHelper(request, place.Dir)
	if err != nil {
		return place, err
	}
	place.FolderBase = folderBase(request, place)
	place.TempBase = cmp.Or(disk.FirstWritable(request.Getenv("TMPDIR"), "/tmp"), place.FolderBase)
	return place, nil
}

func findHelper(request *spec.Spec, dir string) (string, error) {
	if request.Helper != "" {
		return filepath.Abs(request.Helper)
	}
	helper, _, missing := execve.Search{Path: request.Getenv("PATH"), Dir: cmp.Or(dir, ".")}.Find("agentrun")
	if missing != nil {
		return "", errors.New("a session needs the agentrun binary: put it on PATH, or name it in Spec.Helper")
	}
	return filepath.Abs(helper)
}

// folderBase returns where a session's private folder goes; "" if nowhere. On a
// read-only root, the one writable volume may be all there is.
func folderBase(request *spec.Spec, place Place) string {
	home := request.Getenv("HOME")
	candidates := []string{request.Getenv("XDG_RUNTIME_DIR"), request.Getenv("TMPDIR"), "/tmp", "/dev/shm", home, request.Getenv("XDG_STATE_HOME"), place.Dir}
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
