package document

import (
	"archive/zip"
	"bytes"
	"cmp"
	"encoding/xml"
	"io"
	"slices"
)

// withoutHiddenText returns an OpenDocument text without its hidden sections and paragraphs, which LibreOffice
// would save as any others. A file that has none, is damaged or is of another format is returned as it is.
func withoutHiddenText(data []byte) []byte {
	if flatStart.Match(WithoutMark(data[:min(len(data), HeadSize)])) {
		return withoutHiddenElements(data)
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return data
	}
	at := slices.IndexFunc(archive.File, func(member *zip.File) bool { return member.Name == "content.xml" })
	if at < 0 {
		return data
	}
	content, err := ReadMember(archive.File[at])
	shown := withoutHiddenElements(content)
	if err != nil || len(shown) == len(content) {
		return data
	}
	var out bytes.Buffer
	mended := zip.NewWriter(&out)
	for _, member := range slices.Delete(archive.File, at, at+1) {
		err = cmp.Or(err, mended.Copy(member))
	}
	member, errMember := mended.Create("content.xml")
	if errMember == nil {
		_, errMember = member.Write(shown)
	}
	if cmp.Or(err, errMember, mended.Close()) != nil {
		return data
	}
	return out.Bytes()
}

func withoutHiddenElements(content []byte) []byte {
	// element is one that has begun.
	type element struct {
		start                 int // in shown
		isParagraph, isHidden bool
	}
	const deepest = 500
	var open []element
	var shown []byte
	decoder := xml.NewDecoder(bytes.NewReader(content))
	for len(open) < deepest {
		from := decoder.InputOffset()
		token, err := decoder.Token()
		if err == io.EOF {
			return shown
		} else if err != nil {
			break
		}
		start := len(shown)
		shown = append(shown, content[from:decoder.InputOffset()]...)
		switch token := token.(type) {
		case xml.StartElement:
			name := token.Name.Local
			hides := slices.ContainsFunc(token.Attr, isHiding)
			// A field hides the paragraph that it is in.
			for i := len(open) - 1; hides && name == "hidden-paragraph" && i >= 0; i-- {
				if open[i].isParagraph {
					open[i].isHidden = true
					break
				}
			}
			open = append(open, element{start, name == "p" || name == "h", hides && name == "section"})
		case xml.EndElement:
			if last := open[len(open)-1]; last.isHidden {
				shown = shown[:last.start]
			}
			open = open[:len(open)-1]
		}
	}
	return content
}

func isHiding(a xml.Attr) bool {
	return (a.Name.Local == "display" && a.Value == "none") || (a.Name.Local == "is-hidden" && a.Value == "true")
}
