package codex

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/agent/codex"
	"github.com/agentrun/agentrun/internal/agent/fault"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

// framer turns a prompt into what codex is sent.
type framer struct {
	preface, suffix string // which go with every prompt
	// catalog is first called at the first picture, by when codex has started, and so has fetched it.
	catalog func() []catalogEntry
}

// frame returns the whole text, or why it must not be sent to this model.
func (f framer) frame(prompt, model string, pictures []driver.Attachment) (string, *driver.Failure) {
	if f.preface != "" {
		prompt = f.preface + "\n\n" + prompt
	}
	prompt += f.suffix
	if utf8.RuneCountInString(prompt) > codex.MaxPrompt {
		return "", &driver.Failure{Class: driver.TooLong, Message: "codex takes at most 1,048,576 characters"}
	}
	if len(pictures) == 0 {
		return prompt, nil
	}
	// For a model that takes only text, codex puts a sentence in place of each picture and reports no error.
	if entry := entryFor(f.catalog(), model); entry.Takes != nil && !slices.Contains(entry.Takes, "image") {
		return "", &driver.Failure{Class: driver.BadInput,
			Message: fmt.Sprintf("the model %s takes no pictures, and codex would leave them out; choose another --model", model)}
	}
	return prompt, nil
}

// withoutCache takes the cache counts out of codex's input count.
func withoutCache(u driver.Usage) driver.Usage {
	u.Input = max(0, u.Input-u.CacheRead-u.CacheWrite)
	return u
}

// execRun is one run of codex exec, for the arguments that only it takes. It reports neither its model nor a subscription's use.
type execRun struct {
	driver.Wire
	framer
}

func (*execRun) Reset() error { return nil }

// Ask sends no pictures, since the process has had them in its arguments.
func (s *execRun) Ask(prompt string, pictures ...driver.Attachment) (reply driver.Reply, err error) {
	prompt, failure := s.frame(prompt, s.Model, pictures)
	reply.Model = s.Model
	if failure != nil {
		return driver.Reply{Failure: failure, Busy: true}, nil
	}
	if _, err := io.WriteString(s.In, prompt); err != nil {
		return reply, err
	}
	s.In.Close()
	done := false
	for {
		var e struct {
			Type    string                      `json:"type"`
			Message string                      `json:"message"`
			Item    struct{ Type, Text string } `json:"item"`
			Error   struct{ Message string }    `json:"error"`
			Usage   struct {
				Input      int64 `json:"input_tokens"`
				Output     int64 `json:"output_tokens"`
				CacheRead  int64 `json:"cached_input_tokens"`
				CacheWrite int64 `json:"cache_write_input_tokens"`
			} `json:"usage"`
		}
		if err := s.Next(&e); err != nil && done {
			return reply, nil
		} else if err != nil {
			return reply, err
		}
		switch e.Type {
		case "item.completed":
			if e.Item.Type == "agent_message" {
				reply.Text = e.Item.Text
			}
		case "error":
			if f := codex.FailureOf(e.Message, ""); retryIsUseless(f) {
				reply.Failure = f
				reply.Busy = true
				return reply, nil
			} else if strings.HasPrefix(e.Message, "Reconnecting") {
				reply.Text = "" // of a stream that broke
			}
		case "turn.failed":
			reply.Failure = codex.FailureOf(e.Error.Message, "")
			fallthrough
		case "turn.completed":
			reply.Usage = withoutCache(driver.Usage(e.Usage))
			done = true
			s.Settled(true)
		}
	}
}

// appServer is codex app-server, which gives each prompt a thread.
type appServer struct {
	driver.Wire
	schema json.RawMessage
	framer
	model  string // of the thread
	calls  int
	thread string
}

type serverError struct {
	Message string          `json:"message"`
	Info    json.RawMessage `json:"codexErrorInfo"`
	Details string          `json:"additionalDetails"`
}

func (e serverError) failure() *driver.Failure {
	return codex.FailureOf(strings.TrimSpace(e.Message+" "+e.Details), string(e.Info))
}

