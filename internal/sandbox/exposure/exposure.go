// Package exposure reads the ledger of release 0.2.0, whose sandboxes could write the agent's
// settings. It says where they could write, and which links and settings were there before. With
// it, what such a session planted still opens nothing. No later release writes it.
package exposure

import (
	"bytes"
	"encoding/json"
	"os"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/state"
)

const maxLedger = 16 << 20

// History is the sum of the ledger's lines.
type History struct {
	// Writable holds the paths that a session could write.
	Writable []string `json:"writable"`
	// UsersOwn holds the [state.Key] of each link or setting that was found to be the user's own.
	UsersOwn []string `json:"vouched"`
	// Until is when the last of those sessions ended; zero if one has not.
	Until time.Time `json:"-"`
}

// Read returns the history, which is empty if there is no ledger.
func Read(dir state.Dir) (h History) {
	path := dir.Path("sandbox", "ledger.jsonl")
	info, err := os.Stat(path)
	if dir == "" || err != nil {
		return h
	}
	text, _ := disk.ReadLimited(path, maxLedger)
	for line := range bytes.Lines(text) {
		var entry History
		if json.Unmarshal(line, &entry) == nil { // or else its writer failed, and so started no session
			h.Writable = append(h.Writable, entry.Writable...)
			h.UsersOwn = append(h.UsersOwn, entry.UsersOwn...)
		}
	}
	if unended, _ := os.ReadDir(dir.Path("sandbox", "running")); len(unended) == 0 {
		h.Until = info.ModTime()
	}
	return h
}
