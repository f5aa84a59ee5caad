package config

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/state"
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
	switch err := os.Remove(trustPath(dir, c.Project.File)); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return fmt.Errorf("cannot withdraw the trust: %w", err)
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

// holder returns the first of folders that is, or is above, the physical path dir.
func holder(folders []string, dir string) string {
	for _, folder := range folders {
		if rel, err := filepath.Rel(disk.Physical(folder), dir); err == nil && filepath.IsLocal(rel) {
			return folder
		}
	}
	return ""
}
