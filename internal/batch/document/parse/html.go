package parse

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/JohannesKaufmann/dom"
	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"golang.org/x/net/html"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

// html reads a page, and then the pictures that are written into it.
func (r *reading) html(markup string) error {
	page, err := readHTML(markup)
	if err != nil {
		return fmt.Errorf("the HTML cannot be read (%.200w); save it as PDF", err)
	}
	if err := r.addText(page.text); err != nil {
		return err
	}
	for _, picture := range page.pictures {
		if document.FormatOf(picture) != document.Image {
			r.note("left out a picture of the HTML that is not PNG, JPEG, WebP, GIF, BMP or TIFF")
		} else if err := r.image(picture); err != nil {
			return err
		}
	}
	return nil
}

// htmlPage is what a browser shows of one.
type htmlPage struct {
	text     string // as Markdown, with nothing escaped
	hidden   string // the text that it does not show
	pictures [][]byte
}

func readHTML(markup string) (htmlPage, error) {
	root, err := html.ParseWithOptions(strings.NewReader(markup), html.ParseOptionEnableScripting(false))
	if err != nil {
		return htmlPage{}, err
	}
	page := htmlPage{hidden: applyStyles(root)}
	page.simplify(root)
	c := converter.NewConverter(converter.WithEscapeMode(converter.EscapeModeDisabled),
		converter.WithPlugins(base.NewBasePlugin(), commonmark.NewCommonmarkPlugin()))
	// The library writes < and > as entities, whatever its mode.
	c.Register.TextTransformer(func(_ converter.Context, text string) string { return strings.ReplaceAll(text, "&", "&amp;") }, converter.PriorityEarly)
	c.Register.TextTransformer(func(_ converter.Context, text string) string { return html.UnescapeString(text) }, converter.PriorityLate)
	for name := range strings.FieldsSeq("td th tr caption center legend summary") {
		c.Register.TagType(name, converter.TagTypeBlock, converter.PriorityEarly)
	}
	c.Register.Renderer(renderHTML, converter.PriorityEarly)
	text, err := c.ConvertNode(root)
	page.text = resolveMarks(strings.NewReplacer("  \n", "\n", strike, "").Replace(string(text)))
	return page, err
}

// simplify turns the elements that the library would drop, or spell badly, into text and plain elements.
func (p *htmlPage) simplify(node *html.Node) {
	if node.Data == "ol" || node.Data == "ul" {
		labelItems(node)
	}
	for _, child := range dom.AllChildNodes(node) {
		if child.Type != html.ElementNode {
			continue
		}
		if text, isLeaf := p.leafText(child); isLeaf {
			dom.ReplaceNode(child, &html.Node{Type: html.TextNode, Data: text})
			continue
		}
		p.simplify(child)
		switch child.Data {
		// Marks for these would split a number that is partly bold.
		case "b", "strong", "i", "em", "code", "tt", "var", "samp", "kbd", "textarea":
			child.Data = "span"
		case "ol", "ul", "noscript", "hr":
			child.Data = "div"
		case "text": // of a drawing
			surround(child, " ", " ")
		case "li":
			child.Data = "dd"
		}
	}
}

// leafText returns what stands for a picture or a form's field, and whether node is one.
func (p *htmlPage) leafText(node *html.Node) (text string, isLeaf bool) {
	attribute := func(name string) string { return dom.GetAttributeOr(node, name, "") }
	switch node.Data {
	case "img":
		if kind, encoded, isInline := strings.Cut(attribute("src"), ";base64,"); isInline && strings.HasPrefix(kind, "data:") {
			picture, _ := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(encoded), ""))
			if !slices.ContainsFunc(p.pictures, func(known []byte) bool { return bytes.Equal(known, picture) }) {
				p.pictures = append(p.pictures, picture)
			}
		}
		return " " + attribute("alt") + " ", true
	case "input":
		_, isChecked := dom.GetAttribute(node, "checked")
		switch kind := strings.ToLower(attribute("type")); {
		case kind == "hidden", kind == "password":
			return "", true
		case kind != "checkbox" && kind != "radio":
			return " " + attribute("value") + " ", true
		case isChecked:
			return "☒ ", true
		}
		return "☐ ", true
	case "select":
		return " " + strings.Join(chosenOptions(node), ", ") + " ", true
	case "title", "desc":
		return "", true
	case "iframe":
		inner, _ := readHTML(attribute("srcdoc")) // the parser refuses only what is nested too deeply
		p.pictures = append(p.pictures, inner.pictures...)
		return " " + inner.text + " ", true
	}
	return "", false
}

func chosenOptions(list *html.Node) (texts []string) {
	_, takesMany := dom.GetAttribute(list, "multiple")
	options := dom.FindAllNodes(list, func(n *html.Node) bool { return n.Type == html.ElementNode && n.Data == "option" })
	for _, option := range options {
		if _, isChosen := dom.GetAttribute(option, "selected"); isChosen {
			texts = append(texts, dom.CollectText(option))
		}
	}
	if takesMany || len(options) == 0 {
		return texts
	}
	if texts == nil {
		return []string{dom.CollectText(options[0])}
	}
	return texts[len(texts)-1:]
}

