package cli

import (
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/cli/words"
)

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
		title:    "Confine an unattended run",
		commands: "why allow",
		options:  "sandbox allow-read allow-write deny-read deny-write net allow-host allow-port secret",
	},
	{
		title:    "Review a session, and take it back",
		commands: "report diff undo",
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
	{title: "What to read", options: "records id-field no-header encoding convert chunk"},
	{title: "What to write", options: "out csv xlsx html copy-fields explode prune"},
	{title: "Which items", options: "dry-run limit sample only redo shard"},
	{title: "How to run", options: "jobs retries item-timeout max-wait max-cost max-tokens tools fresh"},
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
