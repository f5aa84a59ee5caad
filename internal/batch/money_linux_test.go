package batch_test

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/verify/model"
)

func (o *office) subscribe() {
	if o.agent == "claude" {
		o.Unsetenv("ANTHROPIC_API_KEY")
		o.Setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up-token")
	}
}

func TestPaidUsageIsALimitUnlessItIsAllowed(t *testing.T) {
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		o := newOffice(t, agent, "always overage", "always overage", "always overage")
		o.subscribe()
		wantIn(t, o.run(75, o.argv("-j", "1", "--max-wait", "30m")).Stderr, "--allow-overage", "the limit ends at", "1 of 3 ok")
		if o.Model.Count() != 1 {
			t.Errorf("%d requests were paid for", o.Model.Count())
		}
		o.run(0, o.argv("-j", "1", "--max-wait", "30m", "--allow-overage"))
		o.wantRows(3, `in/0000.txt={"n":0} in/0001.txt={"n":1} in/0002.txt={"n":2}`)
	})
}

func TestRefusalsThatNoWaitEndsAreNoRateLimits(t *testing.T) {
	const spendLimit = `{"type":"error","error":{"type":"rate_limit_error","message":"You have reached your API usage limits: your organization has crossed its threshold.",` +
		`"details":{"error_code":"enforced_spend_limit_reached"}}}`
	const tooLarge = "Request too large for m on tokens per min (TPM): Limit 30000, Requested 50000."
	const failedStream = "event: response.failed\ndata: " +
		`{"type":"response.failed","response":{"id":"r","error":{"code":"rate_limit_exceeded","message":"` + tooLarge + `"}}}` + "\n\n"
	cases := []struct {
		agent string
		reply model.Reply
		want  driver.Class
	}{
		{"claude", model.Reply{Status: 429, Body: spendLimit}, driver.Auth},
		{"claude", model.APIError(429, "rate_limit_error", "Usage credits are required for long context requests."), driver.TooLong},
		{"", model.APIError(400, "invalid_request_error", "You have reached your specified API usage limits."), driver.Auth},
		{"", model.APIError(400, "invalid_request_error", "This organization has been disabled."), driver.Auth},
		{"claude", model.APIError(429, "rate_limit_error", tooLarge), driver.TooLong},
		{"codex", model.Reply{Status: 200, Body: failedStream, Header: http.Header{"Content-Type": {"text/event-stream"}}}, driver.TooLong},
		{"", model.APIError(403, "permission_error", "Your API key does not have permission to use the specified resource."), driver.Auth},
		{"", model.Reply{Status: 403, Body: "<html><body>Forbidden</body></html>", Header: http.Header{"Content-Type": {"text/html"}}}, driver.Server},
		{"codex", model.Reply{Status: 400, Body: `{"detail":"The 'm' model is not supported when using Codex with a ChatGPT account."}`}, driver.ModelNotFound},
	}
	testbed.Each(t, testbed.Newest, func(t *testing.T, agent testbed.Agent) {
		var current atomic.Int32
		o := newScriptedOffice(t, agent, func(model.Request) model.Reply { return cases[current.Load()].reply })
		o.Write("doc", "x")
		for i, c := range cases {
			if c.agent != "" && c.agent != agent.Name {
				continue
			}
			current.Store(int32(i))
			o.Run(o.command("--prompt", "p", "--retries", "0", "--max-wait", "0", "doc")...)
			o.wantFailure("doc", c.want, "")
		}
	})
}

func TestTheEndOfALimitIsReadFromAProcessOfItsOwn(t *testing.T) {
	t.Parallel()
	o := newOffice(t, testbed.Codex, "always usage")
	wantIn(t, o.run(75, append(o.argv("--max-wait", "30m"), onlyExec...)).Stderr, "the limit ends at")
}

