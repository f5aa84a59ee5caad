package document

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"iter"
)

// MaxUnpackedStream is the most bytes that gzip may hold of a mailbox or of records, which are read piece by piece.
const MaxUnpackedStream = 4 << 30

// Stream is a file's content, without any gzip round it.
type Stream struct {
	*bufio.Reader
	Format Format
	Packed bool
}

// Unpack looks at the start of a file. Reading an endless gzip ends in an error.
func Unpack(file io.Reader) (Stream, error) {
	s := streamOf(file)
	if s.Format != Gzip {
		return s, nil
	}
	unpacked, err := gzip.NewReader(s.Reader)
	if err != nil {
		return s, damagedGzip(err)
	}
	s = streamOf(&gzipContent{from: unpacked})
	s.Packed = true
	return s, nil
}

func streamOf(from io.Reader) Stream {
	// Most files are small, and a buffer of HeadSize for each would be most of the work.
	head, err := io.ReadAll(io.LimitReader(from, HeadSize))
	if err != nil {
		from = failingReader{err}
	}
	whole := io.MultiReader(bytes.NewReader(head), from)
	if !bytes.Contains(head, []byte("\n")) {
		format := FormatOf(bytes.ReplaceAll(head, []byte("\r"), []byte("\n")))
		if format == Mail || format == Mailbox {
			return Stream{Reader: bufio.NewReader(returnsAsNewlines{whole}), Format: format}
		}
	}
	return Stream{Reader: bufio.NewReader(whole), Format: FormatOf(head)}
}

// returnsAsNewlines reads mail whose lines end in a carriage return alone, as older Mac programs save it.
type returnsAsNewlines struct{ from io.Reader }

func (r returnsAsNewlines) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	copy(p, bytes.ReplaceAll(p[:n], []byte("\r"), []byte("\n")))
	return n, err
}

type failingReader struct{ err error }

func (f failingReader) Read([]byte) (int, error) { return 0, f.err }

// gzipContent bounds what is unpacked, and names gzip in its errors.
type gzipContent struct {
	from io.Reader
	size int64
}

func (g *gzipContent) Read(p []byte) (int, error) {
	n, err := g.from.Read(p)
	g.size += int64(n)
	if g.size > MaxUnpackedStream {
		return n, TooLarge("it unpacks to more than %d GiB; unpack it first", MaxUnpackedStream>>30)
	}
	if err != nil && err != io.EOF {
		return n, damagedGzip(err)
	}
	return n, err
}

func damagedGzip(err error) error {
	return fmt.Errorf("a gzip file that is corrupt or cut short (%w); get it again", err)
}

// All reads the whole content, which may have [MaxFile] bytes.
func (s Stream) All() ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(s, MaxFile+1))
	switch {
	case len(data) <= MaxFile:
		return data, err
	case s.Packed:
		return nil, TooLarge("it unpacks to more than %d MiB; split it", MaxFile>>20)
	}
	return nil, TooLarge("the file is larger than %d MiB; split it", MaxFile>>20)
}

// separator begins the line that stands before each message of a mailbox.
const separator = "From "

// startsMessage reports whether data starts with a separator line and a message's header.
// Some programs leave a body's lines unescaped, so the separator alone proves nothing.
func startsMessage(data []byte) bool {
	if !bytes.HasPrefix(data, []byte(separator)) {
		return false
	}
	_, rest, _ := bytes.Cut(data, []byte("\n"))
	return mailHeader(rest) != nil
}

// Messages yields those of a [Mailbox]. After the error for one that is too
// large, the others follow; any other error is the last thing yielded.
func (s Stream) Messages() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		lines := bufio.NewReaderSize(s.Reader, 64<<10)
		start, _ := lines.Peek(lines.Size()) // an error comes again with the next read
		_, _ = lines.Discard(len(start) - len(WithoutMark(start)))
		for more := true; more; {
			var message []byte
			var err error
			message, more, err = nextMessage(lines)
			if !yield(message, err) {
				return
			}
		}
	}
}

// nextMessage reads from one separator line up to the next.
func nextMessage(lines *bufio.Reader) (message []byte, more bool, err error) {
	size := 0
	inSeparator := true
	startsLine := false
	for !more && err != io.EOF {
		var line []byte
		line, err = lines.ReadSlice('\n')
		if err != nil && err != io.EOF && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, false, err
		}
		if startsLine && bytes.HasPrefix(line, []byte(">")) && bytes.HasPrefix(bytes.TrimLeft(line, ">"), []byte(separator)) {
			line = line[1:]
		}
		size += len(line)
		if !inSeparator && size <= MaxFile {
			message = append(message, line...)
		}
		startsLine = err == nil
		inSeparator = inSeparator && !startsLine
		more = startsLine && messageFollows(lines)
	}
	if size > MaxFile {
		return nil, more, TooLarge("the message is larger than %d MiB", MaxFile>>20)
	}
	// The empty line before a separator is the mailbox's. Without it, a message stays the same when another is added.
	return append(bytes.TrimRight(message, "\r\n"), '\n'), more, nil
}

func messageFollows(lines *bufio.Reader) bool {
	if start, _ := lines.Peek(len(separator)); string(start) != separator {
		return false
	}
	ahead, _ := lines.Peek(lines.Size())
	return startsMessage(ahead)
}
