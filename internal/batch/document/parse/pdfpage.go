package parse

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/klippa-app/go-pdfium/enums"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/document/layout"
)

// readPage returns a page with the text that can be seen on it, and whether it has other text too.
func (f *pdfFile) readPage(number int) (part document.Part, hidesText bool, err error) {
	part = document.Part{Kind: document.PDFPage, Page: number}
	ref, undrawn, err := f.loadFlat(number)
	if err != nil {
		return part, false, err
	}
	defer f.closePage(ref)
	page := requests.Page{ByReference: &ref}
	loaded, err := f.FPDFText_LoadPage(&requests.FPDFText_LoadPage{Page: page})
	if err != nil {
		return part, false, err
	}
	defer f.FPDFText_ClosePage(&requests.FPDFText_ClosePage{TextPage: loaded.TextPage}) //nolint:errcheck // it only frees memory
	text := pdfText{pdfFile: f, page: page, ref: loaded.TextPage}
	words, err := text.words()
	if err != nil {
		return part, false, err
	}
	seen, pictured, err := text.visible(words)
	if err != nil {
		return part, false, err
	}
	drawn := inDrawnOrder(seen)
	part.Pictured = pictured || isGarbled(drawn) || strings.ContainsFunc(drawn, isOfJoinedScript)
	if isGarbled(drawn) {
		part.Text = cleanText(strings.Join(undrawn, "\n"))
		return part, len(seen) < len(words), nil
	}
	for _, word := range seen {
		if word.isCrossed {
			part.Crossed = append(part.Crossed, word.Text)
		}
	}
	reading := arranged(seen, layout.Text)
	// The first line keeps its indent, by which its cells stand over those below.
	indent := reading[:len(reading)-len(strings.TrimLeft(reading, " "))]
	part.Text = indent + cleanText(reading+"\n"+strings.Join(undrawn, "\n"))
	for _, other := range []string{drawn, arranged(seen, layout.Rows)} {
		if !slices.Equal(strings.Fields(other), strings.Fields(reading)) {
			part.OtherOrders = append(part.OtherOrders, cleanText(other))
		}
	}
	return part, len(seen) < len(words), nil
}

// isOfJoinedScript reports whether r is of a script whose letters join or change places, and which PDFs therefore often store wrongly.
func isOfJoinedScript(r rune) bool { return '\u0590' <= r && r <= '\u109f' }

// loadFlat loads a page whose annotations have become part of its content. It also returns the texts of those that cannot.
func (f *pdfFile) loadFlat(number int) (ref references.FPDF_PAGE, undrawn []string, err error) {
	ref, err = f.loadPage(number)
	if err != nil {
		return "", nil, err
	}
	page := requests.Page{ByReference: &ref}
	found, err := f.annotationsOf(page)
	if err == nil && found.lacksLooks {
		// A script leaves it to the viewer to draw a stroke or a box. PDFium gives those their looks as it draws them.
		if drawn, err := f.RenderPageInPixels(&requests.RenderPageInPixels{Page: page, Width: 1, Height: 1, RenderFlags: enums.FPDF_RENDER_FLAG_ANNOT}); err == nil {
			drawn.Cleanup()
			found.drawn = true
		}
	}
	if err != nil || !found.drawn {
		return ref, found.texts, err
	}
	// Flattening would crop a page that inherits its size to that of US Letter.
	if got, err := f.FPDF_GetPageBoundingBox(&requests.FPDF_GetPageBoundingBox{Page: page}); err == nil {
		box := got.Rect
		_, _ = f.FPDFPage_SetMediaBox(&requests.FPDFPage_SetMediaBox{Page: page, Left: box.Left, Bottom: box.Bottom, Right: box.Right, Top: box.Top})
	}
	_, err = f.FPDFPage_Flatten(&requests.FPDFPage_Flatten{Page: page, Usage: requests.FPDFPage_FlattenUsageNormalDisplay})
	f.closePage(ref)
	if err != nil {
		return "", nil, err
	}
	ref, err = f.loadPage(number)
	return ref, found.texts, err
}

func (f *pdfFile) loadPage(number int) (references.FPDF_PAGE, error) {
	loaded, err := f.FPDF_LoadPage(&requests.FPDF_LoadPage{Document: f.ref, Index: number - 1})
	if err != nil {
		return "", err
	}
	return loaded.Page, nil
}

func (f *pdfFile) closePage(ref references.FPDF_PAGE) {
	_, _ = f.FPDF_ClosePage(&requests.FPDF_ClosePage{Page: ref}) // it only frees memory
}

// isGarbled reports whether a text is from fonts that do not say which characters they draw.
func isGarbled(text string) bool {
	meaningless := 0
	for _, c := range text {
		if c == utf8.RuneError || (!unicode.IsGraphic(c) && !unicode.IsSpace(c)) {
			meaningless++
		}
	}
	return meaningless > utf8.RuneCountInString(text)/4
}

// annotations is what lies on top of a page, and is not in its text: a form's fields, stamps and comments.
type annotations struct {
	drawn bool     // some have a look of their own
	texts []string // what the others hold
	// lacksLooks says that some which can strike out or cover a word have none.
	lacksLooks bool
}

