package document

import (
	"archive/zip"
	"bytes"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed/samples"
)

const partlyHidden = `<text><p>a</p><section display="none"><p>b</p></section><p>c<span><hidden-paragraph is-hidden="true"/></span></p><section><p/></section></text>`

func TestHiddenPartsAreTakenOutOfAnOpenDocumentText(t *testing.T) {
	mended := withoutHiddenText(samples.Zip(map[string]string{"mimetype": "x", "content.xml": partlyHidden}))
	archive, err := zip.NewReader(bytes.NewReader(mended), int64(len(mended)))
	if err != nil || len(archive.File) != 2 {
		t.Fatalf("want an archive with both members: %v", err)
	}
	if got, err := ReadMember(archive.File[1]); string(got) != `<text><p>a</p><section><p/></section></text>` {
		t.Errorf("got %s: %v", got, err)
	}
}

func FuzzHiddenElements(f *testing.F) {
	f.Add([]byte(partlyHidden))
	f.Fuzz(func(t *testing.T, content []byte) {
		if shown := withoutHiddenElements(content); len(shown) > len(content) {
			t.Errorf("it grew to %q", shown)
		}
	})
}
