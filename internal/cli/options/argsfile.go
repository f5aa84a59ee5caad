package options

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"unicode/utf8"
)

const maxArgsFile = 64 << 20

func readArgsFile(path string) ([]string, error) {
	f := os.Stdin
	if path != "-" {
		var err error
		f, err = os.Open(path)
		if err != nil {
			return nil, cmp.Or(errors.Unwrap(err), err)
		}
		defer f.Close()
	}
	data, err := io.ReadAll(io.LimitReader(f, maxArgsFile+1))
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	}
	return parseArgs(data)
}

func parseArgs(data []byte) ([]string, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	switch {
	case len(data) > maxArgsFile:
		return nil, fmt.Errorf("larger than %d MiB", maxArgsFile>>20)
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return nil, errors.New("not UTF-8 text")
	}
	var items []*string
	err := json.Unmarshal(data, &items)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return nil, fmt.Errorf("not valid JSON at line %d", bytes.Count(data[:max(syntax.Offset-1, 0)], []byte{'\n'})+1)
	}
	if err != nil || items == nil || slices.Contains(items, nil) {
		return nil, errors.New("not an array of strings")
	}
	args := make([]string, len(items))
	for i, item := range items {
		args[i] = *item
	}
	return args, nil
}
