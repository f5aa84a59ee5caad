package container

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/testbed"
)

// Podman is a real container engine that belongs to one test. The bed's programs find it on
// PATH, as podman and as docker. Its containers end with the test.
type Podman struct {
	t   testing.TB
	bed *testbed.Bed
	// folder is a tmpfs with all of the engine's files.
	folder string
	// argv starts the engine.
	argv []string
}

// NewPodman sets up an engine with no image. options are further global options of podman's.
func NewPodman(t testing.TB, bed *testbed.Bed, options ...string) *Podman {
	t.Helper()
	testbed.Isolated(t)
	testbed.NeedsRoot(t, "run podman")
	testbed.Tool(t, "podman")
	testbed.Tool(t, "runc")
	// podman refuses a long path, such as t.TempDir's.
	folder, err := os.MkdirTemp("", "engine")
	if err == nil {
		err = unix.Mount("tmpfs", folder, "tmpfs", 0, "")
	}
	if err != nil {
		t.Fatal(err)
	}
	p := &Podman{t: t, bed: bed, folder: folder}
	p.argv = append([]string{bed.Reachable(filepath.Join(testbed.Root(), "scripts", "podman")), folder}, options...)
	t.Cleanup(func() {
		p.Run("rm", "--all", "--force", "--time=0")
		_ = unix.Unmount(folder, unix.MNT_DETACH)
		_ = os.Remove(folder)
	})
	p.putOnPath(p.argv...)
	return p
}

func (p *Podman) putOnPath(argv ...string) {
	for _, name := range []string{"podman", "docker"} {
		p.bed.Script(filepath.Join(p.bed.Bin, name), "exec "+testbed.Quote(argv...)+` "$@"`)
	}
}

// Run runs one of podman's commands.
func (p *Podman) Run(args ...string) testbed.Result {
	p.t.Helper()
	return p.bed.Run(slices.Concat(p.argv, args)...)
}

// Output runs one of podman's commands, which must succeed, and returns what it printed.
func (p *Podman) Output(args ...string) string {
	p.t.Helper()
	result := p.Run(args...)
	if result.Code != 0 {
		p.t.Fatalf("podman %q: %v", args, result)
	}
	return strings.TrimSpace(result.Stdout)
}

// Serve makes the engine work as Docker's does: a service runs the containers, and the
// programs on PATH are its clients. Otherwise a container descends from the podman that starts it.
func (p *Podman) Serve() {
	p.t.Helper()
	socket := filepath.Join(p.folder, "socket")
	p.bed.Start(p.bed.Command(slices.Concat(p.argv, []string{"system", "service", "--time=0", "unix://" + socket})...))
	testbed.Eventually(p.t, "the engine's socket", func() bool { return p.bed.Exists(socket) })
	p.putOnPath(testbed.Tool(p.t, "podman"), "--url", "unix://"+socket)
}

// BuildScratch makes an image FROM scratch under each of the names. It holds no program, so it
// returns the options of `podman run` that mount this machine's, the pinned ones among them.
func (p *Podman) BuildScratch(names ...string) (mounts []string) {
	p.t.Helper()
	source := filepath.Join(p.folder, "source")
	for _, name := range []string{"bin", "lib", "lib64"} {
		p.bed.Symlink(filepath.Join(source, "root", name), "usr/"+name)
	}
	p.bed.Write(filepath.Join(source, "Dockerfile"), "FROM scratch\nCOPY root /\nENV PATH=/opt:/bin\n")
	args := []string{"build", "--quiet"}
	for _, name := range names {
		args = append(args, "--tag", name)
	}
	p.Output(append(args, source)...)
	pins := p.bed.Reachable(filepath.Join(testbed.Root(), ".cache", "pins"))
	return []string{"-v", "/usr:/usr:ro", "-v", p.bed.Reachable(testbed.Tool(p.t, "node")) + ":/opt/node:ro", "-v", pins + ":" + pins + ":ro"}
}
