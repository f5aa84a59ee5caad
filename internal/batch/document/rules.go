package document

import (
	"image"
	"image/color"
	"slices"
)

// withoutRules returns a page with paper in place of its long straight lines, or nil
// if it has none. tesseract misreads or skips the cells of a table that has those.
func withoutRules(page *image.Gray) *image.Gray {
	const faintest = 40 // of 255
	size := page.Rect.Size()
	shortest := max(min(size.X, size.Y)/25, 60)
	reach := shortest / 10
	paperAt := func(at image.Point) (lightest uint8) {
		for _, corner := range []image.Point{{-reach, -reach}, {-reach, reach}, {reach, -reach}, {reach, reach}} {
			lightest = max(lightest, page.GrayAt(at.X+corner.X, at.Y+corner.Y).Y)
		}
		return lightest
	}
	isInk := func(at image.Point) bool {
		shade := int(page.GrayAt(at.X, at.Y).Y)
		return at.In(page.Rect) && shade+faintest < 255 && shade+faintest < int(paperAt(at))
	}
	var cleared *image.Gray
	erase := func(at image.Point) {
		if cleared == nil {
			cleared = &image.Gray{Pix: slices.Clone(page.Pix), Stride: page.Stride, Rect: page.Rect}
		}
		cleared.SetGray(at.X, at.Y, color.Gray{Y: paperAt(at)})
	}
	for _, along := range []image.Point{{1, 0}, {0, 1}} {
		across := image.Pt(along.Y, along.X)
		for edge := page.Rect.Min; edge.In(page.Rect); edge = edge.Add(across) {
			for at := edge; at.In(page.Rect); at = at.Add(along) {
				length := 0
				for isInk(at) {
					at = at.Add(along)
					length++
				}
				for back := 1; length >= shortest && back <= length; back++ {
					// A line's edges are too faint to count as ink, and too dark to be left.
					for side := -1; side <= 1; side++ {
						erase(at.Sub(along.Mul(back)).Add(across.Mul(side)))
					}
				}
			}
		}
	}
	return cleared
}
