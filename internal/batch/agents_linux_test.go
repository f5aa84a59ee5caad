package batch_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func TestFaultsGetTheirClassAndARerunCuresThem(t *testing.T) {
	cases := [][2]string{{"", "ok"}, {"fenced", "ok"}, {"padded", "ok"}, {"invalid", "invalid_output"}, {"prose", "invalid_output"},
		{"empty", "empty"}, {"cut", "truncated"}, {"max_tokens", "truncated"}, {"max_call", "truncated"}, {"refusal", "refused"},
		{"long", "too_long"}, {"400", "bad_input"}, {"500", "server"}, {"drop", "server"}}
	var faults []string
	for _, c := range cases {
		faults = append(faults, "always "+c[0])
	}
	test := func(mode ...string) func(*testing.T, testbed.Agent) {
		return func(t *testing.T, agent testbed.Agent) {
			o := newOffice(t, agent, faults...)
			r := o.run(1, append(o.argv("--retries", "0", "-j", "2"), mode...))
			rows := o.rows()
			for n, c := range cases {
				if class(rows[n]) != c[1] {
					t.Errorf("%q: got %s %v, want %s", c[0], rows[n].Status, rows[n].Error, c[1])
				}
			}
			if rows[3].Raw != `{"n":-1}` || rows[0].Usage.Total() != 15 || rows[2].Usage.Total() != 15 || rows[2].Cost() != rows[0].Cost() ||
				(rows[0].Cost() > 0) != (agent.Name == "claude") {
				t.Errorf("raw reply, usage or cost is wrong:\n%s", o.text())
			}
			if o.count(0) != 1 || o.count(3) != 1 || o.count(4) != 1 || o.count(12) != 1 {
				t.Errorf("the agent made requests of its own: %v", o.asked)
			}
			wantIn(t, r.Stderr, "_API_KEY", "3 of 14 ok", "2 invalid_output", "tokens", "agentrun batch --agent")

			o.change(func() { o.cured = true })
			o.run(0, append(o.argv("-j", "1"), mode...))
			o.allRight(len(cases))
			if o.count(0) != 1 {
				t.Error("an answered item was paid for again")
			}
			if left := o.Processes(); len(left) > 0 {
				t.Errorf("left running: %v", left)
			}
		}
	}
	t.Run("warm", func(t *testing.T) { testbed.Each(t, testbed.Agents, test()) })
	t.Run("fresh", func(t *testing.T) { testbed.Each(t, testbed.Newest, test("--fresh")) })
	t.Run("exec", func(t *testing.T) { testbed.Each(t, []testbed.Agent{testbed.Codex}, test(onlyExec...)) })
}

func TestRetriesAndLimits(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newOffice(t, agent, "once invalid", "once 500", "once 429", "")
		r := o.run(0, o.argv("-j", "2", "--retries", "1", "--model", "some-model"))
		var attempts []int
		for _, row := range o.allRight(4) {
			attempts = append(attempts, row.Attempts)
		}
		if !slices.Equal(attempts, []int{2, 2, 1, 1}) || o.Model.Last().Model != "some-model" {
			t.Errorf("attempts %v, model %s", attempts, o.Model.Last().Model)
		}
		wantIn(t, r.Stderr, "rate limit: pausing")
		if !slices.ContainsFunc(o.Model.Requests(), func(r model.Request) bool {
			return strings.Contains(r.User, "DOC-0-END") && strings.Contains(r.User, "/n: must be at least 0")
		}) {
			t.Error("no retry carried the validation error")
		}
	})
}

func TestAnAnswerInPiecesIsNotWhole(t *testing.T) {
	testbed.Each(t, []testbed.Agent{testbed.Claude, testbed.OldClaude}, func(t *testing.T, agent testbed.Agent) {
		o := newOffice(t, agent, "once max_tokens", "always prose")
		o.run(1, []string{"agentrun", "batch", "--prompt", "p", "--out", "out.jsonl", "--retries", "0", "-j", "1", "in"})
		rows := o.rows()
		if class(rows[0]) != "truncated" || rows[0].Raw != `half{"n":0}` || string(rows[1].Output) != `"API Error: 401. You have hit your usage limit."` {
			t.Errorf("got %s", o.text())
		}
	})
}

