package parse

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/JohannesKaufmann/dom"
	"github.com/andybalholm/cascadia"
	"golang.org/x/net/html"
)

// This file applies the little of CSS that decides what a page says: what is hidden, struck out, or how a list counts.

// cssRule is one selector of a style sheet, with its declarations.
type cssRule struct {
	selector     cascadia.Sel
	declarations string
}

var (
	cssComment = regexp.MustCompile(`(?s)/\*.*?\*/|<!--|-->|@(import|charset)[^;]*;`)
	// cssBlock matches a rule, or an at-rule with the rules inside it.
	cssBlock    = regexp.MustCompile(`([^{}]*)\{((?:[^{}]|\{[^{}]*\})*)\}`)
	cssZero     = regexp.MustCompile(`^0*\.?0+[a-z%]*$`)
	cssFarAway  = regexp.MustCompile(`^-\d{4,}`)
	cssForLarge = regexp.MustCompile(`^@media\s+(only\s+)?(screen|all)?(\s*(and\s*)?\(\s*min-width[^)]*\))?$`)
)

// rulesIn returns those that hold on a large screen.
func rulesIn(sheet string) (rules []cssRule) {
	for _, block := range cssBlock.FindAllStringSubmatch(cssComment.ReplaceAllString(sheet, ""), -1) {
		selectors := strings.TrimSpace(block[1])
		if cssForLarge.MatchString(selectors) {
			rules = append(rules, rulesIn(block[2])...)
		}
		group, _ := cascadia.ParseGroup(selectors) // a browser too passes over what it does not know
		for _, selector := range group {
			rules = append(rules, cssRule{selector, block[2]})
		}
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
}

// applyStyles returns the text that it has taken out.
func applyStyles(root *html.Node) (hidden string) {
	var s styler
	top := inherited{colour: "#000000", background: "#ffffff"}
	for node := range root.Descendants() {
		switch {
		case node.Type != html.ElementNode:
		case node.Data == "style" && dom.GetAttributeOr(node, "media", "") != "print":
			s.rules = append(s.rules, rulesIn(dom.CollectText(node))...)
		case node.Data == "link":
			top.background = "" // a style sheet that is elsewhere may colour anything
		}
	}
	slices.SortStableFunc(s.rules, func(a, b cssRule) int {
		first := a.selector.Specificity()
		second := b.selector.Specificity()
		return slices.Compare(first[:], second[:])
	})
	s.apply(root, top)
	return s.hidden.String()
}

func (s *styler) apply(parent *html.Node, look inherited) {
	for _, node := range dom.AllChildNodes(parent) {
		isUnseen := look.invisible || look.tiny || look.colour == look.background
		if node.Type == html.TextNode && isUnseen {
			s.hidden.WriteString(node.Data + " ")
			node.Data = strings.Map(keepSpace, node.Data)
		}
		if node.Type != html.ElementNode {
			continue
		}
		style := s.styleOf(node)
		if isRemoved(node, style) {
			s.hidden.WriteString(dom.CollectText(node) + " ")
			parent.RemoveChild(node)
			continue
		}
		s.apply(node, look.with(style))
		if strings.Contains(style["text-decoration"]+style["text-decoration-line"], "line-through") {
			strikeTexts(node)
		}
		listTypes := map[string]string{"lower-alpha": "a", "lower-latin": "a", "upper-alpha": "A", "upper-latin": "A", "lower-roman": "i", "upper-roman": "I"}
		if kind := listTypes[cmp.Or(style["list-style-type"], style["list-style"])]; kind != "" {
			node.Attr = slices.Insert(node.Attr, 0, html.Attribute{Key: "type", Val: kind})
		}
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
	for _, rule := range s.rules {
		if rule.selector.Match(node) {
			declarations = append(declarations, rule.declarations)
		}
	}
	style := map[string]string{}
	important := map[string]bool{}
	for declaration := range strings.SplitSeq(strings.ToLower(strings.Join(append(declarations, attribute("style")), ";")), ";") {
		name, value, _ := strings.Cut(declaration, ":")
		name = strings.TrimSuffix(strings.TrimSpace(name), "-color")
		value, _, isImportant := strings.Cut(value, "!")
		value = strings.TrimSpace(value)
		if value != "" && (isImportant || !important[name]) {
			style[name] = value
			important[name] = isImportant
		}
	}
	return style
}

func isRemoved(node *html.Node, style map[string]string) bool {
	has := func(pattern *regexp.Regexp, names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return pattern.MatchString(style[name]) })
	}
	_, isMarked := dom.GetAttribute(node, "hidden")
	switch {
	case node.Data == "html", node.Data == "body": // which a script shows once it has loaded
		return false
	case isMarked, node.Data == "template", style["display"] == "none", has(cssZero, "opacity"):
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
		look.tiny = cssZero.MatchString(size) || size == "1px"
	}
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
	colour = strings.ReplaceAll(colour, " ", "")
	switch {
	case colour == "white", colour == "rgb(255,255,255)":
		return "#ffffff"
	case colour == "black", colour == "rgb(0,0,0)":
		return "#000000"
	case len(colour) == len("#fff") && colour[0] == '#':
		return string([]byte{'#', colour[1], colour[1], colour[2], colour[2], colour[3], colour[3]})
	}
	return colour
}
