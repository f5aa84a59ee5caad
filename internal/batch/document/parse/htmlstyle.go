package parse

import (
	"cmp"
	"encoding/hex"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/JohannesKaufmann/dom"
	"github.com/andybalholm/cascadia"
	"golang.org/x/net/html"
)

// This file applies the little of CSS that decides what a page says: what is hidden, added, struck out or set apart, or how a list counts.

// cssRule is one selector of a style sheet, with its declarations.
type cssRule struct {
	selector     cascadia.Sel
	declarations string
}

var (
	cssComment = regexp.MustCompile(`(?s)/\*.*?\*/|<!--|-->|@(import|charset)[^;]*;`)
	cssZero    = regexp.MustCompile(`^0*\.?0+[a-z%]*$`)
	cssClear   = regexp.MustCompile(`^(transparent|rgba\(.*[,/]0(\.0*)?\))$`)
	cssRGB     = regexp.MustCompile(`^rgba?\( *(\d+)[, ]+(\d+)[, ]+(\d+) *(?:[,/] *1 *)?\)$`)
	cssContent = regexp.MustCompile(`(?:^|[;\s])content\s*:\s*(?:"([^"]*)"|'([^']*)'|[a-z])`)
	cssEscape  = regexp.MustCompile(`\\[[:xdigit:]]{1,6} ?`)
	cssFarAway = regexp.MustCompile(`^-(\d{4,}|999)`)
	cssFaint   = regexp.MustCompile(`^0*\.0[0-2]\d*$`)
	cssTiny    = regexp.MustCompile(`^(0*\.\d+|1)(px|pt)$`)
	// cssClipped matches what leaves nothing of an element, as is done to a text for screen readers.
	cssClipped  = regexp.MustCompile(`^rect\(([01](px)?[, ]*){4}\)$|^inset\((50|100)%\)$`)
	cssVariable = regexp.MustCompile(`var\(\s*(--[\w-]+)\s*(?:,\s*([^()]*))?\)`)
	cssForLarge = regexp.MustCompile(`^@layer\b|^@supports\s*\(|^@media\s*(only\s+)?(screen|all)?(\s*(and\s*)?\(\s*min-width[^)]*\))?$`)
)

// rulesIn returns those that hold on a large screen.
func rulesIn(sheet string) (rules []cssRule) {
	// block is one that has begun.
	type block struct {
		head  string
		holds bool   // as far as those round it go
		own   string // its declarations so far
	}
	open := []block{{head: "@layer", holds: true}}
	sheet = cssComment.ReplaceAllString(sheet, "")
	for at := strings.IndexAny(sheet, "{}"); at >= 0; at = strings.IndexAny(sheet, "{}") {
		inner := &open[len(open)-1]
		if text := sheet[:at]; sheet[at] == '{' {
			head := strings.LastIndex(text, ";") + 1
			inner.own += text[:head]
			open = append(open, block{head: strings.TrimSpace(text[head:]), holds: inner.holds && cssForLarge.MatchString(inner.head)})
		} else if len(open) > 1 {
			group, _ := cascadia.ParseGroupWithPseudoElements(inner.head) // a browser too passes over what it does not know
			for i := 0; inner.holds && i < len(group); i++ {
				rules = append(rules, cssRule{group[i], inner.own + text})
			}
			open = open[:len(open)-1]
		}
		sheet = sheet[at+1:]
	}
	return rules
}

// styler takes out of a page what is hidden.
type styler struct {
	rules  []cssRule // the weakest first
	hidden strings.Builder
}

// inherited is what an element passes on to the text inside it.
type inherited struct {
	invisible, tiny    bool
	colour, background string // the second is "" where it is not known
	isPainted          bool   // the letters take the colours of the background, whatever their own
	variables          map[string]string
}

func (look inherited) isUnseen() bool {
	hasNoInk := cssClear.MatchString(look.colour) || areAlike(look.colour, look.background)
	return look.invisible || look.tiny || (hasNoInk && !look.isPainted)
}

// applyStyles returns the text that it has taken out.
func applyStyles(root *html.Node) (hidden string) {
	var s styler
	top := inherited{colour: "#000000", background: "#ffffff"}
	for node := range root.Descendants() {
		switch {
		case node.Type != html.ElementNode:
		case node.Data == "style" && dom.GetAttributeOr(node, "media", "") != "print":
			sheet := dom.CollectText(node)
			s.rules = append(s.rules, rulesIn(sheet)...)
			if importsSheet(sheet) {
				top.background = ""
			}
		case node.Data == "link":
			top.background = "" // a style sheet that is elsewhere may colour anything
		}
	}
	slices.SortStableFunc(s.rules, func(a, b cssRule) int {
		first := a.selector.Specificity()
		second := b.selector.Specificity()
		return slices.Compare(first[:], second[:])
	})
	s.apply(root, nil, top)
	return s.hidden.String()
}

var cssImport = regexp.MustCompile(`@import[^;]*`)

// importsSheet reports whether a style sheet takes in another, other than for its fonts.
func importsSheet(sheet string) bool {
	return slices.ContainsFunc(cssImport.FindAllString(sheet, -1), func(rule string) bool { return !strings.Contains(rule, "font") })
}

