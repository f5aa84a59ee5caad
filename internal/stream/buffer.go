// Package stream takes in what another process writes, without trusting it to be
// short or to end, and encodes the JSON that others read.
package stream

import (
	"bytes"
	"encoding/json"
)

// JSON is json.Marshal that leaves <, > and & as they are, for readers that search the text.
func JSON(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return bytes.TrimSuffix(text.Bytes(), []byte("\n")), err
}

// Buffer is a writer that holds a bounded part of a stream of any length: its start,
// its end, or both. It is not safe for concurrent use.
type Buffer struct {
	// HeadSize and TailSize are how many bytes to keep of the start and of the end.
	HeadSize, TailSize int
	// OnOverflow, if not nil, is called for each write that goes past HeadSize, and
	// its error is the write's. Otherwise no write fails.
	OnOverflow func() error

	head, tail []byte
	total      int64
}

// Write implements io.Writer.
func (b *Buffer) Write(p []byte) (int, error) {
	b.total += int64(len(p))
	room := b.HeadSize - len(b.head)
	b.head = append(b.head, p[:min(len(p), room)]...)
	b.tail = append(b.tail, p[max(0, len(p)-b.TailSize):]...)
	// The tail is cut back only now and then, so that a small write copies little.
	if len(b.tail) > 2*b.TailSize {
		b.tail = append(b.tail[:0], b.Tail()...)
	}
	if b.OnOverflow != nil && b.Overflowed() {
		return len(p), b.OnOverflow()
	}
	return len(p), nil
}

// Head returns the start of the stream.
func (b *Buffer) Head() []byte { return b.head }

// Tail returns the end of the stream, which in a short one overlaps the Head.
func (b *Buffer) Tail() []byte { return b.tail[max(0, len(b.tail)-b.TailSize):] }

// Total returns the length of the whole stream.
func (b *Buffer) Total() int64 { return b.total }

// Overflowed reports whether the stream is longer than its Head.
func (b *Buffer) Overflowed() bool { return b.total > int64(b.HeadSize) }
