package input

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
)

// read returns "id=prompt" for each item, or "id!fault".
func read(prompt string, c Config) (got []string, err error) {
	tmpl, err := ParseTemplate("prompt", prompt)
	if err != nil {
		return nil, err
	}
	s, err := Open(c, tmpl)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	for item, err := range s.Items() {
		if err != nil {
			return got, err
		} else if item.Fault != nil {
			got = append(got, item.ID+"!"+item.Fault.Error())
		} else {
			got = append(got, item.ID+"="+item.Prompt)
		}
	}
	return got, nil
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
	return path
}

func encoded(e encoding.Encoding, text string) string {
	out, _ := e.NewEncoder().String(text)
	return out
}

func TestSavedFormsGiveTheSameItems(t *testing.T) {
	const csv = "ref,who,note\nA1,Zoë,\"late, €5\"\nA2,Bob,\"two\nlines\"\n"
	const tsv = "ref\twho\tnote\nA1\tZoë\tlate, €5\nA2\tBob\t\"two\nlines\"\n"
	const one, two = `{"ref":"A1","who":"Zoë","note":"late, €5"}`, `{"ref":"A2","who":"Bob","note":"two\nlines"}`
	want := []string{"A1=Zoë|late, €5", "A2=Bob|two\nlines"}
	for name, text := range map[string]string{
		"clean.csv":       csv,
		"bom.csv":         "\ufeff" + csv,
		"crlf.csv":        strings.ReplaceAll(csv, "\n", "\r\n"),
		"cr.csv":          strings.ReplaceAll(csv, "\n", "\r"),
		"utf16.tsv":       encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), tsv),
		"utf16be.txt":     encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), tsv),
		"semicolons.csv":  "ref;who;note\nA1;Zoë;late, €5\nA2;Bob;\"two\nlines\"",
		"sep.csv":         "sep=;\nref;who;note\nA1;Zoë;late, €5\nA2;Bob;\"two\nlines\"",
		"blank.csv":       "\n,,\n" + strings.Replace(csv, "A2", ",,\n\nA2", 1) + ",,\n",
		"title.csv":       "Orders, March\n\n" + csv,
		"title-wide.csv":  "Orders,,\nby 5\" size,,\n" + csv,
		"fenced.csv":      "```csv\n" + csv + "```\n",
		"joined.csv":      strings.Replace(csv, "A2", "\ufeffref,who,note\nA2", 1),
		"spaces.csv":      "ref , who, note\nA1, Zoë , \"late, €5\"\nA2, Bob, \"two\nlines\"\n",
		"lines.jsonl":     "\ufeff" + one + "\r\n\r\n" + two,
		"array.json":      "[\n" + one + ",\n" + two + "\n]\n",
		"no-extension":    one + "\n" + two + "\n",
		"array-named.txt": "[" + one + "," + two + "]",
	} {
		path := write(t, filepath.Join(t.TempDir(), name), text)
		if got, err := read("{{.who}}|{{.note}}", Config{Records: path, IDField: "ref"}); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		// With no field named, the shape alone must show the header.
		got, err := read("p", Config{Records: path})
		if first := `1=p` + "\n\n" + `{"note":"late, €5","ref":"A1","who":"Zoë"}`; err != nil || len(got) != 2 || got[0] != first {
			t.Errorf("%s, whole records: got %q, %v", name, got, err)
		}
	}
}

func TestPrompts(t *testing.T) {
	for _, c := range []struct{ prompt, stdin, want string }{
		{"Sum up.\n", `{"id":7,"text":"a {{.b}}"}`, "1=Sum up.\n\na {{.b}}"},
		{"{{.id}}:{{.text}}", `["plain"]`, "1=1:plain"},
		{"{{.text}}", `{"a":"<b>","n":null}`, `1={"a":"<b>","n":null}`},
		{"{{.n}} [{{.z}}] {{.o}} {{.o.k}}{{range .l}}-{{.}}{{end}}", `{"n":12345678901234567890,"z":null,"o":{"k":1.50},"l":[1,"x"]}`, `1=12345678901234567890 [] {"k":1.50} 1.50-1-x`},
		{`{{index . "Invoice No"}}`, "Invoice No\n7\n", "1=7"},
		{"{{.note}}", "REF,NOTE\n1,x\n", "1=x"},
		{"{{.size}}", "size\tn\n5\" disk\t1\n", `1=5" disk`},
		{"p", "Dear Sir, hello.\nNo table here.\n", "-=p\n\nDear Sir, hello.\nNo table here."},
		{"{{.text}}", `{"text":"a\u0000"}`, "1!binary data, not text"},
		{"{{.text}}", `{"text":"` + strings.Repeat("a", MaxItem+1) + `"}`, "1!the prompt is larger than 4 MiB; split it"},
	} {
		got, err := read(c.prompt, Config{Paths: []string{"-"}, Stdin: strings.NewReader(c.stdin)})
		if err != nil || !slices.Equal(got, []string{c.want}) {
			t.Errorf("%q over %.60q: got %.200q, %v", c.prompt, c.stdin, got, err)
		}
	}
}

