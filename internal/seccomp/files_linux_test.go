package seccomp

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/agentrun/agentrun/internal/disk"
)

func TestALinkLeadsAnUnboundCallerOnlyToBrokeredFolders(t *testing.T) {
	if why := unsupported(); why != "" {
		t.Skip(why)
	}
	top := disk.Physical(t.TempDir())
	judge := &FileJudge{Actions: []FileAction{OpenToWrite}, Minds: func(FileCall) bool { return false }, IsOn: new(atomic.Bool), Changing: new(sync.Mutex), Root: new(atomic.Pointer[os.File])}
	judge.IsOn.Store(true)
	judge.Brokers = func(_ int, path string) Brokering {
		if strings.HasPrefix(path, top+"/brokered/") {
			return BrokersAll | RefusesTheRest
		}
		return 0
	}
	cmd := exec.Command("/bin/sh", "-c", `mkdir brokered; ln -s file brokered/within; ln -s ../other brokered/out
		for path in brokered/within brokered/out free; do echo >$path && echo $path; done; ls`)
	cmd.Dir = top
	var output []byte
	if err := Run(Policy{Files: judge}, func() { output, _ = cmd.Output() }); err != nil || string(output) != "brokered/within\nfree\nbrokered\nfree\n" {
		t.Errorf("%v: %q", err, output)
	}
}
