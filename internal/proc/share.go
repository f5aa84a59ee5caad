package proc

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Share returns the bytes that a process holds in memory and in swap, with each
// shared page divided among its users. Where the system does not say, it is the RSS.
//
// Until it calls exec, a child appears to hold its parent's memory. After vfork it
// has none of its own. After fork the two share pages, and with parentExempt the
// child answers only for those that it does not share.
func Share(pid int, parentExempt bool) uint64 {
	st, _ := Read(pid)
	fields, estimate := []string{"Pss:", "SwapPss:"}, st.RSS
	if st.Forked {
		// One address space has one RSS, but so may two idle copies; those of a parent
		// that counts must not go free. kcmp would be exact, but containers forbid it.
		before, _ := Read(st.PPID)
		st, _ = Read(pid)
		after, _ := Read(st.PPID)
		same := min(before.RSS, after.RSS) <= st.RSS && st.RSS <= max(before.RSS, after.RSS)
		if same && (parentExempt || blocked(st.PPID)) {
			return 0
		}
		if parentExempt {
			fields, estimate = []string{"Private_Clean:", "Private_Dirty:"}, st.RSS-min(st.RSS, after.RSS)
		}
	}
	if bytes, ok := sumMaps(pid, fields); ok {
		return bytes
	}
	return estimate
}

// blocked reports whether a thread of pid is in the sleep that vfork puts its caller in.
func blocked(pid int) bool {
	threads, _ := filepath.Glob("/proc/" + strconv.Itoa(pid) + "/task/*/status")
	return slices.ContainsFunc(threads, func(path string) bool {
		status, _ := os.ReadFile(path)
		return strings.Contains(string(status), "\nState:\tD")
	})
}

// sumMaps adds up these fields of a process's memory maps, if they can be read.
func sumMaps(pid int, fields []string) (bytes uint64, ok bool) {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/smaps_rollup")
	for line := range strings.Lines(string(text)) {
		if f := strings.Fields(line); len(f) == 3 && slices.Contains(fields, f[0]) {
			kib, _ := strconv.ParseUint(f[1], 10, 64)
			bytes, ok = bytes+kib<<10, true
		}
	}
	return bytes, ok
}
