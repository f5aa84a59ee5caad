package killclass_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/procwatch/killclass"
)

func TestPastALimitIsDenied(t *testing.T) {
	in, _ := shop(t)
	r := strings.Repeat
	for name, c := range map[string]struct{ command, why string }{
		"size":          {"echo " + r("x", killclass.MaxCommand), "1 MiB"},
		"subshells":     {r("( ", 200) + "ls" + r(" )", 200), "100 levels"},
		"open brackets": {r("(", killclass.MaxCommand), "100 levels"},
		"substitutions": {r("$(", 300_000), "100 levels"},
		"arithmetic":    {"echo $((" + r("-(", 400_000), "100 levels"},
		"parameters":    {"echo " + r("${x:-", 200_000), "100 levels"},
		"wrappers":      {r("sudo ", 200) + "ls", "100 levels"},
		"eval":          {`x='eval "$x"'; eval "$x"`, "100 levels"},
		"python":        {"python3 -c '" + r("(", 500_000) + "'", "100 levels"},
	} {
		if got := classify(in, c.command); got.Verdict != killclass.Deny || got.Class != killclass.OverLimit || !strings.Contains(got.Reason, c.why) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

// Each of these is long, or would take for ever if it were followed faithfully.
func TestAKillIsFoundAfterMuchWork(t *testing.T) {
	in, _ := shop(t)
	r := strings.Repeat
	doubling := "f0() { :; }; "
	for i := range 40 {
		doubling += fmt.Sprintf("f%d() { f%d a; f%[2]d b; }; ", i+1, i)
	}
	for name, prefix := range map[string]string{
		"list":        r("echo x; ", 50_000) + ":",
		"and":         r("make && ", 50_000) + ":",
		"pipeline":    r("cat | ", 50_000) + "cat",
		"kills":       r("kill 1600; ", 20_000) + ":",
		"document":    "cat > f <<'E'\n" + r("(((( pkill node\n", 60_000) + "E\n:",
		"depth":       r("( ", 90) + "ls" + r(" )", 90),
		"functions":   doubling + "f40",
		"loops":       r("for i in a b c d e f; do ", 20) + ":" + r("; done", 20),
		"braces":      "echo " + r("{1..999}", 10),
		"many braces": "echo " + r("{a,b}", 20_000),
		"appending":   r("echo a >> f; ", 20_000) + ":",
		"arrays":      r("x+=(a); ", 20_000) + ":",
		"comments":    r("# note\n", 50_000) + ":",
		"growth":      "x=ab; " + r("x=$x$x; ", 100) + ":",
		"replacing":   "x=abcdefgh; " + r("x=${x//?/$x}; ", 20) + ":",
		"awk":         "echo | awk 'BEGIN {while (1) x = x x 1}' | cat",
	} {
		if got := classify(in, prefix+"; kill 71010"); got.Class != killclass.ManualDaemonKill {
			t.Errorf("%s: got %s, %s", name, got.Verdict, got.Reason)
		}
	}
}

func BenchmarkClassify(b *testing.B) {
	in, _ := shop(b)
	for _, c := range [][2]string{
		{"plain", "git status --short"},
		{"everyday", `cd web && npm test -- --reporter=dot 2>&1 | tail -n 20; echo "exit $?"`},
		{"pkill", "pkill -f 'next dev'"},
		{"lookup", "ps aux | grep next | grep -v grep | awk '{print $2}' | xargs kill"},
		{"10kB", strings.Repeat("make && kill 1600;\n", 526)},
		{"100kB", strings.Repeat("make && kill 1600;\n", 5260)},
		{"1MB", strings.Repeat("make && kill 1600;\n", 52600)},
	} {
		b.Run(c[0], func(b *testing.B) {
			for b.Loop() {
				classify(in, c[1])
			}
		})
	}
}
