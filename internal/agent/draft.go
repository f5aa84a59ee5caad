package agent

import (
	"path/filepath"
	"slices"

	"github.com/agentrun/agentrun/internal/agent/cmdline"
	"github.com/agentrun/agentrun/internal/diag"
)

// Draft is a Command in the making.
type Draft struct {
	Command
	Additions
	Line cmdline.Line
}

// AddFile adds a private file and returns its path.
func (d *Draft) AddFile(name string, data []byte) string {
	path := filepath.Join(d.Dir, name)
	d.Files = append(d.Files, File{Path: path, Data: data})
	return path
}

// Report adds problems for preflight to show.
func (d *Draft) Report(problems ...diag.Problem) { d.Problems = append(d.Problems, problems...) }

// Prepend puts words first, where no flag can take them for values.
func (d *Draft) Prepend(words ...cmdline.Word) { d.Line = slices.Concat(words, d.Line) }

// Finish returns the Command.
func (d *Draft) Finish() Command {
	d.Args, d.Labels = d.Line.Render()
	return d.Command
}

// PromptTooLong refuses a prompt that is over the agent's own limit.
func PromptTooLong(message string) diag.Problem {
	return diag.Problem{Check: diag.CheckArgMax, Level: diag.Error, Message: message, Fix: "put the text in a file, and name the file in the prompt"}
}

// ReportOwnSandboxOff says that the named agent's own sandbox, which cannot start inside
// ours, is switched off. lost completes the sentence with what else goes with it.
func (d *Draft) ReportOwnSandboxOff(name, lost string) {
	p := diag.Problem{Check: diag.CheckSandbox, Level: diag.Warning, Message: name + "'s own sandbox cannot start inside agentrun's, so it is switched off; agentrun's is in force" + lost}
	if d.OpenNetwork {
		p.Fix = "that leaves the network open; to close it: " + diag.Retry(name, "--sandbox --net=allowlist")
	}
	d.Report(p)
}
