package history

import "time"

// Verdict is what the required checks made of a session's work.
type Verdict struct {
	Result VerdictResult `json:"verdict"`
	// MoreTurns counts the turns that the agent was given after a check had failed.
	MoreTurns int     `json:"more_turns"`
	Checks    []Check `json:"checks"`
}

// VerdictResult is a Verdict in a word.
type VerdictResult string

// The results. NotRun says that the checks have not run to their end since the agent last worked.
const (
	Passed VerdictResult = "passed"
	Failed VerdictResult = "failed"
	NotRun VerdictResult = "not_run"
)

// Check is how one check went. A skipped one has Passed too.
type Check struct {
	Name     string `json:"name"`
	Command  string `json:"command"`
	Passed   bool   `json:"passed"`
	Skipped  bool   `json:"skipped"`
	ExitCode int    `json:"exit_code"`
	// Summary is all that in one line, and LastLines the end of a failure's output.
	Summary   string   `json:"summary"`
	LastLines []string `json:"last_lines,omitempty"`
	Log       string   `json:"log"`
}

// Clock writes a time at which something is due, in local time, and with its date unless that is today's.
func Clock(t time.Time) string {
	t = t.Local()
	if t.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return t.Format("15:04 MST")
	}
	return t.Format("15:04 MST on 2 January")
}
