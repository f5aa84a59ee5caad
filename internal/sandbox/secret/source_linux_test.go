package secret

import (
	"strings"
	"sync"
	"testing"

	"github.com/agentrun/agentrun/internal/proc"
)

// The monitor, which renews secrets, also collects every child that nobody has claimed.
func TestASourceRunsBesideTheReaper(t *testing.T) {
	if err := proc.Adopt(); err != nil {
		t.Fatal(err)
	}
	stop := make(chan struct{})
	var reaper sync.WaitGroup
	defer reaper.Wait()
	defer close(stop)
	reaper.Go(func() { // as if other children ended all the time
		for {
			select {
			case <-stop:
				return
			default:
				proc.Reap()
			}
		}
	})
	source := Source{Argv: []string{"echo", "value"}, Env: []string{"PATH=/usr/bin:/bin"}}
	for try := range 50 {
		if value, err := source.Fetch(t.Context()); value != "value" {
			t.Fatalf("try %d: got %q, %v", try, value, err)
		}
	}
}

func TestAFailureQuotesNothing(t *testing.T) {
	source := Source{Argv: []string{"sh", "-c", "echo made-up-value >&2; exit 1"}, Env: []string{"PATH=/usr/bin:/bin"}}
	if _, err := source.Fetch(t.Context()); err == nil || strings.Contains(err.Error(), "made-up") {
		t.Error(err)
	}
}
