package execve

import (
	"fmt"
	"hash/fnv"
	"path/filepath"
	"slices"
	"strings"
)

// TrailVariable carries a Trail to a program that may be another tool's shim.
const TrailVariable = "AGENTRUN_TRAIL"

// MaxHops is how often agentrun may be reached through shims in one line of
// descent. It ends a loop in which a shim rewrites the arguments.
const MaxHops = 8

// Trail lets agentrun notice that the "claude" it started was a shim that led
// back to it. The sign is that the very arguments it passed on have returned;
// a session that an agent starts inside its own has others.
type Trail struct {
	Hops  int
	Tried []string
	count int
	sum   uint64
}

// ParseTrail reads the variable's value; anything unfit is the empty Trail.
func ParseTrail(value string) Trail {
	var t Trail
	head, tried, _ := strings.Cut(value, ":")
	if _, err := fmt.Sscanf(head, "%d,%d,%x", &t.Hops, &t.count, &t.sum); err != nil || t.count < 0 {
		return Trail{}
	}
	t.Tried = filepath.SplitList(tried)
	return t
}

// Returned reports whether args hold those that the trail was laid for.
func (t Trail) Returned(args []string) bool {
	if t.count == 0 {
		return t.Hops > 0 && len(args) == 0
	}
	// A shim adds a few arguments at most.
	for at := 0; at+t.count <= len(args) && at < 64; at++ {
		if checksum(args[at:at+t.count]) == t.sum {
			return true
		}
	}
	return false
}

// Extend returns the NAME=value pair for starting program with args.
func (t Trail) Extend(program string, args []string) string {
	tried := strings.Join(append(slices.Clone(t.Tried), program), ":")
	return fmt.Sprintf("%s=%d,%d,%x:%s", TrailVariable, t.Hops+1, len(args), checksum(args), tried)
}

func checksum(args []string) uint64 {
	h := fnv.New64a()
	for _, arg := range args {
		_, _ = h.Write(append([]byte(arg), 0))
	}
	return h.Sum64()
}