// apply is for the content of parent, which has this style and look.
func (s *styler) apply(parent *html.Node, outer map[string]string, look inherited) {
	isUnseen := look.isUnseen()
	for _, node := range dom.AllChildNodes(parent) {
		if node.Type == html.TextNode && isUnseen {
			s.hidden.WriteString(node.Data + " ")
			node.Data = strings.Map(keepSpace, node.Data)
		}
		if node.Type != html.ElementNode {
			continue
		}
		style := s.styleOf(node)
		variables := resolveVariables(style, look.variables)
		if isRemoved(node, style) {
			s.hidden.WriteString(dom.CollectText(node) + " ")
			parent.RemoveChild(node)
			continue
		}
		inner := look.with(style)
		inner.variables = variables
		s.apply(node, style, inner)
		surround(node, s.generated(node, "before", inner), s.generated(node, "after", inner))
		setApart(node, style, outer)
		if strings.Contains(style["text-decoration"]+style["text-decoration-line"], "line-through") {
			strikeTexts(node)
		}
		listTypes := map[string]string{"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A", "lower-roman": "i", "upper-roman": "I"}
		if kind := listTypes[cmp.Or(style["list-style-type"], style["list-style"])]; kind != "" {
			node.Attr = slices.Insert(node.Attr, 0, html.Attribute{Key: "type", Val: kind})
		}
	}
}

// generated returns the text that the style sheets put before or after an element's content.
func (s *styler) generated(node *html.Node, place string, look inherited) (text string) {
	declarations := s.declarationsFor(node, place)
	for _, block := range declarations {
		if match := cssContent.FindStringSubmatch(block); match != nil {
			text = match[1] + match[2]
		}
	}
	if text == "" {
		return ""
	}
	if style := cascade(declarations); isRemoved(new(html.Node), style) || look.with(style).isUnseen() {
		return ""
	}
	text = cssEscape.ReplaceAllStringFunc(text, func(escape string) string {
		code, _ := strconv.ParseInt(strings.Trim(escape, `\ `), 16, 32) // the pattern admits only numbers
		return string(rune(code))
	})
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.Is(unicode.Co, r) }) {
		return "" // an icon
	}
	return strings.TrimSpace(text)
}

// setApart keeps the text of an inline element from running into its neighbours', where its style or its parent's parts them.
func setApart(node *html.Node, style, outer map[string]string) {
	if dom.NameIsBlockNode(node.Data) || node.FirstChild == nil {
		return
	}
	isSet := func(name string) bool {
		return style[name] != "" && style[name] != "none" && !cssZero.MatchString(style[name])
	}
	isItem := strings.HasSuffix(outer["display"], "flex") || strings.HasSuffix(outer["display"], "grid")
	isBox := strings.HasPrefix(style["display"], "inline-") || style["position"] == "absolute"
	hasRoom := slices.ContainsFunc([]string{"float", "margin-left", "margin-right", "padding-left", "padding-right"}, isSet)
	switch {
	case slices.Contains([]string{"table", "thead", "tbody", "tfoot", "tr", "td", "th", "sup", "sub", "select"}, node.Data):
	case style["vertical-align"] == "super":
		markDigits(node, raised)
	case style["vertical-align"] == "sub":
		markDigits(node, lowered)
	case slices.Contains([]string{"block", "flex", "grid", "list-item", "table", "table-row", "table-cell"}, style["display"]):
		surround(node, " ", " ")
	case isItem, isBox, hasRoom, style["vertical-align"] == "top":
		markDigits(node, apart)
	}
}

// markDigits puts a mark before an element's text and [apart] after it, where a number could run on.
func markDigits(node *html.Node, mark string) {
	const inNumber = "0123456789-−"
	text := dom.CollectText(node)
	if strings.TrimLeft(text, inNumber) != text {
		surround(node, mark, "")
	}
	if strings.TrimRight(text, inNumber) != text {
		surround(node, "", apart)
	}
}

func keepSpace(r rune) rune {
	if unicode.IsSpace(r) {
		return r
	}
	return -1
}

func strikeTexts(node *html.Node) {
	isText := func(n *html.Node) bool { return n.Type == html.TextNode && strings.TrimSpace(n.Data) != "" }
	for _, text := range dom.FindAllNodes(node, isText) {
		dom.WrapNode(text, &html.Node{Type: html.ElementNode, Data: "s"})
	}
}

// styleOf returns the value of each property that is set on the element itself.
func (s *styler) styleOf(node *html.Node) map[string]string {
	attribute := func(name string) string { return dom.GetAttributeOr(node, name, "") }
	declarations := []string{"color:" + attribute("color"), "background:" + attribute("bgcolor"), "background-image:" + attribute("background")}
	return cascade(slices.Concat(declarations, s.declarationsFor(node, ""), []string{attribute("style")}))
}

