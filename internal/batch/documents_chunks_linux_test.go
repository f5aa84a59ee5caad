package batch_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/samples"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestChunksAreResumedJoinedAndSettled(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		var cured atomic.Bool
		o := newArchive(t, agent, func(s sent) model.Reply {
			if strings.HasPrefix(s.text, "[Part 2 of") && !cured.Load() {
				return model.APIError(500, "api_error", "oops")
			}
			return testbed.AnswerStatement(s.Request)
		})
		o.Write("schema.json", testbed.StatementSchema)
		o.file("long.txt", []byte(testbed.Statement))
		argv := o.overFolder("--schema", "schema.json", "--evidence", "--chunk", testbed.StatementChunk, "--retries", "0")

		wantIn(t, o.run(1, argv).Stderr, "0 of 1 ok, 1 failed", "out.jsonl.chunks")
		chunks := o.Model.Count()
		o.wantFailure("long.txt", driver.Server, fmt.Sprintf("chunk 2 of %d", chunks))
		if read := strings.Count(fmt.Sprint(textsOf(o.sentFor("long.txt"))), "Entry "); read <= strings.Count(testbed.Statement, "Entry ") {
			t.Errorf("the %d chunks had %d entries, so they do not overlap", chunks, read)
		}

		// Only the failed chunk is asked again, and one more request settles the two balances.
		cured.Store(true)
		wantIn(t, o.run(0, argv).Stderr, "1 of 1 ok", "this run: 30 tokens")
		o.wantRows(chunks+2, "in/long.txt="+testbed.StatementAnswer)
		wantIn(t, o.Model.Last().User, "Part 1: ", "says 10", "says 20")
		start := strings.Index(testbed.Statement, "Balance 20")
		o.wantEvidence("long.txt", "/balance", fmt.Sprintf(`{"quote":"Balance 20","found":true,"start":%d,"end":%d,"check":"follows"}`, start, start+len("Balance 20")))
		if o.Exists("out.jsonl.chunks") {
			t.Error("the answers for the chunks of a finished item are kept")
		}
		o.run(0, argv)
		o.wantRows(chunks+2, "in/long.txt="+testbed.StatementAnswer)
	})
}

func TestLongAndShortItemsTogetherWithoutASchema(t *testing.T) {
	t.Parallel()
	o := newArchive(t, testbed.Claude, func(s sent) model.Reply {
		if strings.Contains(s.text, "They disagree") {
			return model.Text("combined")
		}
		return model.Text(strings.Fields(s.text)[1])
	})
	var want []string
	for n, text := range []string{testbed.Statement, "a short", testbed.Statement + " more", testbed.Statement} {
		o.Append("r.jsonl", fmt.Sprintf(`{"text":%q}`+"\n", text))
		want = append(want, fmt.Sprintf(`%d="combined"`, n+1))
	}
	want[1] = `2="short"`
	r := o.run(0, []string{"agentrun", "batch", "--prompt", "ITEM<any>\n{{.text}}", "--records", "r.jsonl", "--chunk", testbed.StatementChunk, "-j", "3"})
	o.Write("out.jsonl", r.Stdout)
	// The first and the last item are the same, and asked once. A long one takes three chunks and a request to settle them.
	o.wantRows(1+2*(3+1), strings.Join(want, " "))
	wantIn(t, r.Stderr, "4 of 4 ok")
}

func textsOf(requests []sent) (texts []string) {
	for _, s := range requests {
		texts = append(texts, s.text)
	}
	return texts
}

func TestAPDFIsCutAtItsPages(t *testing.T) {
	pages := []string{"Page A says one", "Page B says two", "Page C says six"}
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newArchive(t, agent, func(s sent) model.Reply {
			if strings.HasPrefix(s.text, "[Part 1 of 2]") {
				return model.Structured(`{"output":{"says":["one","two"]},"evidence":[{"pointer":"/says/0","quote":"says one"},{"pointer":"/says/1","quote":"says two"}]}`)
			}
			return model.Structured(`{"output":{"says":["two","six"]},"evidence":[{"pointer":"/says/0","quote":"says two"},{"pointer":"/says/1","quote":"says six"}]}`)
		})
		o.Write("schema.json", `{"type":"object","required":["says"],"properties":{"says":{"type":"array","minItems":3,"items":{"type":"string"}}}}`)
		o.file("long.pdf", samples.PDF(pages...))
		o.run(0, o.overFolder("--schema", "schema.json", "--evidence", "--chunk", "35"))
		o.wantRows(2, `in/long.pdf={"says":["one","two","six"]}`)
		o.wantEvidence("long.pdf", "/says/2", `{"quote":"says six","found":true,"page":3,"start":41,"end":49,"check":"follows"}`)

		second := o.sentFor("long.pdf")[1]
		if agent.Name == "claude" {
			wantIn(t, second.shapes()+second.text, "pdf[Part 2 of 2]\n[Pages 2 to 3: ")
		} else {
			wantIn(t, second.text, "[Part 2 of 2]\n[Page 2: ", pages[1]+"\n\n[Page 3: ", pages[2])
		}
	})
}

func TestAJoinedAnswerMustFitTheSchema(t *testing.T) {
	t.Parallel()
	o := newArchive(t, testbed.Claude, func(sent) model.Reply { return model.Structured(`{"total":null}`) })
	o.Write("schema.json", totalSchema)
	o.file("long.txt", []byte("No chunk has a total.\n\nNor has this one."))
	o.run(1, o.overFolder("--schema", "schema.json", "--chunk", "25"))
	o.wantFailure("long.txt", driver.InvalidOutput, "the joined answer")
}

func TestAFailedCheckOfAJoinedAnswerIsPutToEachChunkOnce(t *testing.T) {
	t.Parallel()
	o := newArchive(t, testbed.Codex, func(s sent) model.Reply {
		isAgain := strings.Contains(s.text, "the left side is 1, and the right is 3")
		switch {
		case strings.HasPrefix(s.text, "[Part 1 of 2]"):
			return model.Structured(`{"total":3,"lines":[1]}`)
		case isAgain && s.item == "misread":
			return model.Structured(`{"lines":[2]}`)
		case isAgain && s.item == "refused":
			return model.APIError(400, "invalid_request_error", "no good")
		}
		return model.Structured(`{"lines":[]}`)
	})
	o.Write("schema.json", `{"type":"object","properties":{"total":{"type":"number"},"lines":{"type":"array","items":{"type":"number"}}}}`)
	for _, name := range []string{"misread", "odd", "refused"} {
		o.file(name, []byte("Total 3, of which 1\n\nand then another 2"))
	}
	argv := o.overFolder("--schema", "schema.json", "--chunk", "25", "--check", "(.lines | add) == .total")
	o.run(3, argv)
	o.run(3, argv)
	o.wantRow("misread", "ok", `{"total":3,"lines":[1,2]}`)
	o.wantRow("odd", "review", `{"total":3,"lines":[1]}`)
	o.wantRow("refused", "review", `{"total":3,"lines":[1]}`)
	o.wantRequests(3 * (2 + 2))
}

func TestTooLongNamesTheFlag(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newArchive(t, agent, func(s sent) model.Reply { return fault("long", 0, s.Request) })
		o.file("over-the-context.txt", []byte("words"))
		o.file("over-the-limit.txt", []byte(strings.Repeat("many words\n", 400_000)))
		o.run(1, o.overFolder())
		o.wantFailure("over-the-context.txt", driver.TooLong, "--chunk")
		o.wantFailure("over-the-limit.txt", driver.TooLong, "--chunk")
	})
}
