package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/converter"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/agentrun/agentrun/internal/diag"
)

// callTimeout bounds a call that a person is waiting for.
const callTimeout = 5 * time.Second

// Server says where a fleet is.
type Server struct {
	// Env overrides TEMPORAL_* variables, which override Temporal's configuration file.
	Env   map[string]string
	Queue Queue
	// Warn, if set, is told of the SDK's complaints, each at most once a minute.
	Warn func(message string)
}

// Client is a connection to a fleet's server.
type Client struct {
	Address, Namespace string
	Queue              Queue
	// Retention is how long the server keeps the answer of an item.
	Retention time.Duration

	identity string
	temporal client.Client
}

// Dial connects, and checks that the namespace exists.
func Dial(ctx context.Context, s Server) (*Client, error) {
	// The name goes into workflow ids and a query, unquoted.
	if !regexp.MustCompile(`^[\w.-]{1,100}$`).MatchString(string(s.Queue)) {
		return nil, fmt.Errorf("--task-queue %q: use 1 to 100 letters, digits, dots, dashes and underscores", s.Queue)
	}
	o, err := envconfig.LoadClientOptions(envconfig.LoadClientOptionsRequest{EnvLookup: overlay(s.Env)})
	if err != nil {
		return nil, diag.Errorf("check the TEMPORAL_* variables, the connection's options and temporal.toml", "the connection to Temporal: %w", err)
	}
	host, _ := os.Hostname()
	o.HostPort = cmp.Or(o.HostPort, client.DefaultHostPort)
	o.Namespace = cmp.Or(o.Namespace, client.DefaultNamespace)
	o.Identity = fmt.Sprintf("%d@%s", os.Getpid(), host)
	o.DataConverter = payloads()
	o.Logger = &logger{warn: s.Warn, said: map[string]time.Time{}}
	c := &Client{Address: o.HostPort, Namespace: o.Namespace, Queue: s.Queue, identity: o.Identity}

	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	c.temporal, err = client.DialContext(ctx, o)
	if err != nil {
		return nil, diag.Errorf("set TEMPORAL_ADDRESS or --address, and check the TLS options and the API key; `temporal server start-dev` starts a server on this machine",
			"cannot reach Temporal at %s: %w", c.Address, err)
	}
	about, err := c.temporal.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: c.Namespace})
	if err != nil {
		c.Close()
		return nil, diag.Errorf("set TEMPORAL_NAMESPACE or --namespace, and check the API key", "cannot use the namespace %q at %s: %w", c.Namespace, c.Address, err)
	}
	c.Retention = about.GetConfig().GetWorkflowExecutionRetentionTtl().AsDuration()
	return c, nil
}

// Close ends the connection.
func (c *Client) Close() { c.temporal.Close() }

type overlay map[string]string

func (overlay) Environ() []string { return os.Environ() }

func (o overlay) LookupEnv(name string) (string, bool) {
	if value, ok := o[name]; ok {
		return value, true
	}
	return os.LookupEnv(name)
}

// execution is what the server says of the latest run of a workflow.
type execution struct {
	run    string
	status enums.WorkflowExecutionStatus
}

func (e execution) running() bool { return e.status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING }

// describe also decodes the workflow's memo into memo.
func (c *Client) describe(ctx context.Context, id string, memo any) (execution, error) {
	about, err := c.temporal.DescribeWorkflow(ctx, id, "")
	if err != nil {
		return execution{}, err
	}
	info := about.RawResponse.GetWorkflowExecutionInfo()
	return execution{info.GetExecution().GetRunId(), info.GetStatus()}, decodeMemo(id, info.GetMemo(), memo)
}

func decodeMemo(id string, m *common.Memo, memo any) error {
	if err := json.Unmarshal(m.GetFields()[memoKey].GetData(), memo); err != nil {
		return fmt.Errorf("the workflow %s is not one of agentrun's: %w", id, err)
	}
	// A submitter that misread Next or Open would take items for ended.
	if p, ok := memo.(*Progress); ok && (p.V != 1 || !slices.IsSorted(p.Open)) {
		return fmt.Errorf("the workflow %s is not a batch that this version of agentrun-fleet can read", id)
	}
	return nil
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func isNotFound(err error) bool       { return is[*serviceerror.NotFound](err) }
func isAlreadyStarted(err error) bool { return is[*serviceerror.WorkflowExecutionAlreadyStarted](err) }

// isTemporary reports whether err is one that a restarting or busy server gives.
func isTemporary(err error) bool {
	timedOut := is[*serviceerror.DeadlineExceeded](err) || errors.Is(err, context.DeadlineExceeded)
	restarting := is[*serviceerror.Unavailable](err) || is[*serviceerror.Internal](err) || is[*serviceerror.Canceled](err)
	return timedOut || restarting || is[*serviceerror.ResourceExhausted](err)
}

// payloads is the SDK's encoding, with [jsontree.Marshal] for its JSON.
func payloads() converter.DataConverter {
	return converter.NewCompositeDataConverter(converter.NewNilPayloadConverter(), plainJSON{converter.NewJSONPayloadConverter()})
}

type plainJSON struct {
	*converter.JSONPayloadConverter
}

func (p plainJSON) ToPayload(value any) (*common.Payload, error) {
	data, err := jsontree.Marshal(value)
	return &common.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(p.Encoding())}, Data: data}, err
}

type logger struct {
	warn func(string)
	mu   sync.Mutex
	said map[string]time.Time
}

func (*logger) Debug(string, ...any)                  {}
func (*logger) Info(string, ...any)                   {}
func (l *logger) Error(message string, fields ...any) { l.Warn(message, fields...) }

func (l *logger) Warn(message string, fields ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.warn == nil || time.Since(l.said[message]) < time.Minute {
		return
	}
	cause := ""
	for i := 0; i+1 < len(fields); i += 2 {
		if fields[i] == "Error" {
			cause = fmt.Sprintf(": %.300s", fmt.Sprint(fields[i+1]))
		}
	}
	if cause != ": worker stopping" { // which every orderly exit may cause
		l.said[message] = time.Now()
		l.warn("Temporal: " + strings.TrimSuffix(message, ".") + cause)
	}
}
