package activity

import (
	"cmp"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/history"
	"github.com/agentrun/agentrun/internal/redact"
)

// What is kept of a session's words, in bytes, and of its conversations.
const (
	maxTask          = 4 << 10
	maxAnswer        = 8 << 10
	maxError         = 1 << 10
	maxID            = 128
	maxConversations = 100
)

// words are what the user and the model have said, as far as the report gives it.
type words struct {
	// task is redacted at once. The answer changes often, and is redacted when it is asked for.
	task, answer, failure string
	isTaskSaved           bool
	conversations         []string
}

func (w *words) hear(call agent.Call) {
	if call.Subagent != "" {
		return
	}
	w.read(agent.TranscriptLine{Prompt: call.Prompt, Answer: call.LastMessage})
	id := call.Conversation
	isLatest := len(w.conversations) > 0 && w.conversations[len(w.conversations)-1] == id
	if id == "" || len(id) > maxID || isLatest {
		return
	}
	others := slices.DeleteFunc(slices.Clone(w.conversations), func(other string) bool { return other == id })
	w.conversations = append(others[max(0, len(others)+1-maxConversations):], id)
}

func (w *words) read(line agent.TranscriptLine) {
	if w.task == "" {
		w.task = excerpt(line.Prompt, maxTask)
	}
	w.answer = cmp.Or(line.Answer, w.answer)
	if line.Answer != "" || len(line.Requests) > 0 { // the agent has got over it
		w.failure = ""
	}
	w.failure = cmp.Or(line.Error, w.failure)
}

func (w *words) copyTo(s *history.Summary) {
	s.Task = w.task
	s.Answer = excerpt(w.answer, maxAnswer)
	s.Error = excerpt(w.failure, maxError)
	s.Conversations = w.conversations
}

// excerpt redacts a text, and cuts out its middle if it has more than limit bytes.
func excerpt(text string, limit int) string {
	const maxSearched = 1 << 20 // the first cut may halve a secret, but lies well within the second
	return redact.Clip(redact.String(redact.Clip(strings.TrimSpace(text), maxSearched)), limit)
}

func (t *Tracker) hasUnsavedTask() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.words.task != "" && !t.words.isTaskSaved
}
