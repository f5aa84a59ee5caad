package samples

import (
	"image"
	"image/draw"

	"golang.org/x/image/font"
	"golang.org/x/image/font/gofont/goregular"
	"golang.org/x/image/font/opentype"
	"golang.org/x/image/math/fixed"
)

// Print is a line of type, with the strokes that are drawn along it.
type Print struct {
	Text    string
	Strokes []Stroke
}

// Stroke has the heights of its two ends above the baseline, as shares of the type's size.
type Stroke struct{ From, To float64 }

// PrintMargin is the paper round the lines of [Printed], in pixels.
const PrintMargin = 40

// Printed returns lines as a scanner sees them at 300 dpi.
func Printed(lines ...Print) *image.Gray {
	const size, leading, thickness = 40, 64, 2
	typeface, err := opentype.Parse(goregular.TTF)
	check(err)
	face, err := opentype.NewFace(typeface, &opentype.FaceOptions{Size: size, DPI: 72})
	check(err)
	width := 0
	for _, line := range lines {
		width = max(width, font.MeasureString(face, line.Text).Ceil())
	}
	paper := image.NewGray(image.Rect(0, 0, width+2*PrintMargin, (len(lines)-1)*leading+size+2*PrintMargin))
	draw.Draw(paper, paper.Rect, image.White, image.Point{}, draw.Src)
	for i, line := range lines {
		baseline := PrintMargin + size*4/5 + i*leading
		pen := font.Drawer{Dst: paper, Src: image.Black, Face: face, Dot: fixed.P(PrintMargin, baseline)}
		pen.DrawString(line.Text)
		length := pen.Dot.X.Ceil() - PrintMargin
		for _, stroke := range line.Strokes {
			for x := range length {
				y := baseline - int(size*(stroke.From+(stroke.To-stroke.From)*float64(x)/float64(length)))
				draw.Draw(paper, image.Rect(PrintMargin+x, y, PrintMargin+x+1, y+thickness), image.Black, image.Point{}, draw.Src)
			}
		}
	}
	return paper
}
