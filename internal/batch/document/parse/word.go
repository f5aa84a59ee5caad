package parse

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// word reads a .docx as it would be printed with its tracked changes accepted. The pictures follow the text.
func (r *reading) word(file officeFile) error {
	styles, errStyles := file.xml("word/styles.xml")
	numbering, errNumbering := file.xml("word/numbering.xml")
	if err := cmp.Or(errStyles, errNumbering); err != nil {
		return err
	}
	w := newWordWriter(file)
	w.lists = newWordLists(numbering)
	for _, style := range styles.find("style") {
		w.styles[style.attribute("styleId")] = style
	}
	for _, name := range []string{"header*", "document*", "footnotes", "endnotes", "footer*", "comments"} {
		if err := r.officeTexts(w, "", file.members("word/"+name+".xml")...); err != nil {
			return err
		}
	}
	return cmp.Or(r.officeObjects(w, "word"), r.officePictures(w, file.members("word/media/?*")))
}

// wordWriter turns the XML of Word into text, and that of slides and drawings, whose elements have the
// same names. An empty line parts paragraphs, and a table has a line for each row.
type wordWriter struct {
	file   officeFile
	styles map[string]*element
	lists  *wordLists
	added  map[string]bool // the texts and pictures that the document has got
	// skipsPlaceholders leaves out the shapes of a template that a slide fills.
	skipsPlaceholders bool

	related        relations   // of the member that is being read
	paragraphStyle string      // of the paragraph that is
	font           string      // of the run that is
	fields         []wordField // that have begun
	slideItems     [9]int      // the numbered items so far at each level of a shape's text
	onPaper        bool        // nothing coloured can be behind the text
	err            error
}

func newWordWriter(file officeFile) *wordWriter {
	return &wordWriter{file: file, styles: map[string]*element{}, lists: newWordLists(nil), added: map[string]bool{}}
}

// errInsertedFile is for what converters from HTML write: text that only Word itself merges into the document.
var errInsertedFile = errors.New("the Word file has text in another format inside it; open it in Word, and save it anew")

// member returns the text of one.
func (w *wordWriter) member(name string) (string, error) {
	root, err := w.file.xml(name)
	if err != nil {
		return "", err
	}
	w.related, w.err = w.file.relationsOf(name)
	isBody := root.child("document") != nil
	isBehind := func(anchor *element) bool { return isTrue(anchor.attribute("behindDoc")) }
	isBehindOld := func(pict *element) bool {
		return slices.ContainsFunc(pict.children, func(shape *element) bool { return strings.Contains(shape.attribute("style"), "z-index:-") })
	}
	hasBackdrop := slices.ContainsFunc(root.find("anchor"), isBehind) || slices.ContainsFunc(root.find("pict"), isBehindOld)
	w.onPaper = isBody && root.find("background") == nil && !hasBackdrop
	text := w.content(root)
	return strings.TrimSpace(resolveMarks(text)), w.err
}

func (w *wordWriter) content(parent *element) string {
	if parent == nil {
		return ""
	}
	var text strings.Builder
	for _, child := range parent.children {
		text.WriteString(w.write(child))
	}
	return text.String()
}

// contentOver returns the content of something that may have a colour of its own behind it.
func (w *wordWriter) contentOver(parent *element, isColoured bool) string {
	wasOnPaper := w.onPaper
	w.onPaper = w.onPaper && !isColoured
	text := w.content(parent)
	w.onPaper = wasOnPaper
	return text
}

// isColoured reports whether a shading shows. Programs write one that is clear and white for none.
func isColoured(shading *element) bool {
	isClear := slices.Contains([]string{"", "clear", "nil"}, shading.value())
	return !isClear || !slices.Contains([]string{"", "AUTO", "FFFFFF"}, strings.ToUpper(shading.attribute("fill")))
}

// hasShading reports whether a table's style colours any of its cells.
func (w *wordWriter) hasShading(id string) bool {
	for n := 0; w.styles[id] != nil && n < longestChain; n++ {
		if slices.ContainsFunc(w.styles[id].find("shd"), isColoured) {
			return true
		}
		id = w.styles[id].child("basedOn").value()
	}
	return false
}

