package parse

import (
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/html"
)

var (
	unseenElements = strings.Fields("head script style template")
	blockElements  = strings.Fields("address article aside blockquote caption center dd div dl dt fieldset figcaption figure " +
		"footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol p pre section table tr ul")
	whiteSpace = regexp.MustCompile(`[ \t\r\n\f]+`)
)

// htmlText returns the text that a mail program shows, with a line for each row of a table.
// Converters to Markdown or the like will not do: they put marks and
// spaces into a number that is partly bold, which changes its value.
func htmlText(source string) (string, error) {
	root, err := html.Parse(strings.NewReader(source))
	if err != nil {
		return "", err
	}
	var w htmlWriter
	w.element(root)
	w.endLine()
	return w.text.String(), nil
}

type htmlWriter struct {
	text, line strings.Builder
	openPres   int // the <pre> elements that have begun, in which line ends count
}

func (w *htmlWriter) element(parent *html.Node) {
	cells := 0
	for node := range parent.ChildNodes() {
		switch name := node.Data; {
		case node.Type == html.TextNode && w.openPres > 0:
			w.line.WriteString(node.Data)
		case node.Type == html.TextNode:
			w.line.WriteString(whiteSpace.ReplaceAllString(node.Data, " "))
		case node.Type != html.ElementNode, slices.Contains(unseenElements, name):
		case name == "br":
			w.line.WriteString("\n")
		case name == "td", name == "th":
			if cells > 0 {
				w.line.WriteString(cellSeparator)
			}
			cells++
			w.element(node)
		case name == "sup": // shops raise the cents, and print no point
			w.line.WriteString(" ")
			w.element(node)
		case slices.Contains(blockElements, name):
			w.block(node)
		default:
			w.element(node)
		}
	}
}

func (w *htmlWriter) block(node *html.Node) {
	if isWholeCell(node) {
		w.element(node)
		return
	}
	if node.Data == "pre" {
		w.openPres++
		defer func() { w.openPres-- }()
	}
	w.endLine()
	w.element(node)
	w.endLine()
	if node.Data == "p" || node.Data == "table" {
		w.text.WriteString("\n")
	}
}

// isWholeCell reports whether a block is the one paragraph of a table's cell, and so stays on its row's line.
func isWholeCell(node *html.Node) bool {
	inCell := node.Parent.Data == "td" || node.Parent.Data == "th"
	isParagraph := node.Data == "p" || node.Data == "div"
	isBlank := func(n *html.Node) bool { return n.Type != html.ElementNode && strings.TrimSpace(n.Data) == "" }
	// Neighbours are told by looking past one node of white space, so that a cell of many paragraphs takes linear time.
	before := node.PrevSibling
	after := node.NextSibling
	isFirst := before == nil || (before.PrevSibling == nil && isBlank(before))
	isLast := after == nil || (after.NextSibling == nil && isBlank(after))
	isAlone := isFirst && isLast
	return inCell && isParagraph && isAlone
}

// endLine leaves out the lines that have only the empty cells with which mail is laid out.
func (w *htmlWriter) endLine() {
	for line := range strings.Lines(w.line.String()) {
		line = strings.Join(strings.Fields(line), " ")
		if strings.Trim(line, " |") != "" {
			w.text.WriteString(line + "\n")
		}
	}
	w.line.Reset()
}
