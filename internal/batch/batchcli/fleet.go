package batchcli

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/batch/fleet"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/sibling"
	"github.com/agentrun/agentrun/internal/cli/version"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/redact"
)

const fleetHelp = `agentrun-fleet runs a batch on many machines, through Temporal.

Usage:
  agentrun-fleet [OPTIONS] COMMAND [ARGS]

Commands:{{range .VisibleCommands}}
  {{.Name}}	{{.Usage}}{{end}}

Options, before or after the command:{{range .VisibleFlags}}
  {{.}}{{end}}

Temporal's other TEMPORAL_* variables and its temporal.toml apply too.

Examples:
  temporal server start-dev --db-filename temporal.db
  agentrun-fleet worker -j 8
  agentrun-fleet submit --prompt-file extract.txt --schema invoice.json --out results.jsonl invoices/
`

const fleetCommandHelp = `{{.HelpName}}: {{.Usage}}

Usage:
  {{.HelpName}} {{.ArgsUsage}}

Options:{{range .VisibleFlags}}
  {{.}}{{end}}

{{.Description}}
`

func fleetApp() *cli.App {
	o := &options.Options{}
	app := newApp(sibling.Fleet, append(serverFlags(), o.Flags(false)...), workerCommand(o), submitCommand(o), statusCommand(), cancelCommand())
	app.CustomAppHelpTemplate = fleetHelp
	for _, c := range app.Commands {
		c.Flags = append(c.Flags, serverFlags()...)
		c.CustomHelpTemplate = fleetCommandHelp
	}
	app.Action = func(c *cli.Context) error {
		const hint = "use worker, submit, status or cancel; see `agentrun-fleet --help`"
		switch {
		case c.Bool("version"):
			fmt.Println(sibling.Fleet, version.String())
			return nil
		case c.NArg() == 0:
			return diag.Errorf(hint, "no command was named")
		}
		return diag.Errorf(hint, "%q is not a command", c.Args().First())
	}
	return app
}

// connection has the options of the temporal command, with the variable that each stands for.
var connection = [...]struct{ flag, variable, usage string }{
	{"address", "TEMPORAL_ADDRESS", "the server's `HOST:PORT`, in place of localhost:7233"},
	{"namespace", "TEMPORAL_NAMESPACE", "the `NAMESPACE`, in place of default"},
	{"api-key", "TEMPORAL_API_KEY", "the server's API `KEY`, which turns TLS on"},
	{"tls-cert-path", "TEMPORAL_TLS_CLIENT_CERT_PATH", "the client's certificate `FILE`"},
	{"tls-key-path", "TEMPORAL_TLS_CLIENT_KEY_PATH", "the `FILE` with its key"},
	{"tls-ca-path", "TEMPORAL_TLS_SERVER_CA_CERT_PATH", "the `FILE` with the server's certificate authority"},
	{"tls-server-name", "TEMPORAL_TLS_SERVER_NAME", "the `NAME` in the server's certificate"},
	{"profile", "TEMPORAL_PROFILE", "the `PROFILE` of temporal.toml"},
}

func serverFlags() []cli.Flag {
	flags := []cli.Flag{
		&cli.StringFlag{Name: "task-queue", Usage: "the `NAME` of the fleet, in place of agentrun ($AGENTRUN_TASK_QUEUE)"},
		&cli.BoolFlag{Name: "tls", DisableDefaultText: true, Usage: "connect with TLS ($TEMPORAL_TLS)"},
	}
	for _, c := range connection {
		flags = append(flags, &cli.StringFlag{Name: c.flag, Usage: c.usage + " ($" + c.variable + ")"})
	}
	return flags
}

// given returns an option that may stand before or after the command.
func given(c *cli.Context, name string) (string, bool) {
	for _, level := range c.Lineage() {
		if level.App != nil && level.IsSet(name) {
			return level.String(name), true
		}
	}
	return "", false
}

func dial(ctx context.Context, c *cli.Context, warn func(string)) (*fleet.Client, error) {
	s := fleet.Server{Env: map[string]string{}, Queue: "agentrun", Warn: warn}
	if name, ok := given(c, "task-queue"); ok {
		s.Queue = fleet.Queue(name)
	} else if name := os.Getenv("AGENTRUN_TASK_QUEUE"); name != "" {
		s.Queue = fleet.Queue(name)
	}
	if value, ok := given(c, "tls"); ok {
		s.Env["TEMPORAL_TLS"] = value
	}
	for _, option := range connection {
		if value, ok := given(c, option.flag); ok {
			s.Env[option.variable] = value
		}
	}
	return fleet.Dial(ctx, s)
}

