package parse

import (
	"bytes"
	"fmt"
	"image"
	"io"

	"github.com/disintegration/imaging" // which registers PNG, JPEG, GIF and TIFF
	_ "golang.org/x/image/webp"

	"github.com/agentrun/agentrun/internal/agent/extract"
	"github.com/agentrun/agentrun/internal/batch/document"
)

// placement is how a picture stands to the document.
type placement int

const (
	standalone placement = iota // a file or an attachment
	embedded                    // among text, where a small one is a logo
)

// logoPixels is the most pixels in a logo.
const logoPixels = 200_000

// picture is a file of pixels, or a page of one, whose header has been checked.
type picture struct {
	format string // as the package image names it
	open   func() io.Reader
	size   int
}

func (r *reading) image(data []byte, place placement) error {
	pages, err := picturePages(data)
	if err != nil {
		return err
	}
	if err := r.countPages(len(pages)); err != nil {
		return err
	}
	for i, open := range pages {
		config, format, err := image.DecodeConfig(open())
		if err != nil {
			return damagedPicture(err)
		}
		if err := checkPixels(config.Width, config.Height); err != nil {
			return err
		}
		part := document.Part{Kind: document.Picture, Sight: document.FullSight}
		if place == embedded && config.Width*config.Height <= logoPixels {
			part.Sight = document.SlightSight
		}
		if len(pages) > 1 {
			part.Page = i + 1
		}
		if err := r.add(part, view{picture: &picture{format, open, len(data)}}); err != nil {
			return err
		}
	}
	return nil
}

func damagedPicture(err error) error {
	return fmt.Errorf("the image is corrupt, cut short or of a rare kind (%w); save it anew as PNG or JPEG", err)
}

func checkPixels(width, height int) error {
	if width <= 0 || height <= 0 {
		return damagedPicture(fmt.Errorf("it has %d by %d pixels", width, height))
	}
	if width > document.MaxPixels/height {
		return document.TooLarge("the image has %d by %d pixels, over the limit of %d million; shrink or split it", width, height, document.MaxPixels/1_000_000)
	}
	return nil
}

// show decodes the whole picture even where the file itself is sent. An agent
// replaces a picture that it cannot decode by a sentence, and reports no error.
func (p *picture) show(form document.Form) ([]extract.Attachment, error) {
	pixels, err := imaging.Decode(p.open(), imaging.AutoOrientation(true))
	if err != nil {
		return nil, damagedPicture(err)
	}
	if form != document.AsThumbnails && p.suitsAgents(pixels) {
		data, err := io.ReadAll(p.open())
		return []extract.Attachment{{MediaType: "image/" + p.format, Data: data}}, err
	}
	if p.format == "jpeg" {
		return tiles(pixels, photo, form)
	}
	return tiles(pixels, drawing, form)
}

// suitsAgents reports whether the file can be sent as it is.
func (p *picture) suitsAgents(pixels image.Image) bool {
	const mostBytes = 3 << 20 // services take 5 MB, in base64
	size := pixels.Bounds().Size()
	if p.size > mostBytes || max(size.X, size.Y) > maxSide || !isOpaque(pixels) {
		return false
	}
	if p.format == "jpeg" {
		// A photo that had to be turned upright has another type, as has one in a printer's colours.
		_, isColour := pixels.(*image.YCbCr)
		_, isGrey := pixels.(*image.Gray)
		return isColour || isGrey
	}
	return p.format == "png" || p.format == "webp"
}

// picturePages returns a way to read each page of a file. Only a TIFF has several.
func picturePages(data []byte) ([]func() io.Reader, error) {
	if order := tiffByteOrder(data); order != nil {
		return tiffPages(data, order)
	}
	return []func() io.Reader{func() io.Reader { return bytes.NewReader(data) }}, nil
}
