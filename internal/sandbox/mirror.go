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
	"slices"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/agent/configfile"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/sandbox/held"
)

// Mirror keeps two copies of a JSON object alike: a login or a state file of the agent's, and the
// one that a sandboxed agent uses in its place.
//
// Neither a mount nor Landlock can let a program replace or lock one file in a closed folder. A
// session that wrote in place could tear the file, and would lose it when a neighbour replaced it.
// In a folder of its own the agent locks and replaces as usual.
type Mirror struct {
	// No folder of either path is a link.
	Outer, Inner string
	// Risky are the keys, at any depth, whose changes stay inside.
	Risky []string
}

const (
	maxMirrored = 256 << 20
	mirrorEvery = 250 * time.Millisecond
	// The agent takes a lock for stale after lockLife. We wait for one for lockWait.
	lockLife, lockWait = 10 * time.Second, 2 * time.Second
)

// base is the state that both copies last had in common.
func (m Mirror) base() string { return m.Inner + ".agentrun-base" }

// planMirror plans the mirror of the agent's state file. Without mounts, that needs a free name in the agent's folder.
func (p *planner) planMirror() {
	wanted := p.req.Agent.Mirror
	policy := &p.plan.Policy
	if wanted.File == "" || !policy.ConfinesFiles() {
		return
	}
	dir := p.req.Agent.Folder.Dir
	outer := p.resolve(wanted.File)
	m := Mirror{Outer: outer.path, Inner: filepath.Join(p.resolve(dir).path, filepath.Base(wanted.File)), Risky: wanted.Risky}
	isTaken := filepath.Dir(wanted.File) == dir || (p.resolve(m.Inner).exists && !p.resolve(m.base()).exists)
	if (isTaken && !policy.HasMounts()) || p.doubtedLink(outer) != "" {
		return
	}
	policy.Mirror = &m
	if filepath.Dir(wanted.File) != dir {
		p.plan.SetEnv = append(p.plan.SetEnv, wanted.Variable+"="+dir)
		p.plan.Open = append(p.plan.Open, "the agent keeps "+wanted.File+" in "+dir+" meanwhile, and agentrun carries each side's harmless changes to the other")
	}
}

// mirrored is one of a mirror's files. Its folder is held open, since the agent may be able to put a link in its place.
type mirrored struct {
	folder disk.Folder
	name   string
}

// openMirror is a [Mirror] at work.
type openMirror struct {
	outer, inner, base mirrored
	risky              []string
}

func (m Mirror) open() (openMirror, error) {
	if err := os.MkdirAll(filepath.Dir(m.Inner), 0o700); err != nil {
		return openMirror{}, err
	}
	outer, err := disk.OpenFolder(filepath.Dir(m.Outer))
	if err != nil {
		return openMirror{}, err
	}
	inner, err := disk.OpenFolder(filepath.Dir(m.Inner))
	if err != nil {
		return openMirror{}, errors.Join(err, outer.Close())
	}
	return openMirror{
		outer: mirrored{outer, filepath.Base(m.Outer)},
		inner: mirrored{inner, filepath.Base(m.Inner)},
		base:  mirrored{inner, filepath.Base(m.base())},
		risky: m.Risky,
	}, nil
}