func sharedFlag() cli.Flag {
	return &cli.StringFlag{Name: "shared-dir", TakesFile: true, EnvVars: []string{"AGENTRUN_SHARED_DIR"},
		Usage: "a `FOLDER` that all machines share, for documents and answers over 1 MiB"}
}

func rateFlag() cli.Flag {
	return &cli.StringFlag{Name: "rate", Usage: "start at most `N/s`, N/m or N/h attempts in the whole fleet, from now on; none lifts it"}
}

// join opens what a worker and a submitter both need, and applies --rate.
func join(ctx context.Context, c *cli.Context, operator bool, warn func(string)) (*fleet.Client, *fleet.Shared, error) {
	var rate fleet.Rate
	shared, err := fleet.OpenShared(c.String("shared-dir"))
	if err == nil && c.IsSet("rate") {
		rate, err = fleet.ParseRate(c.String("rate"))
	}
	if err != nil {
		return nil, nil, err
	}
	client, err := dial(ctx, c, warn)
	if err != nil || !c.IsSet("rate") {
		return client, shared, err
	}
	if err := client.SetRate(ctx, rate, operator); err != nil {
		client.Close()
		return nil, nil, err
	}
	return client, shared, nil
}

func statusCommand() *cli.Command {
	return &cli.Command{
		Name: "status", Usage: "show the fleet's workers and batches", ArgsUsage: "[OPTIONS] [BATCH...]",
		Flags:       []cli.Flag{&cli.BoolFlag{Name: "json", Usage: "print JSON, for programs", DisableDefaultText: true}},
		Description: "Without a name, it shows the batches that are open or ended lately.",
		Action: func(c *cli.Context) error {
			client, err := dialForNames(c)
			if err != nil {
				return err
			}
			defer client.Close()
			s, err := client.Status(c.Context, c.Args().Slice()...)
			if err != nil {
				return err
			}
			if !c.Bool("json") {
				return printStatus(s)
			}
			line, err := json.Marshal(s)
			if err == nil {
				_, err = fmt.Printf("%s\n", results.PrintableJSON(line))
			}
			return err
		},
	}
}

// dialForNames is dial for a command whose operands are batches. The parser
// stops at the first, and an option after it must not be passed over.
func dialForNames(c *cli.Context) (*fleet.Client, error) {
	for _, name := range c.Args().Slice() {
		if strings.HasPrefix(name, "-") {
			return nil, options.Misuse(c, "%s must come before the name of a batch", name)
		}
	}
	return dial(c.Context, c, nil)
}

func printStatus(s fleet.Status) error {
	fmt.Printf("queue %s, rate limit %s, workers: %d\n", s.Queue, s.Rate, len(s.Workers))
	for _, name := range s.Workers {
		fmt.Println(" ", redact.Printable(name))
	}
	if len(s.Batches) == 0 {
		_, err := fmt.Println("no batches")
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "BATCH\tSTATE\tITEMS\tOK\tREVIEW\tFAILED\tREUSED\tOPEN\tTOKENS\tCOST\tOUT")
	for _, b := range s.Batches {
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d\t$%.4f\t%s\n",
			redact.Printable(b.Name), b.State, b.Items, b.OK, b.Review, b.Failed, b.Reused, b.Open, b.Tokens, b.CostUSD, redact.Printable(b.Out))
	}
	for _, b := range s.Batches {
		if b.Reason != "" {
			fmt.Fprintln(table, redact.Printable(b.Name+": "+b.Reason))
		}
	}
	return table.Flush()
}

func cancelCommand() *cli.Command {
	return &cli.Command{
		Name: "cancel", Usage: "end a batch, and its attempts under way", ArgsUsage: "[OPTIONS] BATCH",
		Description: "`agentrun-fleet status` has the names. Answers are kept: the batch's submit command resumes it.",
		Action: func(c *cli.Context) error {
			if c.NArg() == 0 {
				return diag.Errorf("`agentrun-fleet status` lists them", "name the batch to cancel")
			} else if c.NArg() > 1 {
				return options.Misuse(c, "unexpected argument %q", c.Args().Get(1))
			}
			client, err := dialForNames(c)
			if err != nil {
				return err
			}
			defer client.Close()
			b, ended, err := client.Cancel(c.Context, c.Args().First())
			switch {
			case err != nil:
				return err
			case ended:
				fmt.Printf("batch %s is %s, with %d of %d items answered\n", b.Name, b.State, b.OK+b.Review+b.Reused, b.Items)
			default:
				fmt.Printf("batch %s has been told to end, and will once a worker has acted on that\n", b.Name)
			}
			return nil
		},
	}
}
