package document_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/testbed/samples"
)

func unpack(t *testing.T, data []byte) document.Stream {
	t.Helper()
	content, err := document.Unpack(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func messagesOf(content document.Stream) (messages []string, err error) {
	for message, err := range content.Messages() {
		if err != nil {
			return messages, err
		}
		messages = append(messages, string(message))
	}
	return messages, nil
}

func TestGzipHasTheFormatOfItsContent(t *testing.T) {
	pdf := samples.PDF("x")
	content := unpack(t, samples.Gzip(pdf))
	data, err := content.All()
	if err != nil || !bytes.Equal(data, pdf) || content.Format != document.PDF || !content.Packed {
		t.Errorf("format %d, %d bytes of %d: %v", content.Format, len(data), len(pdf), err)
	}
}

func TestDamagedGzipFails(t *testing.T) {
	packed := samples.Gzip(samples.PDF("x"))
	_, err := unpack(t, samples.CutShort(packed)).All()
	expectError(t, err, "gzip file that is corrupt or cut short")
	_, err = document.Unpack(bytes.NewReader(packed[:3]))
	expectError(t, err, "gzip file that is corrupt or cut short")
}

func TestMailboxYieldsItsMessages(t *testing.T) {
	want := []string{
		header + "\nFrom here on, we pay monthly.\n>From a quote.\n",
		header + "\n" + strings.Repeat("a line longer than any buffer ", 5000) + "\n",
		header + "Subject: Last\n\nBye\n",
	}
	mailbox := samples.Mbox([]byte(want[0]), []byte(want[1]), []byte(want[2]))
	for name, data := range map[string][]byte{
		"plain":     mailbox,
		"gzip":      samples.Gzip(mailbox),
		"BOM":       slices.Concat([]byte("\ufeff"), mailbox),
		"unescaped": bytes.Replace(mailbox, []byte(">From here"), []byte("From here"), 1),
		"CRLF":      bytes.ReplaceAll(mailbox, []byte("\n"), []byte("\r\n")),
	} {
		content := unpack(t, data)
		got, err := messagesOf(content)
		same := slices.EqualFunc(got, want, func(got, want string) bool { return strings.ReplaceAll(got, "\r", "") == want })
		if err != nil || content.Format != document.Mailbox || !same {
			t.Errorf("%s: %.100q: %v", name, got, err)
		}
	}
}

func TestMailboxThatIsCutShortEndsInAnError(t *testing.T) {
	packed := samples.Gzip(samples.Mbox(samples.Mail("First", "1"), samples.Mail("Second", "2")))
	got, err := messagesOf(unpack(t, packed[:len(packed)-10]))
	expectError(t, err, "corrupt or cut short")
	if len(got) != 1 || !strings.Contains(got[0], "First") {
		t.Errorf("got %q, want the first message", got)
	}
}

func TestMailWhoseLinesEndInAReturnAlone(t *testing.T) {
	const message = "From: a@example.com\nTo: b@example.org\nContent-Transfer-Encoding: base64\n\nVG90YWw=\n"
	for clean, format := range map[string]document.Format{message: document.Mail, "From a\n" + message: document.Mailbox} {
		content, err := document.Unpack(strings.NewReader(strings.ReplaceAll(clean, "\n", "\r")))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := content.All(); string(got) != clean || content.Format != format || err != nil {
			t.Errorf("got %q, of format %d, and %v; want %q", got, content.Format, err, clean)
		}
	}
}
