package results

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/batch/driver"
)

func answer(id, output string) Row {
	return Row{ID: id, Key: "key of " + id, Status: OK, Output: json.RawMessage(output), Attempts: 1}
}

func failure(id string) Row {
	return Row{ID: id, Key: "key of " + id, Status: Failed, Error: &Error{driver.Server, "down"}}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path string, rows ...Row) *File {
	t.Helper()
	f, err := Open(path)
	check(t, err)
	t.Cleanup(func() { f.Close() })
	for _, row := range rows {
		check(t, f.Append(row))
	}
	return f
}

// listing returns "id=output" for each line.
func listing(t *testing.T, path string) (rows []string) {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	for line := range strings.Lines(string(data)) {
		var row Row
		check(t, json.Unmarshal([]byte(line), &row))
		rows = append(rows, row.ID+"="+string(row.Output))
	}
	return rows
}

func TestRerunAfterACutAtEveryByte(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	open(t, path, answer("c", `"é"`), failure("a"), answer("a", "{\n\"n\": 1}")).Close()
	log, err := os.ReadFile(path)
	check(t, err)
	for n := range len(log) + 1 {
		check(t, os.WriteFile(path, log[:n], 0o600))
		f := open(t, path)
		for _, row := range []Row{answer("a", `{"n":1}`), answer("c", `"é"`)} {
			f.Place(row.ID, row.Key)
			whole := strings.Contains(string(log[:n]), string(row.Output)) && strings.Count(string(log[:n]), `"key of `+row.ID+`"}`) == strings.Count(string(log), `"key of `+row.ID)
			if f.Done(row.ID, row.Key) != whole {
				t.Fatalf("cut at %d: Done(%s) is %t", n, row.ID, !whole)
			} else if !whole {
				check(t, f.write(row))
			}
		}
		check(t, f.Finish())
		f.Close()
		if got := listing(t, path); !slices.Equal(got, []string{`a={"n":1}`, `c="é"`}) {
			t.Fatalf("cut at %d: %q", n, got)
		}
	}
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	row := `{"v":1,"id":"a","status":"ok","key":"k"}` + "\n"
	for _, text := range []string{"notes", "notes\n", `{"id":"a","status":"ok"}` + "\n", `{"v":1,"id":"a"}`, `{"a":`, "\x00\x00",
		row + "my note\n" + row, row + "my note", `{"v":2,"id":"a","status":"ok","key":"k"}` + "\n"} {
		path := filepath.Join(t.TempDir(), "out")
		check(t, os.WriteFile(path, []byte(text), 0o600))
		_, err := Open(path)
		_, tableErr := OpenCSV(path)
		if after, _ := os.ReadFile(path); err == nil || tableErr == nil || string(after) != text {
			t.Errorf("%q: error %v, and the file is now %q", text, err, after)
		}
	}
}

func TestLockOutlivesTheRename(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out")
	link := filepath.Join(dir, "link")
	check(t, errors.Join(os.WriteFile(path, nil, 0o640), os.Symlink(path, link)))
	f := open(t, link, answer("other", "0"), answer("b", "2"), answer("a", "1"), failure("a"))
	f.Place("a", "key of a")
	f.Place("b", "key of b")
	for range 2 {
		if _, err := Open(path); !errors.Is(err, ErrBusy) {
			t.Fatalf("a second run got %v", err)
		}
		check(t, f.Finish())
	}
	if got := listing(t, path); !slices.Equal(got, []string{"a=1", "b=2", "other=0"}) {
		t.Errorf("got %q", got)
	}
	if info, _ := os.Stat(path); info.Mode().Perm() != 0o640 {
		t.Errorf("the mode is now %v", info.Mode())
	}
}

func TestRecallFollowsAMovedItem(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	open(t, path, answer("1", "10"), answer("2", "20"), failure("3")).Close()
	f := open(t, path)
	for _, c := range [][2]string{{"1", "key of 2"}, {"2", "key of 1"}, {"3", "key of 3"}} {
		if done, err := f.Recall(c[0], c[1]); err != nil || done != (c[0] != "3") {
			t.Errorf("Recall(%q) = %t, %v", c, done, err)
		}
	}
	check(t, f.Finish())
	if got := listing(t, path); !slices.Equal(got, []string{"1=20", "2=10", "3=null"}) {
		t.Errorf("got %q", got)
	}
}

func TestTable(t *testing.T) {
	dir := t.TempDir()
	f := open(t, filepath.Join(dir, "out"), answer("=id", `{"z":"=1+1","id":-5,"@h":[1,2]}`), failure("b"),
		answer("c", `{"z":" +x","new":"a;=b \"q\""}`), answer("d", `{"z":"\t=x","id":"-5","new":"a-b"}`))
	place(f, "=id", "b", "c", "d")
	table := filepath.Join(dir, "t.csv")
	writeTables(t, f, "", table, "")
	writeTables(t, f, "", table, "")
	want := "id,status,z,output.id,'@h,new,error_class,error_message,attempts,cost_usd\n" +
		"'=id,ok,'=1+1,-5,\"[1,2]\",,,,1,\n" + "b,failed,,,,,server,down,0,\n" +
		"c,ok,' +x,,,\"a;'=b \"\"q\"\"\",,,1,\n" + "d,ok,\"'\t'=x\",'-5,,a-b,,,1,\n"
	if got, _ := os.ReadFile(table); string(got) != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func FuzzOpen(f *testing.F) {
	f.Add("\ufeff" + `{"v":1,"id":"a","status":"ok","key":"k"}` + "\r\n\n" + `{"v":1,"i`)
	f.Fuzz(func(t *testing.T, text string) {
		path := filepath.Join(t.TempDir(), "out")
		check(t, os.WriteFile(path, []byte(text), 0o600))
		file, err := Open(path)
		if err != nil {
			if after, _ := os.ReadFile(path); string(after) != text {
				t.Fatal("a refused file was changed")
			}
			return
		}
		check(t, errors.Join(file.Append(answer("new", "1")), file.Finish(), file.Close()))
		if !open(t, path).Done("new", "key of new") {
			t.Fatal("a row was lost")
		}
	})
}
