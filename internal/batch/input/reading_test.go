package input

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func TestEncodings(t *testing.T) {
	const notUTF8 = "not UTF-8; name its encoding with --encoding, such as windows-1252 or shift_jis, or save it as UTF-8"
	plain := strings.Repeat("plain ", 1000)
	unmarked := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	for _, c := range []struct{ name, saved, want string }{
		{"", plain + "Zoë \ufffd", plain + "Zoë \ufffd"},
		{"", encoded(charmap.Windows1252, plain+"Zoë"), notUTF8},
		{"", encoded(charmap.Windows1251, "Счёт"), notUTF8},
		{"", encoded(unmarked, "Łódź, 1200 zł\r\n"), errBinary.Error()},
		{"", encoded(unmarked, "plain"), errBinary.Error()},
		{"windows-1252", encoded(unmarked, "plain"), errBinary.Error()},
		{"", encoded(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), "Łódź"), "Łódź"},
		{"cp1250", encoded(charmap.Windows1250, "Łódź"), "Łódź"},
		{"windows-1250", "Łódź", "Łódź"},
		{"windows-1250", encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), "Łódź"), "Łódź"},
		{"windows-1250", "\ufeffŁódź \xa3", "marked as UTF-8, but has bytes that are not, which --encoding cannot mend; save it anew as UTF-8"},
		{"Shift-JIS", encoded(japanese.ShiftJIS, "請求書"), "請求書"},
		{"iso-2022-jp", encoded(japanese.ISO2022JP, plain+"請求書"), plain + "請求書"},
		{"iso-2022-jp", "請求書", "請求書"},
		{"utf-16le", encoded(unmarked, "привет\n"), "привет"},
		{"utf-16le", "A prompt.", "A prompt."},
		{"shift_jis", plain + "\x81", "neither UTF-8 nor shift_jis; check --encoding"},
	} {
		e, err := ParseEncoding(c.name)
		if (err != nil) != (c.name == "") {
			t.Fatalf("%q: %v", c.name, err)
		}
		got, err := e.ReadText(strings.NewReader(c.saved))
		if err != nil {
			got = err.Error()
		}
		if got != c.want {
			t.Errorf("%.40q as %q: got %.120q", c.saved, c.name, got)
		}
	}
}

func TestNamesOfEncodings(t *testing.T) {
	for name := range strings.FieldsSeq("latin1 cp1252 windows-1251 CP437 cp850 KOI8-R ISO_8859-15 sjis euc-jp gbk gb18030 big5 UTF-16BE x-mac-cyrillic") {
		if _, err := ParseEncoding(name); err != nil {
			t.Error(err)
		}
	}
	for _, name := range []string{"klingon", "utf-7"} {
		if _, err := ParseEncoding(name); err == nil {
			t.Errorf("%s passed", name)
		}
	}
}

func TestRecordsInAnotherEncodingAreRefused(t *testing.T) {
	rows := "text\n" + strings.Repeat("plain\n", sampleSize/5)
	for _, c := range []struct{ name, saved string }{
		{"", rows + "Zo\xeb\n"},
		{"shift_jis", rows + "\x81\n"},
		{"", encoded(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), `{"text":"a"}`)},
		{"cp1252", encoded(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), `{"text":"a"}`)},
	} {
		named, _ := ParseEncoding(c.name)
		_, err := read("{{.text}}", Config{Paths: []string{"-"}, Stdin: strings.NewReader(c.saved), Encoding: named})
		if err == nil || !strings.HasPrefix(err.Error(), "standard input: ") || !strings.Contains(err.Error(), "--encoding") {
			t.Errorf("%.20q as %q: got %v", c.saved, c.name, err)
		}
	}
}

