package cli

import (
	"io"
	"os"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/words"
)

// What the help and the man page both say.
const (
	synopsis = `  agentrun [OPTIONS] {a|b}|PATH [ARGS]
  agentrun [OPTIONS] COMMAND [ARGS]`
	optionsOrder     = "agentrun's options come before the agent's name; all that follows it is the agent's."
	optionsElsewhere = `An option such as --env-allow is also a key of .agentrun.toml (env_allow) and a variable (AGENTRUN_ENV_ALLOW).
--args-file, --role and --allow-project-ci work only on the command line.`
	examples = `  agentrun {agent}
  agentrun --env-allow GH_TOKEN {other -1} "fix the failing test"
  agentrun --sandbox --net=allowlist --timeout 2h {agent -1} "update the changelog"
  agentrun report
  agentrun batch --prompt-file extract.txt --schema invoice.json --out results.jsonl invoices/
  agentrun run -- ./start-services.sh`
)

const help = `agentrun runs the {a and b} coding agents under supervision.

Usage:
` + synopsis + "\n\n" + optionsOrder + `
For a command's own options: agentrun help COMMAND
{{topicLines .}}
` + optionsElsewhere + "\n\nExamples:\n" + examples + "\n"

const commandHelp = `{{.HelpName}}: {{.Usage}}

Usage:
  {{.HelpName}}{{with .ArgsUsage}} {{.}}{{end}}
{{if .VisibleFlags}}{{optionLines .}}{{end}}{{if takesGlobals .}}
It also takes the options that agentrun --help lists.
{{end}}{{if .Description}}
{{.Description}}
{{end}}`

func printHelp(out io.Writer, template string, data any) {
	functions := map[string]any{"topicLines": topicLines, "optionLines": optionLines, "takesGlobals": takesGlobals}
	cli.HelpPrinterCustom(out, options.NameAgents(template), data, functions)
}

func helpCommand() *cli.Command {
	return &cli.Command{
		Name: "help", Usage: "show the help, or that of a command", ArgsUsage: "[COMMAND]",
		Action: func(c *cli.Context) error {
			command := c.App.Command(c.Args().First())
			switch {
			case c.NArg() == 0:
				printHelp(os.Stdout, help, c.App)
			case command == nil:
				return options.Misuse(c, "there is no command %q", c.Args().First())
			default:
				printHelp(os.Stdout, command.CustomHelpTemplate, command)
			}
			return nil
		},
	}
}

// describeFlag returns how a flag is written and what it does, in one style for
// the library's flags and ours.
func describeFlag(f cli.Flag) (syntax, text string) {
	syntax, text, _ = strings.Cut(f.String(), "\t")
	syntax, _, _ = strings.Cut(syntax, " [ --") // how the library marks one that can be repeated
	if head, value, ok := strings.Cut(text, " (default: "); ok {
		text = head + " (default " + strings.ReplaceAll(value, `"`, "")
	}
	return syntax, text
}

// flagLines is the help's table of flags.
func flagLines(flags []cli.Flag) string {
	var lines strings.Builder
	for _, f := range flags {
		syntax, text := describeFlag(f)
		lines.WriteString("\n  " + syntax + "\t" + text)
	}
	return lines.String()
}

// takesGlobals reports whether a command accepts, unlisted, the options of a session.
func takesGlobals(c *cli.Command) bool { return words.Find(c.Flags, "guard") != nil }
