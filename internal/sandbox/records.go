package sandbox

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/sandbox/held"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

const (
	// projectsFolder, in the state folder, has a folder for each [Project].
	projectsFolder = "sandbox/projects"
	// conversationsFolder, in the state folder's cache, has the Terms of each sandboxed conversation.
	conversationsFolder = "conversations"
	// cacheLife is how long a project's caches outlive its last session.
	cacheLife = 30 * 24 * time.Hour
	maxTerms  = 1 << 20
)

// Project is the folder in which the sandbox keeps what belongs to one repository, with all its
// worktrees: its grants, the changes that were held back, and its caches. It is "" if there can be none.
type Project string

// ProjectOf returns the folder for a workspace.
func ProjectOf(dir state.Dir, workspace string) Project {
	if dir == "" {
		return ""
	}
	return Project(dir.Path(projectsFolder, state.Key(gitrepo.Project(workspace))))
}

func (p Project) path(names ...string) string {
	return filepath.Join(append([]string{string(p)}, names...)...)
}

// Held returns the store of its changes that were held back.
func (p Project) Held() held.Store { return held.Store(p.path("held")) }

// GrantsFile returns the file of its saved grants.
func (p Project) GrantsFile() string { return p.path("grants.json") }

// Grants returns what `agentrun allow --save` has kept.
func (p Project) Grants() (Terms, error) {
	terms, err := readTerms(p.GrantsFile())
	if p == "" || disk.IsMissing(err) || errors.Is(err, fs.ErrPermission) {
		return Terms{}, nil
	}
	return terms, err
}

// Save adds to its grants.
func (p Project) Save(more Terms) error {
	terms, err := p.Grants()
	if err != nil {
		return err
	}
	var request spec.Spec
	terms.AddTo(&request)
	more.AddTo(&request)
	return TermsOf(request).write(p.GrantsFile())
}

// lockFolder returns a folder, which it makes if need be, with its lock; nil if another has that.
func lockFolder(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if errors.Is(disk.TryLock(lock), syscall.EWOULDBLOCK) {
		return nil, lock.Close()
	}
	return lock, nil
}

// takeLayers returns a folder of layers that no other session uses. The kernel would let two mounts spoil one.
func (p Project) takeLayers() (*os.File, error) {
	for number := 0; ; number++ {
		if lock, err := lockFolder(p.path("caches", strconv.Itoa(number))); lock != nil || err != nil {
			return lock, err
		}
	}
}

// recoverKilled deals with the folders of the sessions that did not end in order.
func (p Project) recoverKilled() {
	entries, _ := os.ReadDir(p.path("sessions"))
	for _, entry := range entries {
		dir := p.path("sessions", entry.Name())
		if !held.HasBegun(dir) {
			continue // its session may be about to lock it
		}
		if lock, _ := lockFolder(dir); lock != nil {
			if held.Recover(dir, p.Held()) == nil {
				disk.RemoveAll(dir)
			}
			_ = lock.Close()
		}
	}
}

// PruneCaches removes the caches of the projects that have long had no sandboxed session.
func PruneCaches(dir state.Dir) {
	entries, _ := os.ReadDir(dir.Path(projectsFolder))
	if len(entries) == 0 || !dir.ClaimHourly("sandbox/pruned") {
		return
	}
	for _, entry := range entries {
		p := Project(dir.Path(projectsFolder, entry.Name()))
		if info, err := os.Stat(p.path("sessions")); err == nil && time.Since(info.ModTime()) > cacheLife {
			disk.RemoveAll(p.path("caches"))
			disk.RemoveAll(p.path("copied-caches"))
		}
	}
}

