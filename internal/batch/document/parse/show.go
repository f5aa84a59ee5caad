package parse

import (
	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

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
		for _, file := range files {
			renderings = append(renderings, document.Rendering{Attachment: file, First: first, Last: last})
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
	goesAsPDF := form == document.AsPDF && pdf != nil
	for goesAsPDF && n < len(indexes) && r.views[indexes[n]].pdf == pdf {
		n++
	}
	return indexes[:n]
}

func (r *reading) filesOf(first, last int, form document.Form) ([]driver.Attachment, error) {
	part := r.Parts[first]
	v := r.views[first]
	switch {
	case v.picture != nil:
		return v.picture.show(form)
	case v.pdf != nil && form == document.AsPDF:
		data, err := v.pdf.excerpt(part.Page, r.Parts[last].Page)
		return []driver.Attachment{{MediaType: driver.PDF, Data: data}}, err
	case v.pdf != nil && part.Sight != document.NoSight:
		return v.pdf.draw(part.Page, form)
	}
	return nil, nil
}
