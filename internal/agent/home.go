package agent

import (
	"os/user"
	"path/filepath"
	"strings"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
)

// HomeOf returns the home folder as the agents find it; "" if there is none.
func HomeOf(getenv func(string) string) string {
	if home := getenv("HOME"); home != "" {
		return home
	}
	if u, err := user.Current(); err == nil {
		return u.HomeDir
	}
	return ""
}

// ConfigDir finds an agent's folder, from its variable or else under HOME, and
// says what is wrong with it.
func ConfigDir(site Site, variable, inHome string) (string, []diag.Problem) {
	fail := func(check diag.Check, message, fix string) []diag.Problem {
		return []diag.Problem{{Check: check, Level: diag.Error, Message: message, Fix: fix}}
	}
	value := site.Getenv(variable)
	if value == "" {
		home := HomeOf(site.Getenv)
		dir := filepath.Join(disk.Absolute(site.Dir, home), inHome)
		why := disk.Unwritable(dir)
		if home == "" {
			why = "HOME is not set, and this user has no passwd entry"
		}
		if why != "" {
			return dir, fail(diag.CheckConfigDir, "no writable HOME for the agent's state: "+why,
				"point HOME or "+variable+" at a writable folder; in a container, at a volume")
		}
		return dir, nil
	}
	dir := disk.Absolute(site.Dir, value)
	if value == "~" || strings.HasPrefix(value, "~/") {
		return dir, fail(diag.CheckConfigDir, variable+" starts with a literal ~, which the agent takes for a folder named ~ in the working directory",
			"write $HOME in place of ~")
	}
	if why := disk.Unwritable(dir); why != "" {
		return dir, fail(diag.CheckConfigDir, variable+" cannot hold the agent's state: "+why,
			"point "+variable+" at a writable folder, or unset it")
	}
	return dir, nil
}