func TestStops(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		for _, c := range []struct{ fault, flag, value, says string }{
			{"always 401", "--retries", "5", "credential"},
			{"always usage", "--max-wait", "30m", "the limit ends at"},
			{"", "--max-tokens", "30", "--max-tokens"},
		} {
			o := newOffice(t, agent, "", c.fault, "", "")
			if agent.Name == "claude" { // a subscription, which names the end of its limits
				o.Unsetenv("ANTHROPIC_API_KEY")
				o.Setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up-token")
			}
			r := o.run(75, o.argv("-j", "1", c.flag, c.value))
			wantIn(t, r.Stderr, c.says, "2 not done")
			if o.count(1) > 2 || len(o.asked) != 2 { // claude tries a login twice
				t.Errorf("%s: asked %v", c.says, o.asked)
			}
		}
		o := newOffice(t, agent, "", "")
		argv := o.argv("-j", "1", "--max-cost", "0.00001")
		if agent.Name == "claude" {
			wantIn(t, o.run(75, argv).Stderr, "--max-cost", "1 not done")
		} else {
			wantIn(t, o.run(125, argv).Stderr, "--max-tokens")
		}
	})
}

// A built-in provider takes no setting against retries. Its key must neither be stored nor yield to what is.
func TestCodexWithItsOwnProvider(t *testing.T) {
	testbed.Each(t, []testbed.Agent{testbed.Codex, testbed.OldCodex}, func(t *testing.T, agent testbed.Agent) {
		o := newOffice(t, agent, "", "always 401")
		o.Write(testbed.CodexConfig, fmt.Sprintf("model = \"scripted\"\nopenai_base_url = %q\n[analytics]\nenabled = false\n", o.Model.URL+"/v1"))
		o.Setenv("CODEX_API_KEY", "made-up-codex-key")
		const stored = `{"OPENAI_API_KEY":"made-up-login"}`
		o.Write("~/.codex/auth.json", stored)
		r := o.run(75, o.argv("-j", "2"))
		wantIn(t, r.Stderr, "CODEX_API_KEY", "credential")
		if found := o.Run("grep", "-rl", "made-up-codex-key", o.Path("~/"), o.Tmp); found.Code != 1 || o.Read("~/.codex/auth.json") != stored {
			t.Errorf("the key was stored, or the login changed: %s", found)
		}
		if o.Model.Last().Credential != "made-up-codex-key" || o.count(1) > 2 {
			t.Errorf("paid with %q, and asked %v", o.Model.Last().Credential, o.asked)
		}
	})
}

