package proc

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// StartedAs returns the path that this process's execve was given, whatever its first argument says.
func StartedAs() string {
	const pathsAddress = 31 // AT_EXECFN
	entries, _ := unix.Auxv()
	for _, entry := range entries {
		if entry[0] == pathsAddress {
			return unix.BytePtrToString(*(**byte)(unsafe.Pointer(&entry[1])))
		}
	}
	return ""
}
