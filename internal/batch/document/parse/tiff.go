package parse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"slices"

	"github.com/disintegration/imaging"
	"github.com/hhrutter/tiff" // which, unlike x/image, reads later pages, and scanners' JPEG compression

	"github.com/agentrun/agentrun/internal/batch/document"
)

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
