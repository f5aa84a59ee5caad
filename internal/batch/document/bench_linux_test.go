//go:build bench

package document_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/agentrun/agentrun/internal/batch/input"
	"github.com/agentrun/agentrun/internal/testbed"
	"github.com/agentrun/agentrun/internal/testbed/samples"
)

const pagesInAFile, linesOnAPage = 2, 30

// TestBenchDocuments takes PDFs from a folder to finished requests, on one core, for an agent that
// gets their text and a picture of each page. That includes starting agentrun-read, whose PDFium is compiled already.
// Its peer is pdftoppm, which is native code, run once for each file at the same size, and with its quickest compression.
func TestBenchDocuments(t *testing.T) {
	const few, many = 20, 200
	pdftoppm := testbed.Tool(t, "pdftoppm")
	t.Setenv("PATH", filepath.Dir(testbed.Reader(t))+":"+os.Getenv("PATH"))
	t.Setenv("XDG_CACHE_HOME", testbed.ReaderCache())
	paths := writeStatements(t, many)
	prepare(t, paths[:1])
	useOneCore(t)

	small := prepare(t, paths[:few])
	var large peaks
	ours := measure(t, many, func() { large = prepare(t, paths) })
	peer := measure(t, many, func() {
		for _, path := range paths {
			check(t, exec.Command(pdftoppm, "-r", "150", "-jpeg", path, path).Run())
		}
	})
	const target = 1.5
	ratio := peer.byClock / ours.byClock
	testbed.Row{Work: fmt.Sprintf("%d PDFs of %d pages made into requests for codex, pictures included, on one core", many, pagesInAFile),
		Ours: ours.String(), Peer: "pdftoppm, " + peer.String(), Ratio: fmt.Sprintf("%.2f× its time (%.2f× by CPU time)", ratio, peer.byCPU/ours.byCPU),
		Target: fmt.Sprintf("≤ %g×", target), Met: ratio <= target}.Print()
	printPeak := func(program string, ofMany, ofFew float64) {
		testbed.Row{Work: fmt.Sprintf("peak memory of %s for %d such PDFs", program, many), Ours: fmt.Sprintf("%.0f MiB", ofMany),
			Peer: fmt.Sprintf("for %d, %.0f MiB", few, ofFew), Ratio: fmt.Sprintf("%.2f×", ofMany/ofFew)}.Print()
	}
	printPeak("`agentrun-read`", large.reader, small.reader)
	printPeak("its caller", large.caller, small.caller)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// writeStatements returns the paths of PDFs that all differ, with about 2,000 characters on each page.
func writeStatements(t *testing.T, count int) (paths []string) {
	dir := t.TempDir()
	for file := range count {
		var pages []string
		for page := range pagesInAFile {
			var text strings.Builder
			for line := range linesOnAPage {
				fmt.Fprintf(&text, "2026-03-02  Order %d-%d-%d  Four boxes of paper, delivered  79.96 EUR\n", file, page, line)
			}
			pages = append(pages, text.String())
		}
		path := filepath.Join(dir, fmt.Sprintf("%04d.pdf", file))
		check(t, os.WriteFile(path, samples.PDF(pages...), 0o644))
		paths = append(paths, path)
	}
	return paths
}

func checkText(t *testing.T, text string, err error) {
	t.Helper()
	if got := strings.Count(text, "79.96"); err != nil || got != pagesInAFile*linesOnAPage {
		t.Fatalf("the text has %d amounts: %v", got, err)
	}
}

// peaks are those of resident memory, in MiB.
type peaks struct{ reader, caller float64 }

// prepare makes each file's request, by the calls that a batch makes.
func prepare(t *testing.T, paths []string) peaks {
	debug.FreeOSMemory()
	const resetPeak = "5"
	check(t, os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0))
	template, err := input.ParseTemplate("prompt", "Extract the amounts.\n{{.text}}")
	check(t, err)
	source, err := input.Open(input.Config{Paths: paths}, template)
	check(t, err)
	defer source.Close()
	for item, err := range source.Items() {
		check(t, err)
		content, err := source.Read(t.Context(), item, input.Forever)
		check(t, err)
		pieces, err := content.Pieces()
		check(t, err)
		request, err := content.Request(t.Context(), pieces[0])
		checkText(t, request.Prompt, err)
		if len(request.Attached) != pagesInAFile {
			t.Fatalf("%d pictures", len(request.Attached))
		}
	}
	return peaks{reader: peakOf(t, onlyChild(t)), caller: peakOf(t, "self")}
}

func threads(t *testing.T) []os.DirEntry {
	entries, err := os.ReadDir("/proc/self/task")
	check(t, err)
	return entries
}

func onlyChild(t *testing.T) string {
	var pids []string
	for _, thread := range threads(t) {
		children, _ := os.ReadFile("/proc/self/task/" + thread.Name() + "/children") // a thread may have ended
		pids = append(pids, strings.Fields(string(children))...)
	}
	if len(pids) != 1 {
		t.Fatalf("the children are %v", pids)
	}
	return pids[0]
}

func peakOf(t *testing.T, pid string) float64 {
	status, err := os.ReadFile("/proc/" + pid + "/status")
	check(t, err)
	kibibytes, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	check(t, err)
	return kibibytes / 1024
}

// useOneCore confines this process, and all that it starts from now on.
func useOneCore(t *testing.T) {
	var allowed, one unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &allowed))
	core := 0
	for !allowed.IsSet(core) {
		core++
	}
	one.Set(core)
	runtime.GOMAXPROCS(1)
	for _, thread := range threads(t) {
		id, err := strconv.Atoi(thread.Name())
		check(t, err)
		check(t, unix.SchedSetaffinity(id, &one))
	}
}

// speed is in pages a second. Other work on the machine lowers only that by the clock.
type speed struct{ byClock, byCPU float64 }

func (s speed) String() string {
	return fmt.Sprintf("%.0f pages/s (%.0f by CPU time)", s.byClock, s.byCPU)
}

func measure(t *testing.T, files int, work func()) speed {
	start := time.Now()
	spent := cpuTime(t)
	work()
	pages := float64(files * pagesInAFile)
	return speed{pages / time.Since(start).Seconds(), pages / (cpuTime(t) - spent).Seconds()}
}

// cpuTime returns that of this process and of its children that have ended.
func cpuTime(t *testing.T) (total time.Duration) {
	for _, who := range []int{unix.RUSAGE_SELF, unix.RUSAGE_CHILDREN} {
		var usage unix.Rusage
		check(t, unix.Getrusage(who, &usage))
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}
