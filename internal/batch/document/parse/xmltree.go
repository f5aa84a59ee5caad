package parse

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"slices"
	"strconv"
)

// element is one of an Office file's XML. Names have no namespace, since Word, PowerPoint and
// drawings use the same ones. The methods take a nil element, so that look-ups can be chained.
type element struct {
	name       string
	attributes []xml.Attr
	children   []*element
	text       string
}

// parseXML returns an element whose children are those at the top of data.
func parseXML(data []byte) (*element, error) {
	const deepest = 500
	decoder := xml.NewDecoder(bytes.NewReader(data))
	open := []*element{{}}
	for {
		token, err := decoder.Token()
		if err == io.EOF {
			return open[0], nil
		} else if err != nil {
			return nil, damagedOffice(err)
		}
		parent := open[len(open)-1]
		switch token := token.(type) {
		case xml.StartElement:
			child := &element{name: token.Name.Local, attributes: token.Attr}
			parent.children = append(parent.children, child)
			open = append(open, child)
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			if parent.children == nil {
				parent.text += string(token)
			}
		}
		if len(open) > deepest {
			return nil, damagedOffice(errors.New("its XML is nested too deeply"))
		}
	}
}

// child returns the first element at a path of names.
func (e *element) child(path ...string) *element {
	for _, name := range path {
		named := e.all(name)
		if len(named) == 0 {
			return nil
		}
		e = named[0]
	}
	return e
}

// all returns the children of that name.
func (e *element) all(name string) (named []*element) {
	if e == nil {
		return nil
	}
	for _, child := range e.children {
		if child.name == name {
			named = append(named, child)
		}
	}
	return named
}

// find returns the elements of that name at any depth, but none within another.
func (e *element) find(name string) (named []*element) {
	if e == nil {
		return nil
	}
	for _, child := range e.children {
		if child.name == name {
			named = append(named, child)
		} else {
			named = append(named, child.find(name)...)
		}
	}
	return named
}

// attribute returns the last of that name, or "". Of a slide's two ids, that is its relationship's.
func (e *element) attribute(name string) (value string) {
	if e == nil {
		return ""
	}
	for _, attribute := range e.attributes {
		isOutranked := value != "" && attribute.Name.Space == ""
		if attribute.Name.Local == name && !isOutranked {
			value = attribute.Value
		}
	}
	return value
}

// value returns the attribute in which most settings have theirs.
func (e *element) value() string { return e.attribute("val") }

func (e *element) number(attribute string) int {
	n, _ := strconv.Atoi(e.attribute(attribute))
	return n
}

// isOn reports whether a setting is there, and not switched off.
func (e *element) isOn() bool {
	return e != nil && !slices.Contains([]string{"0", "false", "off"}, e.value())
}

func isTrue(attribute string) bool { return attribute == "1" || attribute == "true" }