func (w *wordWriter) write(e *element) string {
	switch e.name {
	// Text that was deleted or moved away, a second copy for old programs, and formatting.
	case "del", "moveFrom", "Fallback", "pPr", "rPr", "tcPr", "trPr", "lstStyle":
		return ""
	case "t", "text":
		return inFont(w.font, e.text) + w.content(e)
	case "p":
		return w.paragraph(e)
	case "r":
		return w.run(e)
	case "tbl":
		return w.table(e)
	case "sp", "graphicFrame", "grpSp":
		return w.shape(e)
	case "txbxContent":
		return "\n\n" + w.contentOver(e, true) // a text box stands in the middle of a paragraph, and may be filled
	case "hyperlink":
		return linked(w.content(e), w.related.target(e.attribute("id")))
	case "fldSimple":
		return linked(w.content(e), addressIn(e.attribute("instr")))
	case "fldChar", "instrText":
		return w.field(e)
	case "footnoteReference", "endnoteReference", "commentReference":
		return " <" + strings.TrimSuffix(e.name, "Reference") + " " + e.attribute("id") + ">"
	case "footnote", "endnote", "comment", "cm":
		if text := strings.TrimSpace(w.content(e)); text != "" {
			return "<" + strings.TrimSpace(e.name+" "+e.attribute("id")) + "> " + text + "\n\n"
		}
		return ""
	case "sym":
		return symbolOf(e)
	case "ruby":
		return w.content(e.child("rubyBase")) + "(" + w.content(e.child("rt")) + ")"
	case "tab", "ptab":
		return "\t"
	case "br", "cr":
		return "\n"
	case "noBreakHyphen":
		return "-"
	case "checkBox":
		if cmp.Or(e.child("checked"), e.child("default")).isOn() {
			return "☒"
		}
		return "☐"
	case "ddList":
		chosen := cmp.Or(e.child("result"), e.child("default")).number("val") // with neither, it is the first
		if entries := e.all("listEntry"); chosen >= 0 && chosen < len(entries) {
			return entries[chosen].value()
		}
	case "altChunk":
		w.err = errInsertedFile
	}
	if text, isPart := w.equation(e); isPart {
		return text
	}
	return w.content(e)
}

// longestChain is the most styles that are followed, each based on the next.
const longestChain = 20

// setting returns the element at a path in e, or else in the first of these styles to have it, itself or by inheritance.
func (w *wordWriter) setting(e *element, styles []string, path ...string) *element {
	found := e.child(path...)
	for _, id := range styles {
		style := w.styles[id]
		for n := 0; found == nil && style != nil && n < longestChain; n++ {
			found = style.child(path...)
			style = w.styles[style.child("basedOn").value()]
		}
	}
	return found
}

func (w *wordWriter) paragraph(e *element) string {
	outerStyle := w.paragraphStyle
	w.paragraphStyle = e.child("pPr", "pStyle").value()
	styles := []string{w.paragraphStyle}
	text := w.contentOver(e, isColoured(w.setting(e, styles, "pPr", "shd")))
	w.paragraphStyle = outerStyle
	isGone := e.child("pPr", "rPr", "del") != nil || w.setting(e.child("pPr"), styles, "rPr", "vanish").isOn()
	if isGone && text == "" {
		return ""
	}
	label := w.label(e, styles) // an empty item counts too
	if text == "" {
		return ""
	}
	return strings.TrimLeft(label+" ", " ") + text + "\n\n"
}

// label returns the number or the bullet of a paragraph, or "".
func (w *wordWriter) label(e *element, styles []string) string {
	if w.setting(e, styles, "pPr", "numPr") != nil {
		id := w.setting(e, styles, "pPr", "numPr", "numId").value()
		if id == "0" {
			return ""
		}
		return w.lists.next(id, w.setting(e, styles, "pPr", "numPr", "ilvl").number("val"))
	}
	level := min(max(e.child("pPr").number("lvl"), 0), len(w.slideItems)-1)
	count := w.slideItems[level]
	clear(w.slideItems[level:])
	if numbering := e.child("pPr", "buAutoNum"); numbering != nil {
		w.slideItems[level] = count + 1
		return slideNumber(numbering, count)
	}
	return ""
}

