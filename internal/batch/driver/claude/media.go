package claude

import (
	"github.com/agentrun/agentrun/internal/batch/driver"
)

type contentBlock struct {
	Type   string       `json:"type"`
	Text   string       `json:"text,omitempty"`
	Source *blockSource `json:"source,omitempty"`
}

type blockSource struct {
	Type      string `json:"type"`
	MediaType string `json:"media_type"`
	Data      []byte `json:"data"`
}

// userContent returns the content of a user's message: a string, or else blocks with the text last.
func userContent(text string, attached []driver.Attachment) any {
	if len(attached) == 0 {
		return text
	}
	var blocks []contentBlock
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
	return e.APIError == "media_removed" || (e.Message.Model == "<synthetic>" && driver.Mentions(e.words(), "was removed", "were removed"))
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
	if driver.Mentions(said, "too large", "too long", "too many", "maximum of") {
		return &driver.Failure{Class: driver.TooLong, Message: dropped + ": " + said}
	}
	// claude's words are the same for a damaged file and for one with more pages than the service takes.
	return &driver.Failure{Class: driver.BadInput, Message: dropped + "; save it anew, or if it is long split it with --chunk SIZE (" + said + ")"}
}
