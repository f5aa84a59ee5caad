package configfile

import (
	"bytes"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/diag"
)

// Fault is what is wrong with a document, and where.
type Fault struct {
	What      string
	Line, Col int
}

// Problem returns the fault as preflight shows it. consequence follows its description.
func (f *Fault) Problem(check diag.Check, level diag.Level, path, consequence, fix string) diag.Problem {
	return diag.Problem{Check: check, Level: level, Path: path, Line: f.Line, Col: f.Col, Message: f.What + consequence, Fix: fix}
}

// FaultAt places a fault at a byte offset of data.
func FaultAt(data []byte, offset int, what string) *Fault {
	before := data[:max(0, min(offset, len(data)))]
	lineStart := bytes.LastIndexByte(before, '\n') + 1
	return &Fault{What: what, Line: bytes.Count(before, []byte{'\n'}) + 1, Col: utf8.RuneCount(before[lineStart:]) + 1}
}

// LineOf returns the line on which the last of texts is first found, each
// being looked for after the one before; 0 if one is missing.
func LineOf(data []byte, texts ...string) int {
	offset := 0
	for _, text := range texts {
		at := bytes.Index(data[offset:], []byte(text))
		if at < 0 {
			return 0
		}
		offset += at + len(text)
	}
	return FaultAt(data, offset, "").Line
}

// IsUTF16 reports whether data begins as ASCII text in UTF-16 does.
func IsUTF16(data []byte) bool {
	return len(data) >= 2 && (data[0] == 0 || data[1] == 0 || (data[0] >= 0xfe && data[1] >= 0xfe))
}
