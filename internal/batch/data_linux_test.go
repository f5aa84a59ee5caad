package batch_test

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// newScriptedOffice is an office without its clerk.
func newScriptedOffice(t *testing.T, agent testbed.Agent, script func(model.Request) model.Reply) *office {
	o := &office{testbed.New(t, agent, script), &clerk{t: t}, agent.Name}
	o.Link("agentrun", testbed.Agentrun(t))
	return o
}

// obey answers with what follows "SAY:" in the document, or "THEN:" on a retry.
func obey(req model.Request) model.Reply {
	word := "SAY"
	if strings.Contains(req.User, "earlier answer") {
		word = "THEN"
	}
	return model.Structured(regexp.MustCompile(word + `:(.*)`).FindStringSubmatch(req.User)[1])
}

func TestNumbersKeepTheirDigitsAndRetriesNameEveryFault(t *testing.T) {
	const schema = `{"name":"invoice","strict":true,"schema":{"type":"object","required":["ref","total","mail","lines"],"properties":{
		"ref":{"type":"integer","maximum":340434161094042557},
		"total":{"anyOf":[{"type":"number"},{"type":"string","pattern":"^(?!^[-+.]*$)[+-]?0*\\d*\\.?\\d*$"}]},
		"mail":{"type":"string","format":"email","pattern":"^(?!\\.)(?!.*\\.\\.)[\\w.]+@[a-z.]+$"},
		"lines":{"type":"array","items":{"type":"object","required":["qty"],"properties":{"qty":{"type":"number","exclusiveMinimum":0}}}}}}}`
	const wrong = `{"ref":340434161094042558,"total":"+.","mail":"a..b@c.de","lines":[{"qty":1},{"qty":0}]}`
	const right = `{"ref":340434161094042557,"total":-12.50,"mail":"a.b@c.de","lines":[{"qty":0.10000000000000000001},{"qty":1E2}]}`
	testbed.Each(t, testbed.Agents, func(t *testing.T, agent testbed.Agent) {
		o := newScriptedOffice(t, agent, obey)
		o.Write("doc", "SAY:"+wrong+"\nTHEN:"+right)
		o.run(0, o.command("--prompt", "p", "--schema", o.Write("s", schema), "--csv", "t.csv", "--xlsx", "t.xlsx", "--explode", "lines", "doc"))
		o.wantRows(2, "doc="+right)
		wantIn(t, o.Model.Last().User, "/ref: must be at most 340434161094042557", "/total: must match", "/mail: must match", "/lines/1/qty: must be above 0")
		wantIn(t, o.Read("t.csv"), ",mail,lines.qty,", "doc,ok,340434161094042557,-12.50,a.b@c.de,0.10000000000000000001,", ",1E2,")
		if _, err := results.OpenXLSX(o.Path("t.xlsx")); !o.Exists("t.xlsx") || err != nil {
			t.Error("no workbook was written")
		}
	})
}

func TestARepeatedKeyIsInvalidOutput(t *testing.T) {
	const schema = `{"type":"object","required":["total"],"properties":{"total":{"type":"number"}}}`
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newScriptedOffice(t, agent, obey)
		o.Write("doc", `SAY:{"total":"many","tot\u0061l":5}`+"\n"+`THEN:{"total":5}`)
		o.Write("s", schema)
		o.run(1, o.command("--prompt", "p", "--schema", "s", "--retries", "0", "doc"))
		o.wantRows(1, "doc!invalid_output")
		o.run(0, o.command("--prompt", "p", "--schema", "s", "doc"))
		o.wantRows(3, `doc={"total":5}`)
		wantIn(t, o.Model.Last().User, "/total: this key is in its object twice")
	})
}

func TestSchemasThatTheServiceWouldRejectGoInThePrompt(t *testing.T) {
	deep := `{"type":"integer"}`
	deepAnswer := "1"
	for range 11 {
		deep = `{"type":"object","required":["a"],"properties":{"a":` + deep + `}}`
		deepAnswer = `{"a":` + deepAnswer + `}`
	}
	var values []string
	for n := range 1001 {
		values = append(values, fmt.Sprintf(`"a rather long value %d"`, n))
	}
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newScriptedOffice(t, agent, obey)
		for n, c := range []struct{ schema, answer, rejects string }{
			{`{"type":"object","required":["Invoice No"],"properties":{"Invoice No":{"type":"integer"}}}`, `{"Invoice No":340434161094042557}`, "claude"},
			{deep, deepAnswer, "codex"},
			{`{"type":"object","required":["v"],"properties":{"v":{"enum":["5\" disk","other"]}}}`, `{"v":"other"}`, "codex"},
			{`{"type":"object","required":["v"],"properties":{"v":{"enum":[` + strings.Join(values, ",") + `]}}}`, `{"v":` + values[7] + `}`, "codex"},
		} {
			o.Write("doc", "SAY:"+c.answer)
			o.run(0, o.command("--prompt", "p", "--schema", o.Write("s", c.schema), "doc"))
			o.wantRows(n+1, "doc="+c.answer)
			if req := o.Model.Last(); strings.Contains(req.User, c.schema) != (agent.Name == c.rejects) {
				t.Errorf("%.60s went as %.200s", c.schema, req.Schema)
			}
		}
	})
}

