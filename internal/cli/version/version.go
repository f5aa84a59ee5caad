// Package version says which build of agentrun this is.
package version

import (
	"cmp"
	"runtime/debug"
)

// Number is the release. It is in the source, so that a build from a clone with
// no tags, or from no clone, knows it too.
const Number = "0.1.0"

// The linker sets commit in a build by make.
var commit string

// String gives the version and the commit.
func String() string {
	var revision, dirty string
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, s := range info.Settings {
			switch {
			case s.Key == "vcs.revision":
				revision = s.Value[:min(len(s.Value), 12)]
			case s.Key == "vcs.modified" && s.Value == "true":
				dirty = "-dirty"
			}
		}
	}
	return Number + " (commit " + cmp.Or(commit, revision+dirty, "unknown") + ")"
}
