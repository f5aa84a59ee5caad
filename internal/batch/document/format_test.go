package document_test

import (
	"slices"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/testbed/samples"
)

const header = "From: a@example.com\nTo: b@example.org\n"

func TestFormatIsToldByContent(t *testing.T) {
	picture := samples.Picture(40, 40, "x")
	mail := samples.Mail("Invoice", "Total")
	for name, c := range map[string]struct {
		data []byte
		want document.Format
	}{
		"PDF":                        {samples.PDF("x"), document.PDF},
		"PDF after a server's lines": {slices.Concat([]byte("Warning: headers sent\r\n"), samples.PDF("x")), document.PDF},
		"text about PDFs":            {[]byte("Each file starts with %PDF-1.7, and objects end in endobj."), document.Unknown},
		"PNG":                        {samples.PNG(picture), document.Image},
		"JPEG":                       {samples.SidewaysJPEG(picture), document.Image},
		"WebP":                       {samples.WebP(), document.Image},
		"GIF":                        {samples.GIF(picture), document.Image},
		"TIFF":                       {samples.TIFF(picture), document.Image},
		"text about GIFs":            {[]byte("GIF89a is a format."), document.Unknown},
		"docx":                       {samples.Docx("x"), document.Office},
		"encrypted xlsx":             {samples.EncryptedXlsx(), document.Office},
		"gzip":                       {samples.Gzip(mail), document.Gzip},
		"mail":                       {mail, document.Mail},
		"mail with a BOM":            {slices.Concat([]byte("\ufeff"), mail), document.Mail},
		"mail with an encoded field": {[]byte(header + "Subject: =?utf-8?q?M=C3=BCller?=\n\nx"), document.Mail},
		"mail in Latin-1":            {[]byte(header + "Content-Type: text/plain; charset=iso-8859-1\n\nM\xfcller"), document.Mail},
		"mail with a malformed line": {[]byte(header + "a line that lost its indent\nContent-Transfer-Encoding: base64\n\neA=="), document.Mail},
		"mail that is plain text":    {[]byte(header + "Subject: Invoice\n\nTotal"), document.Unknown},
		"memo":                       {[]byte(header + "Dear all,\nthe office is closed."), document.Unknown},
		"mailbox":                    {samples.Mbox(mail, mail), document.Mailbox},
		"letter":                     {[]byte("From here on, we pay monthly.\nThank you.\n"), document.Unknown},
		"nothing":                    {nil, document.Unknown},
	} {
		if got := document.FormatOf(c.data); got != c.want {
			t.Errorf("%s has the format %d, want %d", name, got, c.want)
		}
	}
}

func TestOfficeFilesAreToldFromOtherContainers(t *testing.T) {
	for _, data := range [][]byte{samples.Docx("x"), samples.Xlsx([]any{1}), samples.EncryptedXlsx()} {
		if !document.IsOffice(data) {
			t.Errorf("%.50q is not taken for one", data)
		}
	}
	for _, data := range [][]byte{samples.Zip(map[string]string{"ppt/presentation.xml": "<p/>"}), []byte(document.CompoundMark + "W\x00o\x00r\x00d")} {
		if document.IsOffice(data) {
			t.Errorf("%.50q is taken for one", data)
		}
	}
}

func TestMarkup(t *testing.T) {
	for text, want := range map[string]bool{"<!DOCTYPE html><p>x": true, `<?xml version="1.0"?><a/>`: true, `{\rtf1 x}`: true, "a < b": false, `{"a":1}`: false} {
		if document.IsMarkup(text) != want {
			t.Errorf("%q: want %v", text, want)
		}
	}
}
