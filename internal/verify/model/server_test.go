package model

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"
)

func start(t *testing.T, script func(Request) Reply) *Server {
	s, err := Start(script)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	return s
}

type answer struct {
	status int
	header http.Header
	body   string
}

func post(url, body string) (answer, error) {
	resp, err := http.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		return answer{}, err
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	return answer{resp.StatusCode, resp.Header, string(text)}, err
}

func TestNonStreamingFallback(t *testing.T) {
	s := start(t, Steps(Shell("first"), Reply{Text: "next", Shell: "second"}))
	got, err := post(s.URL+"/v1/messages", `{"messages":[{"role":"user","content":[{"type":"tool_result","tool_use_id":"a","content":"no","is_error":true}]}]}`)
	var msg message
	if err != nil || json.Unmarshal([]byte(got.body), &msg) != nil || len(msg.Content) != 2 {
		t.Fatal(got, err)
	}
	if *msg.StopReason != "tool_use" || *msg.Content[0].Text != "next" || string(msg.Content[1].Input) != `{"command":"second"}` {
		t.Error(got.body)
	}
	if got := s.Last().Results[0]; got != (Result{"a", "no", true}) {
		t.Errorf("result %+v", got)
	}
}

func TestStatusAndRecording(t *testing.T) {
	s := start(t, Steps(Reply{Status: 429, Body: "slow down", Header: http.Header{"Retry-After": {"2"}}}))
	s.Record(false)
	got, err := post(s.URL+"/v1/responses", `{}`)
	if err != nil || got.status != 429 || got.body != "slow down" || got.header.Get("Retry-After") != "2" {
		t.Error(got, err)
	}
	if s.Count() != 1 || len(s.Requests()) != 0 {
		t.Errorf("counted %d, recorded %d", s.Count(), len(s.Requests()))
	}
	if got, _ := post(s.URL+"/v1/responses", `{`); got.status != http.StatusBadRequest {
		t.Error(got)
	}
}

func TestCloseDropsAHeldReply(t *testing.T) {
	arrived := make(chan struct{})
	failed := make(chan error)
	s := start(t, func(Request) Reply { close(arrived); return Hang() })
	go func() {
		_, err := post(s.URL+"/v1/messages", `{}`)
		failed <- err
	}()
	<-arrived
	_ = s.Close()
	if <-failed == nil {
		t.Error("a held reply was sent")
	}
}

func TestPiecesKeepCharactersWhole(t *testing.T) {
	text := strings.Repeat("€", 300_000)
	list := pieces(text)
	for _, piece := range list {
		if !utf8.ValidString(piece) {
			t.Error("a character was split")
		}
	}
	if len(list) < 2 || strings.Join(list, "") != text {
		t.Errorf("%d pieces that do not add up", len(list))
	}
}

func FuzzParse(f *testing.F) {
	f.Add(`{"system":"s","messages":[{"role":"user","content":[{"type":"tool_result","content":[{"text":"x"}]}]}],"tools":[{"name":"Bash"}]}`)
	f.Add(`{"input":[{"tools":[{"type":"namespace","name":"functions","tools":[{"type":"custom","name":"exec"}]}]},{"type":"function_call_output","output":7}]}`)
	f.Fuzz(func(t *testing.T, body string) {
		_, _ = parseMessages([]byte(body))
		if req, err := parseResponses([]byte(body)); err == nil {
			if _, ok := (turn{req: req, reply: Shell("true")}).call(); !ok {
				t.Error("a shell command became no call")
			}
		}
	})
}
