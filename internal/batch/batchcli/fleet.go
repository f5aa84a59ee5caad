package batchcli

import (
	"context"
	"fmt"
	"os"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/batch/fleet"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/sibling"
	"github.com/agentrun/agentrun/internal/cli/version"
	"github.com/agentrun/agentrun/internal/diag"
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
