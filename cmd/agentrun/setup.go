package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/internal/options"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/shim"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/internal/voice"
)

// outsideOnly refuses what only a person outside every session may do.
func outsideOnly(c *cli.Context) error {
	if _, inside := monitor.Enclosing(); inside {
		return voice.Errorf("the user can run it in a terminal of their own", "`%s` is refused from inside a session", c.Command.HelpName)
	}
	return nil
}

func trustCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "trust", Before: inWorkspace, Usage: "trust this project's .agentrun.toml as it is now", ArgsUsage: "[--revoke]",
		Flags:       []cli.Flag{&cli.BoolFlag{Name: "revoke", Usage: "withdraw the trust", DisableDefaultText: true}},
		Description: "A trusted file can run hooks and checks, pass variables and weaken the guard. Any edit withdraws the trust.",
		Action: func(c *cli.Context) error {
			dir, err := state.Locate(os.Getenv)
			if err = cmp.Or(operands(c, 0), outsideOnly(c), err); err != nil {
				return err
			}
			before, err := o.Config()
			if err != nil {
				return err
			}
			if c.Bool("revoke") {
				if err = config.Revoke(dir, before); err == nil && before.TrustedBy != "" {
					voice.Warn("%s stays trusted, because %s lists the folder %s", before.ProjectFile, before.UserFile, before.TrustedBy)
				} else if err == nil {
					fmt.Println(redact.Printable(before.ProjectFile), "is no longer trusted")
				}
				return err
			}
			if err := config.Trust(dir, before); err != nil {
				return err
			}
			after, err := o.Config()
			if err != nil {
				return err
			}
			fmt.Println("trusted", redact.Printable(after.ProjectFile))
			for _, h := range after.Hooks {
				if h.Project {
					fmt.Println(redact.Printable("  hook " + h.Name + ": " + agent.ShellQuote(h.Command...)))
				}
			}
			for _, check := range after.Checks {
				if check.Project {
					fmt.Println(redact.Printable("  check " + check.Name + ": " + check.Command))
				}
			}
			if len(before.Ignored) > 0 {
				fmt.Println("  now applied:", strings.Join(before.Ignored, ", "))
			}
			return nil
		},
	}
}

func shimCommand() *cli.Command {
	return &cli.Command{
		Name: "shim", Usage: "make or remove links named claude and codex that lead to agentrun", ArgsUsage: "install|remove DIR",
		Description: "Example:\n  agentrun shim install ~/.local/agentrun/bin   # and put that folder first on PATH",
		Action: func(c *cli.Context) error {
			dir, err := filepath.Abs(c.Args().Get(1))
			if err = cmp.Or(operands(c, 2), err); err != nil {
				return err
			}
			var links []string
			done := "linked"
			switch c.Args().First() {
			case "install":
				links, err = shim.Install(dir, options.Helper())
			case "remove":
				done = "removed"
				if links, err = shim.Remove(dir, options.Helper()); err == nil && len(links) == 0 {
					voice.Say("%s has no links to agentrun", dir)
				}
			default:
				return usage(c, "%q is neither install nor remove", c.Args().First())
			}
			for _, link := range links {
				fmt.Println(done, link)
			}
			if err == nil && done == "linked" && !strings.HasPrefix(os.Getenv("PATH")+":", dir+":") {
				voice.Hint("put that folder ahead of the agents on PATH: export PATH=%s:$PATH", agent.ShellQuote(dir))
			}
			return err
		},
	}
}
