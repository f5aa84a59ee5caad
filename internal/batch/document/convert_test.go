package document_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/document/confine"
	"github.com/agentrun/agentrun/internal/testbed"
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
		got, err := c.Run(t.Context(), testbed.Reader(t), name, nil)
		if err != nil || !strings.HasPrefix(string(got), "[two words][--in=/") || strings.Count(string(got), "/"+name+"]") != 2 {
			t.Errorf("got %q: %v", got, err)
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
	_, err := converter(t, script(t, "echo half; echo no such format >&2; exit 3")+" {}").Run(t.Context(), testbed.Reader(t), "x", nil)
	expectError(t, err, "exit status 3): no such format")
	_, err = converter(t, script(t, "echo; echo wrote x.txt >&2")+" {}").Run(t.Context(), testbed.Reader(t), "x", nil)
	expectError(t, err, "printed nothing, and its standard output is the text: wrote x.txt")
	_, err = converter(t, "yes {}").Run(t.Context(), testbed.Reader(t), "x", nil)
	expectTooLarge(t, err, "printed more than 64 MiB")

	endless := converter(t, script(t, "sleep 600")+" {}")
	endless.Timeout = time.Millisecond
	_, err = endless.Run(t.Context(), testbed.Reader(t), "x", nil)
	expectError(t, err, "longer than --item-timeout 1ms")
}

func TestAConverterReachesNeitherFilesNorTheNetwork(t *testing.T) {
	if !confine.Available() {
		testbed.Missing(t, "this system has no Landlock")
	}
	var reached atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { reached.Store(true) }))
	defer server.Close()
	decoy := script(t, "a decoy")
	t.Setenv("MADE_UP_KEY", "a decoy")
	probe := script(t, fmt.Sprintf(`cat "$1" %[1]s; echo "$MADE_UP_KEY"; rm %[1]s; %s -sm 5 %s; echo $?`, decoy, testbed.Tool(t, "curl"), server.URL))
	got, err := converter(t, probe+" {}").Run(t.Context(), testbed.Reader(t), "x", []byte("content"))
	const noConnection = "7"
	if _, gone := os.Stat(decoy); err != nil || gone != nil || reached.Load() || string(got) != "content\n"+noConnection+"\n" {
		t.Errorf("got %q: %v, %v", got, err, gone)
	}
}
