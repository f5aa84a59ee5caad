package journal

import (
	"bufio"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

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
	files, _ := list(dir, time.Now().Add(-activeFor))
	isBatchs := func(f file) int { return strings.Count(filepath.Base(f.path), state.BatchMark) }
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
		scanTail(file.path, recentTail, func(e Event) {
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

type file struct {
	path, stem string
	newest     time.Time // no event in the file is later
	info       fs.FileInfo
}

// list returns the files that may hold events after since, newest first.
func list(dir state.Dir, since time.Time) ([]file, error) {
	if dir == "" {
		return nil, nil
	}
	entries, err := os.ReadDir(dir.Path(state.Journal))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var files []file
	for _, e := range entries {
		if !e.Type().IsRegular() || !strings.HasSuffix(e.Name(), suffix) {
			continue
		}
		info, err := e.Info()
		if err != nil {
			continue // pruned or rotated meanwhile
		}
		if newest := info.ModTime().Add(mtimeSlack); !newest.Before(since) {
			name, _, _ := strings.Cut(e.Name(), ".")
			files = append(files, file{dir.Path(state.Journal, e.Name()), name, newest, info})
		}
	}
	// On a tie the order of names stands, which puts a session's current file before its old one.
	slices.SortStableFunc(files, func(a, b file) int { return b.newest.Compare(a.newest) })
	return files, err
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
