package preflight

import (
	"github.com/hashicorp/go-multierror"

	"github.com/agentrun/agentrun/internal/diag"
)

// Level is how much a finding matters.
type Level string

// The levels. Only an Error stops a launch, and a launch does not show a Note.
const (
	Error   Level = Level(diag.Error)
	Warning Level = Level(diag.Warning)
	Note    Level = Level(diag.Note)
)

// Finding is one thing that a check has to say. It never holds a variable's value.
type Finding struct {
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	Path    string `json:"path"`
	Line    int    `json:"line,omitempty"`
	Column  int    `json:"column,omitempty"`
	Fix     string `json:"fix"`

	code int // the exit code, if not the usual one
}

// Error gives the finding as path:line:column: message.
func (f Finding) Error() string {
	return (&diag.Problem{Message: f.Message, Path: f.Path, Line: f.Line, Col: f.Column}).Error()
}

// Report is the findings of every check, in the order of the checks.
type Report struct {
	Findings []Finding
}

// Err returns a *multierror.Error of the findings that are errors; nil if there are none.
func (r Report) Err() error {
	var all *multierror.Error
	for _, f := range r.Findings {
		if f.Level == Error {
			all = multierror.Append(all, f)
		}
	}
	return all.ErrorOrNil()
}

// ExitCode is 0 if the launch may go on; 127 or 126 if the program is missing
// or cannot be executed; and otherwise 125.
func (r Report) ExitCode() int {
	code := 0
	for _, f := range r.Findings {
		if f.Level == Error {
			code = max(code, f.code, diag.ExitRefused)
		}
	}
	return code
}
