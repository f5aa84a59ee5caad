package batch

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/agentrun/agentrun/internal/batch/driver"
	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/runner"
	"github.com/agentrun/agentrun/internal/redact"
)

// Preview writes what --dry-run shows: the count, what the output has of it, and the first prompt.
func (b *Batch) Preview(w io.Writer) error {
	lines := []string{fmt.Sprintf("%d items", b.Count)}
	if b.Count == 1 {
		lines[0] = "1 item"
	}
	if b.Count < len(b.items) {
		b.Notes = append(b.Notes, fmt.Sprintf("the whole input has %d items", len(b.items)))
	}
	if b.Out != "" && b.Out != Stdout {
		if err := b.Resume(); err != nil {
			return err
		}
		standing, err := b.standing()
		if err != nil {
			return err
		}
		lines = append(lines, standing...)
	}
	show := b.firstPrompt
	if len(b.Pick.Only) > 0 && b.Count == 1 {
		show = b.wholeRequests
	}
	prompt, err := show()
	if err != nil {
		return err
	}
	_, err = io.WriteString(w, strings.Join(append(lines, prompt...), "\n")+"\n")
	return err
}

// reasons counts items by why they are in some state.
type reasons map[string]*tally

func (r reasons) add(reason, id string) {
	if r[reason] == nil {
		r[reason] = new(tally)
	}
	r[reason].add(id)
}

func (r reasons) total() (n int) {
	for _, t := range r {
		n += t.count
	}
	return n
}

// lines returns the commonest reasons.
func (r reasons) lines(state string) (lines []string) {
	const most = 5
	order := slices.SortedFunc(maps.Keys(r), func(a, b string) int { return cmp.Or(r[b].count-r[a].count, strings.Compare(a, b)) })
	for _, reason := range order[:min(len(order), most)] {
		lines = append(lines, redact.Printable(fmt.Sprintf("  %s, %d: %.160s (first: %.80s)", state, r[reason].count, reason, r[reason].first)))
	}
	if len(order) > most {
		lines = append(lines, fmt.Sprintf("  %s: %d other reasons", state, len(order)-most))
	}
	return lines
}

// standing says how many of the picked items are done, to do and unusable, and why.
func (b *Batch) standing() ([]string, error) {
	toDo := reasons{}
	unusable := reasons{}
	for _, it := range b.items {
		done := b.file.Done(it.id, it.key)
		if !it.picked || (done && !it.redo) {
			continue
		}
		row, hasRow, err := b.file.Row(it.id)
		switch {
		case err != nil:
			return nil, err
		case it.fault != nil:
			unusable.add(it.fault.Message, it.id)
		case !it.ask:
			toDo.add("identical to another item, and not asked again", it.id)
		case done:
			toDo.add("named by --redo", it.id)
		case !hasRow:
			toDo.add("new", it.id)
		case row.Key == it.key && row.Error != nil:
			toDo.add("failed before as "+string(row.Error.Class), it.id)
		default:
			toDo.add("changed in its text, or in the prompt, schema, model or arguments", it.id)
		}
	}
	counts := fmt.Sprintf("%d done, %d to do, %d unusable", b.Done, toDo.total(), unusable.total())
	return slices.Concat([]string{counts}, toDo.lines("to do"), unusable.lines("unusable")), nil
}

// firstPrompt shows the first item that would be asked, or else the first that could be.
func (b *Batch) firstPrompt() (lines []string, err error) {
	canBeAsked := func(it item) bool { return it.picked && it.fault == nil }
	first := slices.IndexFunc(b.items, func(it item) bool { return canBeAsked(it) && it.ask })
	if first < 0 {
		first = slices.IndexFunc(b.items, canBeAsked)
	}
	if first < 0 {
		return nil, nil
	}
	err = b.reread(func(it item) bool { return it.id == b.items[first].id }, func(read input.Item, _ *item) error {
		content, pieces, err := b.cut(b.reading, read, input.Forever)
		if err != nil {
			return err
		}
		request, err := content.Request(b.reading, pieces[0])
		attached := request.Attached
		lines = append([]string{fmt.Sprintf("first prompt (id %.200q):", read.ID)}, screenful(request.Prompt)...)
		if len(attached) > 0 {
			lines = append(lines, fmt.Sprintf("attached to it: %d files of %d bytes in all, the first being %s", len(attached), driver.SizeOf(attached), attached[0].MediaType))
		}
		return err
	})
	if err == nil && lines == nil {
		return nil, errInputChanged
	}
	return lines, err
}

// wholeRequests shows all that the model would get for the one item that is picked.
func (b *Batch) wholeRequests() (lines []string, err error) {
	add := func(title, text string) {
		if text == "" {
			return
		}
		lines = append(lines, title+":")
		for line := range strings.SplitSeq(text, "\n") {
			lines = append(lines, printableLine(line))
		}
	}
	err = b.reread(func(it item) bool { return it.picked && it.fault == nil }, func(read input.Item, _ *item) error {
		content, pieces, err := b.cut(b.reading, read, input.Forever)
		if err != nil {
			return err
		}
		system, asked, err := runner.Instructions(b.Job, len(pieces) > 1)
		if err != nil {
			return err
		}
		add("instructions", system)
		add("schema", string(asked))
		for n, piece := range pieces {
			request, err := content.Request(b.reading, piece)
			if err != nil {
				return err
			}
			title := fmt.Sprintf("first prompt (id %.200q)", read.ID)
			if n > 0 {
				title = fmt.Sprintf("prompt for chunk %d of %d", n+1, len(pieces))
			}
			add(title, request.Prompt)
			for _, file := range request.Attached {
				lines = append(lines, fmt.Sprintf("attached to it: %s of %d bytes", file.MediaType, len(file.Data)))
			}
		}
		return nil
	})
	return lines, err
}

// printableLine makes a line safe for a terminal, and keeps its tabs.
func printableLine(line string) string {
	cells := strings.Split(line, "\t")
	for i, cell := range cells {
		cells[i] = redact.Printable(cell)
	}
	return strings.Join(cells, "\t")
}

// screenful returns the lines of text, safe for a terminal. If they would fill more than a
// screen, it leaves out the middle: the instructions are at one end, and the item at the other.
func screenful(text string) []string {
	const columns, headRows, tailRows = 80, 11, 6
	// rows has the text as a terminal wraps it. Those that end a line have its "\n".
	var rows []string
	const enough = 16 << 10
	shown := text
	if len(text) > 2*enough {
		shown = strings.ToValidUTF8(text[:enough]+"\n"+text[len(text)-enough:], "")
	}
	for line := range strings.SplitSeq(shown, "\n") {
		row := ""
		width := 0
		for _, r := range printableLine(line) {
			step := max(1, uniseg.StringWidth(string(r)))
			if r == '\t' {
				step = 8 - width%8
			}
			if width+step > columns {
				rows = append(rows, row)
				row = ""
				width = 0
			}
			row += string(r)
			width += step
		}
		rows = append(rows, row+"\n")
	}
	join := func(rows []string) string { return strings.TrimSuffix(strings.Join(rows, ""), "\n") }
	if len(rows) <= headRows+1+tailRows {
		return []string{join(rows)}
	}
	return []string{join(rows[:headRows]), fmt.Sprintf("[... the middle of %d bytes is not shown ...]", len(text)), join(rows[len(rows)-tailRows:])}
}
