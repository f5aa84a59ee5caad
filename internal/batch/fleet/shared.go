package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/disk"
)

// Shared is the directory that holds what is too large for a payload. A
// reference is the SHA-256 of the content, and is also the file's name. So none
// can name a path, and none gives its holder anything that they did not have.
// A nil Shared has and takes nothing.
type Shared struct{ root disk.Folder }

var errNoShared = errors.New("there is no --shared-dir")

// OpenShared opens dir, which must exist. For "" it returns nil.
func OpenShared(dir string) (*Shared, error) {
	if dir == "" {
		return nil, nil
	}
	root, err := disk.OpenFolder(dir)
	if err != nil {
		return nil, fmt.Errorf("--shared-dir %s: %w; name a folder that the submitter and every worker can write to", dir, errors.Unwrap(err))
	}
	return &Shared{root}, nil
}

func refOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// put returns once data is on disk under its reference.
func (s *Shared) put(data []byte) (string, error) {
	if s == nil {
		return "", errNoShared
	}
	ref := refOf(data)
	if err := s.root.WriteDurable(ref, data, 0o666); err != nil {
		return "", fmt.Errorf("--shared-dir %s: %w", s.root.Name(), err)
	}
	return ref, nil
}

// get returns the content that ref stands for, which must have at most limit bytes.
func (s *Shared) get(ref string, limit int64) ([]byte, error) {
	if len(ref) != 2*sha256.Size || strings.Trim(ref, "0123456789abcdef") != "" {
		return nil, fmt.Errorf("%.100q is not a reference", ref)
	}
	if s == nil {
		return nil, errNoShared
	}
	// Without O_NONBLOCK, a named pipe would hold the open for ever.
	file, err := s.root.OpenFile(ref, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("--shared-dir %s: %w", s.root.Name(), err)
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() && info.Size() <= limit {
		data := make([]byte, info.Size())
		if _, err := io.ReadFull(file, data); err == nil && refOf(data) == ref {
			return data, nil
		}
	}
	return nil, fmt.Errorf("--shared-dir %s: the file %s is not what was written", s.root.Name(), ref)
}
