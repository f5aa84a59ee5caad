package samples

import (
	"bytes"
	_ "embed"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"image"
	"image/color"
	"image/draw"
	"image/gif"
	"image/jpeg"
	"image/png"
	"slices"
	"strings"

	"golang.org/x/image/font"
	"golang.org/x/image/font/basicfont"
	"golang.org/x/image/math/fixed"
)

// lineHeight is that of the text in a picture, in pixels.
const lineHeight = 20

// Picture returns white paper with lines of ASCII text from its top left.
func Picture(width, height int, text string) *image.Gray {
	paper := image.NewGray(image.Rect(0, 0, width, height))
	for i := range paper.Pix {
		paper.Pix[i] = 0xff
	}
	pen := font.Drawer{Dst: paper, Src: image.Black, Face: basicfont.Face7x13}
	for i, line := range strings.Split(text, "\n") {
		pen.Dot = fixed.P(10, (i+1)*lineHeight)
		pen.DrawString(line)
	}
	return paper
}

// LongReceipt returns a PNG of 600 by 6,000 pixels, which the agents would shrink until it could not be read.
func LongReceipt() []byte {
	const width = 600
	const height = 6000
	var text strings.Builder
	for line := 1; line < height/lineHeight; line++ {
		fmt.Fprintf(&text, "Item %d    1.00\n", line)
	}
	return PNG(Picture(width, height, text.String()))
}

// PNG encodes a picture.
func PNG(pixels image.Image) []byte {
	var out bytes.Buffer
	check(png.Encode(&out, pixels))
	return out.Bytes()
}

// HugePNG returns a small file whose header claims this size, with four bytes for each pixel.
func HugePNG(width, height uint32) []byte {
	// The first chunk has its name at 12, the width at 16, the height at 20 and its checksum at 29.
	data := PNG(image.NewNRGBA(image.Rect(0, 0, 1, 1)))
	binary.BigEndian.PutUint32(data[16:], width)
	binary.BigEndian.PutUint32(data[20:], height)
	binary.BigEndian.PutUint32(data[29:], crc32.ChecksumIEEE(data[12:29]))
	return data
}

// JPEG encodes a picture.
func JPEG(pixels image.Image) []byte {
	var out bytes.Buffer
	check(jpeg.Encode(&out, pixels, nil))
	return out.Bytes()
}

// SidewaysJPEG encodes a picture as a phone does: its pixels are
// turned to the left, and an EXIF tag tells viewers to turn them back.
func SidewaysJPEG(upright *image.Gray) []byte {
	size := upright.Rect.Size()
	turned := image.NewGray(image.Rect(0, 0, size.Y, size.X))
	for y := range size.Y {
		for x := range size.X {
			turned.SetGray(y, size.X-1-x, upright.GrayAt(x, y))
		}
	}
	const exif = "\xff\xe1\x00\x22Exif\x00\x00" + // a segment of 34 bytes
		"MM\x00*\x00\x00\x00\x08\x00\x01" + // that holds a TIFF directory with one entry
		"\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00" + // Orientation is 6
		"\x00\x00\x00\x00"
	return slices.Insert(JPEG(turned), 2, []byte(exif)...)
}

// GIF encodes a picture in black and white, or an animation of several.
func GIF(frames ...image.Image) []byte {
	const hundredthsOfASecond = 50
	animation := gif.GIF{Delay: slices.Repeat([]int{hundredthsOfASecond}, len(frames))}
	for _, frame := range frames {
		twoTone := image.NewPaletted(frame.Bounds(), color.Palette{color.White, color.Black})
		draw.Draw(twoTone, twoTone.Rect, frame, twoTone.Rect.Min, draw.Src)
		animation.Image = append(animation.Image, twoTone)
	}
	var out bytes.Buffer
	check(gif.EncodeAll(&out, &animation))
	return out.Bytes()
}

//go:embed testdata/invoice.webp
var webp string

// WebP returns a picture of 400 by 200 pixels that reads "Invoice W-1". Go has no encoder for the format.
func WebP() []byte { return []byte(webp) }
