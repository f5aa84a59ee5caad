package journal

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/redact"
	"github.com/agentrun/agentrun/internal/state"
)

// followEvery is the time between two looks for new events.
const followEvery = 200 * time.Millisecond

// Filter selects events. Its zero value selects all.
type Filter struct {
	Workspace string
	// Visitors are the ids of sessions that count as the Workspace's although they began elsewhere.
	Visitors []string
	Session  string // an id, or the start of one
	Last     int    // keep only this many of the newest
}

// Each visits the events that f selects, oldest first, until visit fails. A command comes with
// its Outcome. Each passes over lines that are torn or of another version, and if some file
// cannot be read, it returns the error after the events of the others. Its memory does not grow with the journal.
func Each(dir state.Dir, f Filter, visit func(Event) error) error {
	return newReader(dir, f).readOn(visit)
}

// Follow is [Each], and then visits new events as they come, until ctx ends. The outcome of a command
// that it has visited already comes as an event of its own.
func Follow(ctx context.Context, dir state.Dir, f Filter, visit func(Event) error) error {
	r := newReader(dir, f)
	for {
		if err := r.readOn(visit); err != nil {
			return err
		}
		r.filter.Last = 0
		r.isFollowing = true
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(followEvery):
		}
	}
}

// Sessions returns the ids of the sessions that have a journal, apart from those of batches.
func Sessions(dir state.Dir) (ids []string) {
	names, _ := dir.Names(state.Journal)
	for _, name := range names {
		if f, _ := fileNamed(name); name[len(f.stem):] == suffix {
			ids = append(ids, f.stem)
		}
	}
	return ids
}

// Skim visits the events at the start of one session's journal, and then those at its end. They may overlap.
func Skim(dir state.Dir, session string, visit func(Event)) {
	const part = 16 << 10
	path := dir.Path(state.Journal, stem(session)+suffix)
	if f, _, err := openRegular(path, os.O_RDONLY); err == nil {
		scan(io.LimitReader(f, part), visit)
		_ = f.Close()
	}
	scanTail(path, part, visit)
}

// reader merges the journal's files by time.
type reader struct {
	dir    state.Dir
	filter Filter
	// read has how much of each file has been visited.
	read map[identity]int64
	// index is nil if one session is asked for, whose files are known by their names.
	index *state.Index[outline]
	// isFollowing says that the files have been read before.
	isFollowing bool
}

// identity tells a file from all others. A file keeps its inode when it is moved aside,
// but a new file may get the inode of one that was removed, so the time of its first event counts too.
type identity struct {
	inode uint64
	began int64
}

func newReader(dir state.Dir, f Filter) *reader {
	f.Workspace = stored(f.Workspace, maxText)
	r := &reader{dir: dir, filter: f, read: map[identity]int64{}}
	if f.Session == "" {
		r.index = state.OpenIndex[outline](dir, state.Journal)
	}
	return r
}

// readOn visits the events that it has not visited yet.
func (r *reader) readOn(visit func(Event) error) error {
	last := r.filter.Last
	if last <= 0 {
		return r.merge(visit)
	}
	var newest []Event
	err := r.merge(func(e Event) error {
		newest = append(newest[max(0, len(newest)+1-last):], e)
		return nil
	})
	for _, e := range newest {
		if err := visit(e); err != nil {
			return err
		}
	}
	return err
}

// merge keeps its cursors in the order of their next events. A file is open only while its events are due.
func (r *reader) merge(visit func(Event) error) error {
	cursors, unread := r.cursors()
	defer func() {
		for _, c := range cursors {
			c.close()
		}
	}()
	for len(cursors) > 0 {
		c := cursors[0]
		if c.file == nil {
			unread = errors.Join(unread, c.open())
			c.findOutcomes()
		} else if r.selects(c.next.Workspace, c.next.Session) {
			if err := visit(c.next); err != nil {
				return err
			}
		}
		if !c.advance() {
			r.read[c.id] = c.offset
			c.close()
			cursors = cursors[1:]
			continue
		}
		at, _ := slices.BinarySearchFunc(cursors[1:], c, (*cursor).compare)
		copy(cursors, cursors[1:at+1])
		cursors[at] = c
	}
	return unread
}

func (r *reader) selects(workspace, session string) bool {
	f := r.filter
	return f.Workspace == "" || workspace == f.Workspace || slices.Contains(f.Visitors, session)
}

// cursors returns a closed cursor for each file that has something new, with a time before which that has not happened.
func (r *reader) cursors() (cursors []*cursor, err error) {
	files, err := r.outlines()
	tooOld := r.tooOld(files)
	read := make(map[identity]int64, len(files))
	for _, f := range files {
		start := r.read[f.identity()]
		repeatsOthers := r.isFollowing && strings.HasSuffix(f.name, condensedSuffix)
		if f.Last <= tooOld || repeatsOthers {
			start = f.stamp.Size
		}
		read[f.identity()] = start
		if start < f.stamp.Size {
			cursors = append(cursors, &cursor{path: f.path(r.dir), source: f.file, id: f.identity(), offset: start, next: Event{Time: time.Unix(0, f.First)}})
		}
	}
	r.read = read
	slices.SortFunc(cursors, (*cursor).compare)
	return cursors, err
}

