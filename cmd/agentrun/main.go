// Command agentrun runs the claude and codex coding agents under supervision.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/hookclient"
	_ "github.com/agentrun/agentrun/internal/hookclient/early"
	"github.com/agentrun/agentrun/internal/monitor"
	"github.com/agentrun/agentrun/internal/options"
	"github.com/agentrun/agentrun/internal/proctree"
	"github.com/agentrun/agentrun/internal/sandbox"
	"github.com/agentrun/agentrun/internal/title"
	"github.com/agentrun/agentrun/internal/version"
	"github.com/agentrun/agentrun/internal/voice"
)

func main() {
	title.Detach()
	proctree.ActAsInit()
	os.Exit(voice.Fail(dispatch(os.Args)))
}

// dispatch serves agentrun's own helpers, which are in a hurry, before it
// builds the command line's parser.
func dispatch(argv []string) error {
	name := filepath.Base(argv[0])
	switch {
	case hookclient.Wanted(argv):
		return voice.Exit(hookclient.Run(argv))
	case name == "agentrun" && len(argv) > 1 && argv[1] == sandbox.Command:
		failure := sandbox.Stage(argv[2:])
		voice.Fail(failure.Err)
		return voice.Exit(failure.Code)
	case agent.Named(name) != nil:
		return launch(&options.Options{}, name, argv[1:], false)
	case len(argv) > 1 && argv[1] == "monitor":
		return monitor.Main(argv[2:])
	}
	return options.Run(newApp(), argv)
}

// What the help and the man page both say.
const (
	synopsis = `  agentrun [OPTIONS] claude|codex|PATH [ARGS]
  agentrun [OPTIONS] COMMAND [ARGS]`
	optionsOrder     = "agentrun's options come before the agent's name; all that follows it is the agent's."
	optionsElsewhere = `The options above --args-file are also keys of .agentrun.toml (env_allow) and variables (AGENTRUN_ENV_ALLOW).`
	examples         = `  agentrun claude
  agentrun --env-allow GH_TOKEN codex exec "fix the failing test"
  agentrun --timeout 10m --mcp=none claude -p "summarise README.md"
  agentrun preflight claude
  agentrun run -- ./start-services.sh`
)

const help = `agentrun runs the claude and codex coding agents under supervision.

Usage:
` + synopsis + "\n\n" + optionsOrder + `

Commands:{{range .VisibleCommands}}
  {{.Name}}	{{.Usage}}{{end}}

Options:{{flagLines .VisibleFlags}}

` + optionsElsewhere + "\n\nExamples:\n" + examples + "\n"

const commandHelp = `{{.HelpName}}: {{.Usage}}

Usage:
  {{.HelpName}}{{with .ArgsUsage}} {{.}}{{end}}
{{if .VisibleFlags}}
Options:{{flagLines .VisibleFlags}}
{{end}}{{if takesGlobals .}}
It also takes the options that agentrun --help lists.
{{end}}{{if .Description}}
{{.Description}}
{{end}}`

func printHelp(out io.Writer, template string, data any) {
	cli.HelpPrinterCustom(out, template, data, map[string]any{"flagLines": flagLines, "takesGlobals": takesGlobals})
}

func helpCommand() *cli.Command {
	return &cli.Command{
		Name: "help", Usage: "show the help, or that of a command", ArgsUsage: "[COMMAND]",
		Action: func(c *cli.Context) error {
			switch command := c.App.Command(c.Args().First()); {
			case c.NArg() == 0:
				printHelp(os.Stdout, help, c.App)
			case command == nil:
				return usage(c, "there is no command %q", c.Args().First())
			default:
				printHelp(os.Stdout, command.CustomHelpTemplate, command)
			}
			return nil
		},
	}
}

func newApp() *cli.App {
	o := &options.Options{}
	cli.HelpPrinter = printHelp
	app := &cli.App{
		Name: "agentrun", HelpName: "agentrun", CustomAppHelpTemplate: help,
		Compiled:       time.Unix(1, 0), // or it is looked up
		Flags:          append(o.Flags(true), &cli.BoolFlag{Name: "version", Usage: "print the version", DisableDefaultText: true}, cli.HelpFlag),
		OnUsageError:   options.UsageError,
		ExitErrHandler: func(*cli.Context, error) {},
		Commands: []*cli.Command{
			runCommand(o), preflightCommand(o), verifyCommand(o), batchCommand(o),
			ciCommand(o), mcpCommand(o), trustCommand(o),
			psCommand(), stopCommand(), logCommand(), classifyCommand(o),
			statusCommand(), gateCommand(), clearCommand(),
			shimCommand(), demoCommand(), completionCommand(), helpCommand(),
			completeCommand(), manualCommand(),
		},
		DisableSliceFlagSeparator: true,
	}
	for _, c := range app.Commands {
		c.OnUsageError, c.HideHelpCommand = options.UsageError, true
		c.CustomHelpTemplate = cmp.Or(c.CustomHelpTemplate, commandHelp)
	}
	app.Action = func(c *cli.Context) error {
		name := c.Args().First()
		switch {
		case c.Bool("version"):
			fmt.Println("agentrun", version.String())
			return nil
		case name == "":
			return voice.Errorf("try `agentrun claude`, `agentrun codex` or `agentrun --help`", "no agent or command was named")
		case agent.Named(name) == nil && !strings.Contains(name, "/"):
			return voice.Errorf("to supervise any other program: agentrun run -- "+name+"; for the commands: agentrun --help", "%q is neither an agent nor a command", name)
		}
		return launch(o, name, c.Args().Tail(), false)
	}
	return app
}

func jsonFlag() cli.Flag {
	return &cli.BoolFlag{Name: "json", Usage: "print JSON, for programs", DisableDefaultText: true}
}

func printJSON(value any) error {
	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	return out.Encode(value)
}

// usage refuses a command that was given the wrong arguments.
func usage(c *cli.Context, format string, args ...any) error {
	return voice.Errorf("usage: "+c.Command.HelpName+" "+c.Command.ArgsUsage, format, args...)
}

// operands holds a command to exactly n of them.
func operands(c *cli.Context, n int) error {
	switch {
	case c.NArg() > n:
		return usage(c, "unexpected argument %q", c.Args().Get(n))
	case c.NArg() < n:
		return usage(c, "an argument is missing")
	}
	return nil
}

// inWorkspace refuses a command about "here" when there is no such place, which
// would otherwise count as a clean workspace with no checks.
func inWorkspace(*cli.Context) error {
	if _, err := os.Getwd(); err != nil {
		return voice.Errorf("cd to one that exists", "the working directory has been deleted")
	}
	return nil
}

// interruptible returns a context that a signal ends, and a function that turns
// such a signal into the exit code, in place of err.
func interruptible() (context.Context, func(err error) error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	proctree.TakeSignals()
	go func() { cancel(interruption((<-signals).(syscall.Signal))) }()
	return ctx, func(err error) error {
		if sig, ok := errors.AsType[interruption](context.Cause(ctx)); ok {
			return voice.Exit(128 + int(sig))
		}
		return err
	}
}

type interruption syscall.Signal

func (interruption) Error() string { return "interrupted" }
