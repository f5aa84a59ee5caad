//go:build stress

// Package image runs the command lines of examples/containers and docs/containers.md on the
// image that scripts/build-image makes of the Dockerfile, with a real engine and the real agents.
package image

import (
	"encoding/json"
	"fmt"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/moby/profiles/seccomp"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/container"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// defaults says whose defaults the engine has.
type defaults string

const (
	// podman's seccomp profile allows user namespaces, and it adds a tmpfs or three to a read-only root.
	podmans defaults = "podman"
	// Docker does neither.
	dockers defaults = "docker"
)

// user has no passwd entry in the image.
const user = 54321

// site is a user's machine with the image. The agents in its containers reach the scripted model
// under their services' own names, through a proxy, so the examples' command lines need no change.
type site struct {
	*rig.Scene
	engine   *container.Podman
	defaults defaults
}

// eachEngine runs test on a site with each of the defaults.
func eachEngine(t *testing.T, test func(*testing.T, *site)) {
	for _, d := range []defaults{dockers, podmans} {
		t.Run(string(d), func(t *testing.T) { test(t, newSite(t, d)) })
	}
}

func newSite(t *testing.T, d defaults) *site {
	rig.NeedSandbox(t)
	testbed.NeedsRoot(t, "run podman")
	images, err := filepath.EvalSymlinks(filepath.Join(testbed.Root(), ".cache", "images"))
	if err != nil {
		testbed.Missing(t, "there is no image: run scripts/build-image")
	}
	s := &site{Scene: rig.NewSceneOutsideTmp(t, testbed.None), defaults: d}
	s.engine = container.NewPodman(t, s.Bed.Bed, "--storage-opt", "overlay.imagestore="+images)

	company := rig.NewCompany(s.Bed)
	scripted, _ := url.Parse(s.Model.URL)
	service := company.Host(rig.Only(rig.RealKey, httputil.NewSingleHostReverseProxy(scripted)))
	company.BehindProxy(map[string]string{
		"api.anthropic.com:443": service, "api.openai.com:443": service, "api.github.com:443": company.Host(company.Record),
	})
	s.Setenv("ANTHROPIC_API_KEY", rig.RealKey)
	s.Setenv("CODEX_API_KEY", rig.RealKey)

	// podman passes HTTPS_PROXY on by itself. It enters the user in /etc/passwd with sh, and Docker does not enter it at all.
	const authority = "/etc/ssl/certs/ca-certificates.crt"
	options := []string{"--volume", s.Getenv("SSL_CERT_FILE") + ":" + authority + ":ro", "--env", "NODE_EXTRA_CA_CERTS=" + authority}
	if d == dockers {
		profile, err := json.Marshal(seccomp.DefaultProfile())
		if err != nil {
			t.Fatal(err)
		}
		options = append(options, "--passwd=false", "--read-only-tmpfs=false", "--security-opt", "seccomp="+s.Write("~/seccomp.json", string(profile)))
	}
	s.Script(s.Bin+"/docker", `[ "$1" = run ] && set -- run `+testbed.Quote(options...)+` "${@:2}"`+"\n"+`exec podman "$@"`)
	// Only root can run this engine, and the examples ask id whom to run as.
	s.Script(s.Bin+"/id", fmt.Sprint("echo ", user))
	return s
}

// handOver commits the project, and gives it to a user.
func (s *site) handOver(uid int) {
	s.T.Helper()
	s.Git("config", "user.name", "test")
	s.Git("config", "user.email", "test@example.invalid")
	s.Git("add", ".")
	s.Git("commit", "--quiet", "--allow-empty", "--message=start")
	s.Expect(s.Run("chown", "-R", fmt.Sprintf("%d:%[1]d", uid), s.Work), 0)
}

// readFile returns a file of the repository.
func readFile(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testbed.Root(), name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
