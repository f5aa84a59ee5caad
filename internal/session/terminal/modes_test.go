package terminal

import "testing"

func TestUndo(t *testing.T) {
	const plain = "\x1b[0m"
	for output, want := range map[string]string{
		"text \x1b[31mred\x1b[2J":                           "",
		"\x1b[?1049h\x1b[?25l\x1b[?25h\x1b[?1049l":          "",
		"\x1b[?1000;1006h\x1b[?1000l":                       "\x1b[?1006l" + plain,
		"\x1b[?25l\x1b[?2031h":                              "\x1b[?2031l\x1b[?25h" + plain,
		"\x1b[>1u\x1b[>3u\x1b[<u":                           "\x1b[<u" + plain,
		"\x1b[>1u\x1b[?1049h\x1b[>7u":                       "\x1b[<u\x1b[?1049l\x1b[<u" + plain,
		"\x1b[>4;2m\x1b=":                                   "\x1b>\x1b[>4m" + plain,
		"\x1b[>4;2m\x1b[>4m\x1b[5 q\x1b[0 q\x1b[2;9r\x1b[r": "",
		"\x1b[?2004h\x1bc":                                  "",
	} {
		var m modes
		m.feed([]byte(output))
		if m.undo() != want {
			t.Errorf("%q: undone by %q, want %q", output, m.undo(), want)
		}
	}
}

// However the output is cut into reads, undo switches everything off and redo on again.
func FuzzModes(f *testing.F) {
	f.Add([]byte("\x1b[>1u\x1b[?1049;1003h\x1b[=5;1u\x1b[?7l\x1b[3;9r\x1b[6 q\x1b="), 7)
	f.Fuzz(func(t *testing.T, output []byte, cut int) {
		cut = int(uint(cut) % uint(len(output)+1))
		var whole, parts modes
		whole.feed(output)
		parts.feed(output[:cut])
		parts.feed(output[cut:])
		undo := whole.undo()
		redo := whole.redo()
		if parts.undo() != undo {
			t.Fatalf("cut at %d: %q, whole: %q", cut, parts.undo(), undo)
		}
		whole.feed([]byte(undo))
		if whole.undo() != "" {
			t.Fatalf("%q leaves %q to do", undo, whole.undo())
		}
		whole.feed([]byte(redo))
		if whole.undo() != undo {
			t.Fatalf("%q restores %q, not %q", redo, whole.undo(), undo)
		}
	})
}
