package proc

import "golang.org/x/sys/unix"

// UnreadInput returns the start of what waits in the pipe or socket on a process's standard
// input, and leaves it there. It returns nothing where the kernel does not let us look.
func UnreadInput(pid int) []byte {
	input, err := BorrowDescriptor(pid, 0)
	if err != nil {
		return nil
	}
	defer func() { _ = unix.Close(input) }()
	head := make([]byte, 4096)
	n, _, err := unix.Recvfrom(input, head, unix.MSG_PEEK|unix.MSG_DONTWAIT)
	if err == unix.ENOTSOCK {
		n, err = peekPipe(input, head)
	}
	if err != nil {
		return nil
	}
	return head[:n]
}

// peekPipe reads from a copy of a pipe's contents.
func peekPipe(pipe int, into []byte) (int, error) {
	var ends [2]int
	if err := unix.Pipe2(ends[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return 0, err
	}
	defer func() {
		_ = unix.Close(ends[0])
		_ = unix.Close(ends[1])
	}()
	if _, err := unix.Tee(pipe, ends[1], len(into), unix.SPLICE_F_NONBLOCK); err != nil {
		return 0, err
	}
	return unix.Read(ends[0], into)
}
