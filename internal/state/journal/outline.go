package journal

import (
	"errors"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/state"
)

// outline is what a reader must know of a file to decide whether to open it, and when.
type outline struct {
	// Stamp is the file's when it was looked at.
	Stamp stamp
	// First is the time of its first event, in nanoseconds, and no event is later than Last. Both are 0 if it has none.
	First, Last int64
	// Workspace is that of all its events; "" if they may differ.
	Workspace string
	// EndsPlainly says that an event at the time Last is shown as one of its own.
	EndsPlainly bool
}

// outlined is a file with its outline.
type outlined struct {
	file
	outline
}

func (o outlined) identity() identity { return identity{inode: o.Stamp.Inode, began: o.First} }

func outlineOf(path string, stamp stamp) (outline, error) {
	const tail = 4 << 10
	o := outline{Stamp: stamp}
	c := cursor{path: path}
	err := c.open()
	defer c.close()
	if !c.advance() {
		return o, err
	}
	o.First = c.next.Time.UnixNano()
	if c.next.Session != "" {
		o.Workspace = c.next.Workspace
	}
	o.Last = stamp.Modified + int64(mtimeSlack)
	for found := c.seek(max(0, min(c.size, stamp.Size)-tail)); found; found = c.advance() {
		o.Last = c.next.Time.UnixNano()
		o.EndsPlainly = c.next.Kind != KindOutcome && o.Workspace != ""
	}
	return o, err
}

// outlines returns the files that may have events which the filter selects, in no order.
func (r *reader) outlines() (all []outlined, unread error) {
	names, unread := r.dir.Names(state.Journal)
	folder, err := os.Open(r.dir.Path(state.Journal))
	if err != nil {
		return nil, unread
	}
	defer folder.Close()
	all = make([]outlined, 0, len(names))
	ownStem := stem(r.filter.Session)
	for _, name := range names {
		f, isJournal := fileNamed(name)
		if !isJournal || (!strings.HasPrefix(f.stem, r.filter.Session) && f.stem != ownStem) {
			continue
		}
		o := r.remembered(name)
		if r.passesOver(f, o) || !f.look(folder) {
			continue
		}
		if o.Stamp != f.stamp {
			if o, err = outlineOf(f.path(r.dir), f.stamp); err != nil {
				unread = errors.Join(unread, err)
				continue
			}
			r.remember(name, o)
		}
		if o.First != 0 && !r.passesOver(f, o) {
			all = append(all, outlined{f, o})
		}
	}
	if r.index != nil {
		r.index.Save(names)
	}
	return all, unread
}

func (r *reader) remembered(name string) (o outline) {
	if r.index != nil {
		o, _ = r.index.Get(name)
	}
	return o
}

func (r *reader) remember(name string, o outline) {
	if r.index != nil {
		r.index.Put(name, o, 1)
	}
}

// passesOver reports whether a file is known to be of another workspace. That holds however it has grown since.
func (r *reader) passesOver(f file, o outline) bool {
	return o.Workspace != "" && !r.selects(o.Workspace, f.stem)
}

// tooOld returns the time up to which no file has any of the newest events that are asked for.
func (r *reader) tooOld(files []outlined) int64 {
	var ends []int64
	for _, f := range files {
		if f.EndsPlainly {
			ends = append(ends, f.Last)
		}
	}
	if r.filter.Last <= 0 || len(ends) < r.filter.Last {
		return math.MinInt64
	}
	slices.Sort(ends)
	return ends[len(ends)-r.filter.Last] - 1
}
