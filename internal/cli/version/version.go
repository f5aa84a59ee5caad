// Package version says which build of agentrun this is.
package version

import (
	"cmp"
	"runtime/debug"
	"strings"
)

// Number is the release. It is in the source, so that a build from a clone with
// no tags, or from no clone, knows it too.
const Number = "0.3.0"

// The linker sets commit in a build by make.
var commit string

// String gives the version and the commit.
func String() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = &debug.BuildInfo{}
	}
	return Number + " (commit " + cmp.Or(commit, commitIn(info)) + ")"
}

// Same reports whether two results of [String] may be those of one build. A build that
// does not know its commit passes for any of its release.
func Same(a, b string) bool {
	releaseA, commitA, _ := strings.Cut(a, " (commit ")
	releaseB, commitB, _ := strings.Cut(b, " (commit ")
	eitherUnknown := strings.HasPrefix(commitA, unknown) || strings.HasPrefix(commitB, unknown)
	return releaseA == releaseB && (commitA == commitB || eitherUnknown)
}

// unknown begins what stands in place of a commit that the build has not recorded.
const unknown = "unknown: "

// shortHash is how many digits of a commit's hash are shown, and how many a pseudo-version has.
const shortHash = 12

// commitIn returns the commit that the go command has recorded, or says why there is none.
func commitIn(info *debug.BuildInfo) string {
	var revision, dirty string
	for _, s := range info.Settings {
		switch {
		case s.Key == "vcs.revision":
			revision = s.Value[:min(len(s.Value), shortHash)]
		case s.Key == "vcs.modified" && s.Value == "true":
			dirty = "-dirty"
		}
	}
	// `go install MODULE@VERSION` records only the version: a tag, or one like v0.0.0-20260102030405-0123456789ab.
	module := info.Main.Version
	lastPart := module[strings.LastIndexByte(module, '-')+1:]
	switch {
	case revision != "":
		return revision + dirty
	case strings.Count(module, "-") >= 2 && len(lastPart) == shortHash:
		return lastPart
	case strings.HasPrefix(module, "v"):
		return module
	}
	return unknown + "built outside a clone, or with -buildvcs=false; see `go env GOFLAGS`"
}
