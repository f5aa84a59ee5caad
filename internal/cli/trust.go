package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/ci"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/voice"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/state"
)

func trustCommand(o *options.Options) *cli.Command {
	return &cli.Command{
		Name: "trust", Before: inWorkspace, Usage: "trust this project's .agentrun.toml as it is now", ArgsUsage: "[--revoke]",
		Flags:       []cli.Flag{&cli.BoolFlag{Name: "revoke", Usage: "withdraw the trust", DisableDefaultText: true}},
		Description: "A trusted file can run hooks and checks, pass variables and weaken the guard. Any edit withdraws the trust.",
		Action:      withOptions(o, changeTrust),
	}
}

func changeTrust(c *cli.Context, o *options.Options) error {
	if err := cmp.Or(operands(c, 0), outsideOnly(c)); err != nil {
		return err
	}
	dir, err := state.Locate(os.Getenv)
	if err != nil {
		return err
	}
	before, err := o.Config()
	if err != nil {
		return err
	}
	if c.Bool("revoke") {
		return revokeTrust(dir, before)
	}
	if err := config.Trust(dir, before); err != nil {
		return err
	}
	after, err := o.Config()
	if err != nil {
		return err
	}
	printTrusted(after, before.Project.Ignored)
	return nil
}

func revokeTrust(dir state.Dir, c *config.Config) error {
	if err := config.Revoke(dir, c); err != nil {
		return err
	}
	if c.TrustedBy != "" {
		voice.Warn("%s stays trusted, because %s lists the folder %s", c.Project.File, c.UserFile, c.TrustedBy)
	} else {
		fmt.Println(redact.Printable(c.Project.File), "is no longer trusted")
	}
	return nil
}

// printTrusted shows what a project may now do. applied are the keys that were ignored until now.
func printTrusted(c *config.Config, applied []string) {
	fmt.Println("trusted", redact.Printable(c.Project.File))
	for _, h := range c.Hooks {
		if h.Project {
			fmt.Println(redact.Printable("  hook " + h.Name + ": " + proc.ShellQuote(h.Argv...)))
		}
	}
	for _, check := range c.Declared {
		if check.Project {
			fmt.Println(redact.Printable("  check " + check.Name + ": " + check.Command))
		}
	}
	if slices.ContainsFunc(c.Declared, func(check config.Check) bool { return check.Project }) {
		fmt.Println(" ", ci.Reach)
	}
	if len(applied) > 0 {
		fmt.Println("  now applied:", strings.Join(applied, ", "))
	}
}
