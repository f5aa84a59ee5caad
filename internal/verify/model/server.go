// Package model is a scripted language model: a loopback server that the real
// claude and codex can be pointed at, so that they run with no account and do
// exactly what a script says.
//
// It speaks Anthropic Messages, streaming or not, and streaming OpenAI
// Responses. A script sees both through the same Request and Reply.
package model

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

// maxBody bounds a request.
const maxBody = 256 << 20

// Server is a running scripted model.
type Server struct {
	// URL is http://127.0.0.1:PORT. claude takes it as it is for
	// ANTHROPIC_BASE_URL; codex's base_url is URL + "/v1".
	URL string

	script func(Request) Reply
	http   *http.Server

	mu       sync.Mutex
	forget   bool
	count    int
	requests []Request
}

// Start serves script on a free loopback port. Requests that arrive together
// call script concurrently. A nil script answers Done to everything.
func Start(script func(Request) Reply) (*Server, error) {
	if script == nil {
		script = Steps()
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start the scripted model: %w", err)
	}
	s := &Server{URL: "http://" + listener.Addr().String(), script: script}
	s.http = &http.Server{Handler: http.HandlerFunc(s.serve), ReadHeaderTimeout: time.Minute}
	go func() { _ = s.http.Serve(listener) }()
	return s, nil
}

// Close stops the server and drops the replies that are still held back.
func (s *Server) Close() error { return s.http.Close() }

// Record says whether later requests are kept for Requests. At first they are.
func (s *Server) Record(on bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.forget = !on
}

// Requests returns the recorded requests in order of arrival, side requests too.
// A request is recorded before the script sees it.
func (s *Server) Requests() []Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Last returns the latest recorded request that is not a side request, or the
// zero Request. It holds the results of all the conversation's tool calls.
func (s *Server) Last() Request {
	for _, req := range slices.Backward(s.Requests()) {
		if !req.Side {
			return req
		}
	}
	return Request{}
}

// Count returns the number of requests so far, recorded or not.
func (s *Server) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count
}

// admit records req and returns its serial number.
func (s *Server) admit(req Request) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.forget {
		s.requests = append(s.requests, req)
	}
	s.count++
	return s.count
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	parse := parseMessages
	write := writeMessages
	switch {
	case r.Method == http.MethodHead:
		return // claude warms its connection up
	case r.Header.Get("Upgrade") != "":
		// At any other status, codex tries its WebSocket for seconds before it falls back.
		w.WriteHeader(http.StatusUpgradeRequired)
		return
	case r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/messages"):
	case r.Method == http.MethodPost && strings.HasSuffix(r.URL.Path, "/responses"):
		parse = parseResponses
		write = writeResponses
	default:
		writeError(w, APIError(http.StatusNotFound, "not_found_error", "the scripted model serves only /v1/messages and /v1/responses"))
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBody))
	var req Request
	if err == nil {
		req, err = parse(body)
	}
	if err != nil {
		writeError(w, APIError(http.StatusBadRequest, "invalid_request_error", "the scripted model cannot read this request: "+err.Error()))
		return
	}
	req.Header = r.Header
	req.IsSubagents = r.Header.Get("X-Openai-Subagent") != ""
	req.Credential = r.Header.Get("X-Api-Key")
	if req.Credential == "" {
		req.Credential = strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	}
	serial := s.admit(req)

	reply := s.script(req)
	if !reply.hold(r.Context()) {
		return
	}
	if reply.Status != 0 {
		writeError(w, reply)
		return
	}
	input, err := reply.input()
	if err != nil {
		writeError(w, APIError(http.StatusBadRequest, "invalid_request_error", "the script's tool input is not JSON: "+err.Error()))
		return
	}
	maps.Copy(w.Header(), reply.Header)
	// The time keeps ids apart when a session is resumed against another server.
	write(w, turn{req, reply, input, fmt.Sprintf("%x_%d", time.Now().UnixMilli(), serial)})
}

// turn is all that a protocol needs to write one answer.
type turn struct {
	req   Request
	reply Reply
	input json.RawMessage
	id    string
}

func writeError(w http.ResponseWriter, reply Reply) {
	w.Header().Set("Content-Type", "application/json")
	maps.Copy(w.Header(), reply.Header)
	w.WriteHeader(reply.Status)
	_, _ = io.WriteString(w, reply.Body)
}

// writeEvent sends one server-sent event. A client that has gone is no error of ours.
func writeEvent(w http.ResponseWriter, name string, data any) {
	_, _ = io.WriteString(w, "event: "+name+"\ndata: ")
	_ = json.NewEncoder(w).Encode(data)
	_, _ = io.WriteString(w, "\n")
}

// drop closes the connection in the middle of the body.
func drop(w http.ResponseWriter) {
	_ = http.NewResponseController(w).Flush()
	panic(http.ErrAbortHandler)
}

// encode is for values of our own, which always have a JSON form.
func encode(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}
