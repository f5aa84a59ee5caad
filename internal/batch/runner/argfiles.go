package runner

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/disk"
)

// ArgFiles returns the files and folders that the agent reads because its arguments
// name them, and a digest of what is in them. That is "" if there are none.
func ArgFiles(agentDriver driver.Driver, args []string) (paths []string, digest string, err error) {
	agentDriver.MapPaths(args, func(path string, use driver.PathUse) string {
		if use == driver.Content {
			paths = append(paths, path)
		}
		return path
	})
	if len(paths) == 0 {
		return nil, "", nil
	}
	sum := sha256.New()
	room := int64(driver.MaxArgumentFile)
	for _, path := range paths {
		// The separator makes the walk follow a link to a folder.
		root := absolute(path)
		if info, err := os.Stat(root); err == nil && info.IsDir() {
			root += string(filepath.Separator)
		}
		err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil:
				return err
			case entry.IsDir() && entry.Name() == ".git":
				return fs.SkipDir
			case entry.IsDir(), name != root && !isRegular(name):
				return nil
			}
			data, err := disk.ReadLimited(name, room)
			room -= int64(len(data))
			fmt.Fprintf(sum, "%q %d:", strings.TrimPrefix(name, root), len(data))
			sum.Write(data)
			return err
		})
		if err != nil {
			return paths, "", fmt.Errorf("%s, which the agent's arguments name: %w", path, disk.Reason(err))
		}
	}
	return paths, hex.EncodeToString(sum.Sum(nil)), nil
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// absolute makes a path of the user's hold in the agent's scratch folder too.
func absolute(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		home, _ := os.UserHomeDir()
		return filepath.Join(home, rest)
	}
	if whole, err := filepath.Abs(path); err == nil {
		return whole
	}
	return path
}

// checkArgFiles returns an error unless the files that the agent will read are those in the job's keys.
func (p *Pool) checkArgFiles() error {
	if p.job.ArgFiles == "" {
		return nil
	}
	paths, digest, err := ArgFiles(p.driver, p.job.Args)
	if err == nil && digest != p.job.ArgFiles {
		return fmt.Errorf("%s, which the agent's arguments name, has changed or differs from what the batch began with", strings.Join(paths, " or "))
	}
	return err
}
