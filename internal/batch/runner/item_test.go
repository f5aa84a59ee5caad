package runner

import (
	"fmt"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/agentrun/agentrun/internal/batch/chunk"
	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/evidence"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/results"
)

func TestWhichFailuresAreTriedAgain(t *testing.T) {
	const never, atOnce, later = "never", "at once", "later"
	for class, want := range map[driver.Class]string{
		driver.InvalidOutput: atOnce, driver.Unsupported: atOnce,
		driver.Empty: later, driver.Truncated: later, driver.Timeout: later, driver.Server: later, driver.Crashed: later,
		driver.Refused: never, driver.TooLong: never, driver.BadInput: never, driver.Auth: never, driver.ModelNotFound: never,
	} {
		p := Pool{job: job.Job{Retries: 1}}
		reply := driver.Reply{Failure: &driver.Failure{Class: class}}
		first := p.judge(t.Context(), job.Task{}, reply, time.Now())
		got := never
		if first.Retry && first.Delay > 0 {
			got = later
		} else if first.Retry {
			got = atOnce
		}
		second := p.judge(t.Context(), job.Task{Tally: first.Tally}, reply, time.Now())
		if got != want || !second.Final() {
			t.Errorf("%s: tried again %s, want %s; and then %+v", class, got, want, second)
		}
	}
}

func TestARateLimitUsesUpNoAttempt(t *testing.T) {
	now := time.Now()
	for want, failure := range map[time.Duration]driver.Failure{
		0:                       {Until: now.Add(-time.Hour)},
		time.Second:             {Wait: time.Millisecond},
		time.Minute:             {Wait: time.Minute},
		time.Hour + time.Second: {Until: now.Add(time.Hour), Wait: time.Minute},
	} {
		failure.Class = driver.RateLimited
		o := new(Pool).judge(t.Context(), job.Task{}, driver.Reply{Failure: &failure}, now)
		if o.Tally.Attempts != 0 || o.Limit.Wait != want {
			t.Errorf("want a wait of %s, got %+v after %d attempts", want, o.Limit, o.Tally.Attempts)
		}
	}
}

func TestAnInvalidAnswerIsPutBackAndBothArePaidFor(t *testing.T) {
	j := job.Job{Retries: 1, Schema: []byte(`{"type":"object","properties":{"n":{"maximum":1}}}`)}
	inBubble(t, j, driver.Plan{Warm: true, Model: "asked-for"}, func(t *testing.T, a *fakeAgent) {
		a.priced = true
		a.answer = func(_ *fakeProcess, prompt string) (driver.Reply, error) {
			reply := driver.Reply{Text: `{"n":7}`, Cost: 0.25, Usage: driver.Usage{Output: 10}}
			if strings.Contains(prompt, "was invalid.\nThe answer: "+reply.Text) {
				reply.Text = `{"n":1}`
				reply.Model = "answering"
			}
			return reply, nil
		}
		first := a.try("count")
		expectRow(t, first, driver.InvalidOutput, "/n")
		if first.Row.Raw != `{"n":7}` || first.Row.Model != "asked-for" {
			t.Errorf("got %+v", first.Row)
		}
		second, err := a.Try(t.Context(), job.Task{Prompt: "count", Tally: first.Tally})
		if err != nil {
			t.Fatal(err)
		}
		expectRow(t, second, "", `{"n":1}`)
		row := second.Row
		if got := fmt.Sprintln(row.Attempts, row.Cost(), row.Usage.Total(), row.Model); got != "2 0.5 20 answering\n" {
			t.Errorf("attempts, cost, tokens and model: %s", got)
		}
	})
}

func TestAQuoteMustBeInOneOfTheSources(t *testing.T) {
	inBubble(t, job.Job{Evidence: true, Schema: []byte(`{"type":"object","properties":{"total":{"type":"number"}}}`)}, warm, func(t *testing.T, a *fakeAgent) {
		const reply = `{"output":{"total":12},"evidence":[{"pointer":"/total","quote":"Total: 12"}]}`
		cover := evidence.Source{Text: "A letter"}
		for class, sources := range map[driver.Class][]evidence.Source{
			"":                 {cover, {Text: "Invoice. Total: 12"}},
			driver.Unsupported: {cover, {Text: "Invoice. Total: 99"}},
		} {
			o, err := a.Try(t.Context(), job.Task{Prompt: reply, Material: job.Material{Sources: sources}})
			if err != nil {
				t.Fatal(err)
			}
			expectRow(t, o, class, "total")
		}
	})
}

func TestABlankAnswerIsNoneAndAFaultyItemIsNotSent(t *testing.T) {
	inBubble(t, job.Job{}, warm, func(t *testing.T, a *fakeAgent) {
		expectRow(t, a.try("\n"), driver.Empty, "without an answer")
		o, _ := a.Try(t.Context(), job.Task{Prompt: "a", Fault: &results.Error{Class: driver.BadInput, Message: "unreadable"}})
		expectRow(t, o, driver.BadInput, "unreadable")
		a.expectAsked("1:\n")
	})
}

func TestWhatIsTooLongSaysHowToChunkIt(t *testing.T) {
	reply := driver.Reply{Failure: &driver.Failure{Class: driver.TooLong, Message: strings.Repeat("é", 5000)}}
	for hint, material := range map[string]job.Material{
		"split the item with --chunk": {}, "a smaller --chunk": {Partial: true}, "a larger --chunk": {Partial: true, Settles: []chunk.Part{{}}},
	} {
		o := new(Pool).judge(t.Context(), job.Task{Material: material}, reply, time.Now())
		expectRow(t, o, driver.TooLong, hint)
		if message := o.Row.Error.Message; len(message) > 2200 || !utf8.ValidString(message) {
			t.Errorf("a message of %d bytes", len(message))
		}
	}
}

func TestARepeatedKeyIsInvalidOutput(t *testing.T) {
	const twice = `{"total":"many","total":5}`
	for reply, withEvidence := range map[string]bool{
		twice: false, "```json\n" + twice + "\n```": false, `{"output":` + twice + `,"evidence":[]}`: true,
	} {
		j := job.Job{Evidence: withEvidence, Schema: []byte(`{"type":"object","properties":{"total":{"type":"number"}}}`)}
		inBubble(t, j, warm, func(t *testing.T, a *fakeAgent) {
			expectRow(t, a.try(reply), driver.InvalidOutput, "/total: this key is in its object twice")
		})
	}
}
