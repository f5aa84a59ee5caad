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

// topic is one task of a user's, with the commands and global options that serve it.
type topic struct {
	title    string
	commands string // names, with spaces between them
	options  string // the same, without their dashes
}

// topics gives the help and the man page their order. Each visible command and
// global option is in exactly one.
var topics = []topic{
	{
		title:    "Get started",
		commands: "demo verify shim completion help",
		options:  "version help",
	},
	{
		title:    "Check and start a session",
		commands: "preflight run",
		options:  "auth mcp require-mcp skip-check skip-preflight args-file max-output expect-output",
	},
	{
		title:   "Choose the agent's environment variables",
		options: "env env-allow env-deny",
	},
	{
		title:    "Watch and end sessions",
		commands: "sessions ps log stop",
		options:  "notify timeout stall-timeout grace max-memory keep",
	},
	{
		title:   "Have an unattended run finish its work",
		options: "max-wait require-checks",
	},
	{
		title:    "Confine an unattended run",
		commands: "why allow",
		options:  "sandbox allow-read allow-write deny-read deny-write net allow-host allow-port secret",
	},
	{
		title:    "Review a session, and take it back",
		commands: "report diff undo snapshots",
		options:  "snapshot",
	},
	{
		title:    "Extract data from documents",
		commands: "batch",
	},
	{
		title:    "Run a project's checks",
		commands: "ci trust mcp",
		options:  "allow-project-ci",
	},
	{
		title:    "Keep the agent from killing MCP servers, agents and terminals",
		commands: "classify",
		options:  "guard shield protect",
	},
	{
		title:    "Hold back merges and pushes after a harmful kill (contamination)",
		commands: "status gate clear",
		options:  "gate-commands gate-tools role",
	},
}

// batchTopics does the same for the options of `agentrun batch`, which are too many for one table.
var batchTopics = []topic{
	{title: "What to ask", options: "agent model prompt prompt-file system-file schema evidence"},
	{title: "How good it is", options: "truth json check second corrections"},
	{title: "What to read", options: "records sheet id-field no-header encoding convert chunk"},
	{title: "What to write", options: "out csv xlsx html copy-fields explode prune"},
	{title: "Which items", options: "dry-run limit sample only redo shard"},
	{title: "How to run", options: "jobs pack retries item-timeout max-wait max-cost max-tokens allow-overage tools fresh"},
}

func (t topic) commandsOf(app *cli.App) []*cli.Command {
	var commands []*cli.Command
	for name := range strings.FieldsSeq(t.commands) {
		commands = append(commands, app.Command(name))
	}
	return commands
}

func (t topic) flagsAmong(all []cli.Flag) []cli.Flag {
	var flags []cli.Flag
	for name := range strings.FieldsSeq(t.options) {
		flags = append(flags, words.Find(all, name))
	}
	return flags
}

// topicLines is the body of the help: a table for each topic.
func topicLines(app *cli.App) string {
	var lines strings.Builder
	for _, t := range topics {
		lines.WriteString("\n" + t.title + ":")
		for _, c := range t.commandsOf(app) {
			lines.WriteString("\n  " + c.Name + "\t" + c.Usage)
		}
		lines.WriteString(flagLines(t.flagsAmong(app.Flags)))
		lines.WriteString("\n")
	}
	return lines.String()
}

// optionLines is the part of a command's help that lists its options.
func optionLines(c *cli.Command) string {
	if c.Name != "batch" {
		return "\nOptions:" + flagLines(c.VisibleFlags()) + "\n"
	}
	var lines strings.Builder
	for _, t := range batchTopics {
		lines.WriteString("\n" + t.title + ":" + flagLines(t.flagsAmong(c.Flags)) + "\n")
	}
	return lines.String()
}
