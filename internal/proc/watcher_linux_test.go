package proc

import (
	"io"
	"os"
	"testing"
	"time"
)

// A pipe stands in for the watcher, since its last close can be seen.
func TestTheKernelLetsGoOfAClosedWatcher(t *testing.T) {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	CloseWatcher(w)
	_ = r.SetReadDeadline(time.Now().Add(time.Minute))
	if _, err := r.Read(make([]byte, 1)); err != io.EOF {
		t.Errorf("the file is still open: %v", err)
	}
}
