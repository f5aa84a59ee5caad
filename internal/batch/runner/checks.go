package runner

import (
	"encoding/json"
	"fmt"

	"github.com/agentrun/agentrun/internal/batch/check"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/batch/results"
)

// failedChecks is the class of an attempt whose answer is put to the model again. No row has it.
const failedChecks driver.Class = "failed_checks"

const checkFeedback = `

An earlier answer to this task did not pass some checks, which are jq expressions.
The answer: %s
%s
Read the document again. ` + noPressure

const chunkFeedback = `

The answers for all parts of the document were joined, and the whole did not pass some checks, which are jq expressions.
%s
The earlier answer for this part: %s
Read this part again, and answer for it alone; the fault may be in another. ` + noPressure

const noPressure = `If a value was misread or left out, correct it. The document itself may not pass the checks: if the answer is what it says, give the same answer again. Never change or invent a value to make a check pass.`

// ChunkFeedback returns what follows the prompt of a chunk that had this answer, when the joined answer has these faults.
func ChunkFeedback(answer json.RawMessage, faults string) string {
	return fmt.Sprintf(chunkFeedback, faults, clip(string(answer)))
}

// rowOf returns the answer in a finding, and the failed checks that the model may be able to mend.
func (c contract) rowOf(task job.Task, found finding) (row results.Row, faults string) {
	row = results.Row{Output: found.output, Evidence: found.evidence, Notes: task.Notes}
	if task.Partial {
		return row, "" // the model has not seen the whole item
	}
	failures := c.checks.Run(found.output)
	row.FailedChecks = check.Reasons(failures)
	return row, check.ForModel(failures)
}

// held returns an answer for [job.Tally.Held], or nil if it is too large to travel with each attempt on a fleet.
func held(answer results.Row) *results.Row {
	const most = 256 << 10
	if data, err := jsontree.Marshal(answer); err != nil || len(data) > most {
		return nil
	}
	return &answer
}

// outcomeOf ends a task with an answer.
func outcomeOf(task job.Task, answer results.Row) job.Outcome {
	row := task.Row()
	row.Output = answer.Output
	row.Evidence = answer.Evidence
	row.Notes = answer.Notes
	row.FailedChecks = answer.FailedChecks
	task.Tally.Held = nil
	return job.Outcome{Row: row.Judged(), Tally: task.Tally}
}
