package fleet

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/agentrun/agentrun/internal/batch/job"
)

// Policy is what a worker's operator lets a job do. The sandbox, the guard and
// the environment are not here, since a job has no way to name them.
type Policy struct {
	Agents  []string // names or paths; a job picks one by its base name
	Tools   bool
	Args    []string // the words that a job may pass to the agent
	AnyArgs bool
}

// admit returns the job as this machine runs it, or what is wrong with it. The
// reason follows the worker's name.
func (p Policy) admit(j job.Job) (job.Job, *Stop) {
	at := slices.IndexFunc(p.Agents, func(agent string) bool { return filepath.Base(agent) == j.Agent })
	if at < 0 {
		return j, &Stop{Reason: fmt.Sprintf("does not offer the agent %.100q", j.Agent), Fix: "install it on the workers, or name it in their --agent"}
	}
	if j.Tools && !p.Tools {
		return j, &Stop{Reason: "does not allow --tools", Fix: "leave it out, or start the workers with --allow-tools"}
	}
	unlisted := slices.IndexFunc(j.Args, func(word string) bool { return !slices.Contains(p.Args, word) })
	if unlisted >= 0 && !p.AnyArgs {
		return j, &Stop{Reason: fmt.Sprintf("does not allow the agent argument %.100q", j.Args[unlisted]), Fix: "leave it out, or start the workers with --allow-arg for each word"}
	}
	// Arguments can bring back tools, which a session that was promised none would not guard.
	if unlisted >= 0 && !j.Tools {
		return j, &Stop{Reason: "allows any agent argument only in a guarded session", Fix: "add --tools, or start the workers with --allow-arg for each word"}
	}
	j.Agent = p.Agents[at]
	return j, nil
}