// run returns a stretch of text that has one formatting. Word has that in elements, and a slide in attributes.
func (w *wordWriter) run(e *element) string {
	own := e.child("rPr")
	styles := []string{own.child("rStyle").value(), w.paragraphStyle}
	setting := func(name string) *element { return w.setting(e, styles, "rPr", name) }
	outerFont := w.font
	w.font = setting("rFonts").attribute("ascii")
	isInInstruction := w.isInInstruction()
	text := w.content(e)
	w.font = outerFont
	isShaded := isColoured(setting("shd")) || setting("highlight") != nil
	isWhiteOnWhite := w.onPaper && !isShaded && strings.EqualFold(setting("color").value(), "FFFFFF")
	isHidden := setting("vanish").isOn() || isWhiteOnWhite || setting("sz").value() == "2" // in half points
	if text == "" || isHidden || isInInstruction {
		return ""
	}
	const leastShift = 4 // half points
	shift := setting("position").number("val")
	switch position := setting("vertAlign").value(); {
	case position == "superscript", own.number("baseline") > 0, shift >= leastShift:
		text = raised + apart + text + apart
	case position == "subscript", own.number("baseline") < 0, shift <= -leastShift:
		text = lowered + apart + text + apart
	}
	if setting("strike").isOn() || setting("dstrike").isOn() || slices.Contains([]string{"sngStrike", "dblStrike"}, own.attribute("strike")) {
		text = strike + strings.ReplaceAll(text, strike, "") + strike
	}
	return linked(text, w.related.target(own.child("hlinkClick").attribute("id")))
}

// wordField is one that has begun.
type wordField struct {
	instruction string
	hasResult   bool // the instruction has ended
}

// isInInstruction reports whether the text is the result of a field that only serves another's instruction.
func (w *wordWriter) isInInstruction() bool {
	last := len(w.fields) - 1
	return last > 0 && w.fields[last].hasResult && !w.fields[last-1].hasResult && w.fields[last-1].instruction != ""
}

// field follows the instructions of fields. At the end of one it returns a link's address, or an equation, which has no result.
func (w *wordWriter) field(e *element) string {
	last := len(w.fields) - 1
	switch kind := e.attribute("fldCharType"); {
	case kind == "begin":
		w.fields = append(w.fields, wordField{})
	case last < 0:
	case kind == "separate":
		w.fields[last].hasResult = true
	case kind == "end":
		instruction := strings.TrimSpace(w.fields[last].instruction)
		w.fields = w.fields[:last]
		if address := addressIn(instruction); address != "" {
			return " <" + address + ">"
		}
		if name, equation, _ := strings.Cut(instruction, " "); strings.EqualFold(name, "EQ") {
			return apart + fieldFraction.ReplaceAllString(strings.TrimSpace(equation), apart+"$1/$2") + apart
		}
	default:
		w.fields[last].instruction += e.text
	}
	return w.content(e) // which has the boxes and lists of a form
}

var fieldFraction = regexp.MustCompile(`(?i)\\f ?\((\w+)[,;] ?(\w+)\)`)

var linkField = regexp.MustCompile(`^\s*HYPERLINK\s+"?([^"\s\\][^"\s]*)`)

func addressIn(instruction string) string {
	if match := linkField.FindStringSubmatch(instruction); match != nil {
		return match[1]
	}
	return ""
}

// shape returns the text of one on a slide or a sheet.
func (w *wordWriter) shape(e *element) string {
	clear(w.slideItems[:])
	if len(e.children) == 0 {
		return ""
	}
	about := e.children[0]
	placeholder := about.child("nvPr", "ph")
	isUnwanted := placeholder != nil && (w.skipsPlaceholders || placeholder.attribute("type") == "sldNum")
	if isUnwanted || isTrue(about.child("cNvPr").attribute("hidden")) {
		return ""
	}
	return w.content(e)
}

// table repeats a cell that is merged downwards in each of its rows. One that is merged across is followed by empty ones.
func (w *wordWriter) table(e *element) string {
	const mostColumns = 63 // that Word allows
	empty := func(n int) []string { return make([]string, min(max(n, 0), mostColumns)) }
	isShaded := isColoured(e.child("tblPr", "shd")) || w.hasShading(e.child("tblPr", "tblStyle").value())
	var text strings.Builder
	var above []string
	for _, row := range e.find("tr") {
		if row.child("trPr", "del") != nil || row.child("trPr", "hidden").isOn() {
			continue
		}
		cells := empty(row.child("trPr", "gridBefore").number("val"))
		for _, cell := range row.find("tc") {
			merge := cell.child("tcPr", "vMerge")
			continues := (merge != nil && merge.value() != "restart") || isTrue(cell.attribute("vMerge"))
			content := oneLine(w.contentOver(cell, isShaded || isColoured(row.child("tblPrEx", "shd")) || isColoured(cell.child("tcPr", "shd"))))
			if continues && len(cells) < len(above) {
				content = above[len(cells)]
			}
			cells = append(append(cells, content), empty(cell.child("tcPr", "gridSpan").number("val")-1)...)
		}
		text.WriteString(strings.Join(cells, cellSeparator) + "\n")
		if text.Len() > document.MaxText {
			w.err = errTooMuchText()
			break
		}
		above = cells
	}
	return text.String() + "\n"
}
