package compat

import (
	"fmt"
	"path/filepath"
	"testing"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/agentrun/agentrun/internal/batch/fleet"
)

// checkReplay replays each history in a folder. Temporal's replayer compares only
// the order and the names of a workflow's steps. So their data is compared here:
// a field that is no longer read goes missing from what the workflow sends on.
func checkReplay(t *testing.T, folder string) (breaks []string) {
	replayed := 0
	for _, file := range glob(t, filepath.Join(folder, "*.json")) {
		h := readHistory(t, file)
		if !hasRun(h) {
			continue
		}
		replayed++
		name := filepath.Base(file)
		tap := &wiretap{t: t, sent: messages{}}
		replayer, err := fleet.NewReplayer(tap)
		must(t, err)
		options := worker.ReplayWorkflowHistoryOptions{OriginalExecution: workflow.Execution{ID: startOf(h).GetWorkflowId()}}
		if err := replayer.ReplayWorkflowHistoryWithOptions(quiet, h, options); err != nil {
			breaks = append(breaks, fmt.Sprintf("%s does not replay: %v", name, err))
			continue
		}
		for kind, released := range messagesIn(t, h) {
			// A replay runs on past the end of an open history, and so may send more.
			current := tap.sent[kind]
			current = current[:min(len(current), len(released))]
			breaks = append(breaks, losses(name+": "+kind, released, current)...)
		}
	}
	if replayed == 0 {
		t.Fatalf("%s has no history that can be replayed", folder)
	}
	return breaks
}

// hasRun reports whether a worker has run the workflow. A page is only storage.
func hasRun(h *history.History) bool {
	for _, event := range h.GetEvents() {
		if event.GetEventType() == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			return true
		}
	}
	return false
}

// messages has the JSON values that a workflow sent, in order, by their kind.
type messages map[string][]any

func messagesIn(t *testing.T, h *history.History) messages {
	sent := messages{}
	add := func(kind string, payloads ...*common.Payload) {
		for _, payload := range payloads {
			sent[kind] = append(sent[kind], decode[any](t, string(payload.GetData())))
		}
	}
	for _, event := range h.GetEvents() {
		add("activities", event.GetActivityTaskScheduledEventAttributes().GetInput().GetPayloads()...)
		add("signals", event.GetSignalExternalWorkflowExecutionInitiatedEventAttributes().GetInput().GetPayloads()...)
		add("result", event.GetWorkflowExecutionCompletedEventAttributes().GetResult().GetPayloads()...)
		for key, payload := range event.GetWorkflowPropertiesModifiedEventAttributes().GetUpsertedMemo().GetFields() {
			add("memo "+key, payload)
		}
	}
	return sent
}

// wiretap collects the messages of a workflow while it is replayed.
type wiretap struct {
	interceptor.WorkerInterceptorBase
	t    *testing.T
	sent messages
}

func (w *wiretap) add(kind string, values ...any) {
	for _, value := range values {
		w.sent[kind] = append(w.sent[kind], decode[any](w.t, encode(w.t, value)))
	}
}

func (w *wiretap) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &inboundTap{interceptor.WorkflowInboundInterceptorBase{Next: next}, w}
}

type inboundTap struct {
	interceptor.WorkflowInboundInterceptorBase
	tap *wiretap
}

func (i *inboundTap) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return i.Next.Init(&outboundTap{interceptor.WorkflowOutboundInterceptorBase{Next: next}, i.tap})
}

func (i *inboundTap) ExecuteWorkflow(ctx workflow.Context, input *interceptor.ExecuteWorkflowInput) (any, error) {
	result, err := i.Next.ExecuteWorkflow(ctx, input)
	i.tap.add("result", result)
	return result, err
}

type outboundTap struct {
	interceptor.WorkflowOutboundInterceptorBase
	tap *wiretap
}

func (o *outboundTap) ExecuteActivity(ctx workflow.Context, name string, args ...any) workflow.Future {
	o.tap.add("activities", args...)
	return o.Next.ExecuteActivity(ctx, name, args...)
}

func (o *outboundTap) SignalExternalWorkflow(ctx workflow.Context, workflowID, runID, name string, arg any) workflow.Future {
	o.tap.add("signals", arg)
	return o.Next.SignalExternalWorkflow(ctx, workflowID, runID, name, arg)
}

func (o *outboundTap) UpsertMemo(ctx workflow.Context, memo map[string]any) error {
	for key, value := range memo {
		o.tap.add("memo "+key, value)
	}
	return o.Next.UpsertMemo(ctx, memo)
}
