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
)

const (
	// askWait bounds a question to the engine, and stopWait the stopping of a container.
	askWait  = 2 * time.Second
	stopWait = 5 * time.Second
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

func (e Engine) run(c Client, limit time.Duration, args ...string) ([]byte, error) {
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
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if err := tree.Wait(ctx, 0); err != nil {
		return nil, err
	}
	return out.Tail(), nil
}

// Candidates returns the running containers that a client, which started at that time, may stand for.
func (e Engine) Candidates(c Client, started time.Time) ([]Container, error) {
	listed, err := e.run(c, askWait, "ps", "-q", "--no-trunc")
	ids := strings.Fields(string(listed))
	if err != nil || len(ids) == 0 {
		return nil, err
	}
	if slices.ContainsFunc(ids, func(id string) bool { return !IsID(id) }) {
		return nil, errors.New("its list of containers cannot be read")
	}
	answer, err := e.run(c, askWait, append([]string{"inspect"}, ids[:min(len(ids), maxListed)]...)...)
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
	return slices.DeleteFunc(running, func(found Container) bool { return !c.mayStandFor(found, started) }), nil
}

func (c Client) mayStandFor(found Container, started time.Time) bool {
	if c.Name != "" {
		return found.Name == c.Name || (!c.Creates() && strings.HasPrefix(found.ID, c.Name))
	}
	return SameImage(found.Config.Image, c.Image) && !found.Created.Before(started)
}

// Names returns the ids and names that the container of a live client may go by; nil if the engine does not say.
func (e Engine) Names(argv []string, id proc.ID) (names []string) {
	c, _ := ParseClient(argv)
	c.Global = nil // a stranger's options must not choose whom we call
	candidates, _ := e.Candidates(c, id.Started())
	for _, found := range candidates {
		names = append(names, found.ID, found.Name)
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
	_, err := e.run(c, stopWait, "stop", "-t", "1", id)
	return err
}
