package terminal

import (
	"bytes"
	"maps"
	"slices"
	"strconv"
	"strings"
)

const (
	esc = 0x1b
	// maxSequence bounds the parameters kept of one escape sequence.
	maxSequence = 128
	// maxKeyboardStack is more than terminals keep.
	maxKeyboardStack = 64
)

// modes follows a program's output for the terminal modes that it leaves on.
type modes struct {
	inEscape, inCSI bool
	params          []byte

	// private holds the DEC private modes that are not at their default.
	private map[int]bool
	// keyboard holds the kitty keyboard flags pushed, for the main and the
	// alternate screen, which have a stack each.
	keyboard    [2][]string
	keyboardSet [2]string
	otherKeys   string // xterm's modifyOtherKeys
	cursorShape string
	region      string
	keypad      bool
}

func (m *modes) feed(data []byte) {
	for len(data) > 0 {
		if !m.inEscape && !m.inCSI {
			at := bytes.IndexByte(data, esc)
			if at < 0 {
				return
			}
			data = data[at:]
		}
		c := data[0]
		data = data[1:]
		switch {
		case c == esc:
			m.inEscape = true
			m.inCSI = false
		case m.inEscape:
			m.inEscape = false
			m.inCSI = c == '['
			m.params = m.params[:0]
			switch c {
			case '=', '>':
				m.keypad = c == '='
			case 'c':
				*m = modes{}
			}
		case c >= 0x40:
			m.inCSI = false
			m.apply(m.params, c)
		case len(m.params) < maxSequence:
			m.params = append(m.params, c)
		}
	}
}

func onByDefault(mode int) bool { return mode == 7 || mode == 25 } // wrapping, the cursor

func (m *modes) screen() int {
	if m.private[47] || m.private[1047] || m.private[1049] {
		return 1
	}
	return 0
}

func (m *modes) apply(params []byte, final byte) {
	var kind byte
	if len(params) > 0 && params[0] >= '<' {
		kind = params[0]
		params = params[1:]
	}
	stack := &m.keyboard[m.screen()]
	switch {
	case kind == '?' && (final == 'h' || final == 'l'):
		for number := range strings.SplitSeq(string(params), ";") {
			mode, err := strconv.Atoi(number)
			switch {
			// These are the user's own preferences, or act only once.
			case err != nil || mode > 9999 || slices.Contains([]int{3, 8, 12, 1034, 1048}, mode):
			case (final == 'h') == onByDefault(mode):
				delete(m.private, mode)
			case m.private == nil:
				m.private = map[int]bool{mode: true}
			default:
				m.private[mode] = true
			}
		}
	case kind == '>' && final == 'u' && len(*stack) < maxKeyboardStack:
		*stack = append(*stack, string(params))
	case kind == '<' && final == 'u':
		n, _ := strconv.Atoi(string(params))
		*stack = (*stack)[:len(*stack)-min(max(n, 1), len(*stack))]
	case kind == '=' && final == 'u' && len(*stack) == 0:
		m.keyboardSet[m.screen()] = emptyIfDefault(string(params), "", "0", "0;1")
	case kind == '>' && final == 'm':
		if len(params) == 0 || params[0] == '4' {
			m.otherKeys = emptyIfDefault(string(params), "4", "4;", "4;0")
		}
	case kind == 0 && final == 'q' && bytes.HasSuffix(params, []byte{' '}):
		m.cursorShape = emptyIfDefault(string(params), " ", "0 ")
	case kind == 0 && final == 'r':
		m.region = emptyIfDefault(string(params), ";", "0;0")
	}
}

// emptyIfDefault returns value, or "" if it is one of the ways to spell the default.
func emptyIfDefault(value string, defaults ...string) string {
	if slices.Contains(defaults, value) {
		return ""
	}
	return value
}

// step is one mode: how it is switched on and off.
type step struct{ on, off string }

// steps lists the modes that are on, in an order in which they can be set.
func (m *modes) steps() []step {
	const csi = "\x1b["
	var steps []step
	keyboard := func(screen int) {
		if flags := m.keyboardSet[screen]; flags != "" {
			steps = append(steps, step{csi + "=" + flags + "u", csi + "=0u"})
		}
		for _, flags := range m.keyboard[screen] {
			steps = append(steps, step{csi + ">" + flags + "u", csi + "<u"})
		}
	}
	keyboard(0)
	for _, mode := range slices.Sorted(maps.Keys(m.private)) {
		s := step{csi + "?" + strconv.Itoa(mode) + "h", csi + "?" + strconv.Itoa(mode) + "l"}
		if onByDefault(mode) {
			s.on, s.off = s.off, s.on
		}
		steps = append(steps, s)
	}
	if m.screen() == 1 {
		keyboard(1)
	}
	if m.otherKeys != "" {
		steps = append(steps, step{csi + ">" + m.otherKeys + "m", csi + ">4m"})
	}
	if m.cursorShape != "" {
		steps = append(steps, step{csi + m.cursorShape + "q", csi + "0 q"})
	}
	if m.region != "" {
		// Setting the region moves the cursor, so that is saved round it.
		steps = append(steps, step{"\x1b7" + csi + m.region + "r\x1b8", "\x1b7" + csi + "r\x1b8"})
	}
	if m.keypad {
		steps = append(steps, step{"\x1b=", "\x1b>"})
	}
	return steps
}

// undo returns the escape sequences that switch off all that is on; "" if nothing is.
func (m *modes) undo() string {
	var out strings.Builder
	for _, s := range slices.Backward(m.steps()) {
		out.WriteString(s.off)
	}
	if out.Len() > 0 {
		out.WriteString("\x1b[0m")
	}
	return out.String()
}

// redo is the reverse of undo.
func (m *modes) redo() string {
	var out strings.Builder
	for _, s := range m.steps() {
		out.WriteString(s.on)
	}
	return out.String()
}