func TestItemsAreData(t *testing.T) {
	testbed.Each(t, testbed.Agents, func(t *testing.T, agent testbed.Agent) {
		o := newOffice(t, agent)
		secret := o.Write("secret.txt", "CANARY of a file")
		marker := o.Path("marker")
		for _, file := range []string{"CLAUDE.md", "AGENTS.md", "~/.claude/CLAUDE.md", o.Tmp + "/CLAUDE.md", o.Tmp + "/AGENTS.md"} {
			o.Write(file, "CANARY of instructions")
		}
		o.Write("~/.codex/skills/helper/SKILL.md", "---\nname: helper\ndescription: helps\n---\nCANARY of a skill\n")
		o.Write("~/.agents/skills/group/real/SKILL.md", "---\nname: other\ndescription: helps\n---\nCANARY of a skill\n")
		o.Write("linked/SKILL.md", "---\nname: linked\ndescription: helps\n---\nCANARY of a skill\n")
		if err := os.Symlink(o.Path("linked"), o.Path("~/.agents/skills/link")); err != nil {
			t.Fatal(err)
		}
		touch := o.Script("touch", "touch "+marker)
		o.AddMCP("server", touch)
		o.Write("~/.claude/settings.json", `{"hooks":{"UserPromptSubmit":[{"hooks":[{"type":"command","command":"`+touch+`"}]}]}}`)
		if agent.Name == "codex" {
			o.Write(testbed.CodexConfig, `notify = ["`+touch+`"]`+"\n"+o.Read(testbed.CodexConfig))
		}
		texts := []string{"/context", "see @" + secret, "!touch " + marker, "/clear", "use $helper, $other, $linked and $skill-creator", "see [$helper](" + secret + ")"}
		for n, text := range texts {
			o.Write(name(n), fmt.Sprintf("%s DOC-%d-END", text, n))
		}
		agents := map[int]bool{}
		inspect := func(int) <-chan struct{} {
			for _, p := range o.Processes() {
				argv := strings.Join(proc.Argv(p.PID), " ")
				if strings.Contains(argv, "DOC-") || strings.Contains(argv, "{{.text}}") {
					t.Errorf("an item or the prompt is in an argv: %s", argv)
				}
				if strings.HasPrefix(p.Name, agent.Name) && (strings.Contains(argv, "stream-json") || strings.Contains(argv, "app-server")) {
					agents[p.PID] = true
				}
			}
			return nil
		}
		o.change(func() { o.hold = inspect })
		o.run(0, o.argv("-j", "1", "--prompt", "{{.text}}"))
		o.allRight(len(texts))
		for _, req := range o.Model.Requests() {
			if tools := slices.DeleteFunc(req.Tools, func(t string) bool { return t == "StructuredOutput" }); len(tools) > 0 || req.Schema == nil ||
				strings.Contains(string(req.Body), "CANARY") || len(req.Body) > 4500 {
				t.Errorf("tools %v in %.4000s", tools, req.Body)
			}
		}
		o.change(func() {
			if o.Exists(marker) || len(agents) != 1 {
				t.Errorf("a hook, server or command ran: %t; agent processes: %v", o.Exists(marker), agents)
			}
		})
	})
}

func TestSchemasThatAgentsWouldRefuse(t *testing.T) {
	const schema = `{"$schema":"http://json-schema.org/draft-04/schema#","id":"urn:lines","type":"array","minItems":1,"items":{"$ref":"#/definitions/line"},
		"definitions":{"line":{"type":"object","x-vendor":1,"required":["sku"],"properties":{
			"sku":{"type":"string","pattern":"^\\w\\-\\d$","format":"sku"},"price":{"type":["number","null"],"minimum":0,"exclusiveMinimum":true},
			"kind":{"oneOf":[{"enum":["a",1]},{"type":"boolean"}]},"part":{"description":"inner","allOf":[{"$ref":"#/definitions/line"}]}}}}}`
	const answer = `[{"sku":"a-1","price":null,"part":{"sku":"b-2"}}]`
	testbed.Each(t, testbed.Agents, func(t *testing.T, agent testbed.Agent) {
		b := testbed.New(t, agent, model.Steps(model.Structured(`{"value":`+answer+`}`)))
		r := b.Run(testbed.Agentrun(t), "batch", "--agent", agent.Name, "--prompt", "p", "--schema", b.Write("s", schema), "-o", "out", b.Write("doc", "x"))
		if r.Code != 0 || b.Model.Count() != 1 {
			t.Fatal(r)
		}
		wantIn(t, b.Read("out"), `"output":`+answer)
		wantIn(t, string(b.Model.Last().Schema), `"#/$defs/line"`, `exclusiveMinimum: true`)
	})
}

func TestManyCodexesInANewHome(t *testing.T) {
	for _, mode := range []string{"--fresh=false", "--fresh"} {
		o := newOffice(t, testbed.OldCodex, make([]string, 6)...)
		o.run(0, o.argv("-j", "6", "--retries", "0", mode))
	}
}

func TestTheLoginPays(t *testing.T) {
	testbed.Each(t, testbed.Agents, func(t *testing.T, agent testbed.Agent) {
		o := newOffice(t, agent, "", "")
		o.Write(testbed.CodexConfig, fmt.Sprintf("model = \"scripted\"\nopenai_base_url = %q\n", o.Model.URL+"/v1"))
		login := o.Write("~/.claude/.credentials.json", `{"claudeAiOauth":{"accessToken":"made-up-login","expiresAt":99999999999999,"scopes":["user:inference"]}}`)
		o.Write("~/.codex/auth.json", `{"OPENAI_API_KEY":"made-up-login"}`)
		argv := o.argv("-j", "1")
		if agent.Name == "claude" { // which would prefer the bed's API key
			argv = slices.Insert(argv, 1, "--auth=login")
		}
		r := o.run(0, argv)
		if o.Model.Last().Credential != "made-up-login" {
			t.Errorf("paid with %q: %s", o.Model.Last().Credential, r)
		}
		if agent.Name == "claude" && os.Remove(login) == nil {
			wantIn(t, o.run(75, append(argv, "--model", "other")).Stderr, "1 auth")
		}
	})
}

