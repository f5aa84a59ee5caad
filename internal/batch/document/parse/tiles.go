package parse

import (
	"bytes"
	"encoding/binary"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"math"

	"github.com/disintegration/imaging"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

// Sizes in pixels.
const (
	// maxSide is the longest side that the agents leave as it is.
	maxSide = 2000
	// A long picture is cut into tiles, each of which repeats a line or two of the one before.
	tileLength, tileWidth, tileOverlap = 1560, 1400, 120
	// thumbnailWidth is the shorter side of a picture for people.
	thumbnailWidth = 800
)

// style is what a picture shows, which decides how it is best compressed.
type style int

const (
	photo style = iota
	drawing
	printed // a page of a PDF
)

// tiles returns a picture in sizes that the agents take. One that is more than twice as long
// as it is wide is cut across, since shrinking it to fit would make its text unreadable.
func tiles(pixels image.Image, s style, form document.Form) (files []driver.Attachment, err error) {
	size := pixels.Bounds().Size()
	short := min(size.X, size.Y)
	long := max(size.X, size.Y)
	var pieces []image.Image
	switch {
	case form == document.AsThumbnails:
		const longestJPEG = 1<<16 - 1
		file, err := encodeJPEG(onWhite(shrink(pixels, min(thumbnailWidth/float64(short), longestJPEG/float64(long)))), 50)
		return []driver.Attachment{file}, err
	case long <= maxSide || long <= 2*short:
		pieces = []image.Image{shrink(pixels, maxSide/float64(long))}
	case long/max(short, tileWidth) > 2*document.MaxPictures:
		return nil, document.TooLarge("the image is too long for the %d pictures that one request takes", document.MaxPictures)
	default:
		pieces = cutAcross(shrink(pixels, tileWidth/float64(short)))
	}
	for _, piece := range pieces {
		file, err := encode(onWhite(piece), s)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// shrink never enlarges.
func shrink(pixels image.Image, scale float64) image.Image {
	if scale >= 1 {
		return pixels
	}
	scaled := func(side int) int { return max(1, int(float64(side)*scale)) }
	return imaging.Resize(pixels, scaled(pixels.Bounds().Dx()), scaled(pixels.Bounds().Dy()), imaging.CatmullRom)
}

func cutAcross(pixels image.Image) (pieces []image.Image) {
	whole := pixels.Bounds()
	tile := image.Rect(0, 0, whole.Dx(), tileLength)
	step := image.Pt(0, tileLength-tileOverlap)
	if whole.Dx() > whole.Dy() {
		tile = image.Rect(0, 0, tileLength, whole.Dy())
		step = image.Pt(tileLength-tileOverlap, 0)
	}
	for tile = tile.Add(whole.Min); ; tile = tile.Add(step) {
		pieces = append(pieces, imaging.Crop(pixels, tile))
		if tile.Max.X >= whole.Max.X && tile.Max.Y >= whole.Max.Y {
			return pieces
		}
	}
}

func isOpaque(pixels image.Image) bool {
	judged, ok := pixels.(interface{ Opaque() bool })
	return ok && judged.Opaque()
}

// onWhite fills what is transparent. Left to a service, that may turn black, and hide black text.
func onWhite(pixels image.Image) image.Image {
	if isOpaque(pixels) {
		return pixels
	}
	paper := image.NewRGBA(pixels.Bounds())
	draw.Draw(paper, paper.Rect, image.NewUniform(color.White), image.Point{}, draw.Src)
	draw.Draw(paper, paper.Rect, pixels, paper.Rect.Min, draw.Over)
	return paper
}

// encode keeps a drawing exact, unless that makes it large.
func encode(pixels image.Image, s style) (driver.Attachment, error) {
	const mostExact = 500 << 10
	var out bytes.Buffer
	var err error
	page, isDrawn := pixels.(*image.RGBA)
	switch {
	case s == photo:
		return encodeJPEG(pixels, 85)
	case s == printed && isDrawn:
		err = quickPNG.Encode(&out, inFewColours(page))
	default:
		err = png.Encode(&out, pixels)
	}
	if err != nil || out.Len() <= mostExact {
		return driver.Attachment{MediaType: "image/png", Data: out.Bytes()}, err
	}
	return encodeJPEG(pixels, 85)
}

var quickPNG = png.Encoder{CompressionLevel: png.BestSpeed}

// The palette of a printed page has so many greys, and after them so many steps each of red, green and blue.
const greys, steps = 32, 6

var printPalette = func() (colours color.Palette) {
	for grey := range greys {
		colours = append(colours, color.Gray{Y: uint8(grey * 255 / (greys - 1))})
	}
	level := func(step int) uint8 { return uint8(step % steps * 255 / (steps - 1)) }
	for n := range steps * steps * steps {
		colours = append(colours, color.RGBA{level(n / steps / steps), level(n / steps), level(n), 255})
	}
	return colours
}()

// inFewColours returns an opaque page in a form that is compressed ten times as fast as a JPEG, and keeps its letters sharp.
func inFewColours(page *image.RGBA) *image.Paletted {
	const twoWhitePixels, paleTint = math.MaxUint64, 24
	size := page.Rect.Size()
	out := &image.Paletted{Pix: bytes.Repeat([]byte{greys - 1}, size.X*size.Y), Stride: size.X, Rect: image.Rectangle{Max: size}, Palette: printPalette}
	step := func(level int) int { return (level*(steps-1) + 127) / 255 }
	for y := range size.Y {
		row := page.Pix[y*page.Stride:][:4*size.X]
		for x := 0; x < size.X; x++ {
			if x+1 < size.X && binary.LittleEndian.Uint64(row[4*x:]) == twoWhitePixels {
				x++
				continue
			}
			r := int(row[4*x])
			g := int(row[4*x+1])
			b := int(row[4*x+2])
			index := (r + 2*g + b) / 4 * greys / 256
			if max(r, g, b)-min(r, g, b) > paleTint {
				index = greys + (step(r)*steps+step(g))*steps + step(b)
			}
			out.Pix[y*size.X+x] = uint8(index)
		}
	}
	return out
}

// forOCR returns a grey picture, enlarged if it is small, since tesseract misreads small letters.
func forOCR(pixels image.Image) ([]driver.Attachment, error) {
	const wantedSide, mostScale = 2000, 3
	size := pixels.Bounds().Size()
	if scale := min(wantedSide/max(size.X, size.Y), mostScale); scale > 1 {
		pixels = imaging.Resize(pixels, scale*size.X, scale*size.Y, imaging.CatmullRom)
	}
	grey := image.NewGray(pixels.Bounds())
	draw.Draw(grey, grey.Rect, onWhite(pixels), grey.Rect.Min, draw.Src)
	var out bytes.Buffer
	err := quickPNG.Encode(&out, grey)
	return []driver.Attachment{{MediaType: "image/png", Data: out.Bytes()}}, err
}

func encodeJPEG(pixels image.Image, quality int) (driver.Attachment, error) {
	var out bytes.Buffer
	err := jpeg.Encode(&out, pixels, &jpeg.Options{Quality: quality})
	return driver.Attachment{MediaType: "image/jpeg", Data: out.Bytes()}, err
}
