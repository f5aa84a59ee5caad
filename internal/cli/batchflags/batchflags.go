// Package batchflags defines the command line of a batch. agentrun needs that for its help,
// its completion and its man page, and must link no other part of a batch.
package batchflags

import (
	"time"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/cli/options"
	"github.com/agentrun/agentrun/internal/cli/words"
)

// ArgsUsage is what follows the command's name.
const ArgsUsage = "[OPTIONS] [FILE|FOLDER|GLOB...|-] [-- AGENT-ARGUMENTS]"

// Command returns `agentrun batch`, with this action.
func Command(o *options.Options, action cli.ActionFunc) *cli.Command {
	flags := Flags()
	out := words.Find(flags, "out").(*cli.StringFlag)
	out.Value = "-"
	out.DefaultText = "standard output"
	return &cli.Command{
		Name: "batch", Usage: "put one prompt to many documents, and keep a validated row for each",
		ArgsUsage: ArgsUsage, Flags: o.FlagsAfter(flags), Action: action,
		Description: options.NameAgents(`Exits 0 when every item is ok, 1 when some failed, 3 when some need review, and 75 when it stopped early.
With --out, the same command resumes, and retries what failed.

Examples:
  agentrun batch --prompt-file extract.txt --schema invoice.json --out results.jsonl -j 8 invoices/
  agentrun batch --prompt-file extract.txt --schema invoice.json --out results.jsonl --sample 20 invoices/
  agentrun batch --prompt-file extract.txt --schema invoice.json --evidence --out results.jsonl --html review.html inbox/
  agentrun batch --agent {other} --records reviews.csv --prompt 'Translate: {{.body}}' --out english.jsonl`),
	}
}

