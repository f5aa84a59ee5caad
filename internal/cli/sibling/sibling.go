// Package sibling lets agentrun's programs find each other. They are installed in one
// folder, and work together only if they are of one version and commit.
package sibling

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/agentrun/agentrun/internal/cli/version"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc"
)

// The file names of the programs.
const (
	Agentrun = "agentrun"
	Batch    = "agentrun-batch"
	Fleet    = "agentrun-fleet"
)

// Fix is what to do about a program that is missing, or of another build.
const Fix = "install all of agentrun's programs in one folder, with `go install ./cmd/...`, `make install` or one archive"

// Find returns the path of the program with this name, once its --version has shown that it is
// of this build. An error begins with purpose, which says what needs the program.
func Find(purpose, name string) (string, error) {
	const patience = time.Minute
	path, err := locate(purpose, name)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	var said strings.Builder
	cmd := exec.Command(path, "--version")
	cmd.Stdout = &said
	if err := proc.Run(ctx, cmd, 0); err != nil {
		return "", diag.Errorf(Fix, "%s needs %s, which cannot be run: %w", purpose, path, err)
	}
	_, build, _ := strings.Cut(strings.TrimSpace(said.String()), " ")
	if err := checkBuild(path, build); err != nil {
		return "", err
	}
	return path, nil
}

// self returns the path of this program's file, with links resolved.
func self() string {
	path, _ := os.Executable()
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// locate looks beside this program's file, and then on PATH.
func locate(purpose, name string) (string, error) {
	for _, candidate := range []string{filepath.Join(filepath.Dir(self()), name), name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path, nil
		}
	}
	neighbour := Agentrun
	if name == Agentrun {
		neighbour = Batch
	}
	return "", diag.Errorf(Fix, "%s needs %s, which is neither beside %s nor on PATH", purpose, name, neighbour)
}

// checkBuild returns an error unless the program at path, whose --version gives build, is of this one's.
func checkBuild(path, build string) error {
	if version.Same(build, version.String()) {
		return nil
	}
	return diag.Errorf(Fix, "%s is version %.200s, but %s is version %s", path, build, self(), version.String())
}

// callerFlag begins the arguments of agentrun-batch when another program executes it. The caller's
// name, path and build follow, and then its whole command line. This spares a batch the
// time of a --version. The order must stay, so that any two versions can tell that they differ.
const callerFlag = "--executed-by"

// ExecBatch replaces this process, the program with this name, by agentrun-batch. That keeps the
// process id, the environment and the open files. It returns only if it fails.
//
// A signal that the parent has asked for at its own death is kept only if the first thread makes
// this call. An init function that calls [runtime.LockOSThread] keeps main on that thread.
func ExecBatch(name string) error {
	path, err := locate("a batch", Batch)
	if err != nil {
		return err
	}
	argv := slices.Concat([]string{Batch, callerFlag, name, self(), version.String()}, os.Args)
	return diag.Errorf(Fix, "cannot start %s: %w", path, syscall.Exec(path, argv, os.Environ()))
}

// Call is the program that the user has started, and how.
type Call struct {
	Name string
	Path string // "" if that program is this one
	Argv []string
}

// ReadCall takes the command line of agentrun-batch apart. It refuses a caller of another build.
func ReadCall(argv []string) (Call, error) {
	if len(argv) < 6 || argv[1] != callerFlag {
		return Call{Name: filepath.Base(argv[0]), Argv: argv}, nil
	}
	call := Call{Name: argv[2], Path: argv[3], Argv: argv[5:]}
	return call, checkBuild(call.Path, argv[4])
}
