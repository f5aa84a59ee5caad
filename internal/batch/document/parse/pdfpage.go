package parse

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/klippa-app/go-pdfium/enums"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"

	"github.com/agentrun/agentrun/internal/batch/document"
)

const (
	// stampSize is the most characters in what scanners and fax machines print on a page that is otherwise a picture.
	stampSize = 300
	// scanShare is how much of such a page its pictures cover at least.
	scanShare = 0.25
	// ruleSegments is the most segments in the lines and boxes of an empty page. A few drawn letters have more.
	ruleSegments = 30
)

// readPage returns a page's text, and whether the page has to be seen.
func (f *pdfFile) readPage(number int) (document.Part, error) {
	part := document.Part{Kind: document.PDFPage, Page: number}
	ref, undrawn, err := f.loadFlat(number)
	if err != nil {
		return part, err
	}
	defer f.closePage(ref)
	page := requests.Page{ByReference: &ref}
	text, err := f.textOf(page)
	if err != nil {
		return part, err
	}
	part.Text = cleanText(text + "\n" + strings.Join(undrawn, "\n"))
	if utf8.RuneCountInString(text) <= stampSize {
		part.Sight, err = f.sightOf(page, text != "")
	}
	return part, err
}

// loadFlat loads a page whose annotations have become part of its content. It also returns the texts of those that cannot.
func (f *pdfFile) loadFlat(number int) (ref references.FPDF_PAGE, undrawn []string, err error) {
	ref, err = f.loadPage(number)
	if err != nil {
		return "", nil, err
	}
	page := requests.Page{ByReference: &ref}
	found, err := f.annotationsOf(page)
	if err != nil || !found.drawn {
		return ref, found.texts, err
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

// textOf returns "" for a page whose fonts do not say which characters they draw.
func (f *pdfFile) textOf(page requests.Page) (string, error) {
	loaded, err := f.FPDFText_LoadPage(&requests.FPDFText_LoadPage{Page: page})
	if err != nil {
		return "", err
	}
	defer f.FPDFText_ClosePage(&requests.FPDFText_ClosePage{TextPage: loaded.TextPage}) //nolint:errcheck // it only frees memory
	characters, err := f.FPDFText_CountChars(&requests.FPDFText_CountChars{TextPage: loaded.TextPage})
	if err != nil || characters.Count <= 0 {
		return "", err
	}
	got, err := f.FPDFText_GetText(&requests.FPDFText_GetText{TextPage: loaded.TextPage, Count: characters.Count})
	if err != nil {
		return "", err
	}
	// PDFium puts U+FFFE in place of a hyphen and the line end after it.
	text := strings.ReplaceAll(got.Text, "\ufffe", "-\n")
	if isGarbled(text) {
		return "", nil
	}
	return cleanText(text), nil
}

func isGarbled(text string) bool {
	meaningless := 0
	for _, c := range text {
		if c == utf8.RuneError || (!unicode.IsGraphic(c) && !unicode.IsSpace(c)) {
			meaningless++
		}
	}
	return meaningless > utf8.RuneCountInString(text)/4
}

// sightOf judges a page that has little text or none.
func (f *pdfFile) sightOf(page requests.Page, hasText bool) (document.Sight, error) {
	objects, err := f.FPDFPage_CountObjects(&requests.FPDFPage_CountObjects{Page: page})
	switch {
	case err != nil:
		return 0, err
	case objects.Count == 0:
		return document.SlightSight, nil
	case !hasText && f.hasOnlyRules(page, objects.Count):
		f.hasRules = true
		return document.SlightSight, nil
	case !hasText:
		return document.FullSight, nil
	}
	size, err := f.GetPageSize(&requests.GetPageSize{Page: page})
	if err != nil {
		return 0, err
	}
	covered := 0.0
	for i := range objects.Count {
		object, err := f.FPDFPage_GetObject(&requests.FPDFPage_GetObject{Page: page, Index: i})
		if err != nil {
			return 0, err
		}
		covered += f.pictureArea(object.PageObject)
	}
	if covered >= scanShare*size.Width*size.Height {
		return document.FullSight, nil
	}
	return document.NoSight, nil
}

// hasOnlyRules reports whether the objects of a page are no more than a background, a frame or some lines.
func (f *pdfFile) hasOnlyRules(page requests.Page, objects int) bool {
	total := 0
	for i := range objects {
		object, err := f.FPDFPage_GetObject(&requests.FPDFPage_GetObject{Page: page, Index: i})
		if err != nil {
			return false
		}
		segments, err := f.FPDFPath_CountSegments(&requests.FPDFPath_CountSegments{PageObject: object.PageObject})
		if err != nil || segments.Count < 0 { // it is no path
			return false
		}
		total += segments.Count
		if total > ruleSegments {
			return false
		}
	}
	return true
}

// pictureArea returns the square points that an object's pictures cover. One that PDFium cannot describe has none.
func (f *pdfFile) pictureArea(object references.FPDF_PAGEOBJECT) (area float64) {
	kind, err := f.FPDFPageObj_GetType(&requests.FPDFPageObj_GetType{PageObject: object})
	if err != nil || (kind.Type != enums.FPDF_PAGEOBJ_IMAGE && kind.Type != enums.FPDF_PAGEOBJ_FORM) {
		return 0
	}
	// A picture is a square of one point, which the matrix stretches, as it does a group's members.
	placed, err := f.FPDFPageObj_GetMatrix(&requests.FPDFPageObj_GetMatrix{PageObject: object})
	if err != nil {
		return 0
	}
	m := placed.Matrix
	stretch := float64(max(m.A*m.D-m.B*m.C, m.B*m.C-m.A*m.D))
	if kind.Type == enums.FPDF_PAGEOBJ_IMAGE {
		return stretch
	}
	members, err := f.FPDFFormObj_CountObjects(&requests.FPDFFormObj_CountObjects{PageObject: object})
	if err != nil {
		return 0
	}
	for i := range members.Count {
		if member, err := f.FPDFFormObj_GetObject(&requests.FPDFFormObj_GetObject{PageObject: object, Index: uint64(i)}); err == nil {
			area += stretch * f.pictureArea(member.PageObject)
		}
	}
	return area
}

// annotations is what lies on top of a page, and is not in its text: a form's fields, stamps and comments.
type annotations struct {
	drawn bool     // some have a look of their own
	texts []string // what the others hold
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
	switch kind := one.text("Subtype"); {
	case kind == "Link", kind == "Popup":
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

// embeddedFiles counts those that are attached to the PDF, such as the XML of an electronic invoice.
func (f *pdfFile) embeddedFiles() int {
	got, err := f.FPDFDoc_GetAttachmentCount(&requests.FPDFDoc_GetAttachmentCount{Document: f.ref})
	if err != nil {
		return 0
	}
	return got.AttachmentCount
}
