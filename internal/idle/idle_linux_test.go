package idle

import (
	"os"
	"strings"
	"testing"
)

func TestShrinkLowersResidentMemory(t *testing.T) {
	resident := func() (kB int) {
		status, _ := os.ReadFile("/proc/self/status")
		_, rest, _ := strings.Cut(string(status), "RssFile:")
		for _, c := range strings.Fields(rest)[0] {
			kB = kB*10 + int(c-'0')
		}
		return kB
	}
	before := resident()
	if Shrink(); resident() >= before {
		t.Errorf("%d kB of files were resident, and now %d kB are", before, resident())
	}
}
