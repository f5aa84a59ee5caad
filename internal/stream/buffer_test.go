package stream

import (
	"bytes"
	"errors"
	"flag"
	"testing"

	"pgregory.net/rapid"
)

func TestBufferKeepsBothEnds(t *testing.T) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		t.Fatal(err)
	}
	full := errors.New("full")
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(0, 12)
		b := Buffer{HeadSize: size.Draw(t, "head"), TailSize: size.Draw(t, "tail"), OnOverflow: func() error { return full }}
		var all []byte
		for _, piece := range rapid.SliceOf(rapid.SliceOfN(rapid.Byte(), 0, 20)).Draw(t, "pieces") {
			all = append(all, piece...)
			if _, err := b.Write(piece); (err == full) != (len(all) > b.HeadSize) {
				t.Fatalf("after %d bytes: %v", len(all), err)
			}
		}
		head := all[:min(len(all), b.HeadSize)]
		tail := all[max(0, len(all)-b.TailSize):]
		if !bytes.Equal(b.Head(), head) || !bytes.Equal(b.Tail(), tail) || b.Total() != int64(len(all)) {
			t.Fatalf("%q came out as %q and %q", all, b.Head(), b.Tail())
		}
	})
}
