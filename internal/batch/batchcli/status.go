package batchcli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/batch/fleet"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/redact"
)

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
	fmt.Fprintln(table, "BATCH\tSTATE\tITEMS\tOK\tFAILED\tREUSED\tOPEN\tTOKENS\tCOST\tOUT")
	for _, b := range s.Batches {
		fmt.Fprintf(table, "%s\t%s\t%d\t%d\t%d\t%d\t%d\t%d\t$%.4f\t%s\n",
			redact.Printable(b.Name), b.State, b.Items, b.OK, b.Failed, b.Reused, b.Open, b.Tokens, b.CostUSD, redact.Printable(b.Out))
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
				fmt.Printf("batch %s is %s, with %d of %d items answered\n", b.Name, b.State, b.OK+b.Reused, b.Items)
			default:
				fmt.Printf("batch %s has been told to end, and will once a worker has acted on that\n", b.Name)
			}
			return nil
		},
	}
}
