package idle

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestShrinkLowersResidentMemory(t *testing.T) {
	resident := func() (kB int) {
		status, _ := os.ReadFile("/proc/self/status")
		_, rest, _ := strings.Cut(string(status), "RssFile:")
		if _, err := fmt.Sscan(rest, &kB); err != nil {
			t.Fatal(err)
		}
		return kB
	}
	before := resident()
	if Shrink(); resident() >= before {
		t.Errorf("%d kB of files were resident, and now %d kB are", before, resident())
	}
}
