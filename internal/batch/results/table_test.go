package results

import (
	"archive/zip"
	"encoding/json"
	"encoding/xml"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/jsontree"
	"github.com/xuri/excelize/v2"
)

func place(f *File, ids ...string) {
	for _, id := range ids {
		f.Place(id, "key of "+id)
	}
}

func writeTables(t *testing.T, f *File, explode, csv, xlsx string) {
	t.Helper()
	table, err := f.Table(explode)
	check(t, err)
	if csv != "" {
		to, err := OpenCSV(csv)
		check(t, err)
		defer to.Close()
		check(t, table.WriteCSV(to))
	}
	if xlsx != "" {
		to, err := OpenXLSX(xlsx)
		check(t, err)
		defer to.Close()
		check(t, table.WriteXLSX(to))
	}
}

func TestExplodedTable(t *testing.T) {
	dir := t.TempDir()
	first := answer("a", `{"no":"\u001b[2J\u009b","to":{"city":"Łódź"},"lines":[{"qty":1,"tax":null},{"qty":2.50,"tax":{"rate":7},"tags":["x"]}]}`)
	first.Input = json.RawMessage(`{"no":"01234","shop":"s"}`)
	f := open(t, filepath.Join(dir, "out"), first, answer("b", `{"lines":[]}`), failure("c"), answer("gone", `{"no":"g"}`))
	place(f, "a", "c")
	f.Place("b", "a new key")
	path := filepath.Join(dir, "t.csv")
	writeTables(t, f, "lines", path, "")
	const want = `id,status,input.no,shop,no,to.city,lines.qty,lines.tax.rate,lines.tags,row_note,error_class,error_message,attempts,cost_usd
a,ok,01234,s,\u001b[2J\u009b,Łódź,1,,,,,,1,
a,ok,01234,s,\u001b[2J\u009b,Łódź,2.50,7,"[""x""]",,,,,
c,failed,,,,,,,,,server,down,0,
b,ok,,,,,,,,outdated,,,1,
gone,ok,,,g,,,,,not in input,,,1,
`
	if got, _ := os.ReadFile(path); string(got) != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestWorkbookKeepsValues(t *testing.T) {
	dir := t.TempDir()
	f := open(t, filepath.Join(dir, "out"),
		answer("a", `{"zip":"01234","sum":-12.50,"ref":340434161094042557,"name":"Müller & <Co>","f":"=1+1","paid":true,"code":"_x0041_","huge":1e400}`))
	place(f, "a")
	path := filepath.Join(dir, "t.xlsx")
	writeTables(t, f, "", "", path)
	writeTables(t, f, "", "", path)

	archive, err := zip.OpenReader(path)
	check(t, err)
	defer archive.Close()
	part, err := archive.Open("xl/worksheets/sheet1.xml")
	check(t, err)
	var sheet struct {
		Rows []struct {
			Cells []struct {
				Type   string `xml:"t,attr"`
				Number string `xml:"v"`
				Text   string `xml:"is>t"`
			} `xml:"c"`
		} `xml:"sheetData>row"`
	}
	check(t, xml.NewDecoder(part).Decode(&sheet))
	var got []string
	for _, c := range sheet.Rows[1].Cells {
		got = append(got, strings.TrimPrefix(c.Type, "inlineStr")+c.Number+"|"+c.Text)
	}
	want := []string{"|a", "|ok", "|01234", "-12.5|", "|340434161094042557", "|Müller & <Co>", "|=1+1", "b1|", "|_x005F_x0041_", "|1e400", "1|"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	book, err := excelize.OpenFile(path)
	check(t, err)
	defer book.Close()
	if shown, _ := book.GetCellValue("Results", "D2"); shown != "-12.50" {
		t.Errorf("the sum is shown as %q", shown)
	}
	check(t, os.WriteFile(path, []byte("PK, the user's own workbook of figures"), 0o600))
	if _, err := OpenXLSX(path); err == nil {
		t.Error("another workbook would be replaced")
	}
}

func TestTextStaysTextInAWorkbook(t *testing.T) {
	texts := []string{"_x0041_", "_x005F_", " two\r\nlines\t", "TRUE", "1e5", "<&>"}
	dir := t.TempDir()
	f := open(t, filepath.Join(dir, "out"))
	for _, text := range append(texts, strings.Repeat("😀", 20_000)) {
		check(t, f.write(answer(text[:min(len(text), 16)], string(Text(text)))))
	}
	path := filepath.Join(dir, "t.xlsx")
	writeTables(t, f, "", "", path)
	book, err := excelize.OpenFile(path)
	check(t, err)
	defer book.Close()
	rows, err := book.GetRows("Results")
	check(t, err)
	for i, text := range append(texts, strings.Repeat("😀", 16_383)+"…") {
		if got := rows[i+1][2]; got != text {
			t.Errorf("%.40q became %.40q", text, got)
		}
	}
}

// The library's reader joins a cell's runs before it decodes them, unlike the standard, so it cannot judge these.
func TestChainedCodesAreSplit(t *testing.T) {
	runs, _ := literally("a_x0041_x0042_").([]excelize.RichTextRun)
	if want := []excelize.RichTextRun{{Text: "a_"}, {Text: "x0041_"}, {Text: "x0042_"}, {}}; !slices.Equal(runs, want) {
		t.Errorf("got %v", runs)
	}
}

func TestAStoredRepeatedKeyHasTheValueThatWasValidated(t *testing.T) {
	dir := t.TempDir()
	f := open(t, filepath.Join(dir, "out"), answer("a", `{"total":"many","total":5,"lines":[{"n":"x","n":1}]}`))
	place(f, "a")
	for explode, want := range map[string]string{"": `a,ok,5,"[{""n"":1}]",,`, "lines": "a,ok,5,1,,"} {
		path := filepath.Join(dir, explode+".csv")
		writeTables(t, f, explode, path, "")
		if got, _ := os.ReadFile(path); !strings.Contains(string(got), want) {
			t.Errorf("got\n%s\nwant %s", got, want)
		}
	}
}

func FuzzTable(f *testing.F) {
	f.Add(`{"a":{"b":[1,{"c":"\u001b"}]},"a.b":null}`, "a.b")
	f.Add(`[[],{},"=x"]`, ".")
	f.Fuzz(func(t *testing.T, output, explode string) {
		if !json.Valid([]byte(output)) {
			return
		}
		file := open(t, filepath.Join(t.TempDir(), "out"))
		check(t, file.write(answer("a", output)))
		table, err := file.Table(explode)
		if err != nil {
			return // nested deeper than JSON is read
		}
		check(t, table.eachLine(func(line []*jsontree.Value) error {
			if len(line) != len(table.header()) {
				t.Errorf("%d cells under %d columns", len(line), len(table.header()))
			}
			for _, cell := range line {
				if text, _ := cellText(cell); strings.ContainsFunc(strings.ReplaceAll(text, "\r\n", ""), steers) {
					t.Errorf("a cell has %q", text)
				}
			}
			return nil
		}))
	})
}
