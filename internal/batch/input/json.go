package input

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/text/transform"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
)

// readJSON reads one array of records, or any number of records in a row. It
// reports which of the two it met.
func readJSON(text io.Reader, yield func(record) bool) (array bool, err error) {
	m := &meter{from: transform.NewReader(text, &lenientJSON{})}
	ahead := bufio.NewReader(m)
	head, _ := ahead.Peek(4096)
	decoder := json.NewDecoder(ahead)
	// line is the line of the first byte that the decoder has not used.
	line := func() int {
		held, _ := io.ReadAll(decoder.Buffered())
		unread, _ := ahead.Peek(ahead.Buffered())
		held = bytes.TrimLeft(append(held, unread...), " \t\n,")
		return 1 + m.lines - bytes.Count(held, []byte("\n"))
	}
	array = bytes.HasPrefix(bytes.TrimSpace(head), []byte("["))
	if array {
		_, _ = decoder.Token() // the bracket just seen
	}
	for decoder.More() {
		at := line()
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return array, badJSON(at, err)
		}
		value, err := jsontree.Parse(raw)
		if err != nil {
			return array, fmt.Errorf("line %d: %w", at, err)
		}
		m.used = 0
		rec, err := recordOf(printable(value), at)
		if err != nil || !yield(rec) {
			return array, err
		}
	}
	if array {
		if _, err := decoder.Token(); err != nil {
			return array, badJSON(line(), err)
		}
	}
	at := line()
	if _, err := decoder.Token(); err == nil {
		return array, badJSON(at, errors.New("more follows the end of the array"))
	} else if err != io.EOF {
		return array, badJSON(at, err)
	}
	return array, nil
}

func badJSON(line int, err error) error {
	if errors.Is(err, ErrUnusable) {
		return err // of the encoding
	}
	if err == io.EOF || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("the file ends too early")
	}
	return fmt.Errorf("line %d: not valid JSON: %w; fix or remove the record", line, err)
}

func recordOf(value any, line int) (record, error) {
	switch v := value.(type) {
	case object:
		return record{v, line}, nil
	case string:
		return record{object{"text": v}, line}, nil
	}
	return record{}, fmt.Errorf("line %d: a record must be a JSON object or string, not %.40s", line, compact(value))
}

// lenientJSON respells what Python writes for numbers that JSON lacks. NaN, which
// stands for a missing value, becomes null, and an infinity becomes a string.
type lenientJSON struct {
	transform.NopResetter
	inString, escaped bool
}

func (j *lenientJSON) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	const longest = len(`"-Infinity"`)
	for nSrc < len(src) {
		if len(dst)-nDst < longest {
			return nDst, nSrc, transform.ErrShortDst
		}
		c := src[nSrc]
		switch {
		case j.escaped:
			j.escaped = false
		case c == '"':
			j.inString = !j.inString
		case j.inString:
			j.escaped = c == '\\'
		case c == 'N' || c == 'I' || c == '-':
			if !atEOF && len(src)-nSrc < longest {
				return nDst, nSrc, transform.ErrShortSrc
			}
			if word, spelling := nonNumber(src[nSrc:]); word != "" {
				nDst += copy(dst[nDst:], spelling)
				nSrc += len(word)
				continue
			}
		}
		dst[nDst] = c
		nDst++
		nSrc++
	}
	return nDst, nSrc, nil
}

func nonNumber(text []byte) (word, spelling string) {
	for _, pair := range [][2]string{{"NaN", "null"}, {"Infinity", `"Infinity"`}, {"-Infinity", `"-Infinity"`}} {
		if bytes.HasPrefix(text, []byte(pair[0])) {
			return pair[0], pair[1]
		}
	}
	return "", ""
}

// findEnvelope decides whether a file that is one JSON object is a record, or
// holds the records in an array, as the answers of web services do. It returns a
// note if that is in doubt. The fields that the batch uses are the best evidence.
func (r *records) findEnvelope(wanted []string, oneALine bool) (note string) {
	var top []object
	array, err := readJSON(r.text(), func(rec record) bool {
		top = append(top, rec.fields)
		return len(top) < 2
	})
	if err != nil || array || len(top) == 0 {
		return ""
	}
	whole := top[0]
	paths := arraysIn(whole, nil)
	likely := slices.DeleteFunc(slices.Clone(paths), func(path []string) bool {
		return len(wanted) == 0 || !hasAll(arrayAt(whole, path)[0], wanted)
	})
	isRecord := len(wanted) > 0 && hasAll(whole, wanted)
	switch {
	case len(top) == 1 && isRecord && len(likely) > 0:
		return takenWhole("the whole file", likely[0])
	case isRecord:
		return ""
	case len(top) > 1 && len(likely) > 0:
		return takenWhole("each object of the file", likely[0])
	case len(top) > 1 && len(whole) == 1 && len(paths) > 0:
		return takenWhole("each object of the file", paths[0])
	case len(top) > 1:
		return ""
	}
	if len(likely) == 0 && !oneALine {
		likely = slices.DeleteFunc(slices.Clone(paths), func(path []string) bool {
			return len(whole) > 1 && !slices.Contains(strings.Fields("data items records results rows value entries documents hits"), strings.ToLower(path[len(path)-1]))
		})
	}
	switch {
	case len(likely) == 1:
		r.envelope = likely[0]
		return fmt.Sprintf("the records are taken to be the %d in %q, and the rest is left out; if the file is one record, put [ and ] round it",
			len(arrayAt(whole, r.envelope)), strings.Join(r.envelope, "."))
	case len(paths) > 0:
		return takenWhole("the whole file", paths[0])
	}
	return ""
}

// takenWhole returns the note for an object that is read as a record, though the array at path may hold the records.
func takenWhole(what string, path []string) string {
	return fmt.Sprintf("%s is taken for one record; if the records are those in %q, take them out first: jq '.%[2]s[]'", what, strings.Join(path, "."))
}

func hasAll(value any, names []string) bool {
	rec, _ := recordOf(value, 0)
	return !slices.ContainsFunc(names, func(name string) bool { return rec.fields[name] == nil })
}

// arraysIn returns the paths of the arrays near the top of o that start with a record.
func arraysIn(o object, above []string) (paths [][]string) {
	const deepest = 3
	for _, name := range slices.Sorted(maps.Keys(o)) {
		path := append(slices.Clone(above), name)
		switch value := o[name].(type) {
		case list:
			if len(value) == 0 {
				continue
			}
			if _, err := recordOf(value[0], 0); err == nil {
				paths = append(paths, path)
			}
		case object:
			if len(path) < deepest {
				paths = append(paths, arraysIn(value, path)...)
			}
		}
	}
	return paths
}

func arrayAt(o object, path []string) list {
	elements, _ := o.at(path).(list)
	return elements
}

// readEnvelope yields the records in the array at path of a file's one object.
func readEnvelope(text io.Reader, path []string, yield func(record) bool) error {
	var whole record
	_, err := readJSON(text, func(rec record) bool {
		whole = rec
		return false
	})
	if err != nil {
		return err
	}
	for _, element := range arrayAt(whole.fields, path) {
		rec, err := recordOf(element, whole.line)
		if err != nil || !yield(rec) {
			return err
		}
	}
	return nil
}
