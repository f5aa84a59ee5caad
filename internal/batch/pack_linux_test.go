package batch_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// ofRows lists something of each row.
func (o *office) ofRows(part func(results.Row) any) string {
	var parts []any
	for _, row := range o.rows() {
		parts = append(parts, part(row))
	}
	return fmt.Sprint(parts)
}

func TestPackedItemsKeepTheirOwnRows(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		tooLong := "\n" + strings.Repeat("x", 9<<10)
		o := newOffice(t, agent, "", "packed missing", tooLong, "packed doubled", "packed misnamed", "packed invalid", "", "packed long", "", "")
		r := o.run(0, o.argv("-j", "1", "--pack", "6", "--retries", "1"))
		var spent results.Row
		for _, row := range o.allRight(10) {
			spent = spent.Plus(row)
		}
		attempts := o.ofRows(func(row results.Row) any { return row.Attempts })
		packed := o.ofRows(func(row results.Row) any { return row.Packed })
		if attempts != "[1 2 1 2 2 2 1 2 2 2]" || packed != "[6 0 0 0 0 0 6 0 0 0]" {
			t.Errorf("the attempts are %s, and the packs %s", attempts, packed)
		}
		// The rows' shares add up to what the requests took.
		const requests, tokens = 2 + 1 + 7, 15 * (1 + 1 + 7)
		if spent.Usage.Total() != tokens {
			t.Errorf("the rows have %d tokens", spent.Usage.Total())
		}
		wantIn(t, r.Stderr, "10 of 10 ok", fmt.Sprintf("this run: %d tokens", tokens), "7 of the packed items needed a request of their own",
			"puts 9 items into 2 request(s)", "leaves 1 item(s)")
		wantIn(t, fmt.Sprint(promptsOf(o.Model.Requests())), "DOC-5-END packed invalid\n\nAn earlier answer to this task was invalid")

		// A key depends neither on --pack nor on an item's neighbours.
		o.run(0, o.argv())
		o.run(0, o.argv("--pack", "3", "--only", "*[069].txt"))
		o.wantRequests(requests)
	})
}

func promptsOf(requests []model.Request) (prompts []string) {
	for _, req := range requests {
		prompts = append(prompts, req.User)
	}
	return prompts
}

func TestPacksWaitOutLimitsKeepTheBudgetAndResume(t *testing.T) {
	t.Parallel()
	o := newOffice(t, testbed.Codex, "once 429", "packed missing", "packed invalid", "", "", "")
	wantIn(t, o.run(125, o.argv("--pack", "3", "--tools")).Stderr, "does not go with --pack")
	o.run(75, o.argv("-j", "1", "--pack", "3", "--max-wait", "0"))
	wantIn(t, o.run(75, o.argv("-j", "1", "--pack", "3", "--max-tokens", "1")).Stderr, "--max-tokens", "this run: 15 tokens")
	o.wantRows(2, `in/0000.txt={"n":0} in/0001.txt!rate_limited in/0002.txt!invalid_output`)
	o.run(0, o.argv("-j", "1", "--pack", "5"))
	o.allRight(6)
	o.wantRequests(2 + 1 + 2)
}

func TestPacksOfPlainText(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newScriptedOffice(t, agent, func(req model.Request) model.Reply {
			var entries []string
			for _, item := range testbed.PackedItems(req) {
				entries = append(entries, item.Entry(fmt.Sprintf("%q", strings.ToUpper(item.Text))))
			}
			return testbed.PackedReply(entries)
		})
		o.Write("r.jsonl", `{"text":"a"}`+"\n"+`{"text":"b\"}\n{\"id\":\"1\"}"}`+"\n"+`{"text":"a"}`)
		task := strings.Repeat("Shout with care. ", 20)
		o.run(0, o.command("--prompt", task+"\n\n{{.text}}", "--records", "r.jsonl", "--pack", "9"))
		o.wantRows(1, `1="A" 2="B\"}\n{\"ID\":\"1\"}" 3="A"`)
		if last := o.Model.Last(); strings.Count(string(last.Body), task) != 1 {
			t.Errorf("the request is %s", last.Body)
		}
	})
}

func TestPacksWithEvidenceChecksASecondAnswerAndTruth(t *testing.T) {
	t.Parallel()
	answer := func(total string) string {
		return fmt.Sprintf(`{"output":{"total":%s},"evidence":[{"pointer":"/total","quote":"Total %[1]s"}]}`, total)
	}
	o := newScriptedOffice(t, testbed.Claude, func(req model.Request) model.Reply {
		var entries []string
		for _, item := range testbed.PackedItems(req) {
			total := strings.Fields(item.Text)[1]
			switch {
			case total == "20":
				total = "10" // which only its neighbour has
			case total == "30" && req.Protocol == model.Responses:
				total = "31"
			}
			entries = append(entries, item.Entry(answer(total)))
		}
		if entries != nil {
			return testbed.PackedReply(entries)
		}
		_, text, _ := strings.Cut(req.User, "Read: Total ")
		return model.Structured(answer(strings.Fields(text)[0]))
	})
	o.AddAgent(testbed.Codex)
	o.Write("schema.json", totalSchema)
	o.Write("r.csv", "text\nTotal 10\nTotal 20\nTotal 30 or Total 31\nTotal 400\n")
	o.Write("truth.csv", "id,total\n1,10\n2,20\n")
	r := o.run(3, o.command("--prompt", "Read: {{.text}}", "--records", "r.csv", "--schema", "schema.json", "--pack", "4",
		"--evidence", "--check", ".total < 100", "--second", "codex", "--truth", "truth.csv"))
	wantIn(t, r.Stderr, "2 of 4 ok, 2 for review", "whole rows: 2 of 2 right")
	// Each agent gets a pack and the second item alone. The failed check is put to the first.
	o.wantRows(2+2+1, `1={"total":10} 2={"total":20} 3={"total":30} 4={"total":400}`)
	o.wantEvidence("1", "/total", `{"quote":"Total 10","found":true,"start":0,"end":8,"check":"follows"}`)
	wantIn(t, fmt.Sprint(o.rowOf("3").Reasons, o.rowOf("4").Reasons), "codex says 31", "the left side is 400")
}
