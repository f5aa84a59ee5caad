package parse

import "strings"

// equation returns a part of one of Office's on one line, such as (a+b)/2, and whether e is such a part.
func (w *wordWriter) equation(e *element) (text string, isPart bool) {
	part := func(name string) string { return w.content(e.child(name)) }
	marked := func(sign, name string) string {
		if text := part(name); text != "" {
			return sign + grouped(text)
		}
		return ""
	}
	sign := func(name, usual string) string {
		if setting := e.child(e.name+"Pr", name); setting != nil {
			return setting.value()
		}
		return usual
	}
	each := func(name, between string) string {
		var texts []string
		for _, child := range e.all(name) {
			texts = append(texts, w.write(child))
		}
		return strings.Join(texts, between)
	}
	switch e.name {
	case "f":
		return apart + grouped(part("num")) + "/" + grouped(part("den")) + apart, true
	case "sSup", "sSub", "sSubSup":
		return part("e") + marked("_", "sub") + marked("^", "sup"), true
	case "sPre":
		return marked("_", "sub") + marked("^", "sup") + " " + part("e"), true
	case "rad":
		return marked("^", "deg") + "√" + grouped(part("e")), true
	case "d":
		return sign("begChr", "(") + each("e", sign("sepChr", "|")) + sign("endChr", ")"), true
	case "nary":
		return sign("chr", "∫") + marked("_", "sub") + marked("^", "sup") + " " + part("e"), true
	case "limLow":
		return part("e") + marked("_", "lim"), true
	case "limUpp":
		return part("e") + marked("^", "lim"), true
	case "func":
		return part("fName") + " " + part("e"), true
	case "acc":
		return part("e") + sign("chr", "\u0302"), true
	case "bar":
		return grouped(part("e")) + "\u0305", true
	case "eqArr":
		return each("e", "; "), true
	case "m":
		return "[" + each("mr", "; ") + "]", true
	case "mr":
		return each("e", ", "), true
	}
	return "", false
}
