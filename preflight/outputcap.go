package preflight

import (
	"fmt"

	"github.com/agentrun/agentrun/internal/agent"
)

// checkOutputCap refuses a run whose answer is expected not to fit.
func checkOutputCap(r *run) []Finding {
	d := r.Detail
	if d.ExpectOutput <= d.MaxOutput {
		return nil
	}
	return []Finding{{
		Level:   Error,
		Message: fmt.Sprintf("--expect-output is %d bytes, and --max-output lets agentrun hold only %d for a slow reader", d.ExpectOutput, d.MaxOutput),
		Fix:     "raise --max-output: " + agent.Retry(r.Agent, "--max-output SIZE"),
	}}
}