func TestRecordsReachTheModelAsTheyWereMeant(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newScriptedOffice(t, agent, func(req model.Request) model.Reply { return model.Text(strings.TrimPrefix(req.Prompt, "Task:\n")) })
		const polish = "id;text\r\n1;\xa3\xf3d\x9f\r\n2;\r\n"
		for _, c := range []struct {
			file, text, flags string
			code              int
			rows, says        string
		}{
			{"pl.csv", polish, "--encoding=windows-1250", 1, `1="Łódź" 2!bad_input`, "empty in every field"},
			{"pl.csv", polish, "--limit=1", 125, "", "pl.csv: not UTF-8; name its encoding with --encoding"},
			{"list.csv", "Ada\nBob\n", "--no-header", 0, `1="Ada" 2="Bob"`, ""},
			{"twin.csv", "text\nText\n", "", 0, `1="Text"`, ""},
			{"columns.csv", "text,c,c\na,b,c\n", "", 0, `1="a"`, "c_2"},
			{"api.json", `{"data":[{"text":"a","x":NaN},{"text":"b"}],"count":2}`, "", 0, `1="a" 2="b"`, `the 2 in "data"`},
			{"ids.csv", "id,text\nx,a\n", "--prompt={{.id}}", 0, `1="x"`, "never gets the document"},
		} {
			o.Write("out.jsonl", "")
			o.Write(c.file, c.text)
			r := o.run(c.code, o.command(append([]string{"--prompt", "{{.text}}", "--records", c.file}, strings.Fields(c.flags)...)...))
			beforeSpending, _, _ := strings.Cut(r.Stderr, "items to do")
			wantIn(t, beforeSpending, c.says)
			if got := o.listing(); got != c.rows {
				t.Errorf("%s %s: got %s", c.file, c.flags, got)
			}
		}

		const hostile = "a\x1b]0;title\x07\u009b2J\u202eb"
		o.Write("doc", strings.Repeat("filler\n", 100)+hostile)
		argv := []string{"agentrun", "batch", "--agent", agent.Name, "--prompt", "{{.text}}", "--csv", "t.csv", "doc"}
		preview := o.run(0, append(argv, "--dry-run")).Stdout
		rows := o.run(0, argv).Stdout
		for _, shown := range []string{preview, rows, o.Read("t.csv")} {
			if strings.ContainsAny(shown, "\x1b\x07\u009b\u202e") || !strings.Contains(shown, `\u009b2J`) {
				t.Errorf("shown as %q", shown)
			}
		}
		if strings.Count(preview, "\n") > 24 {
			t.Errorf("the dry run printed\n%s", preview)
		}
	})
}

func TestFaultsOfTheJobStopIt(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		for _, c := range []struct {
			reply model.Reply
			says  string
			rows  int
		}{
			{model.APIError(400, "invalid_request_error", "tools.0: no good"), "in a row in the same way", queue.MaxRejections},
			{model.APIError(404, "not_found_error", "model: no-such"), "model_not_found", 1},
		} {
			o := newScriptedOffice(t, agent, model.Steps(c.reply))
			for n := range queue.MaxRejections + 2 {
				o.Write(name(n), fmt.Sprint(n))
			}
			wantIn(t, o.run(75, o.command("--prompt", "p", "in")).Stderr, c.says)
			if len(o.rows()) != c.rows {
				t.Errorf("%s: %s", c.says, o.text())
			}
		}
	})
}

func TestAnExpiredTokenGetsANewProcess(t *testing.T) {
	var o *office
	o = newScriptedOffice(t, testbed.OldClaude, func(model.Request) model.Reply {
		if o.Model.Count() == 1 {
			return model.APIError(401, "authentication_error", "OAuth token has expired.")
		}
		return model.Text("fine")
	})
	o.Unsetenv("ANTHROPIC_API_KEY")
	o.Setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up-token")
	o.run(0, o.command("--prompt", "p", o.Write("doc", "x")))
}