// surround puts texts before and after an element's content.
func surround(node *html.Node, before, after string) {
	if before != "" {
		node.InsertBefore(&html.Node{Type: html.TextNode, Data: before}, node.FirstChild)
	}
	if after != "" {
		node.AppendChild(&html.Node{Type: html.TextNode, Data: after})
	}
}

// labelAttribute holds the number or the bullet of a list's item.
const labelAttribute = "list label"

func labelItems(list *html.Node) {
	items := slices.DeleteFunc(dom.AllChildElements(list), func(n *html.Node) bool { return n.Data != "li" })
	number := 1
	step := 1
	if _, isReversed := dom.GetAttribute(list, "reversed"); isReversed {
		number = len(items)
		step = -1
	}
	number = numberAttribute(list, "start", number)
	style := map[string]numberStyle{"a": lowerLetter, "A": upperLetter, "i": lowerRoman, "I": upperRoman}[dom.GetAttributeOr(list, "type", "")]
	for _, item := range items {
		number = numberAttribute(item, "value", number)
		label := bullet
		if list.Data == "ol" {
			label = style.spell(number) + "."
		}
		item.Attr = append(item.Attr, html.Attribute{Key: labelAttribute, Val: label})
		number += step
	}
}

func numberAttribute(node *html.Node, name string, usual int) int {
	if n, err := strconv.Atoi(strings.TrimSpace(dom.GetAttributeOr(node, name, ""))); err == nil {
		return n
	}
	return usual
}

func renderHTML(ctx converter.Context, w converter.Writer, node *html.Node) converter.RenderStatus {
	content := func(parent *html.Node) string {
		var out bytes.Buffer
		ctx.RenderChildNodes(ctx, &out, parent)
		return out.String()
	}
	terms := func(between string) string {
		var texts []string
		for _, child := range dom.AllChildElements(node) {
			var out bytes.Buffer
			ctx.RenderNodes(ctx, &out, child)
			texts = append(texts, grouped(out.String()))
		}
		return strings.Join(texts, between)
	}
	var text string
	switch node.Data {
	case "a":
		text = linked(content(node), dom.GetAttributeOr(node, "href", ""))
	case "s", "del", "strike":
		text = struck(content(node))
	case "sup", "sub":
		text = content(node)
		if strings.ContainsFunc(text, unicode.IsDigit) { // which must not join the number before it
			text = map[string]string{"sup": "^", "sub": "_"}[node.Data] + text
		}
	case "dd":
		text = "\n" + strings.TrimSpace(dom.GetAttributeOr(node, labelAttribute, "")+" "+strings.TrimSpace(content(node))) + "\n"
	case "table":
		text = "\n\n" + tableText(node, content) + "\n\n"
	case "mfrac":
		text = " " + terms("/") + " "
	case "msup":
		text = terms("^")
	case "msub":
		text = terms("_")
	case "msubsup", "munderover":
		text = strings.Replace(terms("^"), "^", "_", 1)
	case "msqrt":
		text = "√" + grouped(content(node))
	case "mroot":
		text = terms("^(1/") + ")"
	case "annotation", "annotation-xml":
	default:
		return converter.RenderTryNext
	}
	_, _ = w.WriteString(text) // it is a buffer
	return converter.RenderSuccess
}

// tableText has a line for each row, as Word's tables have. The rows with which mail is laid out, which
// have one cell or hold other tables, give their content as it is.
func tableText(table *html.Node, content func(*html.Node) string) string {
	const widest = 1000
	type merged struct {
		text string
		rows int // that it has yet to fill
	}
	var text strings.Builder
	above := map[int]merged{}
	for _, row := range rowsOfTable(table) {
		var cells []string
		fillFromAbove := func() {
			for m := above[len(cells)]; m.rows > 0; m = above[len(cells)] {
				above[len(cells)] = merged{m.text, m.rows - 1}
				cells = append(cells, m.text)
			}
		}
		if row.Data == "caption" {
			cells = append(cells, content(row))
		}
		for _, cell := range dom.AllChildElements(row) {
			if row.Data == "caption" {
				break
			}
			fillFromAbove()
			own := strings.TrimSpace(content(cell))
			for range min(max(numberAttribute(cell, "colspan", 1), 1), widest) {
				above[len(cells)] = merged{own, numberAttribute(cell, "rowspan", 1) - 1}
				cells = append(cells, own)
				own = ""
			}
		}
		fillFromAbove()
		holdsTable := dom.ContainsNode(row, func(n *html.Node) bool { return n.Data == "table" })
		holdsBlocks := holdsTable && slices.ContainsFunc(cells, func(cell string) bool { return strings.Contains(cell, "\n") })
		switch {
		case text.Len() > document.MaxText, !hasValues(cells):
		case len(cells) == 1, holdsBlocks:
			text.WriteString(driver.Paragraphs(cells...) + "\n")
		default:
			text.WriteString(oneLine(strings.Join(cells, cellSeparator)) + "\n")
		}
	}
	return text.String()
}

// rowsOfTable returns its caption and its own rows, with those of the foot last.
func rowsOfTable(table *html.Node) (rows []*html.Node) {
	var foot []*html.Node
	for _, child := range dom.AllChildElements(table) {
		switch child.Data {
		case "caption":
			rows = append(rows, child)
		case "tfoot":
			foot = append(foot, dom.AllChildElements(child)...)
		default:
			rows = append(rows, dom.AllChildElements(child)...)
		}
	}
	return append(rows, foot...)
}
