//go:build stress

package e2e

import (
	"debug/elf"
	"debug/macho"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/cli/version"
	"github.com/agentrun/agentrun/internal/testbed"
)

// TestStressInstall installs the last commit in each of the ways that the README
// gives, and uses each installation once its source is gone.
func TestStressInstall(t *testing.T) {
	testbed.Isolated(t)
	scratch := t.TempDir()
	clone := filepath.Join(scratch, "clone")
	caches, err := exec.Command(testbed.Tool(t, "go"), "env", "GOCACHE", "GOMODCACHE").Output()
	if err != nil {
		t.Fatal(err)
	}
	buildCache, moduleCache, _ := strings.Cut(strings.TrimSpace(string(caches)), "\n")
	// A new user has no settings for go. The builds may outlast a bed's patience.
	run := func(dir string, argv ...string) string {
		t.Helper()
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + scratch, "GOCACHE=" + buildCache, "GOMODCACHE=" + moduleCache, "GOPROXY=off"}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%q: %v\n%s", argv, err, out)
		}
		return strings.TrimSpace(string(out))
	}
	run(scratch, "git", "clone", "--quiet", "file://"+testbed.Root(), clone)
	commit := run(clone, "git", "rev-parse", "HEAD")[:12]
	run(clone, "go", "install", "./cmd/...")
	run(clone, "make", "install", "PREFIX=~/my prefix") // as most shells pass it
	run(clone, "make", "dist")

	dist := filepath.Join(clone, "dist")
	if sums := run(dist, "sha256sum", "--check", "SHA256SUMS"); strings.Count(sums, ": OK") != 4 {
		t.Errorf("want four archives:\n%s", sums)
	}
	unpacked := func(target string) string { return filepath.Join(scratch, "agentrun-"+version.Number+"-"+target) }
	for target, machine := range map[string]string{"linux-amd64": "EM_X86_64", "linux-arm64": "EM_AARCH64", "darwin-amd64": "CpuAmd64", "darwin-arm64": "CpuArm64"} {
		run(scratch, "tar", "-xzf", filepath.Join(dist, filepath.Base(unpacked(target))+".tar.gz"))
		run(unpacked(target)+"/share", "ls", "man/man1/agentrun.1", "doc/agentrun/LICENSE", "doc/agentrun/README.md", "doc/agentrun/docs/performance.md",
			"bash-completion/completions/agentrun", "zsh/site-functions/_agentrun", "fish/vendor_completions.d/agentrun.fish")
		for _, program := range []string{"agentrun", "agentrun-fleet"} {
			if got := staticMachine(t, filepath.Join(unpacked(target), "bin", program)); got != machine {
				t.Errorf("%s for %s is built for %s", program, target, got)
			}
		}
	}
	if err := os.Rename(clone, clone+"-gone"); err != nil {
		t.Fatal(err)
	}

	for way, prefix := range map[string]string{"go install": scratch + "/go", "make install": scratch + "/my prefix", "archive": unpacked("linux-" + run(scratch, "go", "env", "GOARCH"))} {
		t.Run(way, func(t *testing.T) {
			b := &rig.Bed{Bed: testbed.New(t, testbed.Claude, nil), T: t}
			b.Setenv("PATH", prefix+"/bin:"+b.Getenv("PATH"))
			for _, program := range []string{"agentrun", "agentrun-fleet"} {
				b.Expect(b.Run(program, "--version"), 0, version.Number+" (commit "+commit+")")
			}
			b.Expect(b.Agentrun("demo"), 0, "AGENTRUN-VETO", "is still running")
			b.Expect(b.Agentrun("verify", "claude"), 0, "ready")
			b.ExpectNothingLeft()
		})
	}

	run(clone+"-gone", "make", "uninstall", "PREFIX=~/my prefix")
	if left := run(scratch, "find", "my prefix", "-type", "f"); left != "" {
		t.Errorf("make uninstall left:\n%s", left)
	}
}

// staticMachine returns the processor that a program is for. One for Linux must
// need no loader; macOS has no such programs.
func staticMachine(t *testing.T, path string) string {
	if f, err := macho.Open(path); err == nil {
		defer f.Close()
		return f.Cpu.String()
	}
	f, err := elf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	if slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Errorf("%s is not static", path)
	}
	return f.Machine.String()
}