func (f *pdfFile) annotationsOf(page requests.Page) (found annotations, err error) {
	count, err := f.FPDFPage_GetAnnotCount(&requests.FPDFPage_GetAnnotCount{Page: page})
	if err != nil {
		return found, err
	}
	for i := range count.Count {
		got, err := f.FPDFPage_GetAnnot(&requests.FPDFPage_GetAnnot{Page: page, Index: i})
		if err != nil {
			continue // programs that delete an annotation can leave a null in its place
		}
		found.add(annotation{f, got.Annotation})
		_, _ = f.FPDFPage_CloseAnnot(&requests.FPDFPage_CloseAnnot{Annotation: got.Annotation}) // it only frees memory
	}
	return found, nil
}

func (all *annotations) add(one annotation) {
	hasLook := one.has("AP")
	all.drawn = all.drawn || hasLook
	kind := one.text("Subtype")
	all.lacksLooks = all.lacksLooks || (!hasLook && slices.Contains([]string{"StrikeOut", "Ink", "Square", "Circle"}, kind))
	switch {
	case kind == "Link", kind == "Popup", one.isHidden():
	case kind == "FileAttachment":
		if got, err := one.file.FPDFAnnot_GetFileAttachment(&requests.FPDFAnnot_GetFileAttachment{Document: one.file.ref, Annotation: one.ref}); err == nil {
			one.file.addEmbedded(got.Attachment)
		}
	case hasLook && (kind == "Widget" || kind == "FreeText"): // the look has the text
	case kind == "Widget": // scripts fill forms in, and leave the drawing to the viewer
		all.addText(one.text("T"), one.text("V"))
	default:
		all.addText("Comment", one.text("Contents"))
	}
}

func (all *annotations) addText(label, text string) {
	if text != "" {
		all.texts = append(all.texts, label+": "+text)
	}
}

// annotation is a dictionary, whose keys are those of the PDF standard.
type annotation struct {
	file *pdfFile
	ref  references.FPDF_ANNOTATION
}

func (a annotation) has(key string) bool {
	got, err := a.file.FPDFAnnot_HasKey(&requests.FPDFAnnot_HasKey{Annotation: a.ref, Key: key})
	return err == nil && got.HasKey
}

func (a annotation) isHidden() bool {
	got, err := a.file.FPDFAnnot_GetFlags(&requests.FPDFAnnot_GetFlags{Annotation: a.ref})
	return err == nil && got.Flags&enums.FPDF_ANNOT_FLAG_HIDDEN != 0
}

// text returns "" for a key that is missing.
func (a annotation) text(key string) string {
	got, err := a.file.FPDFAnnot_GetStringValue(&requests.FPDFAnnot_GetStringValue{Annotation: a.ref, Key: key})
	if err != nil {
		return ""
	}
	return got.Value
}

// isDynamicForm reports whether the file is an XFA form, whose pages only ask the reader to get another viewer.
func (f *pdfFile) isDynamicForm() bool {
	got, err := f.FPDF_GetFormType(&requests.FPDF_GetFormType{Document: f.ref})
	return err == nil && got.FormType == enums.FPDF_FORMTYPE_XFA_FULL
}

// embeddedFile is one that is attached to a PDF, such as the XML of an electronic invoice.
type embeddedFile struct {
	name string
	data []byte // none if it cannot be unpacked
}

// findEmbedded adds the files that belong to the whole PDF, and not to a page.
func (f *pdfFile) findEmbedded() {
	count, err := f.FPDFDoc_GetAttachmentCount(&requests.FPDFDoc_GetAttachmentCount{Document: f.ref})
	if err != nil {
		return
	}
	for i := range count.AttachmentCount {
		got, err := f.FPDFDoc_GetAttachment(&requests.FPDFDoc_GetAttachment{Document: f.ref, Index: i})
		if err != nil {
			f.attached = append(f.attached, embeddedFile{name: "embedded"})
			continue
		}
		f.addEmbedded(got.Attachment)
	}
}

var unicodeFileName = regexp.MustCompile(`/UF(\s*[(<])`)

// mendEmbedded looks again for the files that came out empty. PDFium misses one whose name
// is under the key UF and its content under F, as viewers accept, so a copy gets F for both.
func (f *pdfFile) mendEmbedded(engine *pdfEngine) {
	if !slices.ContainsFunc(f.attached, func(file embeddedFile) bool { return len(file.data) == 0 }) {
		return
	}
	mended, err := openPDF(engine, unicodeFileName.ReplaceAll(f.data, []byte("/F $1")))
	if err != nil {
		return
	}
	mended.findEmbedded()
	found := slices.DeleteFunc(mended.attached, func(other embeddedFile) bool {
		return len(other.data) == 0 || slices.ContainsFunc(f.attached, func(file embeddedFile) bool { return bytes.Equal(file.data, other.data) })
	})
	for i, file := range f.attached {
		if len(file.data) == 0 && len(found) > 0 {
			f.attached[i].data = found[0].data
			found = found[1:]
		}
	}
}

func (f *pdfFile) addEmbedded(ref references.FPDF_ATTACHMENT) {
	file := embeddedFile{name: "embedded"}
	if got, err := f.FPDFAttachment_GetName(&requests.FPDFAttachment_GetName{Attachment: ref}); err == nil {
		file.name = cmp.Or(got.Name, file.name)
	}
	if got, err := f.FPDFAttachment_GetFile(&requests.FPDFAttachment_GetFile{Attachment: ref}); err == nil {
		file.data = bytes.Clone(got.Contents)
	}
	if !slices.ContainsFunc(f.attached, func(known embeddedFile) bool { return known.name == file.name && bytes.Equal(known.data, file.data) }) {
		f.attached = append(f.attached, file)
	}
}
