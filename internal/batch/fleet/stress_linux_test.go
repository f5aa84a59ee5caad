//go:build stress

package fleet_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/testbed"
)

// TestStressHistories runs several pages of items under the server's own
// limits, with a submitter that is killed as soon as it has started the batch.
func TestStressHistories(t *testing.T) {
	const items = 1100
	s := newServer(t)
	o := newOffice(t, s, testbed.Claude, plain(items)...)
	o.worker("a", "-j", "2")
	o.worker("b", "-j", "2")
	start := time.Now()
	kill(o.hear(o.submit(), "started batch"))
	if out, err := o.Command(append([]string{"agentrun-fleet", "submit"}, o.job()...)...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	took := time.Since(start)
	o.allRight(items)
	if len(o.all()) != items {
		t.Errorf("%d requests", len(o.all()))
	}
	for _, kind := range []string{"batch", "item", "page"} {
		var runs []struct {
			Events int `json:"historyLength,string"`
			Bytes  int `json:"historySizeBytes,string"`
		}
		r := s.Run("temporal", "workflow", "list", "-o", "json", "--query", "WorkflowType = 'agentrun-"+kind+"'")
		if err := json.NewDecoder(strings.NewReader(r.Stdout)).Decode(&runs); err != nil {
			t.Fatal(r)
		}
		var events, most, bytes int
		for _, run := range runs {
			events += run.Events
			most = max(most, run.Events)
			bytes = max(bytes, run.Bytes)
		}
		fmt.Printf("fleet, %d items in %.0f s: %d runs of %s workflows, %d events in all, at most %d events and %d bytes\n", items, took.Seconds(), len(runs), kind, events, most, bytes)
		if most == 0 || most > 10240 || bytes > 10<<20 {
			t.Error("that is where the server warns")
		}
	}
}
