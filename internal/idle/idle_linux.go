package idle

import (
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"
)

// Shrink gives back the memory that starting took: the garbage, and the pages of
// the binary, most of which never run again. Those that do come back from the
// page cache.
func Shrink() {
	binary, _ := os.Readlink("/proc/self/exe")
	maps, _ := os.ReadFile("/proc/self/smaps")
	var clean [][2]uintptr
	var area [2]uintptr
	ours := false
	for line := range strings.Lines(string(maps)) {
		switch f := strings.Fields(line); {
		case len(f) >= 5:
			if strings.HasSuffix(f[0], ":") {
				continue
			}
			_, err := fmt.Sscanf(f[0], "%x-%x", &area[0], &area[1])
			ours = err == nil && binary != "" && f[1][1] != 'w' && strings.HasSuffix(line, " "+binary+"\n")
		// A page that the loader has written to could not be read back.
		case ours && len(f) == 3 && f[0] == "Anonymous:" && f[1] == "0":
			clean = append(clean, area)
		case ours && len(f) == 3 && f[0] == "Swap:" && f[1] != "0" && len(clean) > 0 && clean[len(clean)-1] == area:
			clean = clean[:len(clean)-1]
		}
	}
	debug.FreeOSMemory()
	for _, a := range clean {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, a[0], a[1]-a[0], unix.MADV_DONTNEED)
	}
}
