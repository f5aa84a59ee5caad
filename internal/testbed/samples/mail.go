package samples

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"regexp"
	"slices"
)

// Attachment is a file in a message.
type Attachment struct {
	Name string
	Data []byte
}

// Mail returns a message from billing@example.com. Its body is
// in base64, so it reaches a model only if the message was decoded.
func Mail(subject, body string, attachments ...Attachment) []byte {
	var out bytes.Buffer
	parts := multipart.NewWriter(&out)
	// Base64 has no hyphens, so no line of any part, or of a message within it, looks like a boundary.
	check(parts.SetBoundary(fmt.Sprintf("%.8x", sha256.Sum256([]byte(subject)))))
	fmt.Fprintf(&out, "From: billing@example.com\r\nTo: accounts@example.org\r\nDate: Mon, 02 Mar 2026 09:00:00 +0000\r\n"+
		"Subject: %s\r\nMIME-Version: 1.0\r\nContent-Type: multipart/mixed; boundary=%s\r\n\r\n",
		mime.QEncoding.Encode("utf-8", subject), parts.Boundary())
	addPart(parts, textproto.MIMEHeader{"Content-Type": {"text/plain; charset=utf-8"}}, []byte(body))
	for _, file := range attachments {
		addPart(parts, textproto.MIMEHeader{
			"Content-Type":        {http.DetectContentType(file.Data)},
			"Content-Disposition": {mime.FormatMediaType("attachment", map[string]string{"filename": file.Name})},
		}, file.Data)
	}
	check(parts.Close())
	return out.Bytes()
}

func addPart(parts *multipart.Writer, header textproto.MIMEHeader, content []byte) {
	const bytesInALine = 57
	header.Set("Content-Transfer-Encoding", "base64")
	part := must(parts.CreatePart(header))
	for line := range slices.Chunk(content, bytesInALine) {
		must(io.WriteString(part, base64.StdEncoding.EncodeToString(line)+"\r\n"))
	}
}

// Mbox returns a mailbox with these messages.
func Mbox(messages ...[]byte) []byte {
	looksLikeSeparator := regexp.MustCompile(`(?m)^>*From `)
	var out bytes.Buffer
	for _, message := range messages {
		out.WriteString("From billing@example.com Mon Mar  2 09:00:00 2026\n")
		out.Write(looksLikeSeparator.ReplaceAll(bytes.TrimRight(message, "\r\n"), []byte(">$0")))
		out.WriteString("\n\n")
	}
	return out.Bytes()
}
