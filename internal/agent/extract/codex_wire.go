package extract

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/results"
)

// codexMaxPrompt is the most characters that codex takes.
const codexMaxPrompt = 1 << 20

func overlong(prompt string) *Failure {
	if utf8.RuneCountInString(prompt) <= codexMaxPrompt {
		return nil
	}
	return &Failure{Class: results.TooLong, Message: "codex takes at most 1,048,576 characters; split the item"}
}

// codexUsage takes the cache counts out of codex's input count.
func codexUsage(u Usage) Usage {
	u.Input = max(0, u.Input-u.CacheRead-u.CacheWrite)
	return u
}

// codexExec is one run of codex exec.
type codexExec struct {
	wire
	suffix string
}

func (*codexExec) Reset() error { return nil }

func (s *codexExec) Ask(prompt string) (reply Reply, err error) {
	if f := overlong(prompt + s.suffix); f != nil {
		return Reply{Failure: f, Busy: true}, nil
	}
	if _, err := io.WriteString(s.In, prompt+s.suffix); err != nil {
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
		if err := s.next(&e); err != nil && done {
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
			if f := codexFailure(e.Message, ""); hopeless(f) {
				reply.Failure, reply.Busy = f, true
				return reply, nil
			} else if strings.HasPrefix(e.Message, "Reconnecting") {
				reply.Text = "" // of a stream that broke
			}
		case "turn.failed":
			reply.Failure = codexFailure(e.Error.Message, "")
			fallthrough
		case "turn.completed":
			reply.Usage, done = codexUsage(Usage(e.Usage)), true
			s.Settled(true)
		}
	}
}

// codexServer is codex app-server, which gives each prompt a thread.
type codexServer struct {
	wire
	form   form
	calls  int
	thread string
}

type codexError struct {
	Message string          `json:"message"`
	Info    json.RawMessage `json:"codexErrorInfo"`
	Details string          `json:"additionalDetails"`
}

func (e codexError) failure() *Failure {
	return codexFailure(strings.TrimSpace(e.Message+" "+e.Details), string(e.Info))
}

type codexWindow struct {
	Used     float64 `json:"usedPercent"`
	ResetsAt int64   `json:"resetsAt"`
}

type codexMessage struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Error  *codexError     `json:"error"`
	Result struct {
		Thread struct{ ID string } `json:"thread"`
	} `json:"result"`
	Params struct {
		Thread    string                      `json:"threadId"`
		Item      struct{ Type, Text string } `json:"item"`
		Error     codexError                  `json:"error"`
		WillRetry bool                        `json:"willRetry"`
		Turn      struct {
			Status string     `json:"status"`
			Error  codexError `json:"error"`
		} `json:"turn"`
		Tokens struct {
			Total struct {
				Input      int64 `json:"inputTokens"`
				Output     int64 `json:"outputTokens"`
				CacheRead  int64 `json:"cachedInputTokens"`
				CacheWrite int64 `json:"cacheWriteInputTokens"`
			} `json:"total"`
		} `json:"tokenUsage"`
		Limits struct{ Primary, Secondary codexWindow } `json:"rateLimits"`
	} `json:"params"`
}

type (
	codexCall struct {
		ID     int    `json:"id,omitempty"`
		Method string `json:"method"`
		Params any    `json:"params,omitempty"`
	}
	codexInput struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
	codexTurn struct {
		Thread string          `json:"threadId"`
		Input  []codexInput    `json:"input,omitempty"`
		Schema json.RawMessage `json:"outputSchema,omitempty"`
	}
)

func (s *codexServer) request(method string, params any) error {
	s.calls++
	return s.send(codexCall{s.calls, method, params})
}

// answers reports whether m is the response to the last request.
func (s *codexServer) answers(m *codexMessage) bool {
	var id int
	return m.Method == "" && json.Unmarshal(m.ID, &id) == nil && id == s.calls
}

func (s *codexServer) call(method, params string) (*codexMessage, error) {
	if err := s.request(method, json.RawMessage(params)); err != nil {
		return nil, err
	}
	for {
		var m codexMessage
		if err := s.next(&m); err != nil {
			return nil, err
		}
		if s.answers(&m) && m.Error != nil {
			return nil, errors.New(method + ": " + m.Error.Message + "; --fresh does without app-server")
		} else if s.answers(&m) {
			return &m, nil
		}
	}
}

func (s *codexServer) Reset() (err error) {
	if s.calls == 0 {
		const hello = `{"clientInfo":{"name":"agentrun","version":"1"},"capabilities":{"optOutNotificationMethods":
			["item/agentMessage/delta","item/reasoning/summaryTextDelta","item/reasoning/textDelta","item/started","thread/started","thread/status/changed"]}}`
		if _, err = s.call("initialize", hello); err == nil {
			err = s.send(codexCall{Method: "initialized"})
		}
	} else {
		err = s.request("thread/unsubscribe", codexTurn{Thread: s.thread})
	}
	if err != nil {
		return err
	}
	m, err := s.call("thread/start", `{"ephemeral":true}`)
	if err != nil {
		return err
	}
	if id := m.Result.Thread.ID; id == "" || id == s.thread {
		return ErrNotIsolated
	}
	s.thread = m.Result.Thread.ID
	return nil
}

func (s *codexServer) Ask(prompt string) (reply Reply, err error) {
	if s.Once {
		defer s.In.Close() // at which the server exits
	}
	prompt += s.form.suffix
	if f := overlong(prompt); f != nil {
		return Reply{Failure: f}, nil
	}
	if err := s.request("turn/start", codexTurn{s.thread, []codexInput{{"text", prompt}}, s.form.native}); err != nil {
		return reply, err
	}
	var until time.Time
	for {
		var m codexMessage
		if err := s.next(&m); err != nil {
			return reply, err
		}
		switch p := &m.Params; {
		case s.answers(&m) && m.Error != nil:
			reply.Failure = m.Error.failure()
			return reply, nil
		case m.Method != "" && m.ID != nil:
			return reply, errors.New("it asked for " + m.Method + ", which nobody is there to answer")
		case m.Method == "account/rateLimits/updated":
			for _, w := range []codexWindow{p.Limits.Primary, p.Limits.Secondary} {
				if w.Used >= 100 && w.ResetsAt > max(0, until.Unix()) {
					until = time.Unix(w.ResetsAt, 0)
				}
			}
		case p.Thread != s.thread:
		case m.Method == "item/completed" && p.Item.Type == "agentMessage":
			reply.Text = p.Item.Text
		case m.Method == "thread/tokenUsage/updated":
			reply.Usage = codexUsage(Usage(p.Tokens.Total))
		case m.Method == "error" && p.WillRetry:
			if f := p.Error.failure(); hopeless(f) {
				reply.Failure, reply.Busy = f, true
				return reply, nil
			}
			reply.Text = "" // of a stream that broke
		case m.Method == "turn/completed":
			if p.Turn.Status != "completed" {
				p.Turn.Error.Message = cmp.Or(p.Turn.Error.Message, "the turn ended as "+p.Turn.Status)
				reply.Failure = p.Turn.Error.failure()
				reply.Failure.Until = until
			}
			return reply, nil
		}
	}
}
