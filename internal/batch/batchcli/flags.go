package batchcli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/agent/registry"
	"github.com/agentrun/agentrun/internal/batch"
	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/proc"
)

// ArgsUsage is what follows the flags.
const ArgsUsage = "[FILE|FOLDER|GLOB...|-] [-- AGENT-ARGUMENTS]"

// MaxJobs is the highest value of -j.
const MaxJobs = 1024

// Flags returns the flags of a batch. A command may add its own, or drop some.
func Flags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{Name: "agent", Value: registry.Default().Name(), Usage: "the `AGENT`: " + registry.Names(", ") + " or the path of either"},
		&cli.StringFlag{Name: "model", Usage: "the `MODEL`, by the agent's name for it"},
		&cli.StringFlag{Name: "prompt", Usage: "a Go `TEMPLATE` over {{.text}}, {{.id}} and a record's fields; with no placeholder, the item is appended"},
		&cli.StringFlag{Name: "prompt-file", TakesFile: true, Usage: "read the prompt from `FILE`"},
		&cli.StringFlag{Name: "system-file", TakesFile: true, Usage: "send the instructions and examples in `FILE` ahead of every item, where they are cached"},
		&cli.StringFlag{Name: "schema", TakesFile: true, Usage: "the JSON Schema `FILE` that every answer must follow"},
		&cli.StringFlag{Name: "records", TakesFile: true, Usage: "take an item from each record of `FILE`: JSON Lines, a JSON array, CSV, TSV or .xlsx"},
		&cli.StringFlag{Name: "id-field", Usage: "the `FIELD` that is a record's id, in place of its number"},
		&cli.BoolFlag{Name: "no-header", DisableDefaultText: true, Usage: "take a table's first row for a record; its columns are column1, column2 and so on"},
		&cli.StringFlag{Name: "encoding", Usage: "read text that is not UTF-8 and has no byte-order mark as `NAME`, such as windows-1252 or shift_jis"},
		&cli.StringFlag{Name: "convert", Usage: "read other formats, HTML included, with `COMMAND`, which prints the text of the file at {}"},
		&cli.StringFlag{Name: "chunk", Usage: "ask about long items in chunks of `SIZE` characters, such as 50k, and join the answers"},
		&cli.BoolFlag{Name: "evidence", DisableDefaultText: true, Usage: "ask for a quote for each value, and check that it is in the item"},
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
		&cli.BoolFlag{Name: "tools", DisableDefaultText: true, Usage: "give each item a full guarded session, in the current folder"},
		&cli.BoolFlag{Name: "fresh", DisableDefaultText: true, Usage: "start a process for each item"},
	}
}

// WithStdout makes --out, among flags, optional.
func WithStdout(flags []cli.Flag) []cli.Flag {
	for _, flag := range flags {
		if out, ok := flag.(*cli.StringFlag); ok && out.Name == "out" {
			out.Value = batch.Stdout
			out.DefaultText = "standard output"
		}
	}
	return flags
}

func takesStdout(flag cli.Flag) bool {
	out, ok := flag.(*cli.StringFlag)
	return ok && out.Name == "out" && out.Value == batch.Stdout
}

// Options returns what the command line asks for. The parser stops at the first
// input, so Options goes on from there: read the command's other flags after it.
func Options(c *cli.Context) (batch.Options, error) {
	paths, args, err := rest(c)
	if err != nil {
		return batch.Options{}, err
	}
	o := batch.Options{
		Job: job.Job{
			Agent: c.String("agent"), Model: c.String("model"), Args: args, Tools: c.Bool("tools"), Fresh: c.Bool("fresh"),
			Evidence: c.Bool("evidence"), Retries: c.Int("retries"), ItemTimeout: c.Duration("item-timeout"),
		},
		Input: input.Config{
			Paths: paths, Records: c.String("records"), IDField: c.String("id-field"), Stdin: os.Stdin,
			NoHeader: c.Bool("no-header"), Copy: fieldNames(c.StringSlice("copy-fields")),
		},
		Pick:   batch.Pick{Only: c.StringSlice("only"), Redo: c.StringSlice("redo"), Limit: c.Int("limit"), Sample: c.Int("sample")},
		Prompt: c.String("prompt"), PromptFile: c.String("prompt-file"), SchemaFile: c.String("schema"), SystemFile: c.String("system-file"),
		Out: c.String("out"), CSV: c.String("csv"), XLSX: c.String("xlsx"), HTML: c.String("html"),
		Explode: c.String("explode"), Prune: c.Bool("prune"), DryRun: c.Bool("dry-run"),
		Jobs: c.Int("jobs"), MaxWait: c.Duration("max-wait"), MaxCost: c.Float64("max-cost"), MaxTokens: c.Int64("max-tokens"),
	}
	for _, name := range []string{"schema", "records", "id-field", "csv", "shard", "system-file", "encoding", "xlsx", "explode", "convert", "chunk", "html"} {
		if c.IsSet(name) && c.String(name) == "" { // as from a shell variable that is not set
			return o, fmt.Errorf("--%s is empty", name)
		}
	}
	if err := parseReading(c, &o.Input); err != nil {
		return o, err
	}
	switch {
	case (o.Prompt == "") == (o.PromptFile == ""):
		err = errors.New("give the prompt with either --prompt or --prompt-file")
	case (o.Out == "" && !o.DryRun) || (o.Out == batch.Stdout && !slices.ContainsFunc(c.Command.Flags, takesStdout)):
		err = errors.New("name a file for the rows, such as --out results.jsonl; the batch resumes from it")
	case c.IsSet("copy-fields") && len(o.Input.Copy) == 0:
		err = errors.New("--copy-fields is empty")
	case c.IsSet("limit") && c.IsSet("sample"):
		err = errors.New("give either --limit or --sample")
	case c.IsSet("limit") && o.Pick.Limit < 1, c.IsSet("sample") && o.Pick.Sample < 1:
		err = errors.New("--limit and --sample must be at least 1; leave them out for all items")
	case o.Explode != "" && o.CSV == "" && o.XLSX == "":
		err = errors.New("--explode shapes the table, so it needs --csv or --xlsx")
	case o.Explode != "" && o.SchemaFile == "":
		err = errors.New("--explode needs --schema; without that, an answer is plain text")
	case o.Prune && (o.Out == "" || o.Out == batch.Stdout):
		err = errors.New("--prune needs --out, the file to remove rows from")
	case o.CSV == batch.Stdout || o.XLSX == batch.Stdout || o.HTML == batch.Stdout:
		err = errors.New("name a file for --csv, --xlsx or --html; only the rows can go to standard output")
	case c.IsSet("jobs") && (o.Jobs < 1 || o.Jobs > MaxJobs):
		err = fmt.Errorf("-j must be from 1 to %d", MaxJobs)
	case o.Job.Retries < 0 || o.Job.ItemTimeout < 0 || o.MaxWait < 0:
		err = errors.New("--retries, --item-timeout and --max-wait cannot be negative")
	case c.IsSet("max-cost") && (o.MaxCost <= 0 || math.IsNaN(o.MaxCost)), c.IsSet("max-tokens") && o.MaxTokens <= 0:
		err = errors.New("--max-cost and --max-tokens must be greater than 0; leave them out for no limit")
	case c.IsSet("shard"):
		o.Pick.Shard, err = parseShard(c.String("shard"))
	}
	return o, err
}

