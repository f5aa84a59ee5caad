package proc

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Share returns the bytes that a process holds in memory and in swap, with each
// shared page divided among its users. The pages of files are left out, since the
// kernel can take them back. Where the system does not say, it is [Held].
//
// Until it calls exec, a child appears to hold its parent's memory. After vfork it
// has none of its own. After fork the two share pages, and with parentExempt the
// child answers only for those that it does not share.
func Share(pid int, parentExempt bool) uint64 {
	st, _ := Read(pid)
	fields := []string{"Pss_Anon:", "Pss_Shmem:", "SwapPss:"}
	estimate := Held(pid)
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
			fields = []string{"Private_Dirty:"}
			estimate = estimate - min(estimate, Held(st.PPID))
		}
	}
	if bytes, ok := sumFields("/proc/"+strconv.Itoa(pid)+"/smaps_rollup", fields...); ok {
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

// Held returns a cheap upper bound of [Share]: a shared page counts in full.
func Held(pid int) uint64 {
	if bytes, ok := sumFields("/proc/"+strconv.Itoa(pid)+"/status", "RssAnon:", "RssShmem:", "VmSwap:"); ok {
		return bytes
	}
	st, _ := Read(pid)
	return st.RSS
}

// HeldByAll returns the memory on the whole machine that cannot be dropped; 0 where the system does not say.
func HeldByAll() uint64 {
	bytes, _ := sumFields("/proc/meminfo", "AnonPages:", "Shmem:")
	return bytes
}

// HasWritten reports whether a process has written anything, to any file. Where the system does not say, it has.
func HasWritten(pid int) bool {
	text, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/io")
	return err != nil || !strings.Contains(string(text), "\nwchar: 0\n")
}

// Work returns a number that changes whenever a process runs, and the bytes that it and the children that
// it has waited for have written. Where the system does not say, it has always run.
func Work(pid int) (ran, written uint64) {
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/schedstat")
	if _, err := fmt.Sscan(string(text), &ran); err != nil || ran == 0 {
		ran = uint64(time.Now().UnixNano())
	}
	text, _ = os.ReadFile("/proc/" + strconv.Itoa(pid) + "/io")
	_, _ = fmt.Sscanf(string(text), "rchar: %d\nwchar: %d", new(uint64), &written)
	st, _ := Read(pid) // which covers its other threads
	return ran + st.Revision, written
}

// sumFields adds up the sizes on these lines of a file of /proc. ok is false if it lacks the first.
func sumFields(path string, fields ...string) (bytes uint64, ok bool) {
	text, _ := os.ReadFile(path)
	for i, field := range fields {
		_, rest, found := strings.Cut(string(text), "\n"+field)
		if !found && i == 0 {
			return 0, false
		}
		size, _, _ := strings.Cut(rest, " kB")
		kib, _ := strconv.ParseUint(strings.TrimSpace(size), 10, 64)
		bytes += kib << 10
	}
	return bytes, true
}
