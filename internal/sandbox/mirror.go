package sandbox

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/state"
)

// Mirror keeps two copies of a JSON object alike: the agent's file in HOME, and the one
// in the agent's folder that a sandboxed agent uses in its place.
//
// Landlock cannot let a program replace or lock one file in a closed folder. A session that
// wrote in place could tear the file, and would lose it when a neighbour replaced it. In
// its own folder the agent locks and replaces as usual, also among sandboxed sessions.
type Mirror struct {
	// No folder of either path is a link.
	Outer, Inner string
}

const (
	maxMirrored = 256 << 20
	mirrorEvery = 2 * time.Second
	// The agent takes a lock for stale after lockLife. We wait for one for lockWait.
	lockLife, lockWait = 10 * time.Second, 2 * time.Second
)

// base is the state that both copies last had in common.
func (m Mirror) base() string { return m.Inner + ".agentrun-base" }

// planMirror plans the agent's mirror, unless the user has an inner file of their own.
func (p *planner) planMirror() {
	wanted := p.req.Agent.Mirror
	if wanted.File == "" || !p.plan.Policy.ConfinesFiles() {
		return
	}
	dir := p.req.Agent.StateDirs[0]
	outer := p.resolve(wanted.File)
	m := Mirror{Outer: outer.path, Inner: filepath.Join(p.resolve(dir).path, filepath.Base(wanted.File))}
	isUsers := p.resolve(m.Inner).exists && !p.resolve(m.base()).exists
	if isUsers || p.origins.plantedLink(outer) != "" {
		return
	}
	p.plan.Policy.Mirror = &m
	p.plan.SetEnv = append(p.plan.SetEnv, wanted.Variable+"="+dir)
	p.plan.Open = append(p.plan.Open, "the agent keeps "+wanted.File+" in "+dir+" meanwhile, and agentrun carries each side's changes to the other")
}

// Start makes the inner copy, and keeps the two alike until stop is called. The last
// session to stop removes the inner one.
func (m Mirror) Start() (stop func() error, err error) {
	if err := os.MkdirAll(filepath.Dir(m.Inner), 0o700); err != nil {
		return nil, err
	}
	dir, err := os.Open(filepath.Dir(m.Inner))
	if err != nil {
		return nil, err
	}
	patiently(func() bool {
		return syscall.Flock(int(dir.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != syscall.EWOULDBLOCK
	})
	if err := m.sync(); err != nil {
		return nil, errors.Join(err, dir.Close())
	}
	stopping := make(chan struct{})
	stopped := make(chan struct{})
	go m.follow(stopping, stopped)
	return func() error {
		defer dir.Close()
		close(stopping)
		<-stopped
		err := m.sync()
		if err == nil && syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB) == nil {
			_ = os.Remove(m.Inner)
			_ = os.Remove(m.base())
		}
		return err
	}, nil
}

func (m Mirror) follow(stopping <-chan struct{}, stopped chan<- struct{}) {
	defer close(stopped)
	var synced string
	for {
		select {
		case <-stopping:
			return
		case <-time.After(mirrorEvery):
		}
		if now := stamp(m.Outer) + stamp(m.Inner); now != synced && m.sync() == nil {
			synced = now
		}
	}
}

// stamp changes when a file does.
func stamp(path string) string {
	info, err := os.Lstat(path)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.ModTime(), info.Size())
}

// patiently tries for up to lockWait, and reports whether it succeeded.
func patiently(try func() bool) bool {
	for deadline := time.Now().Add(lockWait); !try(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// lock takes the agent's own lock on a file, which is a folder beside it. As the agent
// does, it goes on without one that cannot be had.
func lock(path string) (unlock func()) {
	var err error
	patiently(func() bool {
		if info, err := os.Lstat(path + ".lock"); err == nil && time.Since(info.ModTime()) > lockLife {
			_ = os.Remove(path + ".lock")
		}
		err = os.Mkdir(path+".lock", 0o700)
		return !errors.Is(err, fs.ErrExist)
	})
	return func() {
		if err == nil {
			_ = os.Remove(path + ".lock")
		}
	}
}

// readUnlinked reads a file that is no link, as a sandboxed agent's could be; nil if there is none.
func readUnlinked(path string) []byte {
	f, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, maxMirrored))
	return text
}

func (m Mirror) sync() error {
	defer lock(m.Outer)()
	defer lock(m.Inner)()
	base := readUnlinked(m.base())
	outer := readUnlinked(m.Outer)
	inner := readUnlinked(m.Inner)
	merged := outer
	switch {
	case bytes.Equal(inner, base) || !json.Valid(inner):
	case bytes.Equal(outer, base):
		merged = inner
	case !json.Valid(outer):
		return errors.New(m.Outer + " is not JSON") // perhaps it is being written
	default:
		merged = mergeJSON(base, outer, inner)
	}
	if len(merged) == 0 {
		_ = os.Remove(m.Inner)
		return state.WriteFile(m.base(), nil)
	}
	// The base comes last, so that after a crash nothing looks deleted. But it must exist
	// before the inner copy does, which would otherwise be taken for the user's own.
	var err error
	if base == nil {
		err = state.WriteFile(m.base(), nil)
	}
	for _, file := range []struct {
		path string
		text []byte
	}{{m.Outer, outer}, {m.Inner, inner}, {m.base(), base}} {
		if err == nil && !bytes.Equal(file.text, merged) {
			err = replaceFile(file.path, merged)
		}
	}
	return err
}

func replaceFile(path string, text []byte) error {
	err := state.WriteFile(path, text)
	if errors.Is(err, syscall.EBUSY) { // a container has mounted this one file
		return os.WriteFile(path, text, 0o600)
	}
	return err
}

// mergeJSON joins two changes of base, key by key. Where both have changed one value, the inner wins.
// nil is a value that is not there.
func mergeJSON(base, outer, inner json.RawMessage) json.RawMessage {
	if sameJSON(base, inner) {
		return outer
	}
	var was, outers, inners map[string]json.RawMessage
	_ = json.Unmarshal(base, &was)
	if sameJSON(base, outer) || json.Unmarshal(outer, &outers) != nil || json.Unmarshal(inner, &inners) != nil {
		return inner
	}
	merged := map[string]json.RawMessage{}
	for _, side := range []map[string]json.RawMessage{outers, inners} {
		for key := range side {
			if value := mergeJSON(was[key], outers[key], inners[key]); value != nil {
				merged[key] = value
			}
		}
	}
	return configfile.Encode(merged)
}

func sameJSON(a, b json.RawMessage) bool {
	var x, y any
	_ = json.Unmarshal(a, &x)
	_ = json.Unmarshal(b, &y)
	return (a == nil) == (b == nil) && reflect.DeepEqual(x, y)
}
