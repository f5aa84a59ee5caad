package samples

import (
	"encoding/binary"
	"image"
)

// TIFF returns a file with these pages, uncompressed. The library's encoder writes only one.
func TIFF(pages ...*image.Gray) []byte { return TurnedTIFF(1, pages...) }

// TurnedTIFF is [TIFF] with this value, from 1 to 8, in each page's Orientation tag.
func TurnedTIFF(orientation int, pages ...*image.Gray) []byte {
	const long = 4 // the type of a value of four bytes
	type entry struct {
		Tag, Type    uint16
		Count, Value uint32
	}
	field := func(tag uint16, value int) entry { return entry{tag, long, 1, uint32(value)} }
	order := binary.LittleEndian
	file := []byte("II*\x00")
	for _, page := range pages {
		// Each page is a pointer to its directory, its pixels, and the directory.
		pixelsAt := len(file) + 4
		file = order.AppendUint32(file, uint32(pixelsAt+len(page.Pix)))
		file = append(file, page.Pix...)
		directory := []entry{
			field(256, page.Rect.Dx()), // ImageWidth
			field(257, page.Rect.Dy()), // ImageLength
			field(258, 8),              // BitsPerSample
			field(259, 1),              // Compression: none
			field(262, 1),              // PhotometricInterpretation: black is zero
			field(273, pixelsAt),       // StripOffsets
			field(274, orientation),    // Orientation
			field(278, page.Rect.Dy()), // RowsPerStrip
			field(279, len(page.Pix)),  // StripByteCounts
		}
		file = order.AppendUint16(file, uint16(len(directory)))
		file = must(binary.Append(file, order, directory))
	}
	return order.AppendUint32(file, 0)
}
