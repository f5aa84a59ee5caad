package monitor

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/session"
	"github.com/agentrun/agentrun/procwatch"
)

func wantAbsent(t *testing.T, r *serverCheck, want string) {
	t.Helper()
	if got := fmt.Sprint(r.absences()); got != want {
		t.Errorf("absent: %s, want %s", got, want)
	}
}

func TestTheCheckOfAServerAtAURL(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	r := newServerCheck(&session.Order{Servers: []procwatch.Server{
		{Name: "local", URL: "http://" + listener.Addr().String() + "/mcp"}, {Name: "down", URL: "http://localhost:1"}, {Name: "far", URL: "https://far.test"},
	}})
	const down = `the MCP server "down" never came up: nothing listens on port 1`
	r.listen()
	r.noteWork(false)
	wantAbsent(t, r, "["+down+"]")
	if err := listener.Close(); err != nil {
		t.Fatal(err)
	}
	r.listen()
	r.noteWork(true)
	wantAbsent(t, r, `[the MCP server "local" exited before the session's end `+down+"]")
}

func TestASlowShutdownLosesNoServer(t *testing.T) {
	r := newServerCheck(&session.Order{Headless: true, Servers: []procwatch.Server{{Name: "notes", Command: "notes"}}})
	notes := r.all[0]
	notes.seen = true
	notes.answered = true
	r.atWork = time.Now().Add(-time.Minute)
	notes.gone = r.atWork.Add(time.Second)
	wantAbsent(t, r, `[the MCP server "notes" exited before the session's end]`)
	r.turnEnded = true
	wantAbsent(t, r, "[]")
}
