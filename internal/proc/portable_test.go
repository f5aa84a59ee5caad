package proc

import (
	"encoding/binary"
	"slices"
	"syscall"
	"testing"
)

func TestMacArgumentsKeepTheirSpaces(t *testing.T) {
	raw := append(binary.NativeEndian.AppendUint32(nil, 3), "/bin/node\x00\x00\x00node\x00/My Files/server.js\x00\x00HOME=/h\x00\x00"...)
	argv, env := parseProcArgs(raw)
	if !slices.Equal(argv, []string{"node", "/My Files/server.js", ""}) || !slices.Equal(env, []string{"HOME=/h"}) {
		t.Errorf("got %q and %q", argv, env)
	}
}

// The bits of a status are the same on macOS, where Go reads the stop by SIGSTOP as a continuation.
func TestEveryStopIsAStop(t *testing.T) {
	const stopped = 0x7f
	for status, want := range map[syscall.WaitStatus]bool{
		stopped | syscall.WaitStatus(syscall.SIGSTOP)<<8: true,
		stopped | syscall.WaitStatus(syscall.SIGTSTP)<<8: true,
		0: false, 3 << 8: false, syscall.WaitStatus(syscall.SIGKILL): false,
	} {
		if IsStop(status) != want {
			t.Errorf("IsStop(%#x) is not %v", status, want)
		}
	}
}
