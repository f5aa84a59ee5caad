package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// InnerID is a process as a pid namespace below the caller's numbers it. What that cannot see is 0.
type InnerID struct{ PID, PGID, SID int }

// Inner returns the numbers of a process in the pid namespace one level below the caller's. ok is
// false if it is in none. Which namespace that is, the caller knows by the process's ancestry.
func Inner(pid int) (id InnerID, ok bool) {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	second := func(name string) int {
		_, rest, _ := strings.Cut(string(status), "\n"+name+":")
		var outer, inner int
		_, _ = fmt.Sscanln(rest, &outer, &inner)
		return inner
	}
	id = InnerID{PID: second("NStgid"), PGID: second("NSpgid"), SID: second("NSsid")}
	return id, id.PID != 0
}