func TestAProfileIsNamedOrWithheld(t *testing.T) {
	t.Parallel()
	o := newOffice(t, testbed.Claude, "")
	o.Unsetenv("ANTHROPIC_API_KEY")
	o.Setenv("ANTHROPIC_PROFILE", "work")
	o.Write("~/.claude/.credentials.json", `{"claudeAiOauth":{"accessToken":"made-up-login","expiresAt":99999999999999,"scopes":["user:inference"]}}`)
	o.Write("~/.config/anthropic/configs/work.json", `{"version":"1.0","authentication":{"type":"user_oauth"}}`)
	token := o.Write("~/.config/anthropic/credentials/work.json", `{"version":"1.0","type":"oauth_token","access_token":"made-up-profile","expires_at":99999999999}`)
	if err := os.Chmod(token, 0o600); err != nil {
		t.Fatal(err)
	}
	expect := func(auth, said, credential string) {
		t.Helper()
		wantIn(t, o.run(0, slices.Insert(o.argv("--redo", "*"), 1, "--auth="+auth)).Stderr, "paid by "+said)
		if got := o.Model.Last().Credential; got != credential {
			t.Errorf("--auth=%s: paid with %q, want %q", auth, got, credential)
		}
	}
	expect("auto", "the profile in ANTHROPIC_PROFILE", "made-up-profile")
	expect("login", "your stored claude login", "made-up-login")
	o.Setenv("CLAUDE_CODE_OAUTH_TOKEN", "made-up-token")
	expect("auto", "the login in CLAUDE_CODE_OAUTH_TOKEN", "made-up-token")
}

// webToken returns an unsigned JSON Web Token of a ChatGPT login.
func webToken(expiry time.Time) string {
	claims := fmt.Sprintf(`{"exp":%d,"https://api.openai.com/auth":{"chatgpt_account_id":"a","chatgpt_plan_type":"pro"}}`, expiry.Unix())
	return "e30." + base64.RawURLEncoding.EncodeToString([]byte(claims)) + ".c2ln"
}

// logInToCodex has a ChatGPT login pay, whose account is at this service.
func (o *office) logInToCodex(service string, expiry time.Time) {
	o.Write(testbed.CodexConfig, fmt.Sprintf("chatgpt_base_url = %q\n", service)+
		strings.Replace(o.Read(testbed.CodexConfig), `env_key = "OPENAI_API_KEY"`, "requires_openai_auth = true", 1))
	o.Unsetenv("OPENAI_API_KEY")
	o.Write("~/.codex/auth.json", fmt.Sprintf(`{"auth_mode":"chatgpt","last_refresh":%q,"tokens":{"id_token":%[2]q,"access_token":%[2]q,"refresh_token":"first","account_id":"a"}}`,
		time.Now().Format(time.RFC3339), webToken(expiry)))
}

// onlyExec are arguments of a batch that codex's app-server does not take.
var onlyExec = []string{"--", "--ignore-rules"}

var bothCodexes = []testbed.Agent{testbed.Codex, testbed.OldCodex}

func TestCodexPausesAtPaidUsageHoweverItRuns(t *testing.T) {
	testbed.Each(t, bothCodexes, func(t *testing.T, agent testbed.Agent) {
		for _, mode := range [][]string{{"--fresh"}, {"--tools"}, onlyExec} {
			o := newOffice(t, agent, "always overage", "always overage")
			service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if !strings.HasSuffix(r.URL.Path, "/usage") {
					http.NotFound(w, r)
					return
				}
				fmt.Fprintf(w, `{"plan_type":"pro","rate_limit":{"allowed":true,"limit_reached":false,"primary_window":
					{"used_percent":%d,"limit_window_seconds":18000,"reset_after_seconds":3600,"reset_at":%d}}}`, 100*o.count(0), time.Now().Add(time.Hour).Unix())
			}))
			t.Cleanup(service.Close)
			o.logInToCodex(service.URL, time.Now().Add(24*time.Hour))
			wantIn(t, o.run(75, append(o.argv("-j", "1", "--max-wait", "30m"), mode...)).Stderr, "--allow-overage", "the limit ends at", "1 of 2 ok")
			if o.count(1) > 0 {
				t.Errorf("%s: an item was paid for past the limit", mode)
			}
			o.run(0, append(o.argv("--allow-overage"), mode...))
		}
	})
}

