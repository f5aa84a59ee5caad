package spool

import (
	"bytes"
	"errors"
	"io"
	"os"
	"testing"
)

func TestSlowReaderGetsEverything(t *testing.T) {
	t.Run("pipe", func(t *testing.T) { slowReader(t, false) })
	t.Run("file", func(t *testing.T) { slowReader(t, true) })
}

func slowReader(t *testing.T, direct bool) {
	dir := t.TempDir()
	s, err := New(dir, 30<<20, direct)
	if err != nil {
		t.Fatal(err)
	}
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		t.Errorf("the file has a name: %v", entries)
	}
	r, w := io.Pipe()
	go func() { w.CloseWithError(s.Deliver(w)) }()

	// The first line arrives while the writer is still at work.
	first := []byte("first\n")
	rest := bytes.Repeat([]byte("0123456789"), 2<<20)
	_, _ = s.Writer.Write(first)
	got := make([]byte, len(first))
	if _, err := io.ReadFull(r, got); err != nil || !bytes.Equal(got, first) {
		t.Fatalf("got %q, %v", got, err)
	}
	_, _ = s.Writer.Write(rest)
	_, _ = s.Writer.Write(rest)
	if err := <-s.Trouble; !errors.Is(err, ErrOverflow) {
		t.Errorf("past the limit: %v", err)
	}
	s.Finish()
	if got, err = io.ReadAll(r); err != nil || !bytes.Equal(got, append(rest, rest...)) {
		t.Errorf("got %d of %d bytes, %v", len(got), 2*len(rest), err)
	}
}
