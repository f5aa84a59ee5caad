package hookclient

import (
	"testing"
	"time"
)

func FuzzSeconds(f *testing.F) {
	f.Add(uint32(9))
	f.Add(uint32(3723))
	f.Fuzz(func(t *testing.T, n uint32) {
		if text := (time.Duration(n) * time.Second).String(); seconds(text) != int64(n) {
			t.Fatalf("%s is read as %d s", text, seconds(text))
		}
	})
}