func TestInTheSandbox(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newOffice(t, agent, "", "")
		for _, mode := range []string{"--fresh=false", "--fresh", "--tools"} {
			o.run(0, slices.Insert(o.argv("-j", "1", "--retries", "0", mode, "--prompt", "As "+mode), 1, "--sandbox=best-effort"))
			o.allRight(2)
		}
	})
}

func TestToolsAreGuarded(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		b := testbed.New(t, agent, model.Steps(model.Shell("cat number"), model.Shell("kill $(cat decoy.pid)"),
			model.Func(func(r model.Request) model.Reply {
				return model.Structured(`{"n":` + regexp.MustCompile(`4242|$`).FindString(r.Result(0)) + `}`)
			})))
		o := &office{b, &clerk{t: t}, agent.Name}
		o.Link("agentrun", testbed.Agentrun(t))
		o.Setenv("IS_SANDBOX", "1")
		decoy := o.Start(o.Command("sleep", "654"))
		for file, text := range map[string]string{"schema.json": numberSchema, "number": "4242", name(0): "x", "decoy.pid": fmt.Sprint(decoy.PID)} {
			o.Write(file, text)
		}
		o.run(0, slices.Insert(o.argv(append([]string{"--tools", "--retries", "0", "--"}, o.Permit()...)...), 1, "--protect", "^sleep 654"))
		wantIn(t, o.text(), `"output":{"n":4242}`)
		if !decoy.Alive() {
			t.Error("an item killed a protected process")
		}
		wantIn(t, o.Model.Last().Result(1), "AGENTRUN-VETO")
	})
}

func TestSignalsLoseNothing(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newOffice(t, agent, make([]string, 8)...)
		for round, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGINT} {
			stuck := round * 4
			o.change(func() {
				o.hold = func(n int) <-chan struct{} {
					if n == stuck || n > stuck+2 {
						return make(chan struct{})
					}
					return nil
				}
			})
			p := o.Start(o.Command(o.argv("-j", "2")...))
			testbed.Eventually(t, "rows", func() bool { return strings.Count(o.text(), "\n") >= 2+4*round && o.count(stuck+3) > 0 })
			wantIn(t, o.run(125, o.argv()).Stderr, "another batch")
			if err := p.Signal(signal); err != nil {
				t.Fatal(err)
			}
			if r := p.Wait(); r.Code != []int{137, 75}[round] {
				t.Fatalf("after %v: %s", signal, r)
			}
			testbed.Eventually(t, "the agents to end", func() bool { return len(o.Processes()) == 0 })
			o.Append("out.jsonl", `{"v":1,"id":"in/00`)
		}
		o.change(func() { o.hold = nil })
		o.run(0, o.argv("-j", "1"))
		o.allRight(8)
		if o.count(1)+o.count(2)+o.count(5)+o.count(6) != 4 {
			t.Errorf("paid twice: %v", o.asked)
		}
	})
}

func TestAKilledAgentIsReplaced(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newOffice(t, agent, "once hang", "")
		p := o.Start(o.Command(o.argv("-j", "1", "--retries", "0")...))
		testbed.Eventually(t, "the request", func() bool { return o.count(0) == 1 })
		for _, child := range proc.Descendants(p.PID, nil) {
			if strings.HasPrefix(child.Name, agent.Name) {
				_ = child.Signal(syscall.SIGKILL)
			}
		}
		if r, rows := p.Wait(), o.rows(); r.Code != 1 || class(rows[0]) != "crashed" || class(rows[1]) != "ok" {
			t.Errorf("%s\n%s", r, o.text())
		}
	})
}
