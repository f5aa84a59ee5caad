package batch

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/diag"
)

// models keeps the answers of two models out of one output, where the agent picks the model. It is safe for concurrent use.
type models struct {
	mu    sync.Mutex
	names []string // that the output has; several only if it had them before this run
}

// agentPicksModel reports whether neither --model nor the agent's arguments name one.
func (b *Batch) agentPicksModel() bool {
	namesModel := func(arg string) bool {
		return strings.Contains(arg, "-model") || strings.Contains(arg, "model=") || strings.HasPrefix(arg, "-m")
	}
	return b.Job.Model == "" && !slices.ContainsFunc(b.Job.Args, namesModel)
}

func (m *models) add(name string) {
	if name != "" && !slices.Contains(m.names, name) {
		m.names = append(m.names, name)
	}
}

// admit returns an error if the output has answers, and none by this model. The first model to answer is the output's.
func (m *models) admit(name string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.names) == 0 {
		m.add(name)
	}
	if name == "" || slices.Contains(m.names, name) {
		return nil
	}
	return queue.Refusal{Problem: diag.Problem{
		Message: fmt.Sprintf("the rows so far are by the model %s, and the agent's default is now %s", m.names[0], name),
		Fix:     fmt.Sprintf("add --model %s to keep the rows and do the rest alike, or --model %s to ask that one for all items", m.names[0], name),
	}}
}

// checkModel sets aside the answer for an item if it is by another model than the output's, and then returns an error.
func (b *Batch) checkModel(row results.Row) error {
	if row.Error != nil || !b.agentPicksModel() {
		return nil
	}
	err := b.models.admit(row.Model)
	if err != nil && b.Out != Stdout {
		b.file.SetAside(row)
	}
	return err
}
