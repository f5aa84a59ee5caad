package startup

import (
	"cmp"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/agentrun/agentrun/internal/environ"
)

// Use is how a program starts the shell that runs its commands.
type Use int

const (
	// Command is `sh -c`, with a socket for its input.
	Command Use = iota
	// Login is `sh -lc`.
	Login
	// LoginAndRC is a login shell that has also read the interactive one's file.
	LoginAndRC
)

// Files returns the start-up files that the shell at path reads, in order, when
// it has the environment env. Some may not exist.
func Files(path string, use Use, env []string) []string {
	home := environ.Get(env, "HOME")
	if !filepath.IsAbs(home) {
		return nil
	}
	if strings.Contains(filepath.Base(path), "zsh") {
		return zshFiles(cmp.Or(environ.Get(env, "ZDOTDIR"), home), use)
	}
	var files []string
	if use != Command {
		files = []string{"/etc/profile", firstPresent(home, ".bash_profile", ".bash_login", ".profile")}
	}
	// A first-level bash takes a socket for a remote login, and reads its file too.
	level, _ := strconv.Atoi(environ.Get(env, "SHLVL"))
	if use == LoginAndRC || (use == Command && level < 1) {
		files = append(files, filepath.Join(home, ".bashrc"))
	}
	return append(files, environ.Get(env, "BASH_ENV"))
}

func zshFiles(dir string, use Use) []string {
	files := []string{"/etc/zshenv", "/etc/zsh/zshenv", filepath.Join(dir, ".zshenv")}
	if use != Command {
		files = append(files, "/etc/zprofile", "/etc/zsh/zprofile", filepath.Join(dir, ".zprofile"), filepath.Join(dir, ".zlogin"))
	}
	if use == LoginAndRC {
		files = append(files, filepath.Join(dir, ".zshrc"))
	}
	return files
}

func firstPresent(dir string, names ...string) string {
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// UsersShell returns the calling user's shell in /etc/passwd; "" if the user is not there.
func UsersShell() string {
	// The numbers of the fields.
	const (
		uid   = 2
		shell = 6
	)
	accounts, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(accounts)) {
		if fields := strings.Split(strings.TrimSpace(line), ":"); len(fields) > shell && fields[uid] == strconv.Itoa(os.Getuid()) {
			return fields[shell]
		}
	}
	return ""
}
