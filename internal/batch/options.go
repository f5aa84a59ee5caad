package batch

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/check"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/batch/review"
	"github.com/agentrun/agentrun/internal/batch/runner"
	"github.com/agentrun/agentrun/internal/batch/schema"
)

// Options is what was asked for.
type Options struct {
	Job   job.Job // Open fills in what comes from files
	Input input.Config
	Pick  Pick

	Prompt, PromptFile     string
	SchemaFile, SystemFile string
	Out                    string // may be [Stdout]
	CSV, XLSX, Explode     string
	HTML                   string // the page for review
	Truth, Corrections     string // files
	Second                 string // AGENT or AGENT:MODEL
	Prune                  bool   // remove the rows of items that have left the input
	DryRun                 bool
	JSON                   bool // print the accuracy as that
	// Remote says that the agent runs on other machines, which may have files that this one lacks.
	Remote bool

	Jobs int
	Pack int // the most items in one request; 0 and 1 are alike
	queue.Limits
}

// Stdout is the Out that prints the rows in input order, and keeps nothing to resume from.
const Stdout = "-"

func (o Options) checkOutputs() error {
	outputs := [][2]string{{"--csv", o.CSV}, {"--xlsx", o.XLSX}, {"--html", o.HTML}, {"--out", o.Out}}
	for i, output := range outputs {
		flag := output[0]
		path := output[1]
		if path == "" || path == Stdout {
			continue
		}
		for _, other := range outputs[i+1:] {
			if sameFile(path, other[1]) {
				return fmt.Errorf("%s and %s name the same file; give each its own", flag, other[0])
			}
		}
		if sameFile(path, o.Truth) || sameFile(path, o.Corrections) {
			return fmt.Errorf("%s would be replaced by %s; give --truth or --corrections a copy under another name", path, flag)
		}
		if sameFile(path, o.Input.Records) {
			return fmt.Errorf("%s is both input and output; choose another name for the output", path)
		}
	}
	return nil
}

// openDerived settles where the tables and the page will go, before any agent runs.
func (b *Batch) openDerived() (err error) {
	if b.CSV != "" {
		b.csv, err = results.OpenCSV(b.CSV)
	}
	if err == nil && b.HTML != "" {
		b.html, err = results.OpenDerived(b.HTML, "--html", "review page", func(file *io.SectionReader) bool { return review.IsPage(file) })
	}
	if err == nil && b.XLSX != "" {
		b.xlsx, err = results.OpenXLSX(b.XLSX)
	}
	return err
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	absA, _ := filepath.Abs(a)
	absB, _ := filepath.Abs(b)
	bothExist := errA == nil && errB == nil
	return absA == absB || (bothExist && os.SameFile(infoA, infoB))
}

// readJob completes b.Job from the files that the options name, and returns the prompt.
func (b *Batch) readJob() (*input.Template, error) {
	prompt, err := b.readPrompt()
	if err != nil {
		return nil, err
	}
	// maxShared keeps the job within what a fleet carries.
	const maxShared, manyBytes = 256 << 10, 2000
	lead, later := prompt.Literals()
	b.Job.Shared = strings.ToValidUTF8(lead[:min(len(lead), maxShared)], "")
	if later > manyBytes {
		b.Notes = append(b.Notes, "much of the prompt follows a placeholder, where the service cannot cache it; put instructions first, or in --system-file")
	}
	if b.SystemFile != "" {
		b.Job.System, err = b.readText(b.SystemFile)
		if err != nil {
			return nil, fmt.Errorf("--system-file %s: %w", b.SystemFile, err)
		}
	}
	if b.SchemaFile != "" {
		if err := b.readSchema(); err != nil {
			return nil, fmt.Errorf("--schema %s: %w", b.SchemaFile, err)
		}
	}
	b.checks, err = check.Compile(b.Job.Checks, b.schema)
	if err != nil {
		return nil, err
	}
	return prompt, b.consultAgent()
}

func (b *Batch) readPrompt() (*input.Template, error) {
	if b.PromptFile == "" {
		return input.ParseTemplate("--prompt", b.Prompt)
	}
	text, err := b.readText(b.PromptFile)
	if err != nil {
		return nil, fmt.Errorf("--prompt-file %s: %w", b.PromptFile, err)
	}
	return input.ParseTemplate(b.PromptFile, text)
}

func (b *Batch) readSchema() error {
	text, err := b.readText(b.SchemaFile)
	if err != nil {
		return err
	}
	b.Job.Schema = schema.Bare([]byte(text))
	compiled, err := schema.Compile(b.Job.Schema)
	if err != nil {
		return err
	}
	b.schema = compiled
	top, _, _ := strings.Cut(b.Explode, ".")
	if top != "" && compiled.Lacks(top) && compiled.Lacks(b.Explode) {
		return fmt.Errorf("it has no field %q, which --explode names", top)
	}
	return nil
}

// consultAgent learns whether the agent takes PDFs, and which files its arguments name.
func (b *Batch) consultAgent() error {
	agentDriver, err := runner.DriverFor(b.Job)
	if err != nil {
		return nil // a dry run needs no agent, and any other run reports this itself
	}
	b.Input.TakesPDF = agentDriver.TakesPDF()
	paths, digest, err := runner.ArgFiles(agentDriver, b.Job.Args)
	b.Job.ArgFiles = digest
	b.Input.Skip = append(b.Input.Skip, paths...)
	if err != nil && b.Remote {
		b.Warnings = append(b.Warnings, fmt.Sprintf("%v; the workers' copy is not part of the key, so an edit to it will go unseen. --system-file has no such gap", err))
		return nil
	}
	return err
}

func (b *Batch) readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer file.Close()
	return b.Input.Encoding.ReadText(file)
}
