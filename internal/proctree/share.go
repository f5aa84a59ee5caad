package proctree

import (
	"os"
	"strconv"
	"strings"
)

// Share returns the bytes that a process holds in memory and in swap, with each
// shared page divided among its users. Where the system does not say, it is the RSS.
func Share(pid int) uint64 {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/smaps_rollup")
	var kib uint64
	for line := range strings.Lines(string(text)) {
		if f := strings.Fields(line); len(f) == 3 && (f[0] == "Pss:" || f[0] == "SwapPss:") {
			n, _ := strconv.ParseUint(f[1], 10, 64)
			kib += n
		}
	}
	if kib == 0 {
		st, _ := Read(pid)
		return st.RSS
	}
	return kib << 10
}
