package fleet_test

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/fleet"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/samples"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// newArchive makes an office whose submitter can read documents, and whose model plays script.
func newArchive(t *testing.T, s *server, agent testbed.Agent, script func(model.Request) model.Reply) *office {
	o := newOfficeWith(t, s, agent, script)
	o.UseReader()
	return o
}

func mixedFolder(t *testing.T, s *server) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newArchive(t, s, agent, testbed.AnswerInbox)
		o.CopyBatchExample()
		o.worker("a", "-j1")
		job := " --agent " + agent.Name + " --prompt-file extract.txt --schema invoice.json --evidence --html review.html inbox/ --out "
		run := func(command string) *testbed.Process {
			return o.start(o.Command("sh", "-ec", "cd examples/batch; exec "+command))
		}
		o.ends(run("agentrun-fleet submit"+job+"../../out.jsonl"), 0, "7 of 7 ok")
		for _, row := range o.rows() {
			if row.Evidence["/total"].Check != evidence.Follows {
				t.Errorf("%s has the evidence %v", row.ID, row.Evidence)
			}
		}
		for _, req := range o.Model.Requests() {
			isPicture := strings.Contains(req.User, "hardware.jpg") || strings.Contains(req.User, "plumbing.pdf")
			if isPicture && !strings.Contains(string(req.Body), "base64") {
				t.Errorf("nothing came with %s", req.User)
			}
		}
		if !strings.Contains(o.text("examples/batch/review.html"), `"quoted":true`) {
			t.Error("the page for review marks no quote")
		}
		o.ends(run("agentrun batch"+job+"../../out.jsonl"), 0, "7 from earlier runs")
	})
}

func chunks(t *testing.T, s *server) {
	o := newArchive(t, s, testbed.Codex, testbed.AnswerStatement)
	o.Write("schema.json", testbed.StatementSchema)
	o.Write("in/long.txt", testbed.Statement)
	o.worker("a", "-j1")
	submit := func() *testbed.Process { return o.submit("--evidence", "--chunk", testbed.StatementChunk) }
	o.ends(submit(), 0, "follow from the answers for chunks", "1 of 1 ok")
	row := o.rows()[0]
	paid := o.Model.Count()
	if string(row.Output) != testbed.StatementAnswer || row.Attempts != paid || row.Evidence["/entries/11"].Quote != "Entry 12" {
		t.Errorf("after %d requests the row is %s", paid, o.text("out.jsonl"))
	}

	// The server has the answer for each chunk, and the one that settles them.
	os.Remove(o.Path("out.jsonl"))
	o.ends(submit(), 0, "this run: 0 tokens")
	if o.Model.Count() != paid || string(o.rows()[0].Output) != testbed.StatementAnswer {
		t.Errorf("after %d more requests the row is %s", o.Model.Count()-paid, o.text("out.jsonl"))
	}
}

// One item has an attachment that is left out, and the converter of another hangs.
func reviewAndSlowConverter(t *testing.T, s *server) {
	o := newArchive(t, s, testbed.Codex, func(model.Request) model.Reply { return model.Structured(right(0)) })
	o.Write("in/a.bin", "\x00hang")
	o.Write("in/b.eml", string(samples.Mail("Bill", "attached", samples.Attachment{Name: "empty.pdf"})))
	o.Script("convert", "sleep 12; echo late")
	o.worker("a", "-j1")
	o.ends(o.submit("--convert", "./convert {}"), 3, "converters were slow", "1 of 2 ok, 1 for review")
}

func largePicture(t *testing.T, s *server) {
	o := newArchive(t, s, testbed.Claude, func(model.Request) model.Reply { return model.Structured(right(0)) })
	noise := samples.Picture(1100, 1100, "")
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	o.Write("in/noise.png", string(samples.PNG(noise)))
	o.Write("shared/.keep", "")
	o.worker("a", "-j1", "--shared-dir", "shared")
	o.ends(o.submit(), 1, "too_long", "--shared-dir")
	o.ends(o.submit("--shared-dir", "shared"), 0)
	if body := o.Model.Last().Body; len(body) < fleet.MaxInline/2 || !strings.Contains(string(body), `"type":"image"`) {
		t.Errorf("the request has %d bytes: %.2000s", len(body), body)
	}
}
