package snapshot

import (
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// logSuffixes end the names of the logs that lie beside a database of SQLite's or DuckDB's. databaseMarks are the
// names that show a folder to be one: PostgreSQL's, MySQL's, MongoDB's, LMDB's, and LevelDB's and its heirs'.
var (
	logSuffixes   = []string{"-wal", "-shm", "-journal", ".wal"}
	databaseMarks = [][]string{{"PG_VERSION"}, {"ibdata1"}, {"WiredTiger"}, {"lock.mdb"}, {"CURRENT", "LOCK"}}
)

// databases finds the files that make sense only together, by all that some snapshots have.
type databases struct {
	snapshots []*Snapshot
	byFolder  map[string]string
}

func newDatabases(snapshots ...*Snapshot) databases { return databases{snapshots, map[string]string{}} }

func (d databases) has(path string) bool {
	return slices.ContainsFunc(d.snapshots, func(s *Snapshot) bool {
		_, found := find(s.Entries, path)
		return found
	})
}

// of returns the main file, or the folder, of the database that a path is a part of; "" if there is none.
func (d databases) of(path string) string {
	above, _ := split(path)
	if folder := d.around(above); folder != "" {
		return folder
	}
	for _, suffix := range logSuffixes {
		if main, isLog := strings.CutSuffix(path, suffix); isLog && d.has(main) {
			return main
		}
		if d.has(path + suffix) {
			return path
		}
	}
	return ""
}

// around returns the outermost database that a folder is, or lies in.
func (d databases) around(folder string) string {
	found, isKnown := d.byFolder[folder]
	if isKnown || folder == "" {
		return found
	}
	above, _ := split(folder)
	found = d.around(above)
	for _, marks := range databaseMarks {
		if found == "" && !slices.ContainsFunc(marks, func(name string) bool { return !d.has(folder + "/" + name) }) {
			found = folder
		}
	}
	d.byFolder[folder] = found
	return found
}

// partsOf returns the paths that a database or a git directory has in any of the snapshots.
func partsOf(whole string, snapshots ...*Snapshot) []string {
	paths := []string{whole}
	for _, suffix := range logSuffixes {
		paths = append(paths, whole+suffix)
	}
	for _, s := range snapshots {
		for _, e := range below(s.Entries, whole) {
			paths = append(paths, e.Path)
		}
	}
	slices.SortFunc(paths, comparePaths)
	return slices.Compact(paths)
}

// openness reports whether a process has a file open: as a database, which is in any way, or else for writing.
func (s *Store) openness(path string, isInDatabase bool) (asDatabase, forWriting bool) {
	const sqliteHeader = "SQLite format 3\x00"
	f, err := openFile(s.Workspace, path, unix.O_RDONLY)
	if err != nil {
		return false, false
	}
	defer f.Close()
	header := make([]byte, len(sqliteHeader))
	_, _ = f.Read(header)
	if isInDatabase || string(header) == sqliteHeader {
		return hasUser(f), false
	}
	return false, hasWriter(f)
}
