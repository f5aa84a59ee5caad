package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/proc"
)

func shimCommand() *cli.Command {
	return &cli.Command{
		Name: "shim", Usage: "make or remove links named " + registry.Names(" and ") + " that lead to agentrun", ArgsUsage: "install|remove DIR",
		Description: "Example:\n  agentrun shim install ~/.local/agentrun/bin   # and put that folder first on PATH",
		Action:      taking(2, changeShims),
	}
}

func changeShims(c *cli.Context) error {
	dir, err := filepath.Abs(c.Args().Get(1))
	if err != nil {
		return err
	}
	switch c.Args().First() {
	case "install":
		return installShims(dir)
	case "remove":
		return removeShims(dir)
	}
	return options.Misuse(c, "%q is neither install nor remove", c.Args().First())
}

// isShim reports whether path is a link to this agentrun or to some other.
func isShim(path string) bool {
	target, err := os.Readlink(path)
	return err == nil && (target == options.Helper() || filepath.Base(target) == "agentrun")
}

// installShims makes the links in dir. It makes none if either name is taken by anything but an earlier shim.
func installShims(dir string) error {
	var links []string
	for _, a := range registry.All() {
		link := filepath.Join(dir, a.Name())
		if _, err := os.Lstat(link); err == nil && !isShim(link) {
			return fmt.Errorf("%s exists and is not a link to agentrun; choose a folder of its own that comes earlier on PATH", link)
		}
		links = append(links, link)
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, link := range links {
		if err := os.Remove(link); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if err := os.Symlink(options.Helper(), link); err != nil {
			return err
		}
		fmt.Println("linked", link)
	}
	if !strings.HasPrefix(os.Getenv("PATH")+":", dir+":") {
		voice.Hint("put that folder ahead of the agents on PATH: export PATH=%s:$PATH", proc.ShellQuote(dir))
	}
	return nil
}

// removeShims removes the shims from dir, and nothing else.
func removeShims(dir string) error {
	removed := 0
	for _, a := range registry.All() {
		link := filepath.Join(dir, a.Name())
		if !isShim(link) {
			continue
		}
		if err := os.Remove(link); err != nil {
			return err
		}
		fmt.Println("removed", link)
		removed++
	}
	if removed == 0 {
		voice.Say("%s has no links to agentrun", dir)
	}
	return nil
}
