package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/version"
)

func manualCommand() *cli.Command {
	return &cli.Command{
		Name: "__manual", Usage: "print the man page", Hidden: true,
		Action: func(c *cli.Context) error {
			_, err := fmt.Print(manual(c.App))
			return err
		},
	}
}

const manualIntro = `Type agentrun {agent} in place of {agent}, and agentrun {other} in place of {other}. The agent behaves as it always did.
But it starts only if it can work, and sees only the environment that it needs.
A command that would kill an MCP server, an agent, a terminal or another session's job is refused.
When it ends, in whatever way, nothing of it is left behind and the terminal is restored.

` + optionsOrder

func manual(app *cli.App) string {
	var page roff
	fmt.Fprintf(&page, ".TH AGENTRUN 1 \"\" \"agentrun %s\" \"User Commands\"\n.nh\n.ad l\n", version.Number)
	page.WriteString(".SH NAME\nagentrun \\- run the " + registry.Names(" and ") + " coding agents under supervision\n")
	page.section("SYNOPSIS", "")
	page.WriteString(".nf\n" + escapeRoff(strings.ReplaceAll(options.NameAgents(synopsis), "  ", "")) + "\n.fi\n")
	page.section("DESCRIPTION", options.NameAgents(manualIntro))
	page.section("OPTIONS", optionsElsewhere)
	for _, t := range topics {
		if flags := t.flagsAmong(app.Flags); len(flags) > 0 {
			page.subsection(t.title)
			page.flags(flags)
		}
	}
	page.section("COMMANDS", "")
	for _, t := range topics {
		for _, c := range t.commandsOf(app) {
			page.command(c)
		}
	}
	page.section("EXIT STATUS", "A session exits with the agent's code, or 128+n after signal n. These codes are agentrun's own:")
	page.item("122", "the agent exited 0, but a check failed under --require-checks")
	page.item("123", "the agent exited 0, but the session contaminated the workspace")
	page.item("124", "the session reached its --timeout or --stall-timeout")
	page.item("125", "agentrun refused or failed, or was used wrongly")
	page.item("126", "the program is not executable")
	page.item("127", "the program was not found")
	page.section("FILES", "")
	page.item(".agentrun.toml", "the project's configuration: the nearest one, walking up. It can only tighten until agentrun trust has been run.")
	page.item("$XDG_CONFIG_HOME/agentrun/config.toml", "the user's configuration; under ~/.config by default")
	page.item("$XDG_STATE_HOME/agentrun", "the journal, live sessions, trust and markers; under ~/.local/state by default")
	page.section("EXAMPLES", options.NameAgents(examples))
	page.section("SEE ALSO", "The full manual is README.md and the pages under docs/, in share/doc/agentrun of an installation. Begin with docs/tutorial.md.")
	return page.String()
}

// roff is a page for man.
type roff struct{ strings.Builder }

func (r *roff) section(name, text string) {
	r.WriteString(".SH " + name + "\n")
	r.text(text)
}

func (r *roff) subsection(title string) {
	r.WriteString(".SS " + escapeRoff(title) + "\n")
}

func (r *roff) command(c *cli.Command) {
	r.subsection(strings.TrimSpace(c.Name + " " + c.ArgsUsage))
	r.text(strings.ToUpper(c.Usage[:1]) + c.Usage[1:] + ".")
	r.flags(slices.DeleteFunc(c.VisibleFlags(), func(f cli.Flag) bool { return f == cli.HelpFlag }))
	r.text(c.Description)
}

// text writes paragraphs. Indented lines are commands, and are kept as they are.
func (r *roff) text(text string) {
	if text == "" {
		return
	}
	for paragraph := range strings.SplitSeq(text, "\n\n") {
		r.WriteString(".PP\n")
		for line := range strings.SplitSeq(paragraph, "\n") {
			if strings.HasPrefix(line, "  ") {
				r.WriteString(".nf\n" + escapeRoff(line) + "\n.fi\n")
			} else {
				r.WriteString(escapeRoff(line) + "\n")
			}
		}
	}
}

func (r *roff) flags(flags []cli.Flag) {
	for _, f := range flags {
		r.item(describeFlag(f))
	}
}

func (r *roff) item(term, text string) {
	r.WriteString(".TP\n\\fB" + escapeRoff(term) + "\\fR\n" + escapeRoff(text) + "\n")
}

// escapeRoff keeps text from being read as requests, or set in typographic
// characters that a shell would not take.
func escapeRoff(text string) string {
	return `\&` + strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, `"`, `\(dq`, "`", `\(ga`, "~", `\(ti`, "^", `\(ha`, "\n", "\n\\&").Replace(text)
}
