package fleet

import (
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// NewReplayer returns a replayer with the workflows and the encoding of a
// worker. It shows whether this version can take over a history.
func NewReplayer(interceptors ...interceptor.WorkerInterceptor) (worker.WorkflowReplayer, error) {
	replayer, err := worker.NewWorkflowReplayerWithOptions(worker.WorkflowReplayerOptions{DataConverter: payloads(), Interceptors: interceptors})
	if err != nil {
		return nil, err
	}
	registerWorkflows(replayer)
	return replayer, nil
}

func registerWorkflows(registry worker.WorkflowRegistry) {
	registry.RegisterWorkflowWithOptions(batchWorkflow, workflow.RegisterOptions{Name: batchType})
	registry.RegisterWorkflowWithOptions(itemWorkflow, workflow.RegisterOptions{Name: itemType})
	registry.RegisterWorkflowWithOptions(pageWorkflow, workflow.RegisterOptions{Name: pageType})
}
