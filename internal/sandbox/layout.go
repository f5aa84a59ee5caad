package sandbox

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/sandbox/held"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/state"
)

// The folders of the files that are made for a session: in its temporary folder those that a
// tool may change, and in its runtime folder those that it may not.
const (
	settingsFolder = ".agentrun"
	fixedFolder    = "sandbox.d"
	// shimFolder, in the fixedFolder, holds the Policy's Shims.
	shimFolder = "bin"
)

// makeFiles makes what the session needs, before anything runs that could interfere.
func (p Policy) makeFiles() error {
	for dir, files := range map[string]map[string][]byte{filepath.Join(p.View.Temp, settingsFolder): p.Files, filepath.Join(p.Runtime, fixedFolder): p.Fixed} {
		for name, text := range files {
			path := filepath.Join(dir, name)
			if err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, text, 0o600)); err != nil {
				return err
			}
		}
	}
	shims := filepath.Join(p.Runtime, fixedFolder, shimFolder)
	for _, name := range p.Shims {
		if err := cmp.Or(os.MkdirAll(shims, 0o700), os.Symlink(p.Binary(), filepath.Join(shims, name))); err != nil {
			return err
		}
	}
	for _, r := range slices.Concat(p.Rules, p.InAgents, p.Tools.Within) {
		p.makeIfMissing(r)
	}
	return nil
}

// makeIfMissing makes what could not be made from inside. If that fails, the path stays closed.
func (p Policy) makeIfMissing(r landlock.Rule) {
	isToolsFolder := r.Access == landlock.Write && r.Why == whyAgent && !p.HasMounts()
	switch {
	case slices.Contains(p.Caches, r.Path) || disk.Physical(r.Path) != r.Path:
	case r.Access == landlock.Create || isToolsFolder:
		_ = os.MkdirAll(r.Path, 0o700)
	case r.Access == landlock.CreateFile:
		if slices.Contains(p.InAgents, r) { // a hook cannot make the folder of its log there
			_ = os.MkdirAll(filepath.Dir(r.Path), 0o700)
		}
		if file, err := os.OpenFile(r.Path, os.O_CREATE|os.O_EXCL, 0o666); err == nil {
			_ = file.Close()
		}
	}
}

// landlockRules returns the policy's rules, with those for what only the session has.
func (p Policy) landlockRules() []landlock.Rule {
	rules := slices.Clone(p.Rules)
	add := func(access landlock.Access, paths ...string) {
		for _, path := range paths {
			rules = append(rules, landlock.Rule{Access: access, Path: path})
		}
	}
	for _, r := range p.Rules {
		if r.Why == whyAllowWrite || r.Path == p.View.Temp {
			add(landlock.Socket, r.Path)
		}
	}
	if p.HasMounts() {
		add(landlock.List, "/")
		add(landlock.Read, mounts.Own)
		add(landlock.Device, "/dev")
		add(landlock.Write, mounts.Tmp, mounts.Shm, held.Copies)
	} else if len(p.Caches) > 0 {
		add(landlock.Write, p.privateCaches())
	}
	return rules
}

// fileABI returns the ABI with which Landlock can be used on files; 0 if it cannot.
func (p Policy) fileABI() int {
	if p.HasMounts() && p.Landlock < landlock.ABIRefer && !p.Brokers {
		return 0
	}
	return p.Landlock
}

// entries returns the mounts for the policy's rules. layers is the folder for those of the caches.
func (p Policy) entries(layers string) (entries []mounts.Entry) {
	for _, dir := range p.View.Private {
		if dir == mounts.Tmp {
			entries = append(entries, mounts.Entry{Kind: mounts.Writable, Path: dir, From: p.View.Temp})
		}
	}
	for _, r := range slices.Concat(p.Rules, p.InAgents) {
		e := mounts.Entry{Path: r.Path}
		inWritable := slices.ContainsFunc(p.Rules, func(other landlock.Rule) bool { return other.Access == landlock.Write && holds(other.Path, r.Path) })
		isBuiltIn := holds("/proc", r.Path) || r.Access == landlock.Device || r.Path == "/dev"
		switch {
		case isBuiltIn || r.Access == landlock.List || r.Path == "/":
			continue
		case slices.ContainsFunc(p.Agents, func(f agent.Folder) bool { return f.Dir == r.Path }):
			continue
		case slices.Contains(p.Caches, r.Path):
			e.Kind = mounts.Cache
			e.Layer = filepath.Join(layers, state.Key(r.Path))
		case r.Access.Writes():
			e.Kind = mounts.Writable
		case inWritable && !slices.Contains(p.InAgents, r):
			continue
		}
		entries = append(entries, e)
	}
	for i, path := range p.View.Replaced {
		entries = append(entries, mounts.Entry{Path: path, From: filepath.Join(p.Runtime, fixedFolder, replacementName(i))})
	}
	for _, link := range p.View.Links {
		if target, err := os.Readlink(link); err == nil && !slices.ContainsFunc(p.Agents, func(f agent.Folder) bool { return holds(f.Dir, link) }) {
			entries = append(entries, mounts.Entry{Kind: mounts.Link, Path: link, From: target})
		}
	}
	return entries
}

func replacementName(i int) string { return "replaced-" + strconv.Itoa(i) }

// frames returns the empty folders that the entries stand in. What leads to an entry below /tmp
// must not be writable as /tmp is, and a rule above the state folder must not show that.
func (p Policy) frames(entries []mounts.Entry) (frames []mounts.Entry) {
	var dirs []string
	for _, e := range entries {
		if private := heldBy(p.View.Private, filepath.Dir(e.Path)); private != "" {
			name, _, _ := strings.Cut(e.Path[len(private)+1:], "/")
			dirs = append(dirs, private+"/"+name)
		}
	}
	isShown := func(path string) bool {
		return slices.ContainsFunc(entries, func(e mounts.Entry) bool { return holds(e.Path, path) && !slices.Contains(p.View.Private, e.Path) })
	}
	dirs = slices.DeleteFunc(append(dirs, p.Home), func(dir string) bool { return dir == "" || dir == "/" || isShown(dir) })
	if p.Sealed != "" && isShown(p.Sealed) {
		dirs = append(dirs, p.Sealed)
	}
	for _, dir := range slices.Compact(slices.Sorted(slices.Values(dirs))) {
		frames = append(frames, mounts.Entry{Kind: mounts.Empty, Path: dir})
	}
	return frames
}
