package parse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/gif"
	"slices"

	"github.com/disintegration/imaging" // which registers PNG, JPEG, GIF and TIFF
	"github.com/hhrutter/tiff"          // which, unlike x/image, reads later pages, and scanners' JPEG compression
	_ "golang.org/x/image/webp"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

// logoPixels is the most pixels in a picture that counts as small.
const logoPixels = 200_000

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

func (r *reading) image(data []byte) error {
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
		part := document.Part{Kind: document.Picture, Pictured: true, Small: config.Width*config.Height <= logoPixels}
		isAttachedIcon := part.Small && r.depth > 0
		if format == "gif" && !isAttachedIcon && hasSecondFrame(data) {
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
	if form == document.ForOCR {
		return forOCR(pixels)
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

// A TIFF's header has 8 bytes, of which the last 4 point to the first page's directory. That has
// a count in 2 bytes, so many entries of 12, and in 4 bytes a pointer to the next directory, or 0.
const tiffHeaderSize, tiffEntrySize = 8, 12

// The tags of a directory's entries.
const (
	compressionTag = 259
	photometricTag = 262
	orientationTag = 274
)

type tiffPage struct {
	file      []byte
	order     binary.ByteOrder
	directory int64 // its offset
	entries   []byte
}

// picturePages returns the pages of a file, and stops at one over the limit. Only a TIFF has several.
func picturePages(data []byte) (pages []encodedPicture, err error) {
	var order binary.ByteOrder
	if len(data) >= tiffHeaderSize {
		order = map[string]binary.ByteOrder{"II": binary.LittleEndian, "MM": binary.BigEndian}[string(data[:2])]
	}
	if order == nil {
		return []encodedPicture{pictureFile(data)}, nil
	}
	broken := damagedPicture(errors.New("a page of the TIFF is missing"))
	seen := map[int]bool{}
	for pointer := data[4:tiffHeaderSize]; order.Uint32(pointer) != 0 && len(pages) <= document.MaxPages; {
		at := int(order.Uint32(pointer))
		if seen[at] || at+2 > len(data) {
			return nil, broken
		}
		seen[at] = true
		end := at + 2 + tiffEntrySize*int(order.Uint16(data[at:]))
		if end+4 > len(data) {
			return nil, broken
		}
		pages = append(pages, tiffPage{file: data, order: order, directory: int64(at), entries: data[at+2 : end]})
		pointer = data[end : end+4]
	}
	if len(pages) == 0 {
		return nil, broken
	}
	return pages, nil
}

// value returns 0 if no entry has the tag. An entry has its tag in 2 bytes, its type in 2, a count in 4, and its value.
func (p tiffPage) value(tag uint16) int {
	const shortType = 3
	for entry := range slices.Chunk(p.entries, tiffEntrySize) {
		switch {
		case p.order.Uint16(entry) != tag:
		case p.order.Uint16(entry[2:]) == shortType:
			return int(p.order.Uint16(entry[8:]))
		default:
			return int(p.order.Uint32(entry[8:]))
		}
	}
	return 0
}

func (p tiffPage) config() (image.Config, string, error) {
	config, err := tiff.DecodeConfigAt(bytes.NewReader(p.file), p.directory)
	return config, "tiff", err
}

func (p tiffPage) decode() (image.Image, error) {
	pixels, err := tiff.DecodeAt(bytes.NewReader(p.file), p.directory)
	if err != nil {
		return nil, err
	}
	if p.decodesAsNegative() {
		pixels = imaging.Invert(pixels)
	}
	turns := map[int]func(image.Image) *image.NRGBA{
		2: imaging.FlipH, 3: imaging.Rotate180, 4: imaging.FlipV,
		5: imaging.Transpose, 6: imaging.Rotate270, 7: imaging.Transverse, 8: imaging.Rotate90,
	}
	if upright := turns[p.value(orientationTag)]; upright != nil {
		return upright(pixels), nil
	}
	return pixels, nil
}

// decodesAsNegative reports whether the page has a fax's compression with black as zero, as Pillow saves it. The library takes zero for white there.
func (p tiffPage) decodesAsNegative() bool {
	const group3, group4, blackIsZero = 3, 4, 1
	compression := p.value(compressionTag)
	return (compression == group3 || compression == group4) && p.value(photometricTag) == blackIsZero
}
