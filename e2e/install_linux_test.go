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
	"syscall"
	"testing"

	"github.com/agentrun/agentrun/e2e/rig"
	"github.com/agentrun/agentrun/internal/cli/version"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/samples"
	"github.com/agentrun/agentrun/internal/verify/model"
)

// TestStressInstall installs the last commit in each of the ways that the README
// gives, and uses each installation once its source is gone.
func TestStressInstall(t *testing.T) {
	testbed.Isolated(t)
	programs := []string{"agentrun", "agentrun-batch", "agentrun-fleet", "agentrun-read"}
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
		cmd.Dir = dir
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + scratch, "GOCACHE=" + buildCache, "GOMODCACHE=" + moduleCache, "GOPROXY=off"}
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
		for _, program := range programs {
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
			for _, program := range programs {
				b.Expect(b.Run(program, "--version"), 0, version.Number+" (commit "+commit+")")
			}
			b.Expect(b.Agentrun("demo"), 0, "AGENTRUN-VETO", "is still running")
			b.Expect(b.Agentrun("verify", "claude"), 0, "ready")
			b.ExpectNothingLeft()
			expectToRunANight(t, prefix)
			expectToReadDocuments(t, prefix)
		})
	}

	run(clone+"-gone", "make", "uninstall", "PREFIX=~/my prefix")
	if left := run(scratch, "find", "my prefix", "-type", "f"); left != "" {
		t.Errorf("make uninstall left:\n%s", left)
	}
}

// expectToRunANight runs claude in the sandbox, with a required check, and takes its work back.
func expectToRunANight(t *testing.T, prefix string) {
	b := rig.NewBed(t, testbed.Claude, model.Shell("echo mended > notes.txt"))
	b.Link("agentrun", prefix+"/bin/agentrun")
	b.Write("notes.txt", "broken\n")
	b.Write("~/.config/agentrun/config.toml", "[[ci]]\nname = 'notes'\ncommand = 'grep mended notes.txt'\n")
	b.Expect(b.Turn("--sandbox", "--max-wait=1h", "--require-checks"), 0)
	b.Expect(b.Agentrun("undo", "--yes"), 0, "notes.txt")
	rig.Contains(t, b.Read("notes.txt"), "broken")
}

// expectToReadDocuments sends a PDF through a batch and through a fleet. The programs
// are linked from another folder, so they must find agentrun-read beside their own files.
func expectToReadDocuments(t *testing.T, prefix string) {
	b := &rig.Bed{Bed: testbed.New(t, testbed.Claude, func(model.Request) model.Reply {
		return model.Structured(`{"total":79.96}`)
	}), T: t}
	b.Link("agentrun", prefix+"/bin/agentrun")
	b.Link("agentrun-fleet", prefix+"/bin/agentrun-fleet")
	b.Write("invoice.pdf", string(samples.PDF("Total due: 79.96 EUR")))
	b.Write("schema.json", `{"type":"object","properties":{"total":{"type":"number"}}}`)
	job := []string{"--prompt=Find the total. {{.text}}", "--schema=schema.json", "invoice.pdf"}
	const row = `"output":{"total":79.96}`
	b.Expect(b.Agentrun(append([]string{"batch"}, job...)...), 0, row)

	b.Setenv("PATH", b.Getenv("PATH")+":"+os.Getenv("PATH")+":"+testbed.Root()+"/.cache/temporal/bin")
	server := b.Start(b.Command("temporal", "server", "start-dev", "--headless", "--ip=127.0.0.1"))
	testbed.Eventually(t, "the Temporal server", func() bool { return strings.Contains(server.Stdout(), "7233") })
	worker := b.Start(b.Command("agentrun-fleet", "worker"))
	b.Expect(b.Run(append([]string{"agentrun-fleet", "submit", "--out=rows.jsonl"}, job...)...), 0)
	rig.Contains(t, b.Read("rows.jsonl"), row)
	// The next installation needs the server's port.
	for _, process := range []*testbed.Process{worker, server} {
		_ = process.Signal(syscall.SIGKILL) // it fails only for one that has ended
		process.Wait()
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
