package container

import (
	"context"
	"encoding/json"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/stream"
	"github.com/agentrun/agentrun/procwatch"
)

const (
	// namingWait bounds all the questions about one command, which a hook must judge in time.
	namingWait = 3 * time.Second
	// cleanUpWait bounds each of the two steps at a session's end: finding a container, and stopping it.
	cleanUpWait = 10 * time.Second
	// maxAnswer bounds what is read of an answer, and maxListed the containers that are inspected, newest first.
	maxAnswer = 8 << 20
	maxListed = 256
	maxIDFile = 128
)

// Container is a running container.
type Container struct {
	ID      string
	Name    string
	Created time.Time
	Config  struct{ Image string }
}

// Engine asks a container engine, by its client on the PATH of Env.
type Engine struct {
	Env []string
	// Wrap, which may be nil, confines the client.
	Wrap proc.Wrapper
}

func (e Engine) run(c Client, deadline time.Time, args ...string) ([]byte, error) {
	name := filepath.Base(c.Program) // a process may be anyone's, so only its program's name counts
	program := environ.LookPath(environ.Get(e.Env, "PATH"), name)
	if program == "" {
		return nil, errors.New(name + " is not on PATH")
	}
	out := stream.Buffer{TailSize: maxAnswer}
	cmd := exec.Command(program, slices.Concat(c.Global, args)...)
	cmd.Env = e.Env
	cmd.Dir = "/"
	cmd.Stdout = &out
	tree, err := e.Wrap.Start(cmd)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	if err := tree.Wait(ctx, 0); err != nil {
		return nil, err
	}
	return out.Tail(), nil
}

// Candidates returns the running containers that a client, which started at that time, may stand for.
func (e Engine) Candidates(c Client, started time.Time) ([]Container, error) {
	running, err := e.running(c, time.Now().Add(cleanUpWait))
	return slices.DeleteFunc(running, func(found Container) bool { return !c.mayStandFor(found, started) }), err
}

// running returns the running containers of a client's engine.
func (e Engine) running(c Client, deadline time.Time) ([]Container, error) {
	listed, err := e.run(c, deadline, "ps", "-q", "--no-trunc")
	ids := strings.Fields(string(listed))
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	if slices.ContainsFunc(ids, func(id string) bool { return !IsID(id) }) {
		return nil, errors.New("its list of containers cannot be read")
	}
	answer, err := e.run(c, deadline, append([]string{"inspect"}, ids[:min(len(ids), maxListed)]...)...)
	if err != nil {
		return nil, err
	}
	var running []Container
	if err := json.Unmarshal(answer, &running); err != nil {
		return nil, errors.New("its account of the containers cannot be read")
	}
	for i := range running {
		running[i].Name = strings.TrimPrefix(running[i].Name, "/")
	}
	return running, nil
}

func (c Client) mayStandFor(found Container, started time.Time) bool {
	if c.Name != "" {
		return found.Name == c.Name || (!c.Creates() && strings.HasPrefix(found.ID, c.Name))
	}
	return SameImage(found.Config.Image, c.Image) && !found.Created.Before(started)
}

// A Namer returns the ids and names that the container of a live client may go by; nil if they are not known.
type Namer func(client procwatch.Process) []string

// NewNamer returns a Namer for the judging of one command. It asks each engine once, however many clients there are.
func (e Engine) NewNamer() Namer {
	var deadline time.Time
	byProgram := map[string][]Container{}
	return func(p procwatch.Process) (names []string) {
		if deadline.IsZero() {
			deadline = time.Now().Add(namingWait)
		}
		c, _ := ParseClient(p.Argv)
		c.Global = nil // a stranger's options must not choose whom we call
		running, asked := byProgram[c.Program]
		if !asked {
			running, _ = e.running(c, deadline)
			byProgram[c.Program] = running
		}
		started := proc.ID{PID: p.HostPID(), Start: p.Start}.Started()
		for _, found := range running {
			if c.mayStandFor(found, started) {
				names = append(names, found.ID, found.Name)
			}
		}
		return names
	}
}

// NamesByParent returns the id and the name of the container whose [proc.ContainerParent] has this command line.
func NamesByParent(argv []string) (names []string) {
	for _, option := range []string{"-c", "-n"} {
		at := slices.Index(argv, option)
		if at < 0 || at+1 == len(argv) {
			return nil
		}
		names = append(names, argv[at+1])
	}
	return names
}

// Made reports whether a client that lived from started to ended has provably made one of
// its candidates. No two containers have one name, and a client fails if its name is taken.
// A client refuses an id file that exists, so one that it has used is its own. dir is where it ran.
func (c Client) Made(found Container, dir string, started, ended time.Time) bool {
	createdMeanwhile := !found.Created.Before(started) && !found.Created.After(ended)
	if !c.Creates() || !createdMeanwhile || !SameImage(found.Config.Image, c.Image) {
		return false
	}
	if c.Name != "" {
		return found.Name == c.Name
	}
	if c.IDFile == "" {
		return false
	}
	id, err := disk.ReadLimited(disk.Absolute(dir, c.IDFile), maxIDFile)
	return err == nil && strings.TrimSpace(string(id)) == found.ID
}

// Stop stops a container. Its server has had its time to finish.
func (e Engine) Stop(c Client, id string) error {
	_, err := e.run(c, time.Now().Add(cleanUpWait), "stop", "-t", "1", id)
	return err
}
