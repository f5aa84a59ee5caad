package results

// ChunksPath returns the file, beside the results at path, that has the answers
// for the chunks of items which are not finished. It is a results file itself.
func ChunksPath(path string) string { return path + ".chunks" }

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
