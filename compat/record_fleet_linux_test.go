//go:build record

package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/history/v1"
	"go.temporal.io/api/proxy"
	"go.temporal.io/api/temporalproto"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/agentrun/agentrun/internal/testbed"
)

// recordFleet keeps the server's histories three times: while a batch is under
// way, once it has been cancelled, and once its next round has finished.
func recordFleet(t *testing.T, folder string) {
	o := newFleetOffice(t)
	o.writeInvoices("plain", "invalid", "mended", "slow", "slow", "plain")
	o.keeper(folder, "fleet/submitter").keepWork("in", "schema.json")
	archive := &archivist{office: o, folder: filepath.Join(folder, "stored", "fleet"), kept: map[string]bool{}}

	// Three items end, two run, and one is not yet on offer.
	o.start("agentrun-fleet", "worker", "--agent=claude", "--jobs=2")
	submitter := o.start(o.submit("--jobs=2", "--max-tokens=1000000")...)
	batch := o.awaitBatch("is under way", func(b batchStatus) bool { return b.OK == 2 && b.Failed == 1 && b.Open == 2 })
	testbed.Eventually(t, "the slow invoices to be sent", func() bool { return slices.Equal(o.askedFor(), []int{0, 1, 2, 3, 4}) })
	archive.keep("histories-under-way", 1+2+5)

	o.succeed("agentrun-fleet", "cancel", batch.Name)
	submitter.Wait()
	archive.keep("histories-cancelled", 1+2+5)

	o.heal()
	o.succeed(o.submit()...)
	archive.keep("histories-finished", 2*(1+2)+5+4)
}

// archivist writes the histories that a server has.
type archivist struct {
	*office
	folder string
	kept   map[string]bool // the texts written so far
}

// keep waits until the server lists this many runs, and writes each history that has changed.
func (a *archivist) keep(subfolder string, runs int) {
	temporal := a.dial()
	var listing *workflowservice.ListWorkflowExecutionsResponse
	testbed.Eventually(a.t, fmt.Sprintf("%d runs on the server", runs), func() bool {
		var err error
		listing, err = temporal.ListWorkflow(a.t.Context(), &workflowservice.ListWorkflowExecutionsRequest{})
		must(a.t, err)
		return len(listing.GetExecutions()) >= runs
	})
	written := map[string]int{}
	for _, run := range slices.Backward(listing.GetExecutions()) {
		h := &history.History{}
		id := run.GetExecution()
		events := temporal.GetWorkflowHistory(a.t.Context(), id.GetWorkflowId(), id.GetRunId(), false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
		for events.HasNext() {
			event, err := events.Next()
			must(a.t, err)
			h.Events = append(h.Events, event)
		}
		text := a.anonymous(h)
		if a.kept[text] {
			continue
		}
		a.kept[text] = true
		kind := strings.TrimPrefix(run.GetType().GetName(), "agentrun-")
		written[kind]++
		writeFile(a.t, filepath.Join(a.folder, subfolder, fmt.Sprintf("%s-%d.json", kind, written[kind])), text)
	}
}

// anonymous returns a history as JSON, without the machine's name and the bed's path.
func (a *archivist) anonymous(h *history.History) string {
	host, err := os.Hostname()
	must(a.t, err)
	// A worker is PID@HOST, its own queue HOST:ID, and an output HOST:PATH.
	replacer := strings.NewReplacer("@"+host+`"`, `@host"`, `"`+host+":", `"host:`, a.Root, "/bed")
	// JSON has the payloads in base64, where neither a replacement nor a search reaches.
	visit := func(_ *proxy.VisitPayloadsContext, payloads []*common.Payload) ([]*common.Payload, error) {
		for _, payload := range payloads {
			payload.Data = []byte(replacer.Replace(string(payload.Data)))
			if trace := traceOfMachine(a.t, string(payload.Data)); trace != "" {
				return nil, fmt.Errorf("a payload holds %q, which belongs to this machine", trace)
			}
		}
		return payloads, nil
	}
	must(a.t, proxy.VisitPayloads(a.t.Context(), h, proxy.VisitPayloadsOptions{Visitor: visit}))
	text, err := temporalproto.CustomJSONMarshalOptions{}.Marshal(h)
	must(a.t, err)
	return replacer.Replace(string(text)) + "\n"
}
