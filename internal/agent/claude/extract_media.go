package claude

import (
	"github.com/agentrun/agentrun/internal/agent/extract"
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
func userContent(text string, attached []extract.Attachment) any {
	if len(attached) == 0 {
		return text
	}
	var blocks []contentBlock
	for _, file := range attached {
		kind := "image"
		if file.MediaType == extract.PDF {
			kind = "document"
		}
		blocks = append(blocks, contentBlock{Type: kind, Source: &blockSource{"base64", file.MediaType, file.Data}})
	}
	return append(blocks, contentBlock{Type: "text", Text: text})
}

// dropsAttachment reports whether claude has taken a document or a picture out of the
// conversation, after the service rejected it. The turn then still ends as a success.
func (e *event) dropsAttachment() bool { return e.Type == "assistant" && e.APIError == "media_removed" }

func (e *event) attachmentFailure() *extract.Failure {
	said := ""
	for _, block := range e.Message.Content {
		said += block.Text
	}
	failure := &extract.Failure{Class: extract.BadInput, Message: "the service rejected the document, and claude dropped it: " + said}
	if extract.Mentions(said, "too large", "too long", "too many", "maximum of") {
		failure.Class = extract.TooLong
	}
	return failure
}
