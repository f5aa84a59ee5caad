// Package cli holds agentrun's commands. Each parses its arguments, calls the package
// that does the work, and prints the result.
package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/cli/batchflags"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/sibling"
	"github.com/agentrun/agentrun/internal/cli/version"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/proc"
	"github.com/agentrun/agentrun/internal/session"
)

// Run runs the command line argv. The error is for [voice.Fail].
func Run(argv []string) error {
	if len(argv) > 3 && argv[1] == agent.HostedCommand {
		return host(argv[2], argv[3], argv[4:])
	}
	return words.Run(newApp(), argv)
}

// RunAgent launches an agent with these arguments, none of which is agentrun's.
func RunAgent(name string, args []string) error {
	return launch(&options.Options{}, target{program: name, args: args, byShim: true})
}

func newApp() *cli.App { return newAppWith(&options.Options{}) }

func newAppWith(o *options.Options) *cli.App {
	cli.HelpPrinter = printHelp
	app := &cli.App{
		Name: "agentrun", HelpName: "agentrun", CustomAppHelpTemplate: help,
		Compiled:       time.Unix(1, 0), // or it is looked up
		Flags:          append(o.Flags(true), &cli.BoolFlag{Name: "version", Usage: "print the version", DisableDefaultText: true}, cli.HelpFlag),
		OnUsageError:   options.UsageError,
		ExitErrHandler: func(*cli.Context, error) {},
		Action:         withOptions(o, launchNamed),
		Commands: []*cli.Command{
			runCommand(o), preflightCommand(o), verifyCommand(o), batchflags.Command(o, execBatch),
			ciCommand(o), mcpCommand(o), trustCommand(o),
			sessionsCommand(), reportCommand(), diffCommand(), undoCommand(), snapshotsCommand(),
			psCommand(), stopCommand(), logCommand(), classifyCommand(o), whyCommand(o), allowCommand(),
			statusCommand(), gateCommand(), clearCommand(),
			shimCommand(), demoCommand(), completionCommand(), helpCommand(),
			completeCommand(), manualCommand(),
		},
		DisableSliceFlagSeparator: true,
	}
	for _, c := range app.Commands {
		c.OnUsageError = options.UsageError
		c.HideHelpCommand = true
		c.CustomHelpTemplate = cmp.Or(c.CustomHelpTemplate, commandHelp)
	}
	return app
}

// execBatch hands the command line, which has been found well-formed, to agentrun-batch.
func execBatch(*cli.Context) error { return sibling.ExecBatch(sibling.Agentrun) }

// withOptions makes an action of a function that needs the global options.
func withOptions(o *options.Options, run func(*cli.Context, *options.Options) error) cli.ActionFunc {
	return func(c *cli.Context) error { return run(c, o) }
}

// launchNamed is the action of a command line that names no command.
func launchNamed(c *cli.Context, o *options.Options) error {
	name := c.Args().First()
	switch {
	case c.Bool("version"):
		fmt.Println("agentrun", version.String())
		return nil
	case name == "":
		return diag.Errorf("try `agentrun "+registry.Names("`, `agentrun ")+"` or `agentrun --help`", "no agent or command was named")
	case registry.Named(name) == nil && !strings.Contains(name, "/"):
		if typed := typedOptions(c); len(typed) > 0 && takesOptionalValue(typed[len(typed)-1], name) {
			option := typed[len(typed)-1]
			return diag.Errorf("write "+option+"="+name, "the value of %s goes after an equals sign", option)
		}
		return diag.Errorf("to supervise any other program: agentrun run -- "+name+"; for the commands: agentrun --help", "%q is neither an agent nor a command", name)
	}
	return launch(o, target{program: name, args: c.Args().Tail(), typed: typedOptions(c)})
}

// takesOptionalValue reports whether an option that can stand alone could also have this value.
func takesOptionalValue(option, value string) bool {
	_, err := strconv.Atoi(value)
	isNumber := err == nil
	return slices.ContainsFunc(config.Keys, func(key config.Key) bool {
		fits := slices.Contains(key.Choices, value) || (key.Kind == config.Turns && isNumber)
		return option == "--"+key.Flag() && !key.TakesValue() && fits
	})
}

// typedOptions returns the words before the agent's name. A file of the agent's arguments has been used up.
func typedOptions(c *cli.Context) (typed []string) {
	all := os.Args[1:max(1, len(os.Args)-c.NArg())]
	for i, word := range all {
		isArgsFile := strings.HasPrefix(word, "--args-file") || (i > 0 && all[i-1] == "--args-file")
		if !isArgsFile {
			typed = append(typed, word)
		}
	}
	return typed
}

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON, for programs", DisableDefaultText: true}
}

func printJSON(value any) error { return writeJSON(os.Stdout, value) }

func writeJSON(w io.Writer, value any) error {
	out := json.NewEncoder(w)
	out.SetEscapeHTML(false)
	return out.Encode(value)
}

// operands holds a command to exactly n of them.
func operands(c *cli.Context, n int) error {
	switch {
	case c.NArg() > n:
		return options.Misuse(c, "unexpected argument %q", c.Args().Get(n))
	case c.NArg() < n:
		return options.Misuse(c, "an argument is missing")
	}
	return nil
}

// taking makes an action refuse any other number of operands than n.
func taking(n int, action cli.ActionFunc) cli.ActionFunc {
	return func(c *cli.Context) error {
		if err := operands(c, n); err != nil {
			return err
		}
		return action(c)
	}
}

// inWorkspace refuses a command about "here" when there is no such place, which
// would otherwise count as a clean workspace with no checks.
func inWorkspace(*cli.Context) error {
	if _, err := os.Getwd(); err != nil {
		return diag.Errorf("cd to one that exists", "the working directory has been deleted")
	}
	return nil
}

// outsideOnly refuses what only a person outside every session may do.
func outsideOnly(c *cli.Context) error {
	if _, inside := session.Enclosing(); inside {
		return diag.Errorf("the user can run it in a terminal of their own", "`%s` is refused from inside a session", c.Command.HelpName)
	}
	return nil
}

// interruptible returns a context that a signal ends, and a function that turns
// such a signal into the exit code, in place of err.
func interruptible() (context.Context, func(err error) error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	proc.TakeSignals()
	go func() { cancel(interruption((<-signals).(syscall.Signal))) }()
	return ctx, func(err error) error {
		if sig, ok := errors.AsType[interruption](context.Cause(ctx)); ok {
			return diag.Exit(128 + int(sig))
		}
		return err
	}
}

type interruption syscall.Signal

func (interruption) Error() string { return "interrupted" }

// noteTermination returns a channel that holds a signal once the process has been told
// to end. The session still gets the signal.
func noteTermination() <-chan os.Signal {
	terminated := make(chan os.Signal, 1)
	for _, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGHUP} {
		if !signal.Ignored(sig) { // as SIGHUP is under nohup
			signal.Notify(terminated, sig)
		}
	}
	return terminated
}
