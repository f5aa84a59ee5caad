package document_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/testbed/samples"
)

func FuzzUnpack(f *testing.F) {
	mail := samples.Mail("Invoice", "Total")
	for _, seed := range [][]byte{mail, samples.Gzip(mail), samples.Mbox(mail, mail), []byte("\n%PDF-1.4 endobj"), []byte("GIF89a\x00")} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		content, err := document.Unpack(bytes.NewReader(data))
		if err != nil {
			return
		}
		got, err := content.All()
		if !content.Packed && (err != nil || !bytes.Equal(got, data)) {
			t.Errorf("got %q: %v", got, err)
		}
		if err == nil && content.Format != document.FormatOf(got) {
			t.Errorf("the stream has the format %d, and its content %d", content.Format, document.FormatOf(got))
		}
		if err == nil && content.Format == document.PDF && document.PDFStart(got) < 0 {
			t.Error("a PDF without a start")
		}
	})
}

// Whatever their bodies hold, messages come out of a mailbox as they went in.
func FuzzMailbox(f *testing.F) {
	f.Add("From x\n"+header, ">From here\n\n>>From there")
	f.Add("", "\r\n")
	f.Fuzz(func(t *testing.T, first, second string) {
		want := []string{header + "\n" + first + ".\n", header + "\n" + second + ".\n"}
		got, err := messagesOf(unpack(t, samples.Mbox([]byte(want[0]), []byte(want[1]))))
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("got %q, want %q: %v", got, want, err)
		}
	})
}

func FuzzParseConverter(f *testing.F) {
	for _, seed := range []string{"cat {}", `sh -c 'cat "$1"' sh {}`, "cat ~/x ${HOME:-y} $((1+1)) --in={}", "cat <(x) {}"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, command string) {
		c, err := document.ParseConverter(command, 0)
		if err != nil {
			return
		}
		paths := 0
		for _, word := range c.Argv[1:] {
			paths += strings.Count(word, "{}")
			if strings.Contains(word, "{}") && strings.ContainsAny(word, " ;|`") {
				t.Errorf("the path is inside %q", word)
			}
		}
		if paths == 0 {
			t.Errorf("%q has no place for the path", c.Argv)
		}
	})
}
