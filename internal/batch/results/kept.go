package results

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"maps"
	"slices"
)

// KeptPath returns the file, beside the results at path, that has the answers
// which are no longer among its rows. A run takes one back when its item returns.
func KeptPath(path string) string { return path + ".kept" }

// stored is an answer that was on disk when the run began.
type stored struct {
	span
	kept    bool // it is in the file of kept answers
	claimed bool // an item has it, and so accounts for its cost
	rekeyed bool // an item has it under another key, and the old key must not find it again
}

// loadKept adds the kept answers to those of the results, which count for more.
func (f *File) loadKept() error {
	at := f.at.beside(KeptPath)
	kept, err := inspect(at)
	if err != nil {
		return at.explain(err)
	}
	f.kept = kept.file
	for key, a := range kept.answers {
		if _, newer := f.answers[key]; !newer {
			a.kept = true
			f.answers[key] = a
		}
	}
	f.keptCount = len(kept.answers)
	return nil
}

func (f *File) source(a stored) *io.SectionReader {
	if a.kept {
		return io.NewSectionReader(f.kept, a.offset, a.length)
	}
	return io.NewSectionReader(f.file, a.offset, a.length)
}

// Recall is Done, except that it also takes an earlier answer with this key: from
// another id, as when a file was renamed or records have moved, or from those that
// were kept. It comes after every Place and before Finish.
func (f *File) Recall(id, key string) (bool, error) { return f.Adopt(id, key, key, nil) }

// Adopt is Recall for an answer that was stored under the key former, and that suits. A nil suits takes any.
func (f *File) Adopt(id, key, former string, suits func(Row) bool) (bool, error) {
	if f.Done(id, key) {
		return true, nil
	}
	a, ok := f.answers[digestOf(former)]
	if !ok {
		return false, nil
	}
	row, err := readRow(f.source(a))
	if err != nil || (suits != nil && !suits(row)) {
		return false, err
	}
	if a.claimed {
		row = row.Twin(id)
		if row.Error != nil {
			return false, nil // the answer was a person's, for the other item
		}
	} else if row.ID != id {
		row.ID = id
		row.Input = nil
	}
	row.Key = key
	a.claimed = true
	a.rekeyed = key != former
	f.answers[digestOf(former)] = a
	// No sync: until Finish, which syncs, the row that was copied is still there.
	return true, f.write(row)
}

// HasUnclaimed reports whether any answer that no item has is one that suits. It comes after every Place.
func (f *File) HasUnclaimed(suits func(Row) bool) (bool, error) {
	for _, a := range f.answers {
		if a.claimed {
			continue
		}
		if row, err := readRow(f.source(a)); err != nil || suits(row) {
			return err == nil, err
		}
	}
	return false, nil
}

// KeptRows returns the kept answers of the wanted ids. It comes before Finish.
func (f *File) KeptRows(wanted func(id string) bool) (map[string][]Row, error) {
	rows := map[string][]Row{}
	for _, a := range slices.SortedFunc(maps.Values(f.answers), func(a, b stored) int { return cmp.Compare(a.offset, b.offset) }) {
		if !a.kept {
			continue
		}
		row, err := readRow(f.source(a))
		if err != nil {
			return nil, err
		}
		if wanted(row.ID) {
			rows[row.ID] = append(rows[row.ID], row)
		}
	}
	return rows, nil
}

// SetAside has Finish put an answer among the kept ones, and not among the rows.
func (f *File) SetAside(row Row) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.setAside = append(f.setAside, row)
}

// DropMoved removes, now and in Finish, each row that no item has any more if an
// item has a row with its key: that is the same document under another id.
func (f *File) DropMoved() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.dropsMoved = true
	f.dropMoved()
}

func (f *File) dropMoved() {
	answered := map[digest]bool{} // by the keys of the rows that no item has
	for _, e := range f.entries {
		if e.length > 0 && !e.current() {
			answered[e.key] = false
		}
	}
	held := map[digest]bool{}
	for _, e := range f.entries {
		if _, wanted := answered[e.key]; wanted && e.current() {
			held[e.key] = true
			answered[e.key] = answered[e.key] || e.ok
		}
	}
	for i, e := range f.entries {
		isReplaced := answered[e.key] || (held[e.key] && !e.ok)
		if isReplaced && !e.current() {
			f.entries[i].drop()
		}
	}
}

// DropLeft removes the rows, of ids that were not placed, for which drop is true.
// Finish keeps their answers.
func (f *File) DropLeft(drop func(Row) bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, e := range f.entries {
		if e.placed || e.length == 0 {
			continue
		}
		row, err := f.read(e.span)
		if err != nil {
			return err
		}
		if drop(row) {
			f.entries[i].drop()
		}
	}
	return nil
}

// keepDisplaced leaves in the file of kept answers those that are not among rows.
func (f *File) keepDisplaced(rows []*entry) error {
	if f.answers == nil {
		return nil // an earlier Finish has done it
	}
	displaced := maps.Clone(f.answers)
	maps.DeleteFunc(displaced, func(_ digest, a stored) bool { return a.rekeyed })
	for _, e := range rows {
		if e.ok {
			delete(displaced, e.key)
		}
	}
	answers := slices.SortedFunc(maps.Values(displaced), func(a, b stored) int { return cmp.Compare(a.offset, b.offset) })
	f.Displaced = len(slices.DeleteFunc(slices.Clone(answers), func(a stored) bool { return a.kept }))
	f.Displaced += len(f.setAside)
	if f.Displaced == 0 && len(answers) == f.keptCount {
		return nil
	}
	// The answers that were taken back must be on disk before they leave that file.
	if err := f.file.Sync(); err != nil {
		return err
	}
	at := f.at.beside(KeptPath)
	if len(answers)+len(f.setAside) == 0 {
		return removeRows(at)
	}
	file, err := at.replace(f.file, func(w io.Writer) error {
		for _, a := range answers {
			if _, err := io.Copy(w, f.source(a)); err != nil {
				return err
			}
		}
		for _, row := range f.setAside {
			line, err := lineOf(row)
			if err == nil {
				_, err = w.Write(line)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return at.explain(err)
	}
	return file.Close()
}

// removeRows removes a file of rows, if there is one, but no other file of that name.
func removeRows(at location) error {
	rows, err := inspect(at)
	if err != nil {
		return at.explain(err)
	}
	rows.file.Close()
	if err := at.folder.Remove(at.name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// ChunksPath returns the file, beside the results at path, that has the answers
// for the chunks of items which are not finished. It is a results file itself.
func ChunksPath(path string) string { return path + ".chunks" }

// SecondPath returns the file, beside the results at path, that has the second answers. It is a results file itself.
func SecondPath(path string) string { return path + ".second" }

// OpenSecond is [Open] for a path from [SecondPath]. The user has not named that one, so it must be no link.
func OpenSecond(path string) (*File, error) { return openAt(locateExactly(path)) }

// OpenChunks is [Open] for the file at [ChunksPath]. The user has not named that one, so it must be no link.
func OpenChunks(path string) (*File, error) { return openAt(locateExactly(ChunksPath(path))) }

// Discard is Finish for a file in which nothing was placed. It removes for good the rows
// for whose ids drop is true, and the file if that leaves none. It returns how many are left.
func (f *File) Discard(drop func(id string) bool) (left int, err error) {
	if err := f.DropLeft(func(row Row) bool { return drop(row.ID) }); err != nil {
		return 0, err
	}
	f.answers = nil // so that Finish keeps none of them
	left = f.RowsNotInInput()
	if left == 0 {
		return 0, f.at.folder.Remove(f.at.name)
	}
	return left, f.Finish()
}
