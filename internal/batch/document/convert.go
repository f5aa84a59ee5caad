package document

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// placeholder stands for the file's path in a converter's arguments.
const placeholder = "{}"

// Converter is the user's command that prints a file's text.
type Converter struct {
	Argv    []string
	Timeout time.Duration // 0 is none
}

// ParseConverter splits a command into words as a shell would. No shell runs it.
func ParseConverter(command string, timeout time.Duration) (*Converter, error) {
	const howToPipe = `it is one program with its arguments; for a pipe, write: sh -c 'first "$1" | second' sh {}`
	var words []*syntax.Word
	for word, err := range syntax.NewParser().WordsSeq(strings.NewReader(command)) {
		if err != nil {
			return nil, fmt.Errorf("--convert: %w; %s", err, howToPipe)
		}
		words = append(words, word)
	}
	argv, err := expand.Fields(&expand.Config{
		Env:       expand.ListEnviron(os.Environ()...),
		ProcSubst: func(*syntax.ProcSubst) (string, error) { return "", errors.New("<(...) needs a shell") },
	}, words...)
	if err != nil {
		return nil, fmt.Errorf("--convert: %w; %s", err, howToPipe)
	}
	if len(argv) == 0 || !slices.ContainsFunc(argv[1:], hasPlaceholder) {
		return nil, errors.New("--convert needs a command with {} where the file's path goes, such as 'pandoc -t plain {}'")
	}
	if at := slices.IndexFunc(argv[1:], isScript); at >= 0 {
		return nil, fmt.Errorf(`--convert: in %q a file's name could be run as code; pass it as an argument of its own, as in: sh -c 'first "$1" | second' sh {}`, argv[1+at])
	}
	if _, err := exec.LookPath(argv[0]); err != nil {
		return nil, fmt.Errorf("--convert: cannot run %s: %w; install it, or give its path", argv[0], errors.Unwrap(err))
	}
	return &Converter{Argv: argv, Timeout: timeout}, nil
}

func hasPlaceholder(word string) bool { return strings.Contains(word, placeholder) }

// isScript reports whether a word has the path inside code, and not only after a prefix such as --input=.
func isScript(word string) bool {
	return hasPlaceholder(word) && strings.ContainsAny(word, " \t\n<>|;&()'\"`")
}

// Run returns what the command prints for a copy of data that has this file name. reader is the path of agentrun-read.
func (c *Converter) Run(ctx context.Context, reader, name string, data []byte) ([]byte, error) {
	t := &tool{reader: reader, name: "--convert", timeout: c.Timeout}
	return t.inScratch(name, data, func(path string) ([]byte, error) {
		argv := slices.Clone(c.Argv)
		for i := 1; i < len(argv); i++ {
			argv[i] = strings.ReplaceAll(argv[i], placeholder, path)
		}
		printed, said, err := t.run(ctx, argv...)
		if err == nil && len(bytes.TrimSpace(printed)) == 0 {
			err = errors.New(strings.TrimSuffix("--convert printed nothing, and its standard output is the text: "+said, ": "))
		}
		return printed, err
	})
}
