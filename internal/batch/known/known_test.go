package known

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const invoiceSchema = `{"type":"object","properties":{"no":{"type":"string"},"date":{"type":"string","format":"date"},
	"total":{"type":["number","null"]},"paid":{"type":"boolean"},"lines":{"type":"array","items":{"$ref":"#/$defs/line"}}},
	"$defs":{"line":{"properties":{"price":{"type":"number"}}}}}`

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, c := range []struct{ name, text, want string }{
		{"a.jsonl", `{"id":7,"total":"1,234.50","no":12}`, `7 false {"no":"12","total":1234.50}`},
		{"a.jsonl", `{"id":"a","document":"d","checked":true,"output":{"total":1.10}}`, `a true {"total":1.10}`},
		{"a.csv", "\ufeffID;Total;Date\r\na;1.234,50 €;31.03.2026\r\nb;1,234;\r\n", `a false {"date":"2026-03-31","total":1234.50}|b false {"total":1.234}`},
		{"a.csv", "id,date,paid\na,3/2/2026,TRUE\nb,3/31/26,no\n", `a false {"date":"2026-03-02","paid":true}|b false {"date":"2026-03-31","paid":false}`},
		{"a.csv", "Known answers\n\nid,total,no\na,-0.125,'=1\nb,null,\n", `a false {"no":"=1","total":-0.125}|b false {"total":null}`},
		{"a.csv", "id,status,total,reasons\na,ok,,why\nb,ok,2,\n", `a true {"total":null}|b false {"total":2}`},
		{"a.csv", "id,total,lines.price\na,3,1\na,3,2\n", `a false {"lines":[{"price":1},{"price":2}],"total":3}`},
		{"a.csv", "id,totl,no\na,1,x\n", `no such field: ["totl"]`},
		{"a.csv", "id,date\na,3/2/2026\n", `a.csv:2: date: "3/2/2026" could be 2026-02-03 or 2026-03-02`},
		{"a.csv", "id,total\na,\"1,234\"\n", `could be 1.234 or 1234`},
		{"a.csv", "id,total\na,lots\n", `"lots" is not a number`},
		{"a.csv", "id,total\na,1\na,2\n", `a.csv:3: total: it is "2" here, and "1" on an earlier line`},
		{"a.csv", "file,total\na,1\n", `it has no id`},
		{"a.jsonl", `{"id":"a"}` + "\n" + `{"id":"a"}`, `is also at`},
	} {
		path := filepath.Join(t.TempDir(), c.name)
		if err := os.WriteFile(path, []byte(c.text), 0o600); err != nil {
			t.Fatal(err)
		}
		file, err := Read(path, Config{Schema: []byte(invoiceSchema)})
		got := fmt.Sprint(err)
		if err == nil {
			var entries []string
			for _, entry := range file.Entries {
				entries = append(entries, fmt.Sprintf("%s %v %s", entry.ID, entry.Checked, entry.Values.JSON()))
			}
			got = strings.Join(append(entries, file.Warnings...), "|")
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q gives\n%s, want\n%s", c.text, got, c.want)
		}
	}
}
