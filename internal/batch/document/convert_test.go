package document_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/batch/document"
)

func converter(t *testing.T, command string) *document.Converter {
	t.Helper()
	c, err := document.ParseConverter(command, 0)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestConverterGetsThePathAsOneArgument(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	c := converter(t, `printf '[%s]' "two words" --in={} {}`)
	for _, name := range []string{"a b.html", "$(touch ran)", "x; touch ran", "`touch ran`", "it's", "-rf", "line\nend", "{}", "*"} {
		path := filepath.Join(dir, name)
		got, err := c.File(t.Context(), name)
		if want := "[two words][--in=" + path + "][" + path + "]"; err != nil || string(got) != want {
			t.Errorf("got %q, want %q: %v", got, want, err)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("a name was run, and made %v", left)
	}
}

func TestBadConverterIsRefusedWithTheFix(t *testing.T) {
	for command, want := range map[string]string{
		"":                        "needs a command with {}",
		"cat":                     "needs a command with {}",
		"{}":                      "needs a command with {}",
		"cat {} | head":           "for a pipe, write",
		"cat {} > out":            "for a pipe, write",
		"cat '{}":                 "for a pipe, write",
		"cat $(echo x) {}":        "for a pipe, write",
		"cat <(echo x) {}":        "for a pipe, write",
		"sh -c 'cat {}'":          "could be run as code",
		`python3 -c 'open("{}")'`: "could be run as code",
		"no-such-converter {}":    "cannot run no-such-converter",
	} {
		t.Run(command, func(t *testing.T) {
			_, err := document.ParseConverter(command, 0)
			expectError(t, err, want)
		})
	}
}

func TestConverterThatFailsSaysWhy(t *testing.T) {
	_, err := converter(t, script(t, "echo half; echo no such format >&2; exit 3")+" {}").File(t.Context(), "x")
	expectError(t, err, "exit status 3): no such format")
	_, err = converter(t, script(t, "echo; echo wrote x.txt >&2")+" {}").File(t.Context(), "x")
	expectError(t, err, "printed nothing, and its standard output is the text: wrote x.txt")
	_, err = converter(t, "yes {}").File(t.Context(), "x")
	expectTooLarge(t, err, "printed more than 64 MiB")

	endless := converter(t, script(t, "sleep 600")+" {}")
	endless.Timeout = time.Millisecond
	_, err = endless.File(t.Context(), "x")
	expectError(t, err, "longer than --item-timeout 1ms")
}

func TestAttachmentIsConvertedFromATemporaryFile(t *testing.T) {
	c := converter(t, `sh -c 'echo "$1"; cat "$1"' sh {}`)
	dir := t.TempDir()
	t.Setenv("TMPDIR", dir)
	for name, extension := range map[string]string{"../../page.html": ".html", "page.rtf.gz": ".rtf", "x.$(id)": ""} {
		got, err := c.Data(t.Context(), name, []byte("content"))
		path, content, _ := strings.Cut(string(got), "\n")
		if err != nil || !slices.Equal([]string{filepath.Dir(path), filepath.Ext(path), content}, []string{dir, extension, "content"}) {
			t.Errorf("%s: got %q: %v", name, got, err)
		}
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left behind: %v", left)
	}
}
