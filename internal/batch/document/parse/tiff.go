package parse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"io"
	"slices"

	"github.com/disintegration/imaging"
	"golang.org/x/image/tiff"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// A TIFF's header has 8 bytes, of which the last 4 point to the first page's directory. That has
// a count in 2 bytes, so many entries of 12, and in 4 bytes a pointer to the next directory, or 0.
const tiffHeaderSize, tiffEntrySize = 8, 12

// tiffByteOrder returns nil unless data is a TIFF.
func tiffByteOrder(data []byte) binary.ByteOrder {
	switch {
	case len(data) < tiffHeaderSize:
		return nil
	case bytes.HasPrefix(data, []byte("II")):
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte("MM")):
		return binary.BigEndian
	}
	return nil
}

// tiffPage presents a page as a file of its own, since the library decodes only a file's first.
type tiffPage struct {
	file        []byte
	header      []byte // stands in for the file's, and points to this page
	orientation int
}

// tiffPages stops at one page over the limit.
func tiffPages(data []byte, order binary.ByteOrder) (pages []encodedPicture, err error) {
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
		pages = append(pages, tiffPage{data, slices.Concat(data[:4], pointer), tiffOrientation(data[at+2:end], order)})
		pointer = data[end : end+4]
	}
	if len(pages) == 0 {
		return nil, broken
	}
	return pages, nil
}

// tiffOrientation returns 0 if no entry has that tag. An entry has its tag in 2 bytes, its type in 2, a count in 4, and its value.
func tiffOrientation(entries []byte, order binary.ByteOrder) int {
	const orientationTag, shortType = 274, 3
	for entry := range slices.Chunk(entries, tiffEntrySize) {
		switch {
		case order.Uint16(entry) != orientationTag:
		case order.Uint16(entry[2:]) == shortType:
			return int(order.Uint16(entry[8:]))
		default:
			return int(order.Uint32(entry[8:]))
		}
	}
	return 0
}

// ReadAt lets the library go straight to the page. From a stream it would copy all the pages before it.
func (p tiffPage) ReadAt(into []byte, at int64) (int, error) {
	n, err := bytes.NewReader(p.file).ReadAt(into, at)
	if at >= 0 && at < tiffHeaderSize {
		copy(into, p.header[at:])
	}
	return n, err
}

func (p tiffPage) open() io.Reader { return io.NewSectionReader(p, 0, int64(len(p.file))) }

func (p tiffPage) config() (image.Config, string, error) {
	config, err := tiff.DecodeConfig(p.open())
	return config, "tiff", err
}

func (p tiffPage) decode() (image.Image, error) {
	pixels, err := tiff.Decode(p.open())
	turns := map[int]func(image.Image) *image.NRGBA{
		2: imaging.FlipH, 3: imaging.Rotate180, 4: imaging.FlipV,
		5: imaging.Transpose, 6: imaging.Rotate270, 7: imaging.Transverse, 8: imaging.Rotate90,
	}
	upright := turns[p.orientation]
	if err != nil || upright == nil {
		return pixels, err
	}
	return upright(pixels), nil
}
