package execve

import (
	"runtime"
	"strconv"

	"golang.org/x/sys/unix"
)

// MaxString is the longest argument, or NAME=value pair, that Linux takes with
// pages of 4 KiB.
func MaxString() int {
	if runtime.GOOS != "linux" {
		return Limit()
	}
	return 32*unix.Getpagesize() - 1
}

// Limit is the room that the kernel gives the arguments and the environment of
// this process's children.
func Limit() int {
	if runtime.GOOS != "linux" {
		return 1 << 20
	}
	var stack unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_STACK, &stack) != nil {
		stack.Cur = 8 << 20
	}
	return int(max(128<<10, min(stack.Cur/4, 6<<20)))
}

// Size is how much of Limit an execve uses: every string with its NUL, the
// path too, and a pointer for each argument and variable. For a script the
// kernel puts its path in place of argv[0], and the interpreters before that.
func Size(path string, argv, env []string, scripts []Shebang) int {
	size := len(path) + 1 + strconv.IntSize/8*(max(len(argv), 1)+len(env))
	for _, list := range [][]string{argv, env} {
		for _, s := range list {
			size += len(s) + 1
		}
	}
	if len(scripts) == 0 || len(argv) == 0 {
		return size
	}
	growth := len(path) - len(argv[0])
	for _, line := range scripts {
		growth += len(line.Interpreter) + 1
		if line.Arg != "" {
			growth += len(line.Arg) + 1
		}
	}
	return size + max(0, growth)
}
