package preflight

import (
	"fmt"

	"github.com/agentrun/agentrun/internal/diag"
)

// checkOutputCap refuses a run whose answer is expected not to fit.
func checkOutputCap(r *run) []diag.Problem {
	request := &r.planned.Request
	if request.ExpectOutput <= request.MaxOutput {
		return nil
	}
	return []diag.Problem{{
		Level:   diag.Error,
		Message: fmt.Sprintf("--expect-output is %d bytes, and --max-output lets agentrun hold only %d for a slow reader", request.ExpectOutput, request.MaxOutput),
		Fix:     "raise --max-output: " + r.retry("--max-output SIZE"),
	}}
}
