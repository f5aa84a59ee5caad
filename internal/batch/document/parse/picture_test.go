package parse_test

import (
	"bytes"
	"image"
	"image/color"
	"os"
	"slices"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/testbed/samples"
)

func grayAt(pixels image.Image, x, y int) uint8 {
	return color.GrayModel.Convert(pixels.At(x, y)).(color.Gray).Y
}

func hasInk(pixels image.Image, area image.Rectangle) bool {
	for y := area.Min.Y; y < area.Max.Y; y++ {
		for x := area.Min.X; x < area.Max.X; x++ {
			if grayAt(pixels, x, y) < 0x80 {
				return true
			}
		}
	}
	return false
}

func sizesOf(pictures []image.Image) (sizes []image.Point) {
	for _, pixels := range pictures {
		sizes = append(sizes, pixels.Bounds().Size())
	}
	return sizes
}

func TestPicturesThatTheAgentsTakeGoUnchanged(t *testing.T) {
	r := newReader(t)
	picture := samples.Picture(200, 100, "Total")
	for mediaType, data := range map[string][]byte{"image/png": samples.PNG(picture), "image/jpeg": samples.JPEG(picture), "image/webp": samples.WebP()} {
		got := r.show(data, document.AsPictures)
		if len(got) != 1 || got[0].MediaType != mediaType || !bytes.Equal(got[0].Data, data) {
			t.Errorf("%s was changed", mediaType)
		}
	}
}

func TestOtherPicturesAreConverted(t *testing.T) {
	r := newReader(t)
	picture := samples.Picture(200, 100, "Total")
	inkOnGlass := image.NewNRGBA(picture.Rect)
	inkOnGlass.Set(15, 15, color.Black)
	files := map[string][]byte{
		"GIF":           samples.GIF(picture),
		"TIFF":          samples.TIFF(picture),
		"sideways JPEG": samples.SidewaysJPEG(picture),
		"transparent":   samples.PNG(inkOnGlass),
	}
	// Pillow and libtiff saved these, in ways that Go's libraries cannot.
	saved, err := os.ReadDir("testdata/pictures")
	check(t, err)
	for _, file := range saved {
		files[file.Name()], err = os.ReadFile("testdata/pictures/" + file.Name())
		check(t, err)
	}
	for name, data := range files {
		got := r.pictures(data)
		if len(got) != 1 || got[0].Bounds() != picture.Rect || !hasInk(got[0], image.Rect(0, 0, 50, 30)) || hasInk(got[0], image.Rect(50, 30, 200, 100)) {
			t.Errorf("%s: got %v, want white paper with ink at its top left", name, sizesOf(got))
		}
	}
	r.expectNotes(samples.GIF(picture))
	r.expectNotes(samples.GIF(picture, picture), "all frames of an animated GIF but the first")
}

func TestTIFFHasAllItsPagesUpright(t *testing.T) {
	r := newReader(t)
	fax := samples.TIFF(samples.Picture(60, 40, "1"), samples.Picture(70, 40, "2"), samples.Picture(80, 40, "3"))
	if got := sizesOf(r.pictures(fax)); !slices.Equal(got, []image.Point{{60, 40}, {70, 40}, {80, 40}}) || r.open(fax).Parts[2].Page != 3 {
		t.Errorf("got %v", got)
	}
	// The standard defines each orientation by where the first stored pixel is seen.
	stored := samples.Picture(3, 2, "")
	stored.Pix[0] = 0
	for orientation, want := range map[int]image.Point{1: {0, 0}, 2: {2, 0}, 3: {2, 1}, 4: {0, 1}, 5: {0, 0}, 6: {1, 0}, 7: {1, 2}, 8: {0, 2}} {
		got := r.pictures(samples.TurnedTIFF(orientation, stored))[0]
		isTurned := got.Bounds().Dx() == 2
		if grayAt(got, want.X, want.Y) != 0 || isTurned != (orientation >= 5) {
			t.Errorf("orientation %d: the first pixel is not at %v of %v", orientation, want, got.Bounds())
		}
	}
}

func TestLongPictureIsCutAndNotShrunk(t *testing.T) {
	r := newReader(t)
	receipt := samples.LongReceipt()
	tiles := r.pictures(receipt)
	if got := sizesOf(tiles); !slices.Equal(got, []image.Point{{600, 1560}, {600, 1560}, {600, 1560}, {600, 1560}, {600, 240}}) {
		t.Fatalf("got %v", got)
	}
	whole, _, _ := image.Decode(bytes.NewReader(receipt))
	const step, columnWithText = 1440, 48
	for i, tile := range tiles {
		for y := range tile.Bounds().Dy() {
			if grayAt(tile, columnWithText, y) != grayAt(whole, columnWithText, i*step+y) {
				t.Fatalf("tile %d differs from the receipt in its row %d", i, y)
			}
		}
	}
	for size, want := range map[image.Point][]image.Point{
		{2500, 100}:  {{1560, 100}, {1060, 100}},
		{2200, 1100}: {{2000, 1000}},
	} {
		if got := sizesOf(r.pictures(samples.PNG(samples.Picture(size.X, size.Y, "")))); !slices.Equal(got, want) {
			t.Errorf("%v became %v, want %v", size, got, want)
		}
	}
	if got := r.show(receipt, document.AsThumbnails); len(got) != 1 {
		t.Errorf("%d thumbnails, want one of the whole", len(got))
	}
}

func TestBadPictureFailsWithTheCause(t *testing.T) {
	r := newReader(t)
	picture := samples.Picture(200, 100, "Total")
	dot := samples.Picture(2, 2, "")
	for name, data := range map[string][]byte{
		"PNG": samples.PNG(picture), "JPEG": samples.JPEG(picture), "GIF": samples.GIF(picture), "WebP": samples.WebP(), "TIFF": samples.TIFF(picture, picture, picture),
	} {
		r.expectBad(name, samples.CutShort(data), "the image is corrupt")
	}
	circular := samples.TIFF(dot)
	copy(circular[len(circular)-4:], circular[4:8])
	r.expectBad("a TIFF whose page follows itself", circular, "a page of the TIFF is missing")
	r.expectTooLarge("pixels", samples.HugePNG(10001, 10000), "10001 by 10000 pixels, over the limit")
	r.expectTooLarge("pages", samples.TIFF(slices.Repeat([]*image.Gray{dot}, document.MaxPages+1)...), "limit of 2000 pages")
	r.expectTooLarge("one request", samples.TIFF(slices.Repeat([]*image.Gray{dot}, document.MaxPictures+1)...), "100 pictures that one request takes")
}
