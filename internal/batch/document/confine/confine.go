// Package confine runs a converter so that it reaches neither the network nor the user's files. It
// reads the system's programs and its own installation, and writes only to a scratch folder.
package confine

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/agentrun/agentrun/internal/disk"
)

// Argument makes agentrun-read call [Exec] with the arguments after it: a scratch folder and a command.
const Argument = "confined"

// Exec replaces this process by a command, which is confined if the system is able to. It returns only if it fails.
func Exec(scratch string, argv []string) error {
	program, err := exec.LookPath(argv[0])
	if err != nil {
		return err
	}
	runtime.LockOSThread() // the restrictions are this thread's, and exec makes it the whole process
	if Available() {
		if err := restrict(readable(program, argv[1:]), scratch); err != nil {
			return fmt.Errorf("cannot confine %s: %w", argv[0], err)
		}
	}
	return syscall.Exec(program, argv, os.Environ())
}

const systemFolders = `/usr /bin /sbin /lib /lib32 /lib64 /etc /opt /nix/store /gnu/store /snap /proc /sys
	/var/cache/fontconfig /var/lib/libreoffice /var/spool/libreoffice /var/lib/texmf /var/lib/ghostscript`

// readable returns what a program may read: the system, the installations
// of itself and of all else on PATH, and the files that its arguments name.
func readable(program string, args []string) []string {
	paths := append(strings.Fields(systemFolders), program, os.Getenv("TESSDATA_PREFIX"))
	for _, folder := range append(filepath.SplitList(os.Getenv("PATH")), filepath.Dir(disk.Physical(program))) {
		paths = append(paths, installationOf(folder)...)
	}
	for _, arg := range args {
		_, value, _ := strings.Cut(arg, "=")
		for _, path := range []string{arg, value} {
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// installationOf returns the folders that belong with one of programs, as those of a Python environment do.
func installationOf(programs string) (paths []string) {
	if !filepath.IsAbs(programs) || !slices.Contains([]string{"bin", "shims"}, filepath.Base(programs)) {
		return nil
	}
	prefix := filepath.Dir(programs)
	names := []string{filepath.Base(programs), "lib", "lib64", "libexec", "versions", "pyvenv.cfg"}
	// In a home folder, and in the .local of one, these two hold the user's own data.
	if !disk.Exists(filepath.Join(prefix, ".local")) && filepath.Base(prefix) != ".local" {
		names = append(names, "share", "etc")
	}
	for _, name := range names {
		paths = append(paths, filepath.Join(prefix, name))
	}
	return paths
}
