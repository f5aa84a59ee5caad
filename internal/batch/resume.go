package batch

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/batch/results"
	"github.com/agentrun/agentrun/internal/disk"
)

// Resume locks the output, gives each item any answer that it has had, and sets Done.
// In a dry run it only reads.
func (b *Batch) Resume() error {
	if err := b.openOutput(); err != nil {
		return err
	}
	if b.csv != nil {
		if err := b.csv.CheckUnedited(b.file, b.Explode); err != nil {
			return err
		}
	}
	for _, step := range []func() error{b.judgeEarlierRows, b.gatherCorrections, b.takeCorrections} {
		if err := step(); err != nil {
			return err
		}
	}
	for _, it := range b.items {
		if it.picked || b.Out != Stdout {
			b.file.Place(it.id, it.key)
		}
	}
	if err := b.recall(); err != nil {
		return err
	}
	if err := b.storeCorrections(); err != nil {
		return err
	}
	if err := b.judgeAnew(); err != nil {
		return err
	}
	b.assign()
	b.planPacks()
	return b.settleLeft()
}

func (b *Batch) openOutput() (err error) {
	if b.DryRun {
		b.file, err = results.Inspect(b.Out)
		return err
	}
	wantsChunks := b.Input.Chunk > 0
	if b.Out == Stdout {
		b.file, err = openNameless()
		if err == nil && wantsChunks {
			b.chunks.answers, err = openNameless()
		}
		return err
	}
	open := results.Open
	if b.isSecond {
		open = results.OpenSecond
	}
	b.file, err = open(b.Out)
	if err == nil && wantsChunks {
		b.chunks.answers, err = results.OpenChunks(b.Out)
	}
	return err
}

// openNameless opens a file for rows that go to standard output.
func openNameless() (*results.File, error) {
	spool, err := os.CreateTemp("", "agentrun-rows-")
	if err != nil {
		return nil, fmt.Errorf("no temporary file for the rows (set TMPDIR, or give --out): %w", err)
	}
	spool.Close()
	defer os.Remove(spool.Name())
	return results.Open(spool.Name())
}

// formerKey is another key under which an item's answer may be stored.
type formerKey struct {
	key string
	// byDefault says that it is the key without --model, whose answer counts only if that model gave it.
	byDefault bool
	// withoutFiles says that it lacks the files that the agent's arguments name, as the first release stored it.
	withoutFiles bool
	// readOtherwise says that it is from a record as an earlier release read it.
	readOtherwise bool
}

// formerKeyMaker returns the function that gives an item with this identity its former keys.
func (b *Batch) formerKeyMaker() func(read input.Item, identity string) []formerKey {
	withoutFiles := b.Job
	withoutFiles.ArgFiles = ""
	keyWithoutFiles := withoutFiles.Keys()
	byDefault := b.Job
	byDefault.Model = ""
	keyByDefault := byDefault.Keys()
	return func(read input.Item, identity string) (keys []formerKey) {
		identities := []string{identity}
		if read.FormerIdentity != "" {
			identities = append(identities, read.FormerIdentity, b.identity(input.Item{Identity: read.FormerIdentity}, 2))
		}
		// An earlier reading of a document may have been longer, and so been cut.
		if b.Input.Chunk > 0 && read.Prompt == "" && identity == read.Identity {
			identities = append(identities, b.identity(read, 2))
		}
		for i, identity := range identities {
			if i > 0 {
				keys = append(keys, formerKey{key: b.key(identity)})
			}
			if b.Job.ArgFiles != "" {
				keys = append(keys, formerKey{key: keyWithoutFiles(identity), withoutFiles: true})
			}
			if b.Job.Model != "" {
				keys = append(keys, formerKey{key: keyByDefault(identity), byDefault: true})
			}
		}
		return keys
	}
}

// addFormerReadings gives the records of a workbook the keys that they had when it was read otherwise.
// That takes a second reading, so it is done only if a row of such a release has no item.
func (b *Batch) addFormerReadings() error {
	if !b.source.HasWorkbook() {
		return nil
	}
	hasOldRow, err := b.file.HasUnclaimed(func(row results.Row) bool { return row.Document == "" })
	if !hasOldRow {
		return err
	}
	former := b.source.Former(b.reading)
	if former == nil {
		return nil
	}
	defer former.Close()
	var keys []string
	for read, err := range former.Items() {
		if err != nil || len(keys) == len(b.items) {
			return nil // the two readings cannot be paired
		}
		keys = append(keys, b.key(b.identity(read, b.items[len(keys)].pieces)))
	}
	if len(keys) < len(b.items) {
		return nil
	}
	for i, key := range keys {
		if key != b.items[i].key {
			b.formerKeys[i] = append(b.formerKeys[i], formerKey{key: key, readOtherwise: true})
		}
	}
	return nil
}

