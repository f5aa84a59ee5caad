package batchcli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/agentrun/agentrun/internal/batch"
	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/job"
	"github.com/agentrun/agentrun/internal/batch/queue"
	"github.com/agentrun/agentrun/internal/cli/sibling"
	"github.com/agentrun/agentrun/internal/cli/words"
	"github.com/agentrun/agentrun/internal/proc"
)

// optionsOf returns what the command line asks for. The parser stops at the first
// input, so optionsOf goes on from there: read the command's other flags after it.
func optionsOf(c *cli.Context) (batch.Options, error) {
	paths, args, err := readOperands(c)
	if err != nil {
		return batch.Options{}, err
	}
	o := batch.Options{
		Job: job.Job{
			Agent: c.String("agent"), Model: c.String("model"), Args: args, Tools: c.Bool("tools"), Fresh: c.Bool("fresh"),
			Checks:   c.StringSlice("check"),
			Evidence: c.Bool("evidence"), AllowOverage: c.Bool("allow-overage"), Retries: c.Int("retries"), ItemTimeout: c.Duration("item-timeout"),
		},
		Input: input.Config{
			Paths: paths, Records: c.String("records"), IDField: c.String("id-field"), Stdin: os.Stdin,
			Sheet: c.String("sheet"), Timeout: c.Duration("item-timeout"), NoHeader: c.Bool("no-header"), Copy: fieldNames(c.StringSlice("copy-fields")),
		},
		Pick:   batch.Pick{Only: c.StringSlice("only"), Redo: c.StringSlice("redo"), Limit: c.Int("limit"), Sample: c.Int("sample")},
		Prompt: c.String("prompt"), PromptFile: c.String("prompt-file"), SchemaFile: c.String("schema"), SystemFile: c.String("system-file"),
		Out: c.String("out"), CSV: c.String("csv"), XLSX: c.String("xlsx"), HTML: c.String("html"),
		Explode: c.String("explode"), Prune: c.Bool("prune"), DryRun: c.Bool("dry-run"), Remote: c.App.Name == sibling.Fleet,
		Truth: c.String("truth"), Corrections: c.String("corrections"), Second: c.String("second"), JSON: c.Bool("json"),
		Jobs: c.Int("jobs"), Pack: c.Int("pack"), Limits: queue.Limits{MaxWait: c.Duration("max-wait"), MaxCost: c.Float64("max-cost"), MaxTokens: c.Int64("max-tokens")},
	}
	for _, name := range []string{"schema", "records", "id-field", "csv", "shard", "system-file", "encoding", "xlsx", "explode", "convert", "chunk", "html", "sheet", "truth", "corrections", "second"} {
		if c.IsSet(name) && c.String(name) == "" { // as from a shell variable that is not set
			return o, fmt.Errorf("--%s is empty", name)
		}
	}
	if err := parseReading(c, &o.Input); err != nil {
		return o, err
	}
	if err := checkOptions(c, o); err != nil {
		return o, err
	}
	if c.IsSet("shard") {
		o.Pick.Shard, err = parseShard(c.String("shard"))
	}
	return o, err
}

// checkOptions refuses values that are out of range, and options that do not go together.
func checkOptions(c *cli.Context, o batch.Options) error {
	lacksOut := o.Out == "" && !o.DryRun
	notPositive := func(name string, value float64) bool { return c.IsSet(name) && (value <= 0 || math.IsNaN(value)) }
	switch {
	case (o.Prompt == "") == (o.PromptFile == ""):
		return errors.New("give the prompt with either --prompt or --prompt-file")
	case lacksOut, o.Out == batch.Stdout && o.Remote:
		return errors.New("name a file for the rows, such as --out results.jsonl; the batch resumes from it")
	case c.IsSet("copy-fields") && len(o.Input.Copy) == 0:
		return errors.New("--copy-fields is empty")
	case c.IsSet("limit") && c.IsSet("sample"):
		return errors.New("give either --limit or --sample")
	case notPositive("limit", float64(o.Pick.Limit)), notPositive("sample", float64(o.Pick.Sample)):
		return errors.New("--limit and --sample must be at least 1; leave them out for all items")
	case o.Explode != "" && o.CSV == "" && o.XLSX == "":
		return errors.New("--explode shapes the table, so it needs --csv or --xlsx")
	case o.Explode != "" && o.SchemaFile == "":
		return errors.New("--explode needs --schema; without that, an answer is plain text")
	case o.Prune && (o.Out == "" || o.Out == batch.Stdout):
		return errors.New("--prune needs --out, the file to remove rows from")
	case o.JSON && o.Truth == "":
		return errors.New("--json prints the accuracy, so it needs --truth")
	case o.JSON && o.Out == batch.Stdout:
		return errors.New("--json needs --out, since the rows would go to standard output too")
	case o.Second != "" && o.Out == batch.Stdout && !o.DryRun:
		return errors.New("--second needs --out, beside which the second answers are kept")
	case slices.Contains([]string{o.CSV, o.XLSX, o.HTML}, batch.Stdout):
		return errors.New("name a file for --csv, --xlsx or --html; only the rows can go to standard output")
	case o.Jobs < 1 || o.Jobs > queue.MaxJobs:
		return fmt.Errorf("-j must be from 1 to %d", queue.MaxJobs)
	case notPositive("pack", float64(o.Pack)), o.Pack > batch.MaxPack:
		return fmt.Errorf("--pack must be from 1 to %d", batch.MaxPack)
	case o.Pack > 1 && o.Job.Tools:
		return errors.New("--tools gives each item a session of its own, so it does not go with --pack")
	case o.Job.Retries < 0 || o.Job.ItemTimeout < 0 || o.MaxWait < 0:
		return errors.New("--retries, --item-timeout and --max-wait cannot be negative")
	case notPositive("max-cost", o.MaxCost), notPositive("max-tokens", float64(o.MaxTokens)):
		return errors.New("--max-cost and --max-tokens must be greater than 0; leave them out for no limit")
	}
	return nil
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
	const least = 20
	const most = 1_000_000 // 4 MB in any script, which a prompt has room for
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

// readOperands sets the flags that follow an input, and returns the inputs and the agent's arguments.
func readOperands(c *cli.Context) (paths, args []string, err error) {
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
	inRange := count >= 1 && index >= 0 && index <= count
	if errI != nil || errN != nil || !inRange {
		return batch.Shard{}, fmt.Errorf("--shard %s: write I/N, such as 0/4, with I from 0 to N-1 or from 1 to N", text)
	}
	return batch.Shard{Index: index, Count: count}, nil
}

// commandToRepeat returns argv as a line for a shell: the command that retries. A long
// list of inputs, which a shell has expanded, gives "", and so does a key.
func commandToRepeat(argv []string) string {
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
