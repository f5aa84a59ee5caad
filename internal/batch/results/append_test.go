package results

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
)

func TestPostedRowsArePrintedAndFinishedInOrder(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	f, err := Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	const rows = 200
	for n := range rows {
		f.Place(strconv.Itoa(n), "k")
	}
	var printed strings.Builder
	post := func(n int) {
		if err := f.Post(Row{ID: strconv.Itoa(n), Key: "k", Status: OK}); err != nil {
			t.Error(err)
		}
		if err := f.Print(&printed, false); err != nil {
			t.Error(err)
		}
	}
	var posts sync.WaitGroup
	for n := 1; n < rows; n++ {
		posts.Go(func() { post(n) })
	}
	posts.Wait()
	if data, _ := os.ReadFile(path); printed.Len() > 0 || strings.Count(string(data), "\n") != rows-1 {
		t.Fatalf("before the first row, %d bytes were printed and %d written", printed.Len(), len(data))
	}
	post(0)
	if err := f.Finish(); err != nil {
		t.Fatal(err)
	}
	if data, _ := os.ReadFile(path); string(data) != printed.String() || strings.Count(string(data), "\n") != rows {
		t.Errorf("printed:\n%s\nin the file:\n%s", &printed, data)
	}
}