func TestNoRowIsDroppedInSilence(t *testing.T) {
	const empty = "!empty in every field that the prompt uses"
	for _, c := range []struct {
		file, text, prompt string
		noHeader           bool
		want, says         string
	}{
		{"r.csv", "name\nAda\nName\nBob\n", "{{.name}}", false, "1=Ada 2=Name 3=Bob", ""},
		{"r.csv", "a,b\n1,2\nA,B\n,\n3,4\n", "{{.a}}", false, "1=1 2=3", "header again: line 3|no values: line 4"},
		{"r.csv", "x,1\ny,2\n", "{{.text}}", false, `1={"1":"2","x":"y"}`, `line 1 is taken for the header, with the columns ["x" "1"]|--no-header`},
		{"r.csv", "x;1\ny;2\n", "{{.column2}}", true, "1=1 2=2", "2 columns"},
		{"r.csv", "sep=;\nx,y;1\n", "{{.column1}}", true, "1=x,y", "2 columns"},
		{"r.txt", "late, again\n5\" disk\nfine\n", "{{.text}}", true, `1=late, again 2=5" disk 3=fine`, ""},
		{"r.csv", "text,c,c\na,b,c\n", "{{.text}}{{.c_2}}", false, "1=ac", `called ["c_2"]`},
		{"r.csv", "text,size\na,5\" disk\nb,\"x, y\"\n", "{{.text}}", false, "1=a 2=b", ""},
		{"r.json", `{"data":[{"text":"a"},{"text":"b"}],"count":2}`, "{{.text}}", false, "1=a 2=b", `the 2 in "data"`},
		{"r.json", `{"page":{"reviews":[{"body":"a"}],"tags":["t"]},"n":1}`, "{{.body}}", false, "1=a", `"page.reviews"`},
		{"r.json", `{"no":7,"items":[{"no":1}]}`, "{{.no}}", false, "1=7", "the whole file is taken for one record"},
		{"r.json", `{"no":7,"items":[{"qty":1}]}`, "{{.no}}", false, "1=7", ""},
		{"r.json", `{"data":["a"]} {"data":["b"]}`, "{{.}}", false, `1={"data":["a"]} 2={"data":["b"]}`, `each object of the file is taken for one record|jq '.data[]'`},
		{"r.csv", "kind,says\nbug,a\ntext,b\n", "{{.text}}", false, `1={"kind":"bug","says":"a"} 2={"kind":"text","says":"b"}`, "line 1 is taken for the header"},
		{"r.json", `{"no":7,"lines":["a"]}`, "{{.}}", false, `1={"lines":["a"],"no":7}`, "taken for one record"},
		{"r.jsonl", `{"text":"NaN \" NaN","x":NaN,"y":[-Infinity,-1]}` + "\n" + `{"text":NaN}`, "{{.text}}", false, `1=NaN " NaN 2` + empty, ""},
		{"r.csv", "id,text,other\n1,,x\n2,b,\n", "{{.id}}:{{.text}}", false, "1" + empty + " 2=2:b", ""},
		{"r.csv", "id,a,b\n1, ,\n", "p", false, "1" + empty, "taken for the header"},
		{"r.jsonl", `{"m":{"body":"","to":"x"}}`, "Read {{.m.body}}", false, "1" + empty, ""},
		{"r.jsonl", `{"id":7,"text":"a"}`, "Read {{.id}}", false, "1=Read 7", "never gets the document"},
	} {
		config := Config{Records: write(t, filepath.Join(t.TempDir(), c.file), c.text), NoHeader: c.noHeader}
		got, err := read(c.prompt, config)
		if err != nil || strings.Join(got, " ") != c.want {
			t.Errorf("%q over %q: got %q, %v", c.prompt, c.text, got, err)
			continue
		}
		prompt, _ := ParseTemplate("prompt", c.prompt)
		s, _ := Open(config, prompt)
		s.Close()
		said := strings.Join(slices.Concat(s.Notes, s.Warnings), "\n")
		for part := range strings.SplitSeq(c.says, "|") {
			if !strings.Contains(said, part) || (c.says == "" && said != "") {
				t.Errorf("%q over %q: said %q, want %q", c.prompt, c.text, said, part)
			}
		}
	}
}
