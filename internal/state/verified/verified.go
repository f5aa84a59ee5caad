// Package verified keeps the last result of `agentrun verify` for each agent.
package verified

import (
	"encoding/json"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/state"
)

const folder = "verify"

// Record is one result, with the version of the agent that gave it.
type Record struct {
	V       int       `json:"v"`
	Agent   string    `json:"agent"`
	Version string    `json:"version"`
	Verdict string    `json:"verdict"`
	Trust   string    `json:"trust"`
	Time    time.Time `json:"time"`
}

// Save replaces the agent's record.
func Save(dir state.Dir, r Record) error {
	r.V, r.Time = 1, time.Now()
	data, err := json.Marshal(r)
	if err == nil {
		_, err = dir.Ensure(folder)
	}
	if err != nil {
		return err
	}
	return state.WriteFile(dir.Path(folder, r.Agent+".json"), data)
}

// Last returns the agent's record, if there is one.
func Last(dir state.Dir, agent string) (Record, bool) {
	var r Record
	data, err := disk.ReadLimited(dir.Path(folder, agent+".json"), 1<<16)
	return r, dir != "" && err == nil && json.Unmarshal(data, &r) == nil && r.V == 1
}
