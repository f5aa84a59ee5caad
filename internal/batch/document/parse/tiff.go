package parse

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// tiffByteOrder returns nil unless data is a TIFF.
func tiffByteOrder(data []byte) binary.ByteOrder {
	switch {
	case len(data) < 8:
		return nil
	case bytes.HasPrefix(data, []byte("II")):
		return binary.LittleEndian
	case bytes.HasPrefix(data, []byte("MM")):
		return binary.BigEndian
	}
	return nil
}

// tiffPages presents each page as a file of its own, since the library decodes only a file's first.
//
// Bytes 4 to 8 of a TIFF point to the first page's directory. That has a count in 2 bytes,
// so many entries of 12, and in 4 bytes a pointer to the next directory, or 0.
func tiffPages(data []byte, order binary.ByteOrder) (pages []func() io.Reader, err error) {
	broken := damagedPicture(errors.New("a page of the TIFF is missing"))
	seen := map[int]bool{}
	for pointer := data[4:8]; order.Uint32(pointer) != 0 && len(pages) <= document.MaxPages; {
		at := int(order.Uint32(pointer))
		if seen[at] || at+2 > len(data) {
			return nil, broken
		}
		seen[at] = true
		header := slices.Concat(data[:4], pointer)
		pages = append(pages, func() io.Reader { return io.MultiReader(bytes.NewReader(header), bytes.NewReader(data[8:])) })
		end := at + 2 + 12*int(order.Uint16(data[at:]))
		if end+4 > len(data) {
			return nil, broken
		}
		pointer = data[end : end+4]
	}
	if len(pages) == 0 {
		return nil, broken
	}
	return pages, nil
}
