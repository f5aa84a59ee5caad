package killclass

import (
	"strings"

	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass/shell"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// maxStarted bounds the programs of one command that later lookups can find.
const maxStarted = 64

// start notes a program that the command leaves running. To a later lookup it is a job, whatever its name.
func (j *judge) start(c *shell.Call) {
	if j.dryRun || len(j.started) == maxStarted || !text.Known(c.Name) {
		return
	}
	job := ownJob()
	job.Name = c.Name[:min(len(c.Name), kernelNameSize)]
	job.Argv = []string{c.Path}
	for _, arg := range c.Args {
		job.Argv = append(job.Argv, strings.ReplaceAll(arg.Text, text.Unknown, text.Cell))
	}
	j.started = append(j.started, job)
}

// ownJob returns a process that stands for whatever the command starts.
func ownJob() *process {
	return &process{PID: shell.JobPID, PPID: shell.SelfPID, PGID: shell.SelfPID, SID: shell.SelfPID, Name: text.Cell, Role: procwatch.Job}
}
