package document

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/agentrun/agentrun/internal/stream"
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

// File returns what the command prints for the file at path.
func (c *Converter) File(ctx context.Context, path string) ([]byte, error) {
	// An absolute path cannot be taken for an option.
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	args := slices.Clone(c.Argv[1:])
	for i, word := range args {
		args[i] = strings.ReplaceAll(word, placeholder, path)
	}
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	if c.Timeout > 0 {
		late := fmt.Errorf("--convert took longer than --item-timeout %s", c.Timeout)
		defer time.AfterFunc(c.Timeout, func() { stop(late) }).Stop()
	}
	stdout := stream.Buffer{HeadSize: MaxText, OnOverflow: func() error {
		stop(TooLarge("--convert printed more than %d MiB; split the file", MaxText>>20))
		return context.Cause(ctx)
	}}
	stderr := stream.Buffer{TailSize: 500}
	cmd := exec.Command(c.Argv[0], args...)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	err = runChild(ctx, cmd)
	said := strings.TrimSpace(strings.ToValidUTF8(string(stderr.Tail()), ""))
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil:
		return nil, errors.New(strings.TrimSuffix(fmt.Sprintf("--convert failed (%v): %s", err, said), ": "))
	case len(bytes.TrimSpace(stdout.Head())) == 0:
		return nil, errors.New(strings.TrimSuffix("--convert printed nothing, and its standard output is the text: "+said, ": "))
	}
	return stdout.Head(), nil
}

// Data is File for what has no file of its own. Of its name only the extension is used, which converters go by.
func (c *Converter) Data(ctx context.Context, name string, data []byte) ([]byte, error) {
	extension := filepath.Ext(strings.TrimSuffix(name, ".gz"))
	if len(extension) > 10 || strings.Trim(strings.ToLower(extension), ".abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		extension = ""
	}
	file, err := os.CreateTemp("", "agentrun-convert-*"+extension)
	if err != nil {
		return nil, fmt.Errorf("no temporary file for --convert (set TMPDIR): %w", err)
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, fmt.Errorf("no room for --convert (set TMPDIR): %w", err)
	}
	return c.File(ctx, file.Name())
}
