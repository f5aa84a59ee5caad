package document_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/samples"
)

// watchedParser is agentrun-read behind a script, which records each start and can misbehave at the first.
type watchedParser struct {
	*document.Parser
	t   *testing.T
	log string
}

func newWatchedParser(t *testing.T, atFirstStart string) watchedParser {
	log := filepath.Join(t.TempDir(), "pids")
	path := script(t, fmt.Sprintf("echo $$ >>%[1]s\nif [ $(wc -l <%[1]s) = 1 ]; then %s; fi\nexec %s \"$@\"", log, atFirstStart, testbed.Reader(t)))
	p := watchedParser{&document.Parser{Path: path}, t, log}
	t.Cleanup(p.Close)
	return p
}

// pids returns that of each start so far.
func (p watchedParser) pids() (pids []int) {
	log, _ := os.ReadFile(p.log)
	for field := range strings.FieldsSeq(string(log)) {
		pid, _ := strconv.Atoi(field)
		pids = append(pids, pid)
	}
	return pids
}

func (p watchedParser) expectToRead() {
	p.t.Helper()
	got, err := p.Open(p.t.Context(), samples.Docx("Total"), nil)
	if err != nil || len(got.Parts) != 1 || got.Parts[0].Text != "Total" {
		p.t.Fatalf("got %+v: %v", got, err)
	}
}

func isGone(pid int) bool { return errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }

func TestParserStaysWarmPastABadFile(t *testing.T) {
	p := newWatchedParser(t, "true")
	p.expectToRead()
	_, err := p.Open(t.Context(), samples.HugePNG(20000, 20000), nil)
	expectTooLarge(t, err, "over the limit of 100 million")
	p.expectToRead()
	p.Close()
	if pids := p.pids(); len(pids) != 1 || !isGone(pids[0]) {
		t.Errorf("started %v, want one process that has ended", pids)
	}
}

func TestFileThatBringsTheParserDownFailsAlone(t *testing.T) {
	t.Run("crash", func(t *testing.T) {
		p := newWatchedParser(t, "echo 'panic: bad index' >&2; echo stack >&2; exit 2")
		// More than a pipe holds, so that the batch is still writing.
		_, err := p.Open(t.Context(), make([]byte, 1<<20), nil)
		expectError(t, err, "agentrun-read ended while it read the file (exit status 2: panic: bad index)")
		_, err = p.Show(t.Context(), []int{0}, document.AsPictures)
		expectError(t, err, "had to be ended at an earlier part")
		p.expectToRead()
	})
	t.Run("memory", func(t *testing.T) {
		// The real program, with less room than the pixels need.
		p := newWatchedParser(t, "ulimit -d 300000")
		if _, err := p.Open(t.Context(), samples.HugePNG(10000, 10000), nil); err != nil {
			t.Fatal(err)
		}
		_, err := p.Show(t.Context(), []int{0}, document.AsPictures)
		expectTooLarge(t, err, "needs more than 2 GiB of memory")
		p.expectToRead()
	})
	// The real program ends in this way only when the limit happens to hit during a collection.
	t.Run("memory refused to the garbage collector", func(t *testing.T) {
		p := newWatchedParser(t, segmentationFaultIn("runtime.(*spanQueue).tryDrain"))
		_, err := p.Open(t.Context(), samples.Docx("x"), nil)
		expectTooLarge(t, err, "needs more than 2 GiB of memory")
	})
	t.Run("segmentation fault elsewhere", func(t *testing.T) {
		p := newWatchedParser(t, segmentationFaultIn("runtime.memmove"))
		_, err := p.Open(t.Context(), samples.Docx("x"), nil)
		expectError(t, err, "(exit status 2: SIGSEGV: segmentation violation)")
	})
}

// segmentationFaultIn returns shell commands that end as a Go program does when this function of its runtime faults.
func segmentationFaultIn(function string) string {
	report := "SIGSEGV: segmentation violation\nPC=0x43741d m=0 sigcode=1 addr=0x0\n\ngoroutine 0 [idle]:\n" + function + "(0x0)"
	return "echo '" + report + "' >&2; exit 2"
}

func TestParserThatHangsIsEnded(t *testing.T) {
	p := newWatchedParser(t, "true")
	p.expectToRead()
	pid := p.pids()[0]
	if err := syscall.Kill(pid, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	p.Patience = time.Millisecond
	_, err := p.Open(t.Context(), make([]byte, 1<<20), nil)
	expectError(t, err, "reading it took more than 1ms")
	if !isGone(pid) {
		t.Error("it still runs")
	}
	p.Patience = 0
	p.expectToRead()
}

func TestInterruptIsNotBlamedOnTheFile(t *testing.T) {
	p := newWatchedParser(t, "exec sleep 600")
	ctx, interrupt := context.WithCancel(t.Context())
	interrupt()
	if _, err := p.Open(ctx, samples.Docx("x"), nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestParserThatDiedIdleCostsNoFile(t *testing.T) {
	p := newWatchedParser(t, "true")
	p.expectToRead()
	if err := syscall.Kill(p.pids()[0], syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	<-p.Ended()
	p.expectToRead()
}

func TestParserHasBoundedMemoryAndNoKeys(t *testing.T) {
	t.Setenv("EXAMPLE_API_KEY", "made-up")
	p := newWatchedParser(t, "true")
	p.expectToRead()
	dir := fmt.Sprint("/proc/", p.pids()[0])
	limits, err := os.ReadFile(dir + "/limits")
	if !regexp.MustCompile(fmt.Sprintf(`Max data size +%[1]d +%[1]d `, document.MaxMemory)).Match(limits) {
		t.Errorf("%v\n%s", err, limits)
	}
	environment, err := os.ReadFile(dir + "/environ")
	if err != nil || strings.Contains(string(environment), "made-up") {
		t.Errorf("it has the key: %v", err)
	}
}

func TestMissingParserNamesTheFix(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	var p document.Parser
	_, err := p.Open(t.Context(), samples.Docx("x"), nil)
	expectError(t, err, "needs agentrun-read, which is neither beside agentrun nor on PATH")
}

func TestParserOfAnotherReleaseNamesTheFix(t *testing.T) {
	p := document.Parser{Path: script(t, "exec "+testbed.Reader(t)+" serve-0")}
	_, err := p.Open(t.Context(), samples.Docx("x"), nil)
	expectError(t, err, "is started by a batch of its own version")
}
