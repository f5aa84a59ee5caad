package queue

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/diag"
)

// MaxRejections is how many items in a row the service may reject in the same way.
const MaxRejections = 10

// Rejections counts the items in a row that the service has rejected in the same way,
// which points to the job and not to the items. Workflow histories store it.
type Rejections struct {
	Gist  string `json:"gist,omitempty"`
	Count int    `json:"count,omitempty"`
}

// Add counts a rejection, and returns why to stop once there are too many.
func (r *Rejections) Add(message string) *diag.Problem {
	// Words with digits are ids and sizes, which differ from one request to the next.
	words := strings.FieldsFunc(message, func(c rune) bool { return strings.ContainsRune(" \n\",:", c) })
	words = slices.DeleteFunc(words, func(word string) bool { return strings.ContainsAny(word, "0123456789") })
	if gist := strings.Join(words, " "); gist != r.Gist {
		*r = Rejections{Gist: gist}
	}
	r.Count++
	if r.Count < MaxRejections {
		return nil
	}
	return &diag.Problem{Message: fmt.Sprintf("the service has rejected %d items in a row in the same way: %s", r.Count, message),
		Fix: "check the schema, the model and the agent's arguments; if the items are at fault, the same command goes on past them"}
}

// EndsRejections reports whether an attempt that ends in this class, or in "" for
// an answer, shows that the service takes the job.
func EndsRejections(class driver.Class) bool {
	return slices.Contains([]driver.Class{"", driver.InvalidOutput, driver.Unsupported, driver.Refused, driver.Truncated, driver.Empty}, class)
}

// UnknownModel is why a batch stops at the class [driver.ModelNotFound].
func UnknownModel(message string) *diag.Problem {
	return &diag.Problem{Message: "the service does not offer the model (model_not_found): " + message, Fix: "check --model, and that the account may use it"}
}