// Start makes the inner copy, and keeps the two alike until stop is called. The last session to
// stop removes the inner one, and gives hold both copies if they still differ.
func (m Mirror) Start(hold func(outer, inner []byte)) (stop func() error, err error) {
	files, err := m.open()
	if err != nil {
		return nil, err
	}
	dir, err := files.inner.folder.Open(".")
	release := func() {
		dir.Close()
		files.inner.folder.Close()
		files.outer.folder.Close()
	}
	if err == nil {
		patiently(func() bool {
			return syscall.Flock(int(dir.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != syscall.EWOULDBLOCK
		})
		err = files.sync()
	}
	if err != nil {
		release()
		return nil, err
	}
	stopping := make(chan struct{})
	stopped := make(chan struct{})
	go files.follow(stopping, stopped)
	return func() error {
		defer release()
		close(stopping)
		<-stopped
		if err := files.sync(); err != nil {
			return err
		}
		if err := disk.TryLock(dir); err != nil {
			return nil
		}
		outer := files.outer.read()
		if inner := files.inner.read(); inner != nil && !held.SameJSON(outer, inner) {
			hold(outer, inner)
		}
		files.inner.remove()
		files.base.remove()
		return nil
	}, nil
}

func (m openMirror) follow(stopping <-chan struct{}, stopped chan<- struct{}) {
	defer close(stopped)
	var synced string
	for {
		select {
		case <-stopping:
			return
		case <-time.After(mirrorEvery):
		}
		now := m.outer.stamp() + m.inner.stamp()
		if now == synced {
			continue
		}
		if err := m.sync(); err == nil {
			synced = now
		}
	}
}

// stamp changes when the file does.
func (f mirrored) stamp() string {
	info, err := f.folder.Lstat(f.name)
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
func (f mirrored) lock() (unlock func()) {
	name := f.name + ".lock"
	var err error
	patiently(func() bool {
		if info, err := f.folder.Lstat(name); err == nil && time.Since(info.ModTime()) > lockLife {
			_ = f.folder.Remove(name)
		}
		err = f.folder.Mkdir(name, 0o700)
		return !errors.Is(err, fs.ErrExist)
	})
	return func() {
		if err == nil {
			_ = f.folder.Remove(name)
		}
	}
}

// read returns nil if there is no regular file of that name.
func (f mirrored) read() []byte {
	file, err := f.folder.OpenRegular(f.name, os.O_RDONLY)
	if err != nil {
		return nil
	}
	defer file.Close()
	text, _ := io.ReadAll(io.LimitReader(file, maxMirrored))
	return text
}

func (f mirrored) remove() { _ = f.folder.Remove(f.name) }

// update gives the file the new text, unless that is the old one.
func (f mirrored) update(old, text []byte) error {
	if old != nil && bytes.Equal(old, text) {
		return nil
	}
	err := f.folder.Write(f.name, text, 0o600)
	if errors.Is(err, syscall.EBUSY) { // a container has mounted this one file
		err = f.overwrite(text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", filepath.Join(f.folder.Name(), f.name), disk.Reason(err))
	}
	return nil
}

func (f mirrored) overwrite(text []byte) error {
	file, err := f.folder.OpenRegular(f.name, os.O_WRONLY)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Truncate(int64(len(text))), file.Close())
}

func (m openMirror) sync() error {
	if m.outer.stamp()+m.inner.stamp() == "" {
		return nil
	}
	defer m.outer.lock()()
	defer m.inner.lock()()
	base := m.base.read()
	outer := m.outer.read()
	inner := m.inner.read()
	merged := outer
	switch {
	case bytes.Equal(inner, base) || !json.Valid(inner):
	case bytes.Equal(outer, base):
		merged = inner
	case !json.Valid(outer): // perhaps it is being written
		return errors.New(filepath.Join(m.outer.folder.Name(), m.outer.name) + " is not JSON")
	default:
		merged = held.MergeJSON(base, outer, inner)
	}
	if len(merged) == 0 {
		m.inner.remove()
		return m.base.update(base, nil)
	}
	// The base comes last, so that after a crash nothing looks deleted. But it must exist
	// before the inner copy does, which would otherwise be taken for the user's own.
	if base == nil {
		if err := m.base.update(nil, nil); err != nil {
			return err
		}
	}
	carried := withValuesOf(outer, merged, m.risky)
	if err := m.outer.update(outer, carried); err != nil {
		return err
	}
	if err := m.inner.update(inner, merged); err != nil {
		return err
	}
	return m.base.update(base, carried)
}

// withValuesOf returns changed, but with outer's values for the keys, at any depth. An empty value is as good as none.
func withValuesOf(outer, changed json.RawMessage, keys []string) json.RawMessage {
	var outers, result map[string]json.RawMessage
	if len(keys) == 0 || bytes.Equal(outer, changed) || json.Unmarshal(changed, &result) != nil {
		return changed
	}
	_ = json.Unmarshal(outer, &outers)
	isKept := true
	for key, value := range result {
		isEmpty := slices.Contains([]string{"{}", "[]", "false"}, string(value))
		switch {
		case !slices.Contains(keys, key):
			result[key] = withValuesOf(outers[key], value, keys)
		case outers[key] == nil && !isEmpty:
			delete(result, key)
		case outers[key] != nil && !held.SameJSON(outers[key], value):
			result[key] = outers[key]
		}
		isKept = isKept && bytes.Equal(result[key], value)
	}
	if isKept {
		return changed
	}
	return configfile.Encode(result)
}
