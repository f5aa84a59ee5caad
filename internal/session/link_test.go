package session

import (
	"errors"
	"os"
	"reflect"
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/internal/proc"
)

func linked(t *testing.T) (ToMonitor, ToParent) {
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		t.Fatal(err)
	}
	parents := os.NewFile(uintptr(fds[0]), "parent")
	monitors := os.NewFile(uintptr(fds[1]), "monitor")
	t.Cleanup(func() {
		_ = parents.Close()
		_ = monitors.Close()
	})
	return NewToMonitor(parents), NewToParent(monitors)
}

func TestTheOrderFollowsTheDescriptors(t *testing.T) {
	var files []*os.File
	for range maxDescriptors {
		f, err := os.CreateTemp(t.TempDir(), "")
		if err != nil {
			t.Fatal(err)
		}
		defer f.Close()
		files = append(files, f)
	}
	for count, sent := range map[int]Descriptors{
		4: {Streams: [3]*os.File(files), PTY: files[3]},
		5: {Streams: [3]*os.File(files), PTY: files[3], UserTerminal: files[4]},
	} {
		parent, monitor := linked(t)
		if err := parent.SendDescriptors(sent); err != nil {
			t.Fatal(err)
		}
		parent.SendOrder(Order{ID: "abc"}, func() {})
		received, err := monitor.ReceiveDescriptors()
		if err != nil || len(received) != count {
			t.Fatalf("sent %d descriptors, got %v, %v", count, received, err)
		}
		for i, fd := range received {
			f := os.NewFile(uintptr(fd), "received")
			got, _ := f.Stat()
			want, _ := files[i].Stat()
			if !os.SameFile(got, want) {
				t.Errorf("descriptor %d of %d is another file", i, count)
			}
			_ = f.Close()
		}
		if order, err := monitor.ReceiveOrder(); err != nil || order.ID != "abc" {
			t.Errorf("after %d descriptors, got the order %q, %v", count, order.ID, err)
		}
	}
}

func TestEveryMessageCrossesTheLink(t *testing.T) {
	parent, monitor := linked(t)
	for _, sent := range []Request{Signal{Signal: syscall.SIGTERM, Insist: true}, End{}, TerminalChanged{}, Answer{ID: 3, Err: "no"}} {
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
	_ = monitor.conn.Close()
	if _, err := parent.Receive(); err == nil {
		t.Error("a closed link gave an event")
	}
}

func TestAParentOfAnotherReleaseIsNotMisread(t *testing.T) {
	parent, monitor := linked(t)
	if _, err := parent.conn.WriteString(`{"Protocol":1}`); err != nil {
		t.Fatal(err)
	}
	if _, err := monitor.ReceiveDescriptors(); !errors.Is(err, ErrOtherRelease) {
		t.Errorf("got %v", err)
	}
}
