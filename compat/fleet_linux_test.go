package compat

import (
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/agentrun/agentrun/internal/testbed"
)

// serversStarted gives each server its port. The network namespace is the tests' own.
var serversStarted atomic.Int32

// newFleetOffice returns an office with a Temporal server of its own.
func newFleetOffice(t *testing.T) *office {
	o := newOffice(t, testbed.Claude)
	o.addFleet()
	program, err := exec.LookPath("temporal")
	if err != nil {
		program, err = exec.LookPath(filepath.Join(testbed.Root(), ".cache", "temporal", "bin", "temporal"))
	}
	if err != nil {
		testbed.Missing(t, "temporal is not installed: run scripts/install-temporal")
	}
	port := strconv.Itoa(17000 + int(serversStarted.Add(1)))
	o.Setenv("TEMPORAL_ADDRESS", "127.0.0.1:"+port)
	server := o.start(program, "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port)
	testbed.Eventually(t, "the Temporal server", func() bool {
		if !server.Alive() {
			t.Fatalf("the Temporal server ended: %v", server.Wait())
		}
		return strings.Contains(server.Stdout(), port)
	})
	return o
}

var quiet = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

func (o *office) dial() client.Client {
	temporal, err := client.Dial(client.Options{HostPort: o.Getenv("TEMPORAL_ADDRESS"), Logger: quiet})
	must(o.t, err)
	o.t.Cleanup(temporal.Close)
	return temporal
}

func (o *office) submit(more ...string) []string {
	return slices.Concat([]string{"agentrun-fleet", "submit"}, o.job(), more)
}

// batchStatus is what the tests need of a batch in `agentrun-fleet status --json`.
type batchStatus struct {
	Name, State             string
	Items, OK, Failed, Open int
}

// awaitBatch waits for a batch that fits. what follows the words "a batch that".
func (o *office) awaitBatch(what string, fits func(batchStatus) bool) (found batchStatus) {
	o.t.Helper()
	testbed.Eventually(o.t, "a batch that "+what, func() bool {
		status := decode[struct{ Batches []batchStatus }](o.t, o.succeed("agentrun-fleet", "status", "--json"))
		at := slices.IndexFunc(status.Batches, fits)
		if at >= 0 {
			found = status.Batches[at]
		}
		return at >= 0
	})
	return found
}

// readHistory reads a history in the JSON of `temporal workflow show`.
func readHistory(t *testing.T, file string) *history.History {
	h, err := client.HistoryFromJSON(strings.NewReader(readFile(t, file)), client.HistoryJSONOptions{})
	must(t, err)
	return h
}

func startOf(h *history.History) *history.WorkflowExecutionStartedEventAttributes {
	return h.GetEvents()[0].GetWorkflowExecutionStartedEventAttributes()
}

// checkFleet puts a recorded batch and its pages on a new server, as the release
// submitted them. The same command must attach to that batch, and a worker of this
// tree must answer its items from those pages. A replay cannot show either.
func checkFleet(t *testing.T, folder string) (breaks []string) {
	o := newFleetOffice(t)
	o.heal()
	o.restore(filepath.Join(folder, "submitter"), o.places())
	temporal := o.dial()
	var name string
	for _, file := range glob(t, filepath.Join(folder, "histories-under-way", "*.json")) {
		start := startOf(readHistory(t, file))
		switch start.GetWorkflowType().GetName() {
		case "agentrun-batch":
			name = filepath.Base(start.GetWorkflowId())
			restart(t, temporal, start)
		case "agentrun-page":
			restart(t, temporal, start)
		}
	}
	if result := o.Run("agentrun-fleet", "status", name); result.Code != 0 {
		return []string{fmt.Sprintf("the batch's status cannot be read: %v", result)}
	}

	submitter := o.start(o.submit()...)
	testbed.Eventually(t, "the submitter to name its batch", func() bool {
		return strings.Contains(submitter.Stderr(), " batch ") || !submitter.Alive()
	})
	if !strings.Contains(submitter.Stderr(), name) {
		return []string{fmt.Sprintf("the same command does not attach to the batch %s: %s", name, submitter.Stderr())}
	}
	o.start("agentrun-fleet", "worker", "--agent=claude", "--jobs=1")
	if result := submitter.Wait(); result.Code != 0 {
		return []string{fmt.Sprintf("the batch does not finish: %v\n%s", result, o.Read(rowsFile))}
	}
	var answered []int
	for _, row := range decodeAll[struct{ Output struct{ Number int } }](t, o.Read(rowsFile)) {
		answered = append(answered, row.Output.Number)
	}
	if invoices := glob(t, o.Path("in/*")); len(answered) != len(invoices) || !slices.Equal(answered, o.askedFor()) {
		breaks = append(breaks, fmt.Sprintf("%d invoices got the answers %v", len(invoices), answered))
	}
	return breaks
}

// restart starts a workflow with the recorded id, input and memo.
func restart(t *testing.T, temporal client.Client, start *history.WorkflowExecutionStartedEventAttributes) {
	_, err := temporal.WorkflowService().StartWorkflowExecution(t.Context(), &workflowservice.StartWorkflowExecutionRequest{
		Namespace:          client.DefaultNamespace,
		RequestId:          start.GetOriginalExecutionRunId(),
		WorkflowId:         start.GetWorkflowId(),
		WorkflowType:       start.GetWorkflowType(),
		TaskQueue:          &taskqueue.TaskQueue{Name: start.GetTaskQueue().GetName()},
		Input:              start.GetInput(),
		Memo:               start.GetMemo(),
		WorkflowStartDelay: start.GetFirstWorkflowTaskBackoff(),
	})
	must(t, err)
}
