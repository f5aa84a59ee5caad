//go:build stress

package parity

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/testbed"
)

// onDebiansKernel are the tests that need no agent, which would take too long under emulation.
var onDebiansKernel = []string{
	"TestTheProbesWithNoAgent", "TestEverydayGitInTheSandbox", "TestEverydayWorkOnGuardedFiles", "TestAnEditFromOutsideIsTheUsers",
	"TestADeniedFileThatIsReplacedStaysDenied", "TestACacheStaysWithItsProject", "TestTheSessionsOwnSocketsWork/sandboxed",
	"TestAConnectEndsAsItWouldOutside", "TestOthersSocketsInTheProjectAreHidden", "TestEachChangeEndsAsTheKernelsWould/newest",
}

// guestScript puts the scratch folders on a real disk, and runs this binary's tests there.
const guestScript = `set -e
export PATH=%[1]s HOME=/tmp CI=true AGENTRUN_TEST_BINARY=/tmp/agentrun ` + testbed.EmulatedVariable + `=1
ln -s fd/1 /dev/stdout
mkfs.ext4 -q /dev/vda
mkdir /run/disk
mount /dev/vda /run/disk
mkdir -m 1777 /run/disk/tmp /run/disk/var
cp %[2]s /run/disk/tmp/tests
cp %[3]s /run/disk/tmp/agentrun
mount --bind /run/disk/tmp /tmp
mount --bind /run/disk/var /var/tmp
cd /tmp
echo "kernel $(uname -r)"
./tests -test.v -test.parallel 1 -test.run %[4]s
`

// TestStressDebiansKernel boots Debian 12's own Linux 6.1, whose Landlock has ABI 2, and tries the probes on it.
func TestStressDebiansKernel(t *testing.T) {
	kernel := filepath.Join(testbed.Root(), ".cache", "kernel")
	if _, err := os.Stat(kernel + "/initrd"); err != nil {
		testbed.Missing(t, "the kernel is not unpacked: run scripts/install-kernel")
	}
	dir := t.TempDir()
	pattern := "^" + strings.Join(onDebiansKernel, "$|^") + "$"
	quote := testbed.Quote
	script := fmt.Sprintf(guestScript, quote(os.Getenv("PATH")+":/usr/sbin"), quote(must(os.Executable())), quote(testbed.Agentrun(t)), quote(pattern))
	const diskSize = 2 << 30
	for _, err := range []error{os.WriteFile(dir+"/script", []byte(script), 0o600), os.WriteFile(dir+"/disk", nil, 0o600), os.Truncate(dir+"/disk", diskSize)} {
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
	defer cancel()
	output, err := exec.CommandContext(ctx, testbed.Tool(t, "qemu-system-x86_64"),
		"-accel", "tcg", "-m", "1024", "-smp", "2", "-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot",
		"-kernel", kernel+"/vmlinuz", "-initrd", kernel+"/initrd", "-append", "console=ttyS0 quiet panic=-1 script="+dir+"/script",
		"-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap",
		"-drive", "file="+dir+"/disk,format=raw,if=virtio,cache=unsafe").CombinedOutput()
	t.Logf("%s", output)
	wanted := []string{"kernel 6.1."}
	for _, name := range onDebiansKernel {
		wanted = append(wanted, "--- PASS: "+name+" ")
	}
	for _, line := range wanted {
		if !strings.Contains(string(output), line) {
			t.Errorf("%q is missing (qemu: %v)", line, err)
		}
	}
}
