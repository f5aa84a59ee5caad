package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp/syntax"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/history/gitrepo"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/mode"
)

const trustFolder = "trust"

// ErrNoProject means that there is no project file to trust or revoke.
var ErrNoProject = errors.New("there is no " + ProjectFileName + " in this folder or above it")

type trustRecord struct {
	V      int       `json:"v"`
	Path   string    `json:"path"`
	SHA256 string    `json:"sha256"`
	Time   time.Time `json:"time"`
}

func hash(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func trustPath(dir state.Dir, projectFile string) string {
	return dir.Path(trustFolder, state.Key(projectFile)+".json")
}

// Trust records the project's file as it was when c was loaded, so an edit
// made while the user was reading it gains nothing. It does not change c.
func Trust(dir state.Dir, c *Config) error {
	if c.projectHash == "" {
		return ErrNoProject
	}
	data, err := json.Marshal(trustRecord{1, c.Project.File, c.projectHash, time.Now().UTC()})
	if err == nil {
		_, err = dir.Ensure(trustFolder)
	}
	if err == nil {
		err = disk.WriteFileDurable(trustPath(dir, c.Project.File), append(data, '\n'))
	}
	if err != nil {
		return fmt.Errorf("cannot record the trust: %w", err)
	}
	return nil
}

// Revoke removes what [Trust] recorded for the project, if anything.
func Revoke(dir state.Dir, c *Config) error {
	if c.Project.File == "" {
		return ErrNoProject
	}
	if !disk.Exists(dir.Path(trustFolder)) {
		return nil
	}
	for _, file := range []string{c.Project.File, inMainWorkTree(c.Project.File)} {
		if err := os.RemoveAll(trustPath(dir, file)); err != nil {
			return fmt.Errorf("cannot withdraw the trust: %w", err)
		}
	}
	return disk.SyncFolder(dir.Path(trustFolder))
}

func recorded(getenv func(string) string, projectFile, hash string) bool {
	dir, err := state.Locate(getenv)
	if err != nil {
		return false
	}
	var r trustRecord
	data, err := disk.ReadLimited(trustPath(dir, projectFile), 64<<10)
	if err != nil {
		return false
	}
	err = json.Unmarshal(data, &r)
	return err == nil && r.V == 1 && r.SHA256 == hash
}

// inMainWorkTree returns where a file of a repository's worktree is in its main one, so that trust follows it there.
func inMainWorkTree(path string) string {
	root := gitrepo.Root(filepath.Dir(path))
	return gitrepo.Project(root) + strings.TrimPrefix(path, root)
}

// holder returns the first of folders that is, or is above, the physical path dir.
func holder(folders []string, dir string) string {
	for _, folder := range folders {
		if rel, err := filepath.Rel(disk.Physical(folder), dir); err == nil && filepath.IsLocal(rel) {
			return folder
		}
	}
	return ""
}

// projectRequest is one valid value in an untrusted project's file.
type projectRequest struct {
	key  *Key
	text string
	at   place
}

// takeRequest keeps a value that tightens its key, to be granted once all other
// sources are known. A mistake is reported whether or not the value is used.
func (l *loader) takeRequest(request projectRequest) {
	var wanted Config
	isValid := l.set(&wanted, request.key, request.text, request.at)
	if !isValid {
		return
	}
	if request.key.Tighten == Add {
		l.requests = append(l.requests, request)
		return
	}
	if request.key.Kind != Choice {
		l.ignore(request.key.Name)
		return
	}
	rank := func(s *Config) int { return slices.Index(request.key.Choices, *request.key.field(s).(*string)) }
	switch step := rank(&wanted) - rank(l.config); {
	case step == 0: // repeating what is in force asks for nothing
	case step > 0 && request.key.Tighten == Stricter:
		l.requests = append(l.requests, request)
	default:
		l.ignore(request.key.Name)
	}
}

// The limits on one list of an untrusted project's, which every launch there pays for.
const (
	maxUntrustedEntries = 200
	maxUntrustedLength  = 16 << 10
)

// isTooLong reports whether the values of one setting are beyond those limits.
func (k *Key) isTooLong(values []*value) bool {
	var entries, length int
	for _, v := range values {
		entries += len(k.split(v.text))
		length += len(v.text)
		if k.Kind == Regexps && length <= maxUntrustedLength {
			if pattern, err := syntax.Parse(v.text, syntax.Perl); err == nil {
				length += writtenOutLength(pattern)
			}
		}
		if entries > maxUntrustedEntries || length > maxUntrustedLength {
			return true
		}
	}
	return false
}

// writtenOutLength returns about how long a pattern is once each count, as in x{100}, is written out.
func writtenOutLength(pattern *syntax.Regexp) int {
	length := max(1, len(pattern.Rune))
	for _, part := range pattern.Sub {
		length += writtenOutLength(part)
	}
	return length * max(1, pattern.Min, pattern.Max)
}

// grantRequests applies the values that tighten in effect too.
func (l *loader) grantRequests() {
	c := l.config
	for _, request := range l.requests {
		var wanted Config
		l.set(&wanted, request.key, request.text, request.at)
		switch name := request.key.Name; {
		case request.key.Kind == Choice && slices.Contains(l.overridden, name):
			// A variable or a flag beats any file.
		case name == "protect" && c.MaxMemory > 0:
			l.ignore(name) // what is protected is not weighed
		case name == "guard" && wanted.Guard == mode.GuardAudit && c.Sandbox != mode.SandboxOff:
			l.ignore(name) // in a sandbox the shield refuses kills under off, but not under audit
		case request.key.Kind == Globs && c.Sandbox == mode.SandboxOff:
			l.ignore(name) // it would refuse every launch
		case name == "env":
			c.Project.EnvMode = wanted.EnvMode
		case name == "env_deny":
			c.Project.EnvDeny = append(c.Project.EnvDeny, request.text)
		case name == "mcp":
			c.Project.MCP = wanted.MCP
		default:
			l.set(c, request.key, request.text, request.at)
		}
	}
}

// loadEnclosingProject loads the settings and hooks of the nearest trusted project
// above an untrusted file. Otherwise a file in a vendored folder would switch off
// the hooks and the sandbox of the project around it.
func (l *loader) loadEnclosingProject(below string) {
	c := l.config
	for dir := filepath.Dir(below); dir != filepath.Dir(dir); {
		path := nearestProject(filepath.Dir(dir))
		if path == "" {
			return
		}
		// The faults of a file that is not in force are nobody's concern.
		quiet := loader{getenv: l.getenv, config: c}
		if f, _ := quiet.readProject(path); f.trusted {
			ownChecks := slices.Clone(c.Declared)
			c.ProjectTrusted = true
			l.loadFile(f.path, f.data, true)
			c.Declared = ownChecks // checks belong to the nearest project
			return
		}
		dir = filepath.Dir(path)
	}
}
