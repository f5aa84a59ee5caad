package e2e

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/agentrun/agentrun/internal/testbed"
)

// standIn shows what an agent would be given: its environment in the file
// "started", and on stdout its arguments and the private files that they name.
const standIn = `#!/bin/sh
env >"${0%/*}/../started"
for arg; do echo "arg: $arg"; done
for arg; do
	case ${arg#*=} in */agentrun-*/*.*) echo "file $(stat -c %a "${arg#*=}"): $(cat "${arg#*=}")" ;; esac
done
`

func TestScripts(t *testing.T) {
	t.Parallel()
	binaries := filepath.Dir(testbed.Agentrun(t))
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join(testbed.Root(), "testdata", "scripts"),
		Setup: func(env *testscript.Env) error {
			bin := filepath.Join(env.WorkDir, "bin")
			home := filepath.Join(env.WorkDir, "home")
			env.Setenv("AGENTRUN_DIR", binaries)
			env.Setenv("PATH", bin+":"+binaries+":/usr/bin:/bin")
			env.Setenv("HOME", home)
			env.Setenv("AGENTRUN_SNAPSHOT", "off") // the scripts work above HOME, which would draw a warning
			// A fork elsewhere would hold the scripts open for writing.
			syscall.ForkLock.RLock()
			defer syscall.ForkLock.RUnlock()
			return errors.Join(os.Mkdir(bin, 0o700), os.Mkdir(home, 0o700),
				os.WriteFile(filepath.Join(bin, "claude"), []byte(standIn), 0o700), os.WriteFile(filepath.Join(bin, "codex"), []byte(standIn), 0o700))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// exits CODE PROGRAM [ARGS] is exec with an exact exit code.
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				exit, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...))
				if !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
					ts.Fatalf("want exit code %s, got %v", args[0], exit)
				}
			},
		},
	})
}
