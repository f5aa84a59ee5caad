package journal

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/state"
)

const (
	// activeFor is how long after its last event a session is still a suspect.
	activeFor = time.Hour
	// recentTail is how much of a file's end LastCommands reads.
	recentTail = 256 << 10
	// mtimeSlack covers file systems whose modification times lag the clock.
	mtimeSlack = 2 * time.Second
)

// LastCommands returns, oldest first, the last perSession commands of each
// session that wrote in the past hour, in any workspace. It looks no further
// once it has 64 sessions with commands, and passes over what it cannot read.
func LastCommands(dir state.Dir, perSession int) []Recent {
	files := writtenSince(dir, time.Now().Add(-activeFor))
	isBatchs := func(f file) int { return strings.Count(f.name, state.BatchMark) }
	slices.SortStableFunc(files, func(a, b file) int { return isBatchs(a) - isBatchs(b) }) // they must not take all the places
	var all []Recent
	taken := map[string]int{}
	for _, file := range files {
		want := perSession - taken[file.stem]
		if want <= 0 || (taken[file.stem] == 0 && len(taken) == recentSessions) {
			continue
		}
		var found []Recent
		placeOf := map[string]int{}
		scanTail(file.path(dir), recentTail, func(e Event) {
			if at, known := placeOf[e.Call]; known && e.Kind == KindOutcome && e.Outcome == "blocked" {
				found[at].Verdict = e.Outcome
			}
			if e.Kind == KindCommand && e.Command != "" {
				placeOf[e.Call] = len(found)
				found = append(found, Recent{e.Time, e.Session, e.Workspace, e.Command, e.Verdict})
			}
		})
		found = found[max(0, len(found)-want):]
		if len(found) > 0 {
			taken[file.stem] += len(found)
			all = append(found, all...)
		}
	}
	slices.SortStableFunc(all, func(a, b Recent) int { return a.Time.Compare(b.Time) })
	return all
}

// file is one of the journal's.
type file struct {
	name, stem string
	stamp      stamp
}

// stamp changes whenever a file does. Modified is in nanoseconds.
type stamp struct {
	Inode          uint64
	Size, Modified int64
}

func fileNamed(name string) (f file, isJournal bool) {
	stem, _, _ := strings.Cut(name, ".")
	return file{name: name, stem: stem}, strings.HasSuffix(name, suffix)
}

func (f *file) path(dir state.Dir) string { return dir.Path(state.Journal, f.name) }

// look takes the file's stamp, and reports whether it is a regular file. One may be pruned or rotated at any time.
func (f *file) look(folder *os.File) bool {
	var st unix.Stat_t
	err := unix.Fstatat(int(folder.Fd()), f.name, &st, unix.AT_SYMLINK_NOFOLLOW)
	f.stamp = stamp{Inode: st.Ino, Size: st.Size, Modified: st.Mtim.Nano()}
	return err == nil && st.Mode&unix.S_IFMT == unix.S_IFREG
}

// newerFirst orders files by when they were written. On a tie, a session's current file comes before its older ones.
func newerFirst(a, b file) int {
	return cmp.Or(cmp.Compare(b.stamp.Modified, a.stamp.Modified), cmp.Compare(len(a.name), len(b.name)), strings.Compare(a.name, b.name))
}

// writtenSince returns the files that may hold events after a time, newest first.
func writtenSince(dir state.Dir, since time.Time) (files []file) {
	names, _ := dir.Names(state.Journal)
	folder, err := os.Open(dir.Path(state.Journal))
	if err != nil {
		return nil
	}
	defer folder.Close()
	for _, name := range names {
		f, isJournal := fileNamed(name)
		if isJournal && f.look(folder) && f.stamp.Modified >= since.Add(-mtimeSlack).UnixNano() {
			files = append(files, f)
		}
	}
	slices.SortFunc(files, newerFirst)
	return files
}

// scanTail visits the events in the last bytes of a file, if it can be read.
func scanTail(path string, tail int64, visit func(Event)) {
	if f, size, err := openRegular(path, os.O_RDONLY); err == nil {
		scan(io.NewSectionReader(f, max(0, size-tail), min(tail, size)), visit)
		_ = f.Close()
	}
}

// scan passes over the lines that are torn, or of another version.
func scan(r io.Reader, visit func(Event)) {
	lines := bufio.NewReader(r)
	for line, length := readLine(lines); length > 0; line, length = readLine(lines) {
		var e Event
		if json.Unmarshal(line, &e) == nil && e.V == version {
			visit(e)
		}
	}
}
