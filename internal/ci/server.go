package ci

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/agentrun/agentrun/internal/agent/registry"
)

// The names under which agents know the server and its tool.
const (
	ServerName = "agentrun"
	ToolName   = "run_ci"
)

// heartbeat is the time between progress notifications, which keep a client
// from taking a long check for a dead server.
const heartbeat = 5 * time.Second

const (
	maxMessage  = 1 << 20
	inputSchema = `{"type":"object","properties":{"check":{"type":"string","description":"The name of one check. Leave it out to run all that the changed files call for."}},"additionalProperties":false}`
)

// Serve is an MCP server on in and out that offers the runner's checks as the
// tool run_ci. It returns when the client goes or ctx ends, and no check is
// left running then.
func Serve(ctx context.Context, runner Runner, version string, in io.ReadCloser, out io.WriteCloser) error {
	t := &tool{runner: runner, serving: ctx, turn: make(chan struct{}, 1)}
	server := mcp.NewServer(&mcp.Implementation{Name: ServerName, Version: version}, nil)
	server.AddTool(&mcp.Tool{
		Name: ToolName,
		Description: "Run this project's own checks, such as its tests and linters, and report which passed, with the output of those that failed. " +
			"Use it to learn whether your work passes, in place of writing the commands yourself. It fixes nothing. In this project, " + runner.listing() + ".",
		InputSchema: json.RawMessage(inputSchema),
		Meta:        resultSizeMeta(),
	}, t.call)
	err := server.Run(ctx, &mcp.IOTransport{Reader: in, Writer: out, MaxLineLength: maxMessage})
	if ctx.Err() != nil || errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

type tool struct {
	runner  Runner
	serving context.Context
	turn    chan struct{} // held by the call that runs
}

func (t *tool) call(ctx context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	names, err := parseArguments(req.Params.Arguments)
	if err != nil {
		return answer(req, *refuse(BadInput, err.Error()+"; "+t.runner.listing())), nil
	}
	// On its way down the SDK waits for calls rather than cancelling them.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.serving, cancel)()

	observe, stop := notifyProgress(ctx, req)
	defer stop()
	select {
	case t.turn <- struct{}{}:
		defer func() { <-t.turn }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	return answer(req, t.runner.Run(ctx, names, observe)), nil
}

func parseArguments(raw json.RawMessage) ([]string, error) {
	var arguments map[string]json.RawMessage
	if len(raw) > 0 && json.Unmarshal(raw, &arguments) != nil {
		return nil, errors.New("the arguments must be an object")
	}
	var name string
	for key, value := range arguments {
		if key != "check" {
			return nil, fmt.Errorf(`there is no argument "%s", only "check"`, label(key))
		}
		if json.Unmarshal(value, &name) != nil {
			return nil, errors.New(`"check" must be a string, the name of one check`)
		}
	}
	if name == "" {
		return nil, nil
	}
	return []string{name}, nil
}

// answer says everything twice, since a client shows its model only one of the
// prose and the structured report, and claude and codex choose the report.
func answer(req *mcp.CallToolRequest, report Report) *mcp.CallToolResult {
	limit := limitFor(req.ClientInfo())
	report = report.within(limit)
	return &mcp.CallToolResult{
		Content:           []mcp.Content{&mcp.TextContent{Text: report.prose()}},
		StructuredContent: report,
		IsError:           !report.OK,
	}
}

// notifyProgress tells a client that has asked for it how the call is going, at
// each event and each heartbeat, until stop.
func notifyProgress(ctx context.Context, req *mcp.CallToolRequest) (observe func(Event), stop func()) {
	token := req.Params.GetProgressToken()
	if token == nil {
		return nil, func() {}
	}
	events := make(chan Event)
	var sending sync.WaitGroup
	sending.Go(func() {
		ticker := time.NewTicker(heartbeat)
		defer ticker.Stop()
		var rows []row
		// The protocol wants a number that grows with every notification.
		for sent := 1.0; ; sent++ {
			select {
			case e, ok := <-events:
				if !ok {
					return
				}
				if rows == nil {
					rows = make([]row, e.Total)
				}
				rows[e.Index] = row{e.Name, time.Now(), e.Result}
			case <-ticker.C:
			}
			message := "waiting to start"
			if rows != nil {
				message = strings.TrimSpace(progress(rows))
			}
			_ = req.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: token, Progress: sent, Message: message})
		}
	})
	return func(e Event) { events <- e }, func() {
		close(events)
		sending.Wait()
	}
}

// limitFor returns how large a report a client, which may be nil, passes on to its model whole.
func limitFor(client *mcp.Implementation) int {
	for _, a := range registry.All() {
		if client != nil && strings.HasPrefix(client.Name, a.Name()) {
			return cmp.Or(a.Traits().MaxToolResult, modelLimit)
		}
	}
	return modelLimit
}

// resultSizeMeta tells the agents that would judge a result by its tokens, and cut a
// dense one, how long it may be.
func resultSizeMeta() mcp.Meta {
	meta := mcp.Meta{}
	for _, a := range registry.All() {
		if key := a.Traits().ResultSizeKey; key != "" {
			meta[key] = 50 << 10
		}
	}
	return meta
}