// recall finds the earlier answers of the shard's items, picked or not, and brings their copied fields up to date.
func (b *Batch) recall() error {
	if err := b.findModels(); err != nil {
		return err
	}
	if err := b.addFormerReadings(); err != nil {
		return err
	}
	withoutFiles := 0
	var readOtherwise tally
	for i, it := range b.items {
		if !b.Pick.Shard.Has(it.id) {
			continue
		}
		for _, former := range append([]formerKey{{key: it.key}}, b.formerKeys[i]...) {
			done, err := b.file.Adopt(it.id, it.key, former.key, func(row results.Row) bool { return b.takes(row, former) })
			if err != nil {
				return err
			}
			if done && former.withoutFiles {
				withoutFiles++
			}
			if done && former.readOtherwise {
				readOtherwise.add(it.id)
			}
			if done {
				break
			}
		}
		fields, err := b.copies.Get(it.id)
		if err == nil && fields != nil && !b.DryRun {
			err = b.file.SetInput(it.id, it.key, fields)
		}
		if err != nil {
			return err
		}
	}
	b.formerKeys = nil
	if readOtherwise.count > 0 {
		b.Warnings = append(b.Warnings, fmt.Sprintf("the answers for record %s are from when dates, merged cells and hidden columns were read otherwise, "+
			"and count as done; to ask for them again, add --redo '*'", readOtherwise))
	}
	if withoutFiles > 0 {
		b.Warnings = append(b.Warnings, fmt.Sprintf("%d answers are from when the files that the agent's arguments name were not part of the key, "+
			"and count as done; if those files have been edited since, add --redo '*'", withoutFiles))
	}
	return nil
}

// takes reports whether a stored answer is by the model that the output is to have.
func (b *Batch) takes(row results.Row, former formerKey) bool {
	if former.readOtherwise && row.Document != "" {
		return false // it is the answer for a record that reads so today
	}
	if former.byDefault {
		return row.Model == b.Job.Model
	}
	takesAny := !b.agentPicksModel() || len(b.models.names) == 0
	return takesAny || row.Model == "" || slices.Contains(b.models.names, row.Model)
}

// findModels learns those of the answers that stay.
func (b *Batch) findModels() error {
	if !b.agentPicksModel() {
		return nil
	}
	b.models.names = nil
	return b.eachAnswer(func(_ *item, row results.Row) error {
		b.models.add(row.Model)
		return nil
	})
}

// eachAnswer visits the items that are done, and are not to be asked again.
func (b *Batch) eachAnswer(visit func(*item, results.Row) error) error {
	for i, it := range b.items {
		if it.redo || !b.file.Done(it.id, it.key) {
			continue
		}
		row, _, err := b.file.Row(it.id)
		if err == nil {
			err = visit(&b.items[i], row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// assign decides which items are asked. Of identical ones, that is the first.
func (b *Batch) assign() {
	b.twins = map[string][]string{}
	askedAs := map[string]string{} // ids by key
	for i, it := range b.items {
		first, isTwin := askedAs[it.key]
		switch {
		case !it.picked:
		case it.fault != nil:
			b.items[i].ask = true
		case !it.redo && b.file.Done(it.id, it.key):
			b.Done++
		case isTwin:
			b.twins[first] = append(b.twins[first], it.id)
		default:
			b.items[i].ask = true
			askedAs[it.key] = it.id
		}
	}
}

// settleLeft deals with the rows of ids that are not in the input.
func (b *Batch) settleLeft() error {
	// Under --id-field, equal records with other ids are other things.
	if b.Input.IDField == "" {
		b.file.DropMoved()
	}
	if b.source.Name() == "" && b.file.RowsNotInInput() > 0 {
		if err := b.dropRenamed(); err != nil {
			return err
		}
	}
	left := b.file.RowsNotInInput()
	switch {
	case left == 0:
	case !b.Prune:
		b.Notes = append(b.Notes, fmt.Sprintf("%s also has %d rows of items that are not in this input; they are kept, at its end, unless you give --prune", b.Out, left))
	case b.DryRun:
		b.Notes = append(b.Notes, fmt.Sprintf("--prune would remove %d rows of items that are not in this input", left))
	default:
		b.Notes = append(b.Notes, fmt.Sprintf("--prune removes %d rows of items that are not in this input", left))
		return b.file.DropLeft(func(results.Row) bool { return true })
	}
	return nil
}

// dropRenamed removes the rows that files have under an earlier path, if they have or will get one under their
// present path. A prompt that holds the id gives the two rows different keys.
func (b *Batch) dropRenamed() error {
	replacing := map[string]item{} // by id
	places := map[string]bool{}
	for _, it := range b.items {
		if it.picked || b.file.Done(it.id, it.key) {
			replacing[it.id] = it
			places[physical(it.id)] = true
		}
	}
	leftIDs := map[string][]string{} // by the file's own name
	err := b.file.DropLeft(func(row results.Row) bool {
		if places[physical(row.ID)] {
			return true
		}
		name := filepath.Base(row.ID)
		leftIDs[name] = append(leftIDs[name], row.ID)
		return false
	})
	if err != nil || len(leftIDs) == 0 || !b.source.SendsID() {
		return err
	}
	keys, err := b.keysUnder(leftIDs, replacing)
	if err != nil {
		return err
	}
	return b.file.DropLeft(func(row results.Row) bool { return keys[row.Key] })
}

// keysUnder returns the keys that these items would have under the ids that end in their own file's name.
func (b *Batch) keysUnder(ids map[string][]string, items map[string]item) (map[string]bool, error) {
	const mostNamesakes = 100 // beyond which each file would be hashed too often
	keys := map[string]bool{}
	for read, err := range b.source.Items() {
		if err != nil {
			return nil, err
		}
		it, isWanted := items[read.ID]
		namesakes := ids[filepath.Base(read.ID)]
		if !isWanted || read.Fault != nil || len(namesakes) > mostNamesakes {
			continue
		}
		for _, id := range namesakes {
			if renamed, err := b.source.Renamed(read, id); err == nil {
				keys[b.key(b.identity(renamed, it.pieces))] = true
			}
		}
	}
	return keys, nil
}

// physical returns the one name that a file has, however the way to its folder is spelled.
func physical(path string) string {
	return filepath.Join(disk.Physical(filepath.Dir(path)), filepath.Base(path))
}