// declarationsFor returns those of the rules for an element, or for its pseudo-element of this name, the weakest first.
func (s *styler) declarationsFor(node *html.Node, pseudo string) (declarations []string) {
	for _, rule := range s.rules {
		if rule.selector.PseudoElement() == pseudo && rule.selector.Match(node) {
			declarations = append(declarations, rule.declarations)
		}
	}
	return declarations
}

func cascade(declarations []string) map[string]string {
	style := map[string]string{}
	important := map[string]bool{}
	for declaration := range strings.SplitSeq(strings.ToLower(strings.Join(declarations, ";")), ";") {
		name, value, _ := strings.Cut(declaration, ":")
		name = strings.TrimSpace(name)
		if !strings.HasPrefix(name, "--") {
			name = strings.TrimSuffix(name, "-color")
		}
		value, _, isImportant := strings.Cut(value, "!")
		value = strings.TrimSpace(value)
		if value != "" && (isImportant || !important[name]) {
			style[name] = value
			important[name] = isImportant
		}
	}
	return style
}

// resolveVariables puts their values into a style, and returns the variables that hold within its element.
func resolveVariables(style, outer map[string]string) map[string]string {
	const longest = 200 // bytes of a value that matters here
	variables := outer
	isOwn := false
	resolved := func(value string) string {
		return cssVariable.ReplaceAllStringFunc(value, func(use string) string {
			match := cssVariable.FindStringSubmatch(use)
			return cmp.Or(variables[match[1]], match[2], use)
		})
	}
	for name, value := range style {
		if !strings.HasPrefix(name, "--") || len(value) > longest || outer[name] == value {
			continue
		}
		if !isOwn {
			variables = map[string]string{}
			maps.Copy(variables, outer)
			isOwn = true
		}
		variables[name] = value
	}
	for name, value := range style {
		if !strings.HasPrefix(name, "--") && len(value) <= longest && strings.Contains(value, "var(") {
			style[name] = resolved(resolved(value)) // one may name another
		}
	}
	return variables
}

func isRemoved(node *html.Node, style map[string]string) bool {
	has := func(pattern *regexp.Regexp, names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return pattern.MatchString(style[name]) })
	}
	_, isMarked := dom.GetAttribute(node, "hidden")
	_, isOpen := dom.GetAttribute(node, "open")
	isClosed := isMarked || (node.Data == "dialog" && !isOpen)
	switch {
	case node.Data == "html", node.Data == "body": // which a script shows once it has loaded
		return false
	case isClosed && style["display"] == "", node.Data == "template", style["display"] == "none", style["transform"] == "scale(0)", has(cssZero, "opacity"):
		return true
	case has(cssFaint, "opacity"), has(cssClipped, "clip-path"), has(cssClipped, "clip") && style["position"] != "":
		return true
	case style["overflow"] == "hidden" && has(cssZero, "height", "max-height", "width", "max-width"):
		return true
	}
	return has(cssFarAway, "left", "top", "text-indent", "margin-left")
}

func (look inherited) with(style map[string]string) inherited {
	if visibility := style["visibility"]; visibility != "" {
		look.invisible = visibility == "hidden" || visibility == "collapse"
	}
	if size := cmp.Or(style["font-size"], style["font"]); size != "" {
		look.tiny = cssZero.MatchString(size) || cssTiny.MatchString(size) || strings.HasPrefix(size, "0/")
	}
	if style["position"] != "" && style["position"] != "static" {
		look.background = "" // it may lie over a picture
	}
	look.isPainted = look.isPainted || cmp.Or(style["background-clip"], style["-webkit-background-clip"]) == "text"
	if colour := style["color"]; colour != "" && colour != "inherit" {
		look.colour = plainColour(colour)
	}
	if background := cmp.Or(style["background-image"], style["background"]); background != "" && background != "transparent" {
		look.background = plainColour(background)
	}
	return look
}

// plainColour gives the usual spellings of a colour one form.
func plainColour(colour string) string {
	if match := cssRGB.FindStringSubmatch(colour); match != nil {
		colour = "#"
		for _, part := range match[1:] {
			level, _ := strconv.ParseUint(part, 10, 8) // a higher one counts as the highest
			colour += fmt.Sprintf("%02x", level)
		}
	}
	colour = strings.ReplaceAll(colour, " ", "")
	switch {
	case colour == "white", strings.HasPrefix(colour, "hsl(") && strings.HasSuffix(colour, "%,100%)"):
		return "#ffffff"
	case colour == "black":
		return "#000000"
	case len(colour) == len("#fff") && colour[0] == '#':
		return string([]byte{'#', colour[1], colour[1], colour[2], colour[2], colour[3], colour[3]})
	}
	return colour
}

// areAlike reports whether no eye tells two plain colours apart.
func areAlike(a, b string) bool {
	const mostDifference = 3 // of 255
	first, errFirst := hex.DecodeString(strings.TrimPrefix(a, "#"))
	second, errSecond := hex.DecodeString(strings.TrimPrefix(b, "#"))
	if errFirst != nil || errSecond != nil {
		return a == b
	}
	return slices.EqualFunc(first, second, func(x, y byte) bool { return max(x, y)-min(x, y) <= mostDifference })
}
