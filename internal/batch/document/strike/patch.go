package strike

import (
	"image"
	"slices"
)

// patch is the ink of a word, which runs from left to right in it but may be upside down.
type patch struct {
	width, height int
	ink           []float64 // row by row, from about 0 for paper to about 1 for print
}

func (p patch) at(x, y int) float64 {
	if y < 0 || y >= p.height {
		return 0
	}
	return p.ink[y*p.width+x]
}

// patchOf shrinks a word that is large. It returns an empty patch for one that has only one shade.
func patchOf(page *image.Gray, word Word) patch {
	const tallest = 48 // pixels
	// A line may begin just outside the area.
	margin := image.Pt(word.Area.Dy()/6, 0)
	if word.Sideways {
		margin = image.Pt(0, word.Area.Dx()/6)
	}
	area := image.Rectangle{word.Area.Min.Sub(margin), word.Area.Max.Add(margin)}.Intersect(page.Rect)
	size := area.Size()
	if word.Sideways {
		size = image.Pt(size.Y, size.X)
	}
	step := 1 + size.Y/tallest
	p := patch{width: size.X / step, height: size.Y / step}
	shades := make([]float64, p.width*p.height)
	for y := range p.height * step {
		for x := range p.width * step {
			at := area.Min.Add(image.Pt(x, y))
			if word.Sideways {
				at = area.Min.Add(image.Pt(y, x))
			}
			shades[y/step*p.width+x/step] += float64(page.GrayAt(at.X, at.Y).Y) / float64(step*step)
		}
	}
	if len(shades) == 0 {
		return patch{}
	}
	sorted := slices.Sorted(slices.Values(shades))
	letters := sorted[len(sorted)/20]
	paper := shadeRound(page, area)
	if lightest := sorted[len(sorted)-1-len(sorted)/20]; lightest-paper > paper-letters {
		letters = lightest
	}
	if letters == paper {
		return patch{}
	}
	for _, shade := range shades {
		p.ink = append(p.ink, (shade-paper)/(letters-paper))
	}
	return p.trimmed()
}

// printed is the least ink of a place that is part of a letter.
const printed = 0.5

// trimmed leaves out the margins, rules and neighbouring lines that tesseract's boxes often have.
func (p patch) trimmed() patch {
	const margin = 0.3 // the most ink that is left out
	var letters, band image.Rectangle
	most := 0
	count := 0
	for y := range p.height {
		before := count
		for x := range p.width {
			if p.at(x, y) >= margin {
				band = band.Union(image.Rect(x, y, x+1, y+1))
				count++
			}
		}
		if count > most {
			letters = band
			most = count
		}
		if count == before {
			band = image.Rectangle{}
			count = 0
		}
	}
	trimmed := patch{width: letters.Dx(), height: letters.Dy()}
	for y := letters.Min.Y; y < letters.Max.Y; y++ {
		trimmed.ink = append(trimmed.ink, p.ink[y*p.width:][letters.Min.X:letters.Max.X]...)
	}
	return trimmed
}

// shadeRound returns the usual shade just outside an area.
func shadeRound(page *image.Gray, area image.Rectangle) float64 {
	round := area.Inset(-3).Intersect(page.Rect)
	var shades []uint8
	for x := round.Min.X; x < round.Max.X; x++ {
		shades = append(shades, page.GrayAt(x, round.Min.Y).Y, page.GrayAt(x, round.Max.Y-1).Y)
	}
	for y := round.Min.Y; y < round.Max.Y; y++ {
		shades = append(shades, page.GrayAt(round.Min.X, y).Y, page.GrayAt(round.Max.X-1, y).Y)
	}
	slices.Sort(shades)
	return float64(shades[len(shades)*2/3])
}
