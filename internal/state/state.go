// Package state finds agentrun's private folder, makes it, and prunes it.
package state

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
)

// Dir is the state folder. It need not exist until [Dir.Ensure] is called.
type Dir string

// Locate returns $XDG_STATE_HOME/agentrun, or its default under [Home].
// A relative XDG_STATE_HOME is ignored, as the XDG specification asks.
func Locate(getenv func(string) string) (Dir, error) {
	if base := getenv("XDG_STATE_HOME"); filepath.IsAbs(base) {
		return Dir(filepath.Join(base, "agentrun")), nil
	}
	home, err := Home(getenv)
	if err != nil {
		return "", fmt.Errorf("no place for agentrun's state: %w; set HOME or XDG_STATE_HOME to a writable folder", err)
	}
	return Dir(filepath.Join(home, ".local", "state", "agentrun")), nil
}

// Home returns $HOME if it is absolute, else the home in the user's passwd entry.
func Home(getenv func(string) string) (string, error) {
	if home := getenv("HOME"); filepath.IsAbs(home) {
		return home, nil
	}
	uid := strconv.Itoa(os.Geteuid())
	if u, err := user.LookupId(uid); err == nil && filepath.IsAbs(u.HomeDir) {
		return u.HomeDir, nil
	}
	return "", fmt.Errorf("HOME is not an absolute path, and uid %s has no passwd entry with one", uid)
}

// Key turns any text, such as a workspace's path, into a short file name.
func Key(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:16])
}

// Path joins elem to the folder. It touches nothing.
func (d Dir) Path(elem ...string) string {
	return filepath.Join(append([]string{string(d)}, elem...)...)
}

// Ensure makes the state folder and the subfolder elem and returns its path.
// Each is left with mode 0700; one that another user owns is an error.
func (d Dir) Ensure(elem ...string) (string, error) {
	if d == "" {
		return "", errors.New("no state folder; set HOME or XDG_STATE_HOME to a writable folder")
	}
	for n := range len(elem) + 1 {
		if err := ensurePrivate(d.Path(elem[:n]...), os.Geteuid()); err != nil {
			return "", fmt.Errorf("state folder: %w; repair it, or set XDG_STATE_HOME to a writable folder of your own", err)
		}
	}
	return d.Path(elem...), nil
}

func ensurePrivate(path string, uid int) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = os.MkdirAll(path, 0o700); err == nil {
			// Someone else may have made it first.
			info, err = os.Stat(path)
		}
	}
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return fmt.Errorf("%s is not a folder", path)
	}
	if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != uid {
		return fmt.Errorf("%s belongs to uid %d, not to uid %d", path, owner, uid)
	}
	if info.Mode().Perm() != 0o700 {
		return os.Chmod(path, 0o700)
	}
	return nil
}

const verifyFolder = "verify"

// Verified is the last result of `agentrun verify` for an agent, with the version that gave it.
type Verified struct {
	V       int       `json:"v"`
	Agent   string    `json:"agent"`
	Version string    `json:"version"`
	Verdict string    `json:"verdict"`
	Trust   string    `json:"trust"`
	Time    time.Time `json:"time"`
}

// SaveVerified replaces the agent's record.
func (d Dir) SaveVerified(record Verified) error {
	record.V = 1
	record.Time = time.Now()
	data, err := json.Marshal(record)
	if err != nil {
		return err
	}
	if _, err := d.Ensure(verifyFolder); err != nil {
		return err
	}
	return disk.WriteFile(d.Path(verifyFolder, record.Agent+".json"), data)
}

// LastVerified returns the agent's record, if there is one.
func (d Dir) LastVerified(agent string) (record Verified, found bool) {
	if d == "" {
		return record, false
	}
	data, err := disk.ReadLimited(d.Path(verifyFolder, agent+".json"), 1<<16)
	if err != nil {
		return record, false
	}
	err = json.Unmarshal(data, &record)
	return record, err == nil && record.V == 1
}

const (
	toldFolder = "told"
	// maxTold bounds the file of one topic and subject.
	maxTold = 1 << 20
)

// Untold returns those of words that have not come up before under this topic and
// subject, and records them. Where that cannot be done, they are untold every time.
func (d Dir) Untold(topic, subject string, words []string) []string {
	untold := d.PeekUntold(topic, subject, words)
	if len(untold) == 0 || d == "" {
		return untold
	}
	if _, err := d.Ensure(toldFolder); err == nil {
		path, told := d.told(topic, subject)
		_ = disk.WriteFile(path, []byte(strings.Join(append(told, untold...), "\x00")))
	}
	return untold
}

// PeekUntold is [Dir.Untold] that records nothing.
func (d Dir) PeekUntold(topic, subject string, words []string) []string {
	if d == "" {
		return words
	}
	_, told := d.told(topic, subject)
	return slices.DeleteFunc(slices.Clone(words), func(word string) bool { return slices.Contains(told, word) })
}

func (d Dir) told(topic, subject string) (path string, words []string) {
	path = d.Path(toldFolder, topic+"-"+Key(subject))
	text, _ := disk.ReadLimited(path, maxTold)
	return path, strings.Split(string(text), "\x00")
}
