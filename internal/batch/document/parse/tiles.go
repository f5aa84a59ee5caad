package parse

import (
	"bytes"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"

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
	if s == drawing {
		var out bytes.Buffer
		if err := png.Encode(&out, pixels); err != nil || out.Len() <= mostExact {
			return driver.Attachment{MediaType: "image/png", Data: out.Bytes()}, err
		}
	}
	return encodeJPEG(pixels, 85)
}

func encodeJPEG(pixels image.Image, quality int) (driver.Attachment, error) {
	var out bytes.Buffer
	err := jpeg.Encode(&out, pixels, &jpeg.Options{Quality: quality})
	return driver.Attachment{MediaType: "image/jpeg", Data: out.Bytes()}, err
}