// Flags returns the flags of a batch, on one machine or on a fleet.
func Flags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "agent", Value: registry.Default().Name(), Usage: "the `AGENT`: " + registry.Names(", ") + " or the path of either"},
		&cli.StringFlag{Name: "model", Usage: "the `MODEL`, by the agent's name for it"},
		&cli.StringFlag{Name: "prompt", Usage: "a Go `TEMPLATE` over {{.text}}, {{.id}} and a record's fields; with no placeholder, the item is appended"},
		&cli.StringFlag{Name: "prompt-file", TakesFile: true, Usage: "read the prompt from `FILE`"},
		&cli.StringFlag{Name: "system-file", TakesFile: true, Usage: "send the instructions and examples in `FILE` ahead of every item, where they are cached"},
		&cli.StringFlag{Name: "schema", TakesFile: true, Usage: "the JSON Schema `FILE` that every answer must follow"},
		&cli.StringFlag{Name: "records", TakesFile: true, Usage: "take an item from each record of `FILE`: JSON Lines, a JSON array, CSV, TSV or .xlsx"},
		&cli.StringFlag{Name: "sheet", Usage: "take the records from the workbook's sheet `NAME`"},
		&cli.StringFlag{Name: "id-field", Usage: "the `FIELD` that is a record's id, in place of its number"},
		&cli.BoolFlag{Name: "no-header", DisableDefaultText: true, Usage: "take a table's first row for a record; its columns are column1, column2 and so on"},
		&cli.StringFlag{Name: "encoding", Usage: "read text that is not UTF-8 and has no byte-order mark as `NAME`, such as windows-1252 or shift_jis"},
		&cli.StringFlag{Name: "convert", Usage: "read other formats, HTML and old Office files included, with `COMMAND`, which prints the text of the file at {}"},
		&cli.StringFlag{Name: "chunk", Usage: "ask about long items in chunks of `SIZE` characters, such as 50k, and join the answers"},
		&cli.IntFlag{Name: "pack", DefaultText: "off", Usage: "put up to `N` short text items into one request, where they see each other"},
		&cli.BoolFlag{Name: "evidence", DisableDefaultText: true, Usage: "ask for a quote for each value, and check that it is in the item and that the value follows"},
		&cli.StringSliceFlag{Name: "check", KeepSpace: true, Usage: "mark a row for review unless the jq `EXPRESSION` is true of its answer; repeatable"},
		&cli.StringFlag{Name: "second", Usage: "also ask `AGENT[:MODEL]`, and mark a row for review where the answers differ"},
		&cli.StringFlag{Name: "truth", TakesFile: true, Usage: "measure the accuracy against the known answers in `FILE`: JSON Lines, CSV or .xlsx"},
		&cli.BoolFlag{Name: "json", DisableDefaultText: true, Usage: "print the accuracy as JSON"},
		&cli.StringFlag{Name: "corrections", TakesFile: true, Usage: "take a person's values and marks from `FILE`, saved by the review page or an edited copy of the table"},
		&cli.StringSliceFlag{Name: "copy-fields", Usage: "copy the input's `FIELDS`, such as a,b, to each row and to the table"},
		&cli.StringFlag{Name: "out", Aliases: []string{"o"}, TakesFile: true, Usage: "write the rows to `FILE`, and resume from it"},
		&cli.StringFlag{Name: "csv", TakesFile: true, Usage: "also write a table to `FILE`"},
		&cli.StringFlag{Name: "xlsx", TakesFile: true, Usage: "also write the table to the workbook `FILE`, with numbers as numbers and text as text"},
		&cli.StringFlag{Name: "html", TakesFile: true, Usage: "also write a page to `FILE` that shows each row beside its source"},
		&cli.StringFlag{Name: "explode", Usage: "give the table a row for each element of the answer's array `FIELD`"},
		&cli.BoolFlag{Name: "prune", DisableDefaultText: true, Usage: "remove the rows of items that have left the input"},
		&cli.IntFlag{Name: "limit", DefaultText: "all", Usage: "try the first `N` items, and project the cost of all"},
		&cli.IntFlag{Name: "sample", DefaultText: "all", Usage: "try `N` items from all over the input, the same each time, and project the cost of all"},
		&cli.StringSliceFlag{Name: "only", KeepSpace: true, Usage: "do only the items that match `ID`, which may be a glob; repeatable"},
		&cli.StringSliceFlag{Name: "redo", KeepSpace: true, Usage: "ask again for the items that match `ID`, even if they are done; repeatable"},
		&cli.StringFlag{Name: "shard", Usage: "do only part `I/N` of the items; count from 0 or from 1"},
		&cli.BoolFlag{Name: "dry-run", DisableDefaultText: true, Usage: "check the input, show what is done and to do and the first prompt, and stop"},
		&cli.IntFlag{Name: "jobs", Aliases: []string{"j"}, Value: 4, Usage: "run `N` items at once"},
		&cli.IntFlag{Name: "retries", Value: 3, Usage: "try a failed item up to `N` more times"},
		&cli.DurationFlag{Name: "item-timeout", Value: 10 * time.Minute, DefaultText: "10m", Usage: "end an attempt after `TIME`; 0 for never"},
		&cli.DurationFlag{Name: "max-wait", Value: 6 * time.Hour, DefaultText: "6h", Usage: "stop when a rate or usage limit lasts longer than `TIME`"},
		&cli.Float64Flag{Name: "max-cost", DefaultText: "none", Usage: "stop once this run has cost `USD`"},
		&cli.Int64Flag{Name: "max-tokens", DefaultText: "none", Usage: "stop once this run has used `N` tokens"},
		&cli.BoolFlag{Name: "allow-overage", DisableDefaultText: true, Usage: "go on when a subscription has reached its limit and further use costs extra"},
		&cli.BoolFlag{Name: "tools", DisableDefaultText: true, Usage: "give each item a full guarded session, in the current folder"},
		&cli.BoolFlag{Name: "fresh", DisableDefaultText: true, Usage: "start a process for each item"},
	}
}