// cursor reads one file.
type cursor struct {
	path string
	id   identity
	// source orders the files among which a time is the same.
	source file
	offset int64
	next   Event

	file  *os.File
	size  int64
	lines *bufio.Reader
	// outcomes has those that are still to come in the file, by the call's id. Once the command has been visited, it is "".
	outcomes map[string]string
}

func (c *cursor) compare(other *cursor) int {
	if order := c.next.Time.Compare(other.next.Time); order != 0 {
		return order
	}
	return newerFirst(other.source, c.source)
}

func (c *cursor) open() (err error) {
	c.file, c.size, err = openRegular(c.path, os.O_RDONLY)
	if err == nil {
		c.lines = c.rest()
	}
	if disk.IsMissing(err) {
		return nil // pruned meanwhile
	}
	return err
}

func (c *cursor) rest() *bufio.Reader {
	return bufio.NewReader(io.NewSectionReader(c.file, c.offset, max(0, c.size-c.offset)))
}

// seek reads the first event at or after an offset, and reports whether there is one.
func (c *cursor) seek(offset int64) bool {
	c.offset = offset
	c.lines = c.rest()
	return c.advance()
}

func (c *cursor) close() {
	if c.file != nil {
		_ = c.file.Close()
	}
	c.file = nil
	c.lines = nil
	c.outcomes = nil
}

func (c *cursor) findOutcomes() {
	if c.file == nil {
		return
	}
	c.outcomes = map[string]string{}
	for lines := c.rest(); ; {
		line, length := readLine(lines)
		if length == 0 {
			return
		}
		var e Event
		if bytes.Contains(line, []byte(`"kind":"`+KindOutcome+`"`)) && json.Unmarshal(line, &e) == nil && e.Call != "" {
			c.outcomes[e.Call] = e.Outcome
		}
	}
}

// advance reads the next event, and reports whether there is one.
func (c *cursor) advance() bool {
	for c.file != nil {
		line, length := readLine(c.lines)
		c.offset += length
		var e Event
		if length == 0 {
			return false
		}
		if json.Unmarshal(line, &e) != nil || e.V != version {
			continue
		}
		outcome, isKnown := c.outcomes[e.Call]
		if e.Kind == KindCommand && isKnown {
			e.Outcome = outcome
			c.outcomes[e.Call] = ""
		}
		if e.Kind != KindOutcome || !isKnown || outcome != "" {
			c.next = e
			return true
		}
	}
	return false
}

// readLine returns a line, cut to maxLine, with its whole length. That is 0 at the end, and for a line that is still being written.
func readLine(lines *bufio.Reader) (line []byte, length int64) {
	for {
		piece, err := lines.ReadSlice('\n')
		length += int64(len(piece))
		if len(line) < maxLine {
			line = append(line, piece...)
		}
		switch {
		case err == nil || (err == io.EOF && json.Valid(line)):
			return line, length
		case err != bufio.ErrBufferFull:
			return nil, 0
		}
	}
}

// Print writes events for people, one a line, in local time. Nothing in an
// event can move the cursor or pass for another line.
func Print(w io.Writer, events ...Event) error {
	var out strings.Builder
	line := func(format string, args ...any) {
		fmt.Fprintln(&out, redact.Printable(strings.TrimRight(fmt.Sprintf(format, args...), " ")))
	}
	for _, e := range events {
		line("%s  %-12s  %-12s  %s", e.Time.Local().Format(time.DateTime), e.Session, e.Kind, e.summary())
		if len(e.Recent) > 0 {
			line("    the last commands of every session:")
		}
		for _, r := range e.Recent {
			verdict := ""
			if r.Verdict != "" && r.Verdict != "allow" {
				verdict = "[" + r.Verdict + "] "
			}
			line("    %8s before  %s  %s  %s$ %s", e.Time.Sub(r.Time).Round(100*time.Millisecond), r.Session, r.Workspace, verdict, r.Command)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

func (e Event) summary() string {
	var parts []string
	add := func(before, value, after string) {
		if value != "" {
			parts = append(parts, before+value+after)
		}
	}
	add("", e.Agent, "")
	add("", e.Server, "")
	if e.PID != 0 {
		add("pid ", strconv.Itoa(e.PID), "")
	}
	if e.Kind == KindLaunch {
		add("in ", e.Workspace, "")
	}
	add("", e.Tool, "")
	if e.Outcome != "blocked" || e.Verdict != "allow" {
		add("", e.Verdict, "")
	}
	add("", e.Outcome, "")
	add("(", e.Class, ")")
	add("signal ", e.Signal, "")
	if e.Code != nil {
		add("code ", strconv.Itoa(*e.Code), "")
	}
	add("targets ", strings.ReplaceAll(strings.Trim(fmt.Sprint(e.Targets), "[]"), " ", ","), "")
	add("ticket ", e.Ticket, "")
	add("", e.Detail, "")
	add("$ ", e.Command, "")
	return strings.Join(parts, "  ")
}
