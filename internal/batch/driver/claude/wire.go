package claude

import (
	"encoding/json"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/agent/fault"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

type conversation struct {
	driver.Wire
	lead   string // the start of each prompt, which the system prompt holds
	suffix string
	marks  bool   // each prompt begins with [cacheMark]
	used   bool   // the conversation holds a prompt
	id     string // of that conversation
	// Older claude keeps its totals across conversations.
	spent   float64
	counted driver.Usage
}

type event struct {
	Type      string      `json:"type"`
	Subtype   string      `json:"subtype"`
	SessionID string      `json:"session_id"`
	Parent    string      `json:"parent_tool_use_id"`
	TaskID    string      `json:"task_id"`
	Version   string      `json:"claude_code_version"`
	Error     string      `json:"error"`
	APIError  string      `json:"api_error"`
	Synthetic bool        `json:"isSynthetic"`
	Model     string      `json:"model"`
	Stream    streamEvent `json:"event"`
	Message   struct {
		ID      string `json:"id"`
		Model   string `json:"model"`
		Content []struct {
			Type  string          `json:"type"`
			ID    string          `json:"id"`
			Text  string          `json:"text"`
			Name  string          `json:"name"`
			Input json.RawMessage `json:"input"`
		} `json:"content"`
	} `json:"message"`
	Limit rateLimit `json:"rate_limit_info"`

	IsError    bool            `json:"is_error"`
	Status     int             `json:"api_error_status"`
	StopReason json.RawMessage `json:"stop_reason"` // null, unlike absent, means that the model gave none
	Result     string          `json:"result"`
	Structured json.RawMessage `json:"structured_output"`
	Errors     []string        `json:"errors"`
	Cost       float64         `json:"total_cost_usd"`
	Usage      struct {
		Input      int64 `json:"input_tokens"`
		Output     int64 `json:"output_tokens"`
		CacheRead  int64 `json:"cache_read_input_tokens"`
		CacheWrite int64 `json:"cache_creation_input_tokens"`
	} `json:"usage"`
	Models map[string]struct {
		Input      int64 `json:"inputTokens"`
		Output     int64 `json:"outputTokens"`
		CacheRead  int64 `json:"cacheReadInputTokens"`
		CacheWrite int64 `json:"cacheCreationInputTokens"`
	} `json:"modelUsage"`
}

type rateLimit struct {
	Status   string `json:"status"`
	ResetsAt int64  `json:"resetsAt"`
	Overage  bool   `json:"isUsingOverage"` // requests go on, at a price
}

// blocks reports whether no request is served until ResetsAt.
func (l rateLimit) blocks() bool { return l.Status == "rejected" && !l.Overage && l.ResetsAt > 0 }

// say sends a message, whose content is a string or a list of blocks.
func (s *conversation) say(content any) error {
	type message struct {
		Role    string `json:"role"`
		Content any    `json:"content"`
	}
	return s.Send(struct {
		Type    string  `json:"type"`
		Message message `json:"message"`
	}{"user", message{"user", content}})
}

func (s *conversation) Reset() error {
	if !s.used {
		return nil
	}
	if err := s.say("/clear"); err != nil {
		return err
	}
	for {
		var e event
		if err := s.Next(&e); err != nil {
			return err
		}
		if e.Type != "result" {
			continue
		}
		// A /clear that was not carried out reports success too.
		isNewConversation := s.id != "" && e.SessionID != "" && e.SessionID != s.id
		if e.IsError || !isNewConversation {
			return driver.ErrNotIsolated
		}
		s.used = false
		s.spent = e.Cost
		s.counted = e.total()
		return nil
	}
}

// total adds up the tokens of all models. Unlike usage, it counts subagents and
// the requests of a turn that ended in an error.
func (e *event) total() (u driver.Usage) {
	for _, m := range e.Models {
		u = u.Plus(driver.Usage(m))
	}
	return u
}

func (s *conversation) Ask(prompt string, attached ...driver.Attachment) (driver.Reply, error) {
	if rest := strings.TrimPrefix(prompt, s.lead); strings.TrimSpace(rest) != "" {
		prompt = rest
	}
	// A message that starts with a sign such as / or ! can be a command.
	if first, _ := utf8.DecodeRuneInString(prompt); !unicode.IsLetter(first) && !unicode.IsDigit(first) {
		prompt = "Task:\n" + prompt
	}
	s.used = true
	if err := s.say(s.content(prompt+s.suffix, attached)); err != nil {
		return driver.Reply{}, err
	}
	if s.Once {
		s.In.Close()
	}
	var turn turnEvents
	var verdict *driver.Reply
	tasks := map[string]bool{}
	streams := false
	for {
		var e event
		if err := s.Next(&e); err != nil {
			if verdict != nil && err != driver.ErrCut {
				return *verdict, nil
			}
			return driver.Reply{Text: turn.text.String()}, err
		}
		streams = streams || e.Version != ""
		switch {
		case len(attached) > 0 && e.dropsAttachment():
			// claude is about to ask again without it, and that answer would be worthless.
			return driver.Reply{Failure: e.attachmentFailure(), Model: turn.model, Streams: streams, Busy: true}, nil
		case e.Type == "result":
			reply := turn.judge(&e)
			reply.Streams = streams
			reply.Usage = driver.Usage(e.Usage)
			reply.Cost = max(0, e.Cost-s.spent)
			s.id = e.SessionID
			old := s.counted
			if all := e.total(); all != (driver.Usage{}) {
				reply.Usage = driver.Usage{Input: all.Input - old.Input, Output: all.Output - old.Output, CacheRead: all.CacheRead - old.CacheRead, CacheWrite: all.CacheWrite - old.CacheWrite}
			}
			if !s.Once && len(tasks) == 0 {
				return reply, nil
			}
			// Work in the background leads to another turn, and another result.
			verdict = &reply
			turn = turnEvents{}
			s.Settled(len(tasks) == 0)
		case e.Subtype == "task_started":
			tasks[e.TaskID] = true
		case e.Subtype == "task_notification":
			delete(tasks, e.TaskID)
		case e.Parent == "":
			if verdict != nil && (e.Type == "assistant" || e.Subtype == "init") {
				verdict = nil
				s.Settled(false)
			}
			turn.note(&e)
		}
	}
}

type contentBlock struct {
	Type   string       `json:"type"`
	Text   string       `json:"text,omitempty"`
	Source *blockSource `json:"source,omitempty"`
	// Cache has the service keep the request up to the end of this block.
	Cache json.RawMessage `json:"cache_control,omitempty"`
}

// cacheMark ends what all requests share. claude's own breakpoints are switched off, since
// its last one follows the item, which would be written to the cache at a price and never read.
var cacheMark = contentBlock{Type: "text", Text: "The input follows.", Cache: json.RawMessage(`{"type":"ephemeral"}`)}

type blockSource struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

// content returns the blocks of a user's message, with the text last.
func (s *conversation) content(text string, attached []driver.Attachment) []contentBlock {
	var blocks []contentBlock
	if s.marks {
		blocks = append(blocks, cacheMark)
	}
	for _, file := range attached {
		kind := "image"
		if file.MediaType == driver.PDF {
			kind = "document"
		}
		blocks = append(blocks, contentBlock{Type: kind, Source: &blockSource{"base64", file.MediaType, file.Data}})
	}
	return append(blocks, contentBlock{Type: "text", Text: text})
}

// dropsAttachment reports whether claude has taken a document or a picture out of the
// conversation, after the service rejected it. The turn then still ends as a success.
// Older versions say so only in the words of a message of their own.
func (e *event) dropsAttachment() bool {
	if e.Type != "assistant" || e.Parent != "" {
		return false
	}
	return e.APIError == "media_removed" || (e.Message.Model == "<synthetic>" && fault.Mentions(e.words(), "was removed", "were removed"))
}

func (e *event) words() (said string) {
	for _, block := range e.Message.Content {
		said += block.Text
	}
	return said
}

func (e *event) attachmentFailure() *driver.Failure {
	const dropped = "the service rejected a PDF or picture, and claude dropped it"
	said := e.words()
	if fault.Mentions(said, "too large", "too long", "too many", "maximum of") {
		return &driver.Failure{Class: driver.TooLong, Message: dropped + ": " + said}
	}
	// claude's words are the same for a damaged file and for one with more pages than the service takes.
	return &driver.Failure{Class: driver.BadInput, Message: dropped + "; save it anew, or if it is long split it with --chunk SIZE (" + said + ")"}
}
