package session

import (
	"bytes"
	"reflect"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/proc"
)

func TestEveryMessageCrossesTheLink(t *testing.T) {
	var wire bytes.Buffer
	parent, monitor := NewToMonitor(&wire), NewToParent(&wire)
	for _, sent := range []Request{Signal{Signal: syscall.SIGTERM, Insist: true}, End{}, TerminalChanged{}, Answer{ID: 3, Err: "no"}} {
		wire.WriteString(`{"OfALaterRelease":true}`)
		parent.Send(sent)
		if got, err := monitor.Receive(); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("sent %#v, got %#v, %v", sent, got, err)
		}
	}
	for _, sent := range []Event{Started{Agent: proc.ID{PID: 7, Start: 9}}, Stopped{}, Exited{}, Outcome{TimedOut: true, Notes: []string{"n"}}} {
		monitor.Send(sent)
		if got, err := parent.Receive(); err != nil || !reflect.DeepEqual(got, sent) {
			t.Errorf("sent %#v, got %#v, %v", sent, got, err)
		}
	}
	if _, err := parent.Receive(); err == nil {
		t.Error("a closed link gave an event")
	}
}
