package proc

import (
	"io"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

func TestUnreadInputIsLeftForItsReader(t *testing.T) {
	for name, connect := range map[string]func() ([2]int, error){
		"a pipe": func() (ends [2]int, err error) {
			err = unix.Pipe2(ends[:], unix.O_CLOEXEC)
			return ends, err
		},
		"a socket": func() ([2]int, error) { return unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			ends, err := connect()
			if err != nil {
				t.Fatal(err)
			}
			reader := os.NewFile(uintptr(ends[0]), "reader")
			writer := os.NewFile(uintptr(ends[1]), "writer")
			defer reader.Close()
			child := exec.CommandContext(t.Context(), "sleep", "600")
			child.Stdin = reader
			if err := child.Start(); err != nil {
				t.Fatal(err)
			}
			t.Cleanup(func() { _ = child.Wait() })
			borrowed, err := BorrowDescriptor(child.Process.Pid, 0)
			if err != nil {
				t.Skip("the kernel lends no descriptors here:", err)
			}
			_ = unix.Close(borrowed)

			if got := UnreadInput(child.Process.Pid); len(got) != 0 {
				t.Errorf("before anything is written: %q", got)
			}
			_, _ = writer.WriteString("hello")
			_ = writer.Close()
			if got := UnreadInput(child.Process.Pid); string(got) != "hello" {
				t.Errorf("unread: %q", got)
			}
			if got, _ := io.ReadAll(reader); string(got) != "hello" {
				t.Errorf("left for the reader: %q", got)
			}
		})
	}
}
