package parse

import (
	"strconv"
	"strings"
)

// Word's symbol fonts draw signs in the places of letters: an m in Symbol is μ. A sign's code is that letter, or 0xF000 more.

// formSigns are the boxes and ticks of the Wingdings fonts, by font and code.
var formSigns = map[string]map[rune]rune{
	"Wingdings":   {0x6F: '☐', 0x71: '☐', 0x72: '☐', 0xA8: '☐', 0x78: '☒', 0xFD: '☒', 0xFE: '☑', 0xFC: '✓', 0xFB: '✗'},
	"Wingdings 2": {0xA3: '☐', 0x53: '☒', 0x54: '☒', 0x52: '☑', 0x50: '✓', 0x4F: '✗'},
}

// The signs of the font Symbol, from the codes 0x20 and 0xA0 on.
var (
	lowSymbols  = []rune(" !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼")
	highSymbols = []rune("€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑")
)

const (
	privateCodes = 0xF000
	unknownSign  = '\ufffd'
)

// signIn returns what a font draws for a code.
func signIn(font string, code rune) rune {
	code &^= privateCodes
	if sign, isKnown := formSigns[font][code]; isKnown {
		return sign
	}
	if font != "Symbol" {
		return unknownSign
	}
	if at := int(code) - 0x20; at >= 0 && at < len(lowSymbols) {
		return lowSymbols[at]
	}
	if at := int(code) - 0xA0; at >= 0 && at < len(highSymbols) {
		return highSymbols[at]
	}
	return unknownSign
}

// symbolOf returns the sign of a sym element.
func symbolOf(e *element) string {
	code, _ := strconv.ParseUint(e.attribute("char"), 16, 16) // 0 is no sign
	return string(signIn(e.attribute("font"), rune(code)))
}

// inFont returns a text as a font draws it.
func inFont(font, text string) string {
	if font != "Symbol" && formSigns[font] == nil {
		return text
	}
	return strings.Map(func(r rune) rune {
		isCode := (r > ' ' && r <= 0xFF) || (r >= privateCodes && r <= privateCodes+0xFF)
		if isCode {
			return signIn(font, r)
		}
		return r
	}, text)
}