// Terms are the options that make a sandbox what it is.
type Terms struct {
	Sandbox    mode.Sandbox  `json:"sandbox,omitempty"`
	Net        mode.Net      `json:"net,omitempty"`
	AllowRead  []string      `json:"allow_read,omitempty"`
	AllowWrite []string      `json:"allow_write,omitempty"`
	DenyRead   []string      `json:"deny_read,omitempty"`
	DenyWrite  []string      `json:"deny_write,omitempty"`
	AllowHosts []string      `json:"allow_host,omitempty"`
	AllowPorts []int         `json:"allow_port,omitempty"`
	Secrets    []spec.Secret `json:"secrets,omitempty"`
	// EnvAllow also opens the SSH agent, and gives tools a key.
	EnvAllow []string `json:"env_allow,omitempty"`
}

// TermsOf returns those of a request.
func TermsOf(s spec.Spec) Terms {
	return Terms{s.Sandbox, s.Net, s.AllowRead, s.AllowWrite, s.DenyRead, s.DenyWrite, s.AllowHosts, s.AllowPorts, s.Secrets, s.EnvAllow}
}

// AddTo adds the terms to a request. A mode that the request has chosen stays.
func (t Terms) AddTo(s *spec.Spec) {
	if s.Sandbox == mode.SandboxOff {
		s.Sandbox = cmp.Or(t.Sandbox, s.Sandbox)
	}
	if s.Net == mode.NetAuto {
		s.Net = cmp.Or(t.Net, s.Net)
	}
	// A grant for what has gone since would refuse the launch.
	isGone := func(path string) bool { return filepath.IsAbs(path) && !disk.Exists(path) }
	s.AllowRead = union(s.AllowRead, slices.DeleteFunc(slices.Clone(t.AllowRead), isGone))
	s.AllowWrite = union(s.AllowWrite, slices.DeleteFunc(slices.Clone(t.AllowWrite), isGone))
	s.EnvAllow = union(s.EnvAllow, t.EnvAllow)
	s.DenyRead = union(s.DenyRead, t.DenyRead)
	s.DenyWrite = union(s.DenyWrite, t.DenyWrite)
	s.AllowHosts = union(s.AllowHosts, t.AllowHosts)
	s.AllowPorts = union(s.AllowPorts, t.AllowPorts)
	for _, secret := range t.Secrets {
		if !slices.ContainsFunc(s.Secrets, func(given spec.Secret) bool { return given.Name == secret.Name }) {
			s.Secrets = append(slices.Clone(s.Secrets), secret)
		}
	}
}

func union[T comparable](list, more []T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(slices.Clip(list), item)
		}
	}
	return list
}

func readTerms(path string) (t Terms, err error) {
	text, err := disk.ReadLimited(path, maxTerms)
	if err != nil || len(text) == 0 {
		return t, err
	}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &t); err != nil {
		return t, fmt.Errorf("%s: %w; repair or remove the file", path, err)
	}
	return t, nil
}

func (t Terms) write(path string) error {
	text, _ := json.MarshalIndent(t, "", "  ")
	return cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), disk.WriteFile(path, append(text, '\n')))
}

// Latest returns the id under which an agent's latest conversation in a folder is also recorded.
func Latest(agentName, dir string) string { return "latest " + agentName + " " + dir }

func conversationFile(dir state.Dir, id string) string {
	return dir.Path(state.Cache, conversationsFolder, state.Key(id))
}

// RecordConversation notes the terms on which a conversation runs; nil for no sandbox.
func RecordConversation(dir state.Dir, id string, terms *Terms) error {
	if dir == "" {
		return nil
	}
	if terms != nil {
		return terms.write(conversationFile(dir, id))
	}
	return os.RemoveAll(conversationFile(dir, id))
}

// ConversationTerms returns those on which a conversation last ran, if that was in a sandbox.
func ConversationTerms(dir state.Dir, id string) (t Terms, found bool) {
	if dir == "" || !disk.Exists(conversationFile(dir, id)) {
		return t, false
	}
	t, _ = readTerms(conversationFile(dir, id)) // release 0.2.0 left the file empty
	t.Sandbox = cmp.Or(t.Sandbox, mode.SandboxOn)
	return t, true
}
