package sandbox

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/sandbox/held"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
)

// This file makes what a box has in the place of the user's files, and takes it back at the end.

// project returns the policy's project or, if that has no folder, one for this session alone.
func (b *Box) project() Project { return cmp.Or(b.policy.Project, Project(b.policy.Runtime+".held")) }

// openStore makes the session's folder in the store, and its guard.
func (b *Box) openStore() error {
	p := b.policy
	project := b.project()
	project.recoverKilled()
	session := project.path("sessions", filepath.Base(p.Runtime))
	lock, err := lockFolder(session)
	if err != nil {
		return err
	}
	b.locks = append(b.locks, lock)
	config := held.Config{Names: p.Guarded, Store: project.Held(), Session: session, Nests: p.Nests, HasFurtherMounts: p.mountsInside(), Held: b.observer.Held, Abort: b.observer.Abort}
	config.SeesAll = p.Brokers && !p.Nests // a sandbox of the agent's own makes files to mount on, by other paths
	if config.Abort == nil {
		config.Abort = func(why string) { b.observer.warn("%s", why) }
	}
	if p.HasMounts() {
		config.View = b.Root
		if !p.landlockClosesSockets() {
			config.Socket = b.hideIfStrangers
		}
		config.Cover = func(c mounts.Cover) error { return b.holder.Cover(c) }
		b.denied = held.WatchDenied(mounts.Denials(p.View.Frozen, p.View.Hidden), config.Cover, func(path string, err error) {
			config.Abort(fmt.Sprintf("%s has been replaced, and cannot be denied again: %v", path, err))
		})
	}
	b.guard, err = held.New(config)
	return err
}

// fillStore makes all that the session has in the place of the user's files.
func (b *Box) fillStore() (err error) {
	p := b.policy
	if err := b.guard.Survey(); err != nil {
		return err
	}
	if p.HasMounts() {
		err = b.layOut()
	} else if len(p.Caches) > 0 {
		err = p.seedCaches(b.guard.Session)
	}
	if err != nil {
		return err
	}
	return b.startMirrors()
}

func (b *Box) layOut() error {
	p := b.policy
	layers, err := b.project().takeLayers()
	if err != nil {
		return err
	}
	b.locks = append(b.locks, layers)
	entries := p.entries(layers.Name())
	for _, f := range p.Agents {
		t, err := makeTwin(f, b.guard, b.project())
		if err != nil {
			return err
		}
		b.twins = append(b.twins, t)
		entries = append(entries, t.entries...)
	}
	entries = append(entries, mounts.Entry{Kind: mounts.Writable, Path: held.Copies, From: held.CopiesIn(b.guard.Session)})
	entries = append(entries, mounts.Entry{Path: held.Sealed, From: held.SealedIn(b.guard.Session)})
	if p.Socket != "" {
		entries = append(entries, mounts.Entry{Kind: mounts.Link, Path: mounts.Session, From: p.Socket})
	}
	shadows := b.guard.Layout
	b.layout = mounts.Layout{
		Entries: slices.Concat(p.frames(entries), entries, shadows.Entries),
		Pinned:  slices.Sorted(slices.Values(union(p.View.Pinned, shadows.Pinned))),
		Covers:  slices.Concat(shadows.Covers, mounts.Denials(p.View.Frozen, slices.Concat(p.View.Hidden, p.boundSockets()))),
	}
	return nil
}

func (b *Box) startMirrors() error {
	var mirrors []Mirror
	if m := b.policy.Mirror; m != nil {
		mirrors = []Mirror{*m}
	}
	if len(mirrors) > 0 && len(b.twins) > 0 {
		mirrors[0].Inner = filepath.Join(b.twins[0].private, filepath.Base(mirrors[0].Inner))
	}
	for _, t := range b.twins {
		mirrors = append(mirrors, t.mirrors...)
	}
	for _, m := range mirrors {
		stop, err := m.Start(func(outer, inner []byte) { b.guard.Hold(m.Outer, held.File(outer), held.File(inner)) })
		if err != nil {
			return err
		}
		b.stopMirrors = append(b.stopMirrors, stop)
	}
	return nil
}

// AgentEnded takes back from the agent's private folder what belongs outside.
func (b *Box) AgentEnded() {
	b.tally.flush()
	for _, stop := range b.stopMirrors {
		if err := stop(); err != nil {
			b.observer.warn("the agent's latest login or settings could not be carried out of the sandbox: %v", err)
		}
	}
	for _, t := range b.twins {
		if err := t.moveOut(); err != nil {
			b.observer.warn("the agent's records could not be carried out of the sandbox: %v", err)
		}
	}
	b.stopMirrors = nil
	b.twins = nil
}

func (b *Box) closeStore() {
	err := b.guard.Close()
	switch {
	case err != nil:
		b.observer.warn("a change could not be held back, and is still in %s: %v", b.guard.Session, err)
	case b.policy.Project == "" && len(b.Held()) == 0:
		disk.RemoveAll(string(b.project()))
	default:
		disk.RemoveAll(b.guard.Session)
	}
}
