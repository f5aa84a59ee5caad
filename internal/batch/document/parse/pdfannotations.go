package parse

import (
	"github.com/klippa-app/go-pdfium/enums"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
)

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
