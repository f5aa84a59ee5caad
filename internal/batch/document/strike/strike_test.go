package strike_test

import (
	"image"
	"image/color"
	"image/draw"
	"testing"

	"github.com/disintegration/imaging"

	"github.com/agentrun/agentrun/internal/batch/document/strike"
	"github.com/agentrun/agentrun/internal/testbed/samples"
)

func grey(pixels image.Image) *image.Gray {
	page := image.NewGray(pixels.Bounds())
	draw.Draw(page, page.Rect, pixels, image.Point{}, draw.Src)
	return page
}

func TestOnlyALineThroughTheLettersStrikesThemOut(t *testing.T) {
	looks := map[string]func(image.Image) image.Image{
		"clean":         func(page image.Image) image.Image { return page },
		"blurred":       func(page image.Image) image.Image { return imaging.Blur(page, 1) },
		"pale":          func(page image.Image) image.Image { return imaging.AdjustContrast(page, -60) },
		"askew":         func(page image.Image) image.Image { return imaging.Rotate(page, 3, color.White) },
		"light on dark": func(page image.Image) image.Image { return imaging.Invert(page) },
		"upside down":   func(page image.Image) image.Image { return imaging.Rotate180(page) },
		"sideways":      func(page image.Image) image.Image { return imaging.Rotate90(page) },
	}
	for name, c := range map[string]struct {
		strokes  []samples.Stroke
		isStruck bool
	}{
		"no line":          {},
		"an underline":     {strokes: []samples.Stroke{{From: -0.1, To: -0.1}}},
		"a total's rules":  {strokes: []samples.Stroke{{From: 0.9, To: 0.9}, {From: -0.1, To: -0.1}, {From: -0.2, To: -0.2}}},
		"a printed strike": {[]samples.Stroke{{From: 0.3, To: 0.3}}, true},
		"a double strike":  {[]samples.Stroke{{From: 0.25, To: 0.25}, {From: 0.4, To: 0.4}}, true},
		"a pen's stroke":   {[]samples.Stroke{{From: 0.1, To: 0.6}}, true},
	} {
		for _, text := range []string{"500", "12", "1,284.50", "2026-03-04", "Leeds"} {
			for look, change := range looks {
				page := grey(change(samples.Printed(samples.Print{Text: text, Strokes: c.strokes})))
				word := strike.Word{Text: text, Area: page.Rect.Inset(samples.PrintMargin / 2), Sideways: look == "sideways"}
				if got := strike.Through(page, word); got != c.isStruck {
					t.Errorf("%s with %s, %s: struck is %t", text, name, look, got)
				}
			}
		}
	}
}

func FuzzThrough(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x00\x00\xff\xff"), uint8(40), uint8(9), "12")
	f.Fuzz(func(_ *testing.T, shades []byte, width, height uint8, text string) {
		page := image.NewGray(image.Rect(0, 0, 100, 60))
		for i := 0; len(shades) > 0 && i < len(page.Pix); i += len(shades) {
			copy(page.Pix[i:], shades)
		}
		strike.Through(page, strike.Word{Text: text, Area: image.Rect(3, 3, int(width), int(height)), Sideways: width < height})
	})
}