func TestErrorsNameTheCause(t *testing.T) {
	for _, c := range []struct{ prompt, id, stdin, want string }{
		{"{{.b}}", "", "{\"b\":1}\n\n{\"a\":1}\n", `:3 (record 2): missing field "b", which the prompt uses; the fields here are ["a"]`},
		{`{{index . "b c"}}`, "", `{"a":1}`, `missing field "b c"`},
		{"{{.text}}", "", "{\"a\":1}\n{\"text\":1}", `(record 1): missing field "text"`},
		{"{{.text}}", "", "{\"text\":1}\n{\"a\":1}", `(record 2): missing field "text"`},
		{"p", "k", `{"a":1}`, `missing field "k", which --id-field uses`},
		{"p", "k", "k,a\n,1\n", `the id field "k" is empty`},
		{"p", "", "{\"a\":1}\n{\"a\":\n", "line 2: not valid JSON: the file ends too early"},
		{"p", "", `[{"a":1}`, "not valid JSON"},
		{"p", "", `[{"a":1}] [{"a":2}]`, "more follows"},
		{"p", "", "{\"a\":1}\n" + `{"a":{"b":1,"\u0062":2}}`, "line 2: /a/b: this key is in its object twice"},
		{"p", "", `[1]`, "must be a JSON object or string"},
		{"p", "", `[]`, "has no records"},
		{"{{.a}}", "", "a,b\n1,2\n1,2,3\n", "line 3 has 3 cells"},
		{"{{.a}}", "", "a,b\n1,\"2\n3,4\n", "line 2: extraneous or missing \""},
		{"{{.a}}", "", "a,a\n1,2\n", `two columns are named "a"`},
		{"p", "", "a,b\n" + encoded(japanese.ShiftJIS, "請求書,1\n"), "--encoding"},
		{"p", "", "PK\x03\x04", "save it as text or CSV"},
		{"{{text}}", "", "a\n1", "write a field as {{.name}}"},
	} {
		_, err := read(c.prompt, Config{Records: "-", IDField: c.id, Stdin: strings.NewReader(c.stdin)})
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q over %q: got %v, want %s", c.prompt, c.stdin, err, c.want)
		}
	}
}

func TestFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"in/a.txt": "A\r\n", "in/sub/b.txt": "\ufeffB", "in/.hidden": "H", "in/out.jsonl": "ours", "in/x[1].md": "X",
		"in/bin": "a\x00\x01\x02bcdefgh", "in/empty": "\n", "in/huge": strings.Repeat("a", MaxItem+1),
	} {
		write(t, name, text)
	}
	if err := errors.Join(syscall.Mkfifo("in/fifo", 0o600), os.Symlink(".", "in/loop"), os.Symlink("gone", "in/link")); err != nil {
		t.Fatal(err)
	}
	got, err := read("{{.text}}", Config{Paths: []string{"in/x[1].md", "in/**/*.txt", "./in/"}, Skip: []string{"in/out.jsonl"}})
	want := []string{"in/x[1].md=X", "in/a.txt=A", "in/sub/b.txt=B", "in/bin!" + errBinary.Error() + ", or give --convert", "in/empty!empty",
		"in/fifo!not a regular file", "in/huge!the text is larger than 4 MiB; split it", "in/link!no such file or directory"}
	if err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v", got, err)
	}
	for _, arg := range []string{"nothing", "in/*.pdf"} {
		if _, err := read("p", Config{Paths: []string{arg}}); err == nil || !strings.Contains(err.Error(), arg) {
			t.Errorf("%s: got %v", arg, err)
		}
	}
}

func FuzzRecords(f *testing.F) {
	for _, seed := range []string{"a,b\n1,\"2\"\n", "t\n\nsep=;\na;b\n1;2", "a\tb\n\"\t2", `[{"a":[null]},"x"]`, "{}\n{", "\xff\xfea\x00\n\x00b\x00", "a\n\xe9",
		`{"data":[{"a":NaN},"x"],"n":-Infinity}`, "a,a\n5\" x,2\n,\na,a"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		got, err := read("p", Config{Records: "-", NoHeader: len(data)%3 == 0, Stdin: strings.NewReader(data)})
		if err == nil && len(got) == 0 {
			t.Error("neither an item nor an error")
		}
		for i, item := range got {
			if !utf8.ValidString(item) || !strings.HasPrefix(item, fmt.Sprint(i+1)) {
				t.Errorf("item %d is %q", i+1, item)
			}
		}
	})
}

func FuzzParseTemplate(f *testing.F) {
	f.Add(`{{with .a}}{{.b}}{{else}}{{index . "c d"}}{{end}}{{range $x := .e}}{{$.text}}{{end}}`)
	f.Add(`{{define "x"}}{{.y}}{{end}}{{template "x" .}}`)
	f.Add("no placeholder")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := ParseTemplate("prompt", text)
		if err == nil && !strings.Contains(text, "{{") && !parsed.appends {
			t.Fatalf("%q would leave the item out", text)
		}
	})
}