type limitWindow struct {
	Used     float64 `json:"usedPercent"`
	ResetsAt int64   `json:"resetsAt"`
}

type limits struct{ Primary, Secondary limitWindow }

// end returns when the last of the limits that are reached will end, or zero if none is reached.
func (l limits) end() (until time.Time) {
	for _, w := range []limitWindow{l.Primary, l.Secondary} {
		if w.Used >= 100 && w.ResetsAt >= max(0, until.Unix()) {
			until = time.Unix(w.ResetsAt, 0)
		}
	}
	return until
}

type serverMessage struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Error  *serverError    `json:"error"`
	Result struct {
		Thread struct{ ID string } `json:"thread"`
		Model  string              `json:"model"`
		Limits limits              `json:"rateLimits"`
		Config struct {
			Store string `json:"cli_auth_credentials_store"`
		} `json:"config"`
		Requirements struct {
			Store string `json:"cliAuthCredentialsStore"`
		} `json:"requirements"`
	} `json:"result"`
	Params struct {
		Thread    string                      `json:"threadId"`
		Item      struct{ Type, Text string } `json:"item"`
		Error     serverError                 `json:"error"`
		WillRetry bool                        `json:"willRetry"`
		Turn      struct {
			Status string      `json:"status"`
			Error  serverError `json:"error"`
		} `json:"turn"`
		Tokens struct {
			Total struct {
				Input      int64 `json:"inputTokens"`
				Output     int64 `json:"outputTokens"`
				CacheRead  int64 `json:"cachedInputTokens"`
				CacheWrite int64 `json:"cacheWriteInputTokens"`
			} `json:"total"`
		} `json:"tokenUsage"`
		Limits limits `json:"rateLimits"`
	} `json:"params"`
}

type (
	serverCall struct {
		ID     int    `json:"id,omitempty"`
		Method string `json:"method"`
		Params any    `json:"params,omitempty"`
	}
	turnInput struct {
		Type string `json:"type"`
		Text string `json:"text,omitempty"`
		URL  string `json:"url,omitempty"`
	}
	turnParams struct {
		Thread string          `json:"threadId"`
		Input  []turnInput     `json:"input,omitempty"`
		Schema json.RawMessage `json:"outputSchema,omitempty"`
	}
)

func turnInputs(prompt string, pictures []driver.Attachment) (inputs []turnInput) {
	for _, picture := range pictures {
		inputs = append(inputs, turnInput{Type: "image", URL: "data:" + picture.MediaType + ";base64," + base64.StdEncoding.EncodeToString(picture.Data)})
	}
	return append(inputs, turnInput{Type: "text", Text: prompt})
}

func (s *appServer) request(method string, params any) error {
	s.calls++
	return s.Send(serverCall{s.calls, method, params})
}

// answers reports whether m is the response to the last request.
func (s *appServer) answers(m *serverMessage) bool {
	var id int
	return m.Method == "" && json.Unmarshal(m.ID, &id) == nil && id == s.calls
}

func (s *appServer) call(method, params string) (*serverMessage, error) {
	if err := s.request(method, json.RawMessage(params)); err != nil {
		return nil, err
	}
	for {
		var m serverMessage
		if err := s.Next(&m); err != nil {
			return nil, err
		}
		if s.answers(&m) && m.Error != nil {
			return nil, errors.New(method + ": " + m.Error.Message)
		} else if s.answers(&m) {
			return &m, nil
		}
		if err := s.decline(&m); err != nil {
			return nil, err
		}
	}
}

// decline answers as exec does if m is a request, such as for an approval, since nobody is there to ask.
func (s *appServer) decline(m *serverMessage) error {
	if m.Method == "" || m.ID == nil {
		return nil
	}
	if m.Method == "mcpServer/elicitation/request" {
		return s.Send(map[string]any{"id": m.ID, "result": map[string]any{"action": "cancel"}})
	}
	return s.Send(map[string]any{"id": m.ID, "error": map[string]any{"code": -32000, "message": "nobody is there to answer in a batch"}})
}

