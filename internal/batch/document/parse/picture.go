package parse

import (
	"bytes"
	"fmt"
	"image"
	"image/gif"

	"github.com/disintegration/imaging" // which registers PNG, JPEG, GIF and TIFF
	_ "golang.org/x/image/webp"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

// placement is how a picture stands to the document.
type placement int

const (
	standalone placement = iota // a file or an attachment
	embedded                    // among text, where a small one is a logo
)

// The most pixels in a logo among text, and in an icon that is attached to a message.
const logoPixels, iconPixels = 200_000, 128 * 128

// encodedPicture is a file of pixels, or a page of one.
type encodedPicture interface {
	// config reads only the header. The format is as the package image names it.
	config() (_ image.Config, format string, _ error)
	// decode returns the pixels, turned upright.
	decode() (image.Image, error)
}

// pictureFile is one of a format that has no pages.
type pictureFile []byte

func (f pictureFile) config() (image.Config, string, error) {
	return image.DecodeConfig(bytes.NewReader(f))
}

func (f pictureFile) decode() (image.Image, error) {
	return imaging.Decode(bytes.NewReader(f), imaging.AutoOrientation(true))
}

// picture is one whose header has been checked.
type picture struct {
	encodedPicture
	format string
}

func (r *reading) image(data []byte, place placement) error {
	pages, err := picturePages(data)
	if err != nil {
		return err
	}
	if err := r.countPages(len(pages)); err != nil {
		return err
	}
	for i, page := range pages {
		config, format, err := page.config()
		if err != nil {
			return damagedPicture(err)
		}
		if err := checkPixels(config.Width, config.Height); err != nil {
			return err
		}
		part := document.Part{Kind: document.Picture, Sight: document.FullSight}
		pixels := config.Width * config.Height
		isLogo := place == embedded && pixels <= logoPixels
		isIcon := r.depth > 0 && pixels <= iconPixels
		if isLogo || isIcon {
			part.Sight = document.SlightSight
		}
		if format == "gif" && part.Sight == document.FullSight && hasSecondFrame(data) {
			r.note("left out all frames of an animated GIF but the first")
		}
		if len(pages) > 1 {
			part.Page = i + 1
		}
		if err := r.add(part, view{picture: &picture{page, format}}); err != nil {
			return err
		}
	}
	return nil
}

// hasSecondFrame reports whether a GIF goes on after its first. Decoding all frames could take any amount of memory.
func hasSecondFrame(data []byte) bool {
	const smallestFrame = 14 // bytes
	rest := bytes.NewReader(data)
	_, err := gif.Decode(rest)
	return err == nil && rest.Len() > smallestFrame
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
func (p *picture) show(form document.Form) ([]driver.Attachment, error) {
	pixels, err := p.decode()
	if err != nil {
		return nil, damagedPicture(err)
	}
	file, isWhole := p.encodedPicture.(pictureFile)
	if isWhole && form != document.AsThumbnails && suitsAgents(file, p.format, pixels) {
		return []driver.Attachment{{MediaType: "image/" + p.format, Data: file}}, nil
	}
	if p.format == "jpeg" {
		return tiles(pixels, photo, form)
	}
	return tiles(pixels, drawing, form)
}

// suitsAgents reports whether the file can be sent as it is.
func suitsAgents(file pictureFile, format string, pixels image.Image) bool {
	const mostBytes = 3 << 20 // services take 5 MB, in base64
	size := pixels.Bounds().Size()
	if len(file) > mostBytes || max(size.X, size.Y) > maxSide || !isOpaque(pixels) {
		return false
	}
	if format == "jpeg" {
		// A photo that had to be turned upright has another type, as has one in a printer's colours.
		_, isColour := pixels.(*image.YCbCr)
		_, isGrey := pixels.(*image.Gray)
		return isColour || isGrey
	}
	return format == "png" || format == "webp"
}
