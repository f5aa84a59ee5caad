package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/shim"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/proc"
)

func shimCommand() *cli.Command {
	return &cli.Command{
		Name: "shim", Usage: "make or remove links named " + registry.Names(" and ") + " that lead to agentrun", ArgsUsage: "install|remove DIR",
		Description: "Example:\n  agentrun shim install ~/.local/agentrun/bin   # and put that folder first on PATH",
		Action:      changeShims,
	}
}

func changeShims(c *cli.Context) error {
	if err := operands(c, 2); err != nil {
		return err
	}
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

func installShims(dir string) error {
	links, err := shim.Install(dir, options.Helper())
	if err != nil {
		return err
	}
	for _, link := range links {
		fmt.Println("linked", link)
	}
	if !strings.HasPrefix(os.Getenv("PATH")+":", dir+":") {
		voice.Hint("put that folder ahead of the agents on PATH: export PATH=%s:$PATH", proc.ShellQuote(dir))
	}
	return nil
}

func removeShims(dir string) error {
	links, err := shim.Remove(dir, options.Helper())
	for _, link := range links {
		fmt.Println("removed", link)
	}
	if err == nil && len(links) == 0 {
		voice.Say("%s has no links to agentrun", dir)
	}
	return err
}
