// Package document is a batch's side of reading files that are not plain text. It tells
// their formats by content, opens gzip and mailboxes, runs the user's converter, and
// has the program agentrun-read do all parsing. It links no parser: those are in
// the package parse, which only that program imports.
package document

import (
	"crypto/sha256"
	"errors"
	"fmt"
)

// The limits on one file, or one message of a mailbox, with all that is attached to it.
const (
	// MaxFile is the most bytes, both as saved and unpacked.
	MaxFile = 256 << 20
	// MaxText is the most bytes of text.
	MaxText = 64 << 20
	// MaxPages is the most pages and pictures.
	MaxPages = 2000
	// MaxPixels is the most pixels in one picture.
	MaxPixels = 100_000_000
	// MaxMemory is the most bytes that the parser may hold.
	MaxMemory = 2 << 30
)

// The limits on what goes with one request. The services take about 32 MB, in base64.
const (
	MaxAttached = 22 << 20
	MaxPictures = 100
)

// Document is what a file holds, in reading order.
type Document struct {
	Parts []Part
	// Notes say what was left out.
	Notes []string `json:",omitempty"`
}

// Kind is what a part is.
type Kind int

// The kinds of part.
const (
	Text    Kind = iota
	PDFPage      // which may have text
	Picture      // or one page of a TIFF
	Foreign      // an attached file that the parser has no format for: plain text, or one for a converter
)

// Part is a stretch of text, a page, a picture or an attached file.
type Part struct {
	Kind Kind
	Text string `json:",omitempty"`
	// OtherOrders has a page's words in the other orders in which they can be read, such as that of drawing.
	OtherOrders []string `json:",omitempty"`
	// Crossed has the words of a page that a line runs through, which may or may not strike them out.
	Crossed []string `json:",omitempty"`
	Page    int      `json:",omitempty"` // in its own file, from 1; 0 if that has no pages
	// Pictured says that there is more to see than Text has.
	Pictured bool `json:",omitempty"`
	// Small says that a picture is no larger than a logo.
	Small bool `json:",omitempty"`
	// These are of a Foreign part. Legacy is "" unless LibreOffice reads it.
	Name   string `json:",omitempty"`
	Data   []byte `json:",omitempty"`
	Legacy Legacy `json:",omitempty"`
}

// Substitutes has what the parser is to read in place of the files that it has found Foreign, by their [DigestOf].
type Substitutes map[string]Substitute

// Substitute is HTML in UTF-8, or what LibreOffice has made of a file.
type Substitute struct {
	HTML bool `json:",omitempty"`
	Data []byte
}

// DigestOf names a file by its content.
func DigestOf(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// ErrTooLarge is wrapped by the errors for a limit on size.
var ErrTooLarge = errors.New("too large")

type sizeError struct{ error }

func (sizeError) Is(target error) bool { return target == ErrTooLarge }

// TooLarge returns an error with this message that wraps [ErrTooLarge].
func TooLarge(format string, args ...any) error { return sizeError{fmt.Errorf(format, args...)} }