func TestCodexNamesItsDefaultModelHoweverItRuns(t *testing.T) {
	testbed.Each(t, bothCodexes, func(t *testing.T, agent testbed.Agent) {
		var defaultModel string
		for _, mode := range [][]string{nil, {"--fresh"}, {"--tools"}, onlyExec} {
			o := newOffice(t, agent, "", "")
			o.Write(testbed.CodexConfig, fmt.Sprintf("openai_base_url = %q\nanalytics.enabled = false\nfeatures.plugins = false\n", o.Model.URL+"/v1"))
			o.Setenv("CODEX_API_KEY", "made-up-codex-key")
			o.run(0, append(o.argv("--limit", "1"), mode...))
			asked := o.Model.Last()
			defaultModel = cmp.Or(defaultModel, asked.Model)
			if asked.Model != defaultModel || o.rows()[0].Model != defaultModel || asked.Credential != "made-up-codex-key" {
				t.Errorf("%s: asked %s with %q, where the default is %s, for %s", mode, asked.Model, asked.Credential, defaultModel, o.text())
			}
			o.Write("out.jsonl", strings.Replace(o.text(), defaultModel, "earlier-model", 1))
			wantIn(t, o.run(75, append(o.argv(), mode...)).Stderr, "--model earlier-model", "--model "+defaultModel)
		}
	})
}

func TestCodexWithToolsHasTheSandboxThatItsArgumentsChoose(t *testing.T) {
	testbed.Each(t, bothCodexes, func(t *testing.T, agent testbed.Agent) {
		for _, c := range []struct {
			configured, flag string
			writes           bool
		}{{":danger-full-access", "--sandbox=read-only", false}, {":read-only", "--yolo", true}} {
			o := newScriptedOffice(t, agent, model.Steps(model.Shell("touch written"), model.Text("done")))
			o.Write(testbed.CodexConfig, fmt.Sprintf("default_permissions = %q\napproval_policy = \"on-request\"\n%s", c.configured, o.Read(testbed.CodexConfig)))
			o.run(0, o.command("--tools", "--prompt", "p", o.Write("doc", "x"), "--", c.flag))
			if o.Exists("written") != c.writes {
				t.Errorf("%+v: the model was told %s", c, o.Model.Last().Result(0))
			}
		}
	})
}

func TestALoginThatComesDueIsRenewedOnce(t *testing.T) {
	t.Parallel()
	const jobs = 6
	o := newOffice(t, testbed.Codex, make([]string, 2*jobs)...)
	renewed := webToken(time.Now().Add(24 * time.Hour))
	var renewals atomic.Int32
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/token" {
			http.NotFound(w, r)
			return
		}
		renewals.Add(1)
		time.Sleep(300 * time.Millisecond) // as over a network, so that the processes can meet here
		fmt.Fprintf(w, `{"id_token":%[1]q,"access_token":%[1]q,"refresh_token":"second"}`, renewed)
	}))
	defer service.Close()
	// The first items are under way when the login comes due.
	due := time.Now().Add(5 * time.Second)
	o.logInToCodex(service.URL, due.Add(5*time.Minute))
	whenDue, cancel := context.WithDeadline(t.Context(), due)
	defer cancel()
	o.change(func() { o.hold = func(int) <-chan struct{} { return whenDue.Done() } })
	o.Setenv("CODEX_REFRESH_TOKEN_URL_OVERRIDE", service.URL+"/token")
	o.run(0, slices.Insert(o.argv("-j", fmt.Sprint(jobs)), 1, "--env-allow", "CODEX_REFRESH_TOKEN_URL_OVERRIDE"))
	if renewals.Load() != 1 || o.Model.Last().Credential != renewed {
		t.Errorf("%d renewals, and the last request had the token %s", renewals.Load(), o.Model.Last().Credential)
	}
}