func (s *appServer) greet() error {
	const hello = `{"clientInfo":{"name":"agentrun","version":"1"},"capabilities":{"optOutNotificationMethods":
		["item/agentMessage/delta","item/reasoning/summaryTextDelta","item/reasoning/textDelta","item/started","thread/started","thread/status/changed"]}}`
	if _, err := s.call("initialize", hello); err != nil {
		return err
	}
	if err := s.Send(serverCall{Method: "initialized"}); err != nil || s.Key == "" {
		return err
	}
	return s.useKey()
}

func (s *appServer) Reset() (err error) {
	if s.calls == 0 {
		err = s.greet()
	} else {
		err = s.request("thread/unsubscribe", turnParams{Thread: s.thread})
	}
	if err != nil {
		return err
	}
	m, err := s.call("thread/start", `{"ephemeral":true}`)
	if err != nil {
		return err
	}
	if id := m.Result.Thread.ID; id == "" || id == s.thread {
		return driver.ErrNotIsolated
	}
	s.thread = m.Result.Thread.ID
	s.model = m.Result.Model
	return nil
}

func (s *appServer) Ask(prompt string, pictures ...driver.Attachment) (driver.Reply, error) {
	reply, err := s.takeTurn(prompt, pictures)
	if s.Once && err == nil && !reply.Busy {
		s.In.Close() // at which the server exits
		s.Settled(true)
		_, _ = io.Copy(io.Discard, s.Out)
	}
	return reply, err
}

func (s *appServer) takeTurn(prompt string, pictures []driver.Attachment) (reply driver.Reply, err error) {
	prompt, failure := s.frame(prompt, s.model, pictures)
	reply.Model = s.model
	if failure != nil {
		return driver.Reply{Failure: failure}, nil
	}
	if err := s.request("turn/start", turnParams{s.thread, turnInputs(prompt, pictures), s.schema}); err != nil {
		return reply, err
	}
	var until time.Time
	for {
		var m serverMessage
		if err := s.Next(&m); err != nil {
			return reply, err
		}
		if err := s.decline(&m); err != nil {
			return reply, err
		}
		switch p := &m.Params; {
		case s.answers(&m) && m.Error != nil:
			reply.Failure = m.Error.failure()
			return reply, nil
		case m.Method == "account/rateLimits/updated":
			if end := p.Limits.end(); end.After(until) {
				until = end
			}
		case p.Thread != s.thread:
		case m.Method == "item/completed" && p.Item.Type == "agentMessage":
			reply.Text = p.Item.Text
		case m.Method == "thread/tokenUsage/updated":
			reply.Usage = withoutCache(driver.Usage(p.Tokens.Total))
		case m.Method == "error" && p.WillRetry:
			if f := p.Error.failure(); retryIsUseless(f) {
				reply.Failure = f
				reply.Busy = true
				return reply, nil
			}
			reply.Text = "" // of a stream that broke
		case m.Method == "turn/completed":
			if p.Turn.Status != "completed" {
				p.Turn.Error.Message = cmp.Or(p.Turn.Error.Message, "the turn ended as "+p.Turn.Status)
				reply.Failure = p.Turn.Error.failure()
				if until.Unix() > 0 {
					reply.Failure.Until = until
				}
			} else if !until.IsZero() {
				reply.Overage = &driver.Overage{Until: until} // only credits pay for an answer past the limit
			}
			return reply, nil
		}
	}
}

// retryIsUseless reports whether to stop codex from retrying by itself, which under
// a built-in provider no setting does. Its retries after faults of the
// connection are left alone, since they lead to its fallback from WebSocket.
func retryIsUseless(f *driver.Failure) bool {
	if f.Class == driver.Auth && !fault.Mentions(f.Message, "403") {
		return true
	}
	isFinal := slices.Contains([]driver.Class{driver.Refused, driver.ModelNotFound, driver.TooLong}, f.Class)
	return isFinal || fault.Mentions(f.Message, "incomplete response")
}
