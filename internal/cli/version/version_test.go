package version

import (
	"runtime/debug"
	"strings"
	"testing"
)

func TestEachWayOfBuildingNamesItsCommit(t *testing.T) {
	revision := debug.BuildSetting{Key: "vcs.revision", Value: "0123456789abcdef0123456789abcdef01234567"}
	modified := debug.BuildSetting{Key: "vcs.modified", Value: "true"}
	for _, c := range []struct {
		module   string
		settings []debug.BuildSetting
		want     string
	}{
		{"(devel)", []debug.BuildSetting{revision}, "0123456789ab"},
		{"v0.0.0-20260102030405-0123456789ab+dirty", []debug.BuildSetting{revision, modified}, "0123456789ab-dirty"},
		{"v0.0.0-20260102030405-0123456789ab", nil, "0123456789ab"},
		{"v0.2.1-0.20260102030405-0123456789ab", nil, "0123456789ab"},
		{"v0.2.0", nil, "v0.2.0"},
	} {
		if got := commitIn(&debug.BuildInfo{Main: debug.Module{Version: c.module}, Settings: c.settings}); got != c.want {
			t.Errorf("%s with %v: got %q, want %q", c.module, c.settings, got, c.want)
		}
	}
	if got := commitIn(&debug.BuildInfo{Main: debug.Module{Version: "(devel)"}}); !strings.Contains(got, "-buildvcs=false") {
		t.Errorf("a build with no commit does not say why: %q", got)
	}
}

func TestWhichBuildsAreTheSame(t *testing.T) {
	const build = "0.2.0 (commit 0123456789ab)"
	noCommit := " (commit " + commitIn(&debug.BuildInfo{}) + ")"
	for other, want := range map[string]bool{
		build: true, "0.2.0" + noCommit: true,
		"0.2.1 (commit 0123456789ab)": false, "0.2.0 (commit 0123456789ab-dirty)": false, "0.2.1" + noCommit: false,
		"0.2.0": false, "": false,
	} {
		if Same(build, other) != want || Same(other, build) != want {
			t.Errorf("%q: want %t", other, want)
		}
	}
}
