package sandbox

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
)

// This file keeps the session from the unix sockets that others have made in the folders that it sees.

// landlockClosesSockets reports whether Landlock keeps the session from the unix sockets that others have made.
func (p Policy) landlockClosesSockets() bool {
	return p.Landlock >= landlock.ABIUnix && !p.mountsInside()
}

// mayHaveStrangersSocket reports whether a path is in a folder that the session shares with others, and was not allowed as a socket.
func (p Policy) mayHaveStrangersSocket(path string) bool {
	r, isShown := p.rule(path)
	isAgentsCopy := r.Why == whyAgent && p.HasMounts()
	isPrivate := r.Path == p.View.Temp || slices.Contains(p.Caches, r.Path) || isAgentsCopy
	return isShown && !isPrivate && !p.namesSocket(path)
}

// isStrangersSocket reports whether a file is a unix socket that no process of the session has bound.
func (b *Box) isStrangersSocket(file fs.FileInfo) bool {
	if file == nil || file.Mode()&fs.ModeSocket == 0 {
		return false
	}
	bound := b.network.SocketsAt(file)
	if b.network != nil {
		return len(bound) == 0
	}
	holdsIt := func(st proc.Stat) bool {
		return slices.ContainsFunc(proc.HeldSockets(st.PID), func(inode uint64) bool { return slices.Contains(bound, inode) })
	}
	return !slices.ContainsFunc(proc.Descendants(os.Getpid(), nil), holdsIt)
}

// mayConnect decides on a unix socket where there are no mounts.
func (b *Box) mayConnect(path string) bool {
	p := b.policy
	if p.namesSocket(path) {
		return true
	}
	file, _ := os.Lstat(path)
	isStrangers := p.mayHaveStrangersSocket(path) && b.isStrangersSocket(file)
	return p.AccessTo(path).Writable && !isStrangers
}

// hideNewSockets hides the sockets that others have bound since the launch. The judge refuses a connection to
// one at once, but it does not see a datagram, or an address that has the size of an IP address.
func (b *Box) hideNewSockets() {
	if b.network == nil || b.policy.landlockClosesSockets() {
		return
	}
	for _, path := range b.policy.boundSockets() {
		b.hideIfStrangers(path)
	}
}

// hideIfStrangers hides a socket that someone outside has bound. One that nobody has must stay, so that the session can replace it.
func (b *Box) hideIfStrangers(path string) {
	// Without a network of its own, the session's sockets are known too poorly for that.
	canTell := b.network != nil || !b.hasStarted.Load()
	inView := b.Root() + path
	file, err := os.Lstat(inView)
	if !canTell || err != nil || !b.policy.mayHaveStrangersSocket(path) {
		return
	}
	// One of the session's could be bound or closed while we ask whose it is.
	if isBound(inView, file) && b.isStrangersSocket(file) && isBound(inView, file) {
		_ = b.holder.Cover(mounts.Cover{Path: path}) // it may have gone
	}
}

// boundSockets returns the unix sockets that others listen on now, where the view would show them unasked.
func (p Policy) boundSockets() (paths []string) {
	table, _ := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		_, path, hasPath := strings.Cut(strings.TrimSuffix(line, "\n"), " /")
		path = filepath.Clean("/" + path)
		if !hasPath || !p.mayHaveStrangersSocket(path) || slices.Contains(paths, path) {
			continue
		}
		if info, err := os.Lstat(path); err == nil && info.Mode()&fs.ModeSocket != 0 && disk.Physical(path) == path {
			paths = append(paths, path)
		}
	}
	return paths
}

// namesSocket reports whether a rule is for this very socket, or for the sockets in its folder.
func (p Policy) namesSocket(path string) bool {
	return slices.ContainsFunc(p.Rules, func(r landlock.Rule) bool {
		isForThisOne := r.Access.Writes() && r.Path == path
		return isForThisOne || (isForSockets(r) && holds(r.Path, path))
	})
}

func isForSockets(r landlock.Rule) bool { return r.Access == landlock.Socket || r.Why == whyAllowWrite }
