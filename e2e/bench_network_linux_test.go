//go:build bench

package e2e

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/testbed"
)

//go:embed testdata/connects.py
var connectsScript string

//go:embed testdata/requests.py
var requestsScript string

func benchSecret(t *testing.T) {
	c := rig.NewCompany(rig.SandboxBed(t, testbed.None))
	host := c.Host(rig.Only(rig.RealToken, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "welcome") })))
	client := []string{"python3", c.Write("client.py", requestsScript), host}
	measure := func(prefix ...string) func() []float64 {
		return func() []float64 {
			return []float64{rig.Decode[float64](t, c.Expect(c.Run(slices.Concat(prefix, client)...), 0).Stdout)}
		}
	}
	m := testbed.Interleave(5, measure("agentrun", "--sandbox", "--secret", "GH_TOKEN@"+host, "run", "--"), measure())
	const most = 0.002
	testbed.Row{
		Work: "an HTTPS request with a secret, on a kept connection", Ours: fmt.Sprintf("%.0f µs", m[0]*1e6), Peer: fmt.Sprintf("bare, %.0f µs", m[1]*1e6),
		Ratio: fmt.Sprintf("+%.2f ms", (m[0]-m[1])*1e3), Target: "< +2 ms", Met: m[0]-m[1] < most,
	}.Print()
}

func benchConnect(t *testing.T) {
	b := rig.SandboxBed(t, testbed.None)
	b.Write("connects.py", connectsScript)
	confined := []string{"agentrun", "--sandbox", "--net=allowlist", "run", "--"}
	measure := func(prefix []string, args ...string) func() []float64 {
		return func() []float64 {
			printed := b.Expect(b.Run(slices.Concat(prefix, []string{"python3", "connects.py"}, args)...), 0).Stdout
			return []float64{rig.Decode[float64](t, printed)}
		}
	}
	m := testbed.Interleave(5, measure(confined, "time", "0"), measure(nil, "time", "0"), measure(confined, "time", "10000"), measure(nil, "time", "10000"))
	const most = 1.2
	for i, work := range []string{"a connect to the session's own server, under the allowlist", "the same with 10,000 descriptors open"} {
		ours := m[2*i]
		bare := m[2*i+1]
		testbed.Row{
			Work: work, Ours: fmt.Sprintf("%.0f µs", ours*1e6), Peer: fmt.Sprintf("bare, %.0f µs", bare*1e6),
			Ratio: fmt.Sprintf("%.2f×", ours/bare), Target: "≤ 1.2×", Met: ours/bare <= most,
		}.Print()
	}
	testbed.Row{
		Work: "false successes in 20,000 such connects, with a signal every 5 ms",
		Ours: fmt.Sprint(measure(confined, "signals")()[0]), Peer: fmt.Sprint("bare, ", measure(nil, "signals")()[0]),
	}.Print()
}

//go:embed testdata/http_test.go.txt
var httpHeavyTest string

// confinedAndBare compares a command under the allowlist with the same command bare. Its output must have proof. A session pays once
// for its launch, and for the first look into its caches. So it runs the command twice: one row has the second run, and one all before that.
func confinedAndBare(b *rig.Bed, work, proof string, target float64, options []string, command string) {
	const rounds = 21
	argv := []string{"bash", "-c", command + "; TIMEFORMAT='took %R'; { time { " + command + "; }; } 2>&1"}
	var first [2][]float64
	contender := func(side int, prefix ...string) func() []float64 {
		return func() []float64 {
			took, out := timed(b, b.Command(slices.Concat(prefix, argv)...))
			if strings.Count(out, proof) != 2 {
				b.T.Fatalf("%s did not do its work twice: %s", command, out)
			}
			_, seconds, _ := strings.Cut(out, "took ")
			second := rig.Decode[float64](b.T, strings.Fields(seconds)[0])
			first[side] = append(first[side], took[0]-second)
			return []float64{second}
		}
	}
	confined := slices.Concat([]string{"agentrun", "--sandbox", "--net=allowlist"}, options, []string{"run", "--"})
	m := testbed.Interleave(rounds, contender(0, confined...), contender(1))
	testbed.Compare(work+", in a sandbox", m[0], "bare", m[1], target)
	testbed.Compare("the same as a session's first command, with the launch", testbed.Median(first[0][1:]), "bare", testbed.Median(first[1][1:]), 0)
}

func benchGoTest(t *testing.T) {
	b := rig.SandboxBed(t, testbed.None)
	b.Setenv("PATH", b.Getenv("PATH")+":"+filepath.Dir(testbed.Tool(t, "go")))
	b.Setenv("CGO_ENABLED", "0")
	b.Write("go.mod", "module heavy\n\ngo 1.22\n")
	b.Write("http_test.go", httpHeavyTest)
	b.Expect(b.Run("go", "vet", "."), 0)
	confinedAndBare(b, "`go test` with 100 servers and 2,000 connections", "ok  \theavy", 1.1, nil, "go test -count=1 .")
	b.Write("serve/main.go", "package main\n\nimport \"net/http\"\n\nfunc main() { panic(http.ListenAndServe(\"\", nil)) }\n")
	confinedAndBare(b, "a warm `go build`", "built", 1.1, nil, "rm -f server && go build -o server ./serve && echo built")
}

// benchCheckout is the worst case for the judge of calls on files: the work is little else.
func benchCheckout(t *testing.T) {
	b := rig.SandboxBed(t, testbed.None)
	b.FillRepository()
	confinedAndBare(b, "removing 2,000 files and checking them out again", "restored", 0, nil, "rm -r src && git checkout -q . && echo restored")
}

func benchNpmCI(t *testing.T) {
	const packages = 200
	b := rig.SandboxBed(t, testbed.None)
	b.Link("node", testbed.Tool(t, "node"))
	b.Link("npm", testbed.Tool(t, "npm"))
	registry := httptest.NewServer(http.FileServer(http.Dir(b.Path("~/registry"))))
	defer registry.Close()
	dependencies := map[string]string{}
	locked := map[string]any{"": map[string]any{"dependencies": dependencies}}
	for i := range packages {
		name := fmt.Sprint("made-up-", i)
		b.Write("~/registry/package/package.json", `{"name":"`+name+`","version":"1.0.0"}`)
		b.Write("~/registry/package/index.js", strings.Repeat("exports.name = '"+name+"'\n", 200))
		b.Expect(b.Run("tar", "-C", b.Path("~/registry"), "-czf", b.Path("~/registry/"+name+".tgz"), "package"), 0)
		dependencies[name] = "1.0.0"
		locked["node_modules/"+name] = map[string]string{"version": "1.0.0", "resolved": registry.URL + "/" + name + ".tgz"}
	}
	for name, content := range map[string]any{"package.json": locked[""], "package-lock.json": map[string]any{"lockfileVersion": 3, "packages": locked}} {
		text, err := json.Marshal(content)
		must(b, err)
		b.Write(name, string(text))
	}
	b.Write(".npmrc", "registry="+registry.URL+"\ncache=cache\naudit=false\nfund=false\nupdate-notifier=false\n")
	confinedAndBare(b, fmt.Sprint("`npm ci` of ", packages, " packages from a loopback registry"), fmt.Sprint("added ", packages, " packages"), 1.1,
		[]string{"--allow-host", registry.Listener.Addr().String()}, "rm -rf cache node_modules && npm ci")
}
