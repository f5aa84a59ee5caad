// Package version says which build of agentrun this is.
package version

import (
	"cmp"
	"runtime/debug"
	"strings"
)

// The linker sets these in a build by make.
var number, commit string

// String gives the version and the commit.
func String() string {
	n, c := number, commit
	if info, ok := debug.ReadBuildInfo(); ok {
		n = cmp.Or(n, strings.TrimPrefix(strings.TrimSuffix(info.Main.Version, "(devel)"), "v"))
		for _, s := range info.Settings {
			if s.Key == "vcs.revision" {
				c = cmp.Or(c, s.Value[:min(len(s.Value), 12)])
			}
		}
	}
	return cmp.Or(n, "devel") + " (commit " + cmp.Or(c, "unknown") + ")"
}
