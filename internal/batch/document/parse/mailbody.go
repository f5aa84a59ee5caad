package parse

import (
	"regexp"
	"slices"
	"strings"

	"github.com/jhillyerd/enmime/v2"
)

func isBody(part *enmime.Part) bool {
	return slices.Contains([]string{"", "text/plain", "text/html"}, part.ContentType) && part.Disposition != "attachment" && part.FileName == ""
}

// bodyText returns the markup itself of HTML that is nested too deeply to parse.
func bodyText(part *enmime.Part) string {
	source := string(part.Content)
	if part.ContentType != "text/html" {
		return source
	}
	text, err := htmlText(source)
	if err != nil {
		return source
	}
	return text
}

// version is a message's bodies of one kind: its plain text, or its HTML.
type version struct {
	bodies []*enmime.Part
	text   string
}

func versionOf(alternatives *enmime.Part, isOfKind func(*enmime.Part) bool) version {
	var texts []string
	bodies := alternatives.DepthMatchAll(func(part *enmime.Part) bool { return isBody(part) && isOfKind(part) })
	for _, body := range bodies {
		texts = append(texts, bodyText(body))
	}
	return version{bodies, strings.TrimSpace(links.ReplaceAllString(strings.Join(texts, "\n"), ""))}
}

var (
	links   = regexp.MustCompile(`(https?|cid|mailto):\S+`)
	numbers = regexp.MustCompile(`\pN+`)
)

// hasNumbersOf reports whether each run of digits in other is in v too.
func (v version) hasNumbersOf(other version) bool {
	own := map[string]bool{}
	for _, number := range numbers.FindAllString(v.text, -1) {
		own[number] = true
	}
	return !slices.ContainsFunc(numbers.FindAllString(other.text, -1), func(number string) bool { return !own[number] })
}

// repeatedBodies returns those to leave out of a message that comes both as text and as HTML.
// That is the HTML, unless the text is only a stub that tells the reader to look at it.
// Senders do write the two apart, so neither is left out if it has a number that the other lacks.
func repeatedBodies(alternatives *enmime.Part) []*enmime.Part {
	plain := versionOf(alternatives, func(body *enmime.Part) bool { return body.ContentType != "text/html" })
	html := versionOf(alternatives, func(body *enmime.Part) bool { return body.ContentType == "text/html" })
	isStub := 3*len(plain.text) < 2*len(html.text)
	switch {
	case !isStub && plain.hasNumbersOf(html):
		return html.bodies
	case html.text != "" && html.hasNumbersOf(plain):
		return plain.bodies
	}
	return nil
}