// parseReading takes the flags that say how items are read.
func parseReading(c *cli.Context, config *input.Config) (err error) {
	if c.IsSet("encoding") {
		config.Encoding, err = input.ParseEncoding(c.String("encoding"))
		if err != nil {
			return err
		}
	}
	if c.IsSet("convert") {
		config.Converter, err = document.ParseConverter(c.String("convert"), c.Duration("item-timeout"))
		if err != nil {
			return err
		}
	}
	if c.IsSet("chunk") {
		config.Chunk, err = parseChunkSize(c.String("chunk"))
	}
	return err
}

func parseChunkSize(text string) (int, error) {
	const least, most = 20, 1_000_000 // the most is 4 MB in any script, which a prompt has room for
	digits, inThousands := strings.CutSuffix(strings.ToLower(text), "k")
	size, err := strconv.ParseInt(digits, 10, 32)
	if inThousands {
		size *= 1000
	}
	if err != nil || size < least || size > most {
		return 0, fmt.Errorf("--chunk %s: give a number of characters from %d to %dk, such as 50000 or 50k", text, least, most/1000)
	}
	return int(size), nil
}

// fieldNames splits lists such as "a, b", and returns each name once.
func fieldNames(lists []string) (names []string) {
	for name := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		name = strings.TrimSpace(name)
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// rest sets the flags that follow an input, and returns the inputs and the agent's arguments.
func rest(c *cli.Context) (paths, args []string, err error) {
	left := c.Args().Slice()
	if followsDashes(c) {
		return nil, left, nil
	}
	for len(left) > 0 && err == nil {
		var w words.Word
		w, left = words.Next(c.Command.Flags, left)
		switch {
		case w.Kind == words.Dashes:
			return paths, left, nil
		case w.Kind == words.Operand:
			paths = append(paths, w.Text)
		case w.Flag == nil || w.Flag == cli.HelpFlag:
			err = fmt.Errorf("unknown option %s after an input; the agent's arguments go after --", w.Text)
		default:
			err = w.Apply(c)
		}
	}
	return paths, nil, err
}

// followsDashes reports whether the command's operands come right after a --, which the parser drops.
func followsDashes(c *cli.Context) bool {
	lineage := c.Lineage()
	if len(lineage) < 2 || lineage[1].App == nil {
		return false
	}
	all := lineage[1].Args().Slice()
	before := len(all) - c.NArg() - 1
	return before >= 0 && all[before] == "--"
}

func parseShard(text string) (batch.Shard, error) {
	i, n, _ := strings.Cut(text, "/")
	index, errI := strconv.Atoi(i)
	count, errN := strconv.Atoi(n)
	if errI != nil || errN != nil || count < 1 || index < 0 || index > count {
		return batch.Shard{}, fmt.Errorf("--shard %s: write I/N, such as 0/4, with I from 0 to N-1 or from 1 to N", text)
	}
	return batch.Shard{Index: index, Count: count}, nil
}

// Again returns argv as a line for a shell: the command that retries. A long
// list of inputs, which a shell has expanded, gives "", and so does a key.
func Again(argv []string) string {
	for rest := argv; len(rest) > 0; {
		var w words.Word
		w, rest = words.Next(nil, rest)
		if w.Name == "api-key" {
			return ""
		}
	}
	if line := proc.ShellQuote(argv...); utf8.RuneCountInString(line) <= 2000 {
		return line
	}
	return ""
}
