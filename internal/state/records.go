package state

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
)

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
	if d == "" {
		return words
	}
	path := d.Path(toldFolder, topic+"-"+Key(subject))
	text, _ := disk.ReadLimited(path, maxTold)
	told := strings.Split(string(text), "\x00")
	untold := slices.DeleteFunc(slices.Clone(words), func(word string) bool { return slices.Contains(told, word) })
	if len(untold) == 0 {
		return nil
	}
	if _, err := d.Ensure(toldFolder); err == nil {
		_ = disk.WriteFile(path, []byte(strings.Join(append(told, untold...), "\x00")))
	}
	return untold
}
