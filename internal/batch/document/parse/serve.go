// Package parse is the program agentrun-read: it turns PDFs, pictures, Office files and
// mail into the parts of a document, and draws those that have to be seen. Its
// libraries are slow to load, so no other program may import it.
package parse

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"syscall"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

// LimitMemory makes this process end, and not swell, if a file needs more than [document.MaxMemory].
func LimitMemory() {
	debug.SetMemoryLimit(document.MaxMemory / 2)
	// This fails only if the limit is lower already.
	_ = syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: document.MaxMemory, Max: document.MaxMemory})
}

// Serve answers a [document.Parser] until its input ends.
func Serve(in io.Reader, out io.Writer) error {
	requests := bufio.NewReader(in)
	var s server
	for {
		line, err := requests.ReadBytes('\n')
		if err == io.EOF {
			return nil
		}
		var request document.Request
		if err := errors.Join(err, json.Unmarshal(line, &request)); err != nil {
			return err
		}
		if request.Size < 0 || request.Size > document.MaxFile {
			return fmt.Errorf("a request names a file of %d bytes", request.Size)
		}
		data := make([]byte, request.Size)
		if _, err := io.ReadFull(requests, data); err != nil {
			return err
		}
		response, err := s.answer(request, data)
		if err != nil {
			response = document.Response{Error: err.Error(), TooLarge: errors.Is(err, document.ErrTooLarge)}
		}
		if err := json.NewEncoder(out).Encode(response); err != nil {
			return err
		}
	}
}

type server struct {
	engine pdfEngine
	open   *reading // of the last file
}

func (s *server) answer(request document.Request, data []byte) (response document.Response, err error) {
	defer func() {
		if failure := recover(); failure != nil {
			err = fmt.Errorf("the file is corrupt: its parser failed with %.200v", failure)
		}
	}()
	switch request.Verb {
	case document.VerbOpen:
		s.engine.forget()
		s.open = &reading{engine: &s.engine, substitutes: request.Substitutes}
		err = s.open.file(data)
		response.Document = s.open.Document
	case document.VerbShow:
		if s.open == nil {
			return response, errors.New("the parser had to be ended at an earlier part of this file")
		}
		response.Renderings, err = s.open.show(request.Parts, request.Form)
	case document.VerbTable:
		response.Document, err = recordsOf(data, request.Sheet, asStored)
	case document.VerbFormerTable:
		response.Document, err = recordsOf(data, request.Sheet, asFormerly)
	default:
		err = fmt.Errorf("unknown request %q", request.Verb)
	}
	return response, err
}

// show returns the renderings of the parts with these indexes, which must fit into one request.
func (r *reading) show(indexes []int, form document.Form) (renderings []document.Rendering, err error) {
	size := 0
	for len(indexes) > 0 {
		run := r.shownTogether(indexes, form)
		indexes = indexes[len(run):]
		first := run[0]
		last := run[len(run)-1]
		files, err := r.filesOf(first, last, form)
		if err != nil {
			return nil, err
		}
		var words []document.Word
		if pdf := r.views[first].pdf; pdf != nil && form == document.AsThumbnails {
			words, _ = pdf.wordsOn(r.Parts[first].Page) // the page is of use without them
		}
		for _, file := range files {
			renderings = append(renderings, document.Rendering{Attachment: file, First: first, Last: last, Words: words})
			size += len(file.Data)
		}
		if len(renderings) > document.MaxPictures {
			return nil, document.TooLarge("it makes more than the %d pictures that one request takes", document.MaxPictures)
		}
		if size > document.MaxAttached {
			return nil, document.TooLarge("its pages and pictures have more than the %d MiB that one request takes", document.MaxAttached>>20)
		}
	}
	return renderings, nil
}

// shownTogether returns the first index and, if that goes as a PDF, the pages of the same file that follow it.
func (r *reading) shownTogether(indexes []int, form document.Form) []int {
	pdf := r.views[indexes[0]].pdf
	n := 1
	continues := func(index int) bool { return r.views[index].pdf == pdf && r.views[index].goesAsPDF(form) }
	for continues(indexes[0]) && n < len(indexes) && continues(indexes[n]) {
		n++
	}
	return indexes[:n]
}

func (v view) goesAsPDF(form document.Form) bool {
	return form == document.AsPDF && v.pdf != nil && !v.hidesText
}

func (r *reading) filesOf(first, last int, form document.Form) ([]driver.Attachment, error) {
	part := r.Parts[first]
	v := r.views[first]
	switch {
	case v.picture != nil:
		return v.picture.show(form)
	case v.goesAsPDF(form):
		data, err := v.pdf.excerpt(part.Page, r.Parts[last].Page)
		return []driver.Attachment{{MediaType: driver.PDF, Data: data}}, err
	case v.pdf != nil:
		return v.pdf.draw(part.Page, form)
	}
	return nil, nil
}
