package parse

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/enums"
	pdferrors "github.com/klippa-app/go-pdfium/errors"
	"github.com/klippa-app/go-pdfium/references"
	"github.com/klippa-app/go-pdfium/requests"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"github.com/agentrun/agentrun/internal/batch/document"
	"github.com/agentrun/agentrun/internal/batch/driver"
)

// pdfFile is a PDF that PDFium has open.
type pdfFile struct {
	pdfium.Pdfium
	ref   references.FPDF_DOCUMENT
	data  []byte
	pages int
	// attached has the files that are embedded in it, as far as it has been read.
	attached []embeddedFile
}

func (r *reading) pdf(data []byte) error {
	file, err := openPDF(r.engine, data[document.PDFStart(data):])
	if err != nil {
		return err
	}
	if err := r.countPages(file.pages); err != nil {
		return err
	}
	if file.isDynamicForm() {
		return errors.New("the PDF is an XFA form, which only Adobe's viewer shows; print it to a new PDF from there")
	}
	allBlank := true
	for number := 1; number <= file.pages; number++ {
		part, hidesText, err := file.readPage(number)
		if err != nil {
			return damagedPage(number, err)
		}
		if err := r.add(part, view{pdf: file, hidesText: hidesText}); err != nil {
			return err
		}
		allBlank = allBlank && part.Text == "" && !part.Pictured
	}
	// PDFium takes a page whose content it cannot unpack for a blank one.
	file.findEmbedded()
	file.mendEmbedded(r.engine)
	if allBlank && file.attached == nil {
		return errors.New("the PDF is corrupt or empty, since all its pages are blank")
	}
	for _, embedded := range file.attached {
		if err := r.unpacked(uint64(len(embedded.data))); err != nil {
			return err
		}
		if err := r.attachment(embedded.name, embedded.data); err != nil {
			return err
		}
	}
	return nil
}

func damagedPage(number int, err error) error {
	return fmt.Errorf("page %d of the PDF is corrupt, or needs more than %d MiB of memory (%.80q); save it anew", number, engineMemory>>20, causeOf(err))
}

// causeOf returns an error of PDFium's without the trace of the stack that may follow it.
func causeOf(err error) string {
	cause, _, _ := strings.Cut(err.Error(), "\n")
	return cause
}

func openPDF(engine *pdfEngine, data []byte) (*pdfFile, error) {
	// PDFium would mend a file that lacks its end, and show what is missing as empty pages.
	if bytes.LastIndex(data, []byte("%%EOF")) <= bytes.LastIndex(data, []byte("endobj")) {
		return nil, errors.New("the PDF is corrupt or cut short, since it lacks its end; get it again")
	}
	instance, err := engine.instance()
	if err != nil {
		return nil, err
	}
	opened, err := instance.OpenDocument(&requests.OpenDocument{File: &data})
	if errors.Is(err, pdferrors.ErrPassword) || errors.Is(err, pdferrors.ErrSecurity) {
		return nil, errors.New("the PDF is encrypted; save a copy that needs no password")
	} else if err != nil {
		return nil, fmt.Errorf("the PDF is corrupt (%.80q); get it again, or save it anew", causeOf(err))
	}
	count, err := instance.FPDF_GetPageCount(&requests.FPDF_GetPageCount{Document: opened.Document})
	if err != nil || count.PageCount == 0 {
		return nil, errors.New("the PDF is corrupt or empty, since it has no pages")
	}
	return &pdfFile{Pdfium: instance, ref: opened.Document, data: data, pages: count.PageCount}, nil
}

// excerpt returns a PDF of the pages from first to last. For all of them it is the file itself,
// unless that is encrypted with an empty password, which viewers accept and services do not.
func (f *pdfFile) excerpt(first, last int) ([]byte, error) {
	security, err := f.FPDF_GetSecurityHandlerRevision(&requests.FPDF_GetSecurityHandlerRevision{Document: f.ref})
	if err != nil {
		return nil, err
	}
	if first == 1 && last == f.pages && security.SecurityHandlerRevision < 0 {
		return f.data, nil
	}
	created, err := f.FPDF_CreateNewDocument(&requests.FPDF_CreateNewDocument{})
	if err != nil {
		return nil, err
	}
	defer f.FPDF_CloseDocument(&requests.FPDF_CloseDocument{Document: created.Document}) //nolint:errcheck // it only frees memory
	pages := fmt.Sprintf("%d-%d", first, last)
	if _, err := f.FPDF_ImportPages(&requests.FPDF_ImportPages{Source: f.ref, Destination: created.Document, PageRange: &pages}); err != nil {
		return nil, fmt.Errorf("pages %s of the PDF are corrupt (%.80q); save it anew", pages, causeOf(err))
	}
	var out bytes.Buffer
	_, err = f.FPDF_SaveAsCopy(&requests.FPDF_SaveAsCopy{Document: created.Document, FileWriter: &out})
	return out.Bytes(), err
}

// draw returns a picture of a page, or the tiles of a long one.
func (f *pdfFile) draw(number int, form document.Form) ([]driver.Attachment, error) {
	const mostScale = 300.0 / 72 // pixels a point
	shortSide := 1240.0          // pixels, which for A4 is 150 dpi
	if form == document.ForOCR {
		shortSide = 1860
	}
	page := requests.Page{ByIndex: &requests.PageByIndex{Document: f.ref, Index: number - 1}}
	size, err := f.GetPageSize(&requests.GetPageSize{Page: page})
	if err != nil {
		return nil, damagedPage(number, err)
	}
	scale := min(mostScale, shortSide/min(size.Width, size.Height))
	width := int(math.Ceil(size.Width * scale))
	height := int(math.Ceil(size.Height * scale))
	if err := checkPixels(width, height); err != nil {
		return nil, fmt.Errorf("page %d: %w", number, err)
	}
	drawn, err := f.RenderPageInPixels(&requests.RenderPageInPixels{Page: page, Width: width, Height: height, RenderFlags: enums.FPDF_RENDER_FLAG_ANNOT})
	if err != nil {
		return nil, damagedPage(number, err)
	}
	defer drawn.Cleanup()
	if form == document.ForOCR {
		return forOCR(drawn.Result.RenderedImage)
	}
	return tiles(drawn.Result.RenderedImage, printed, form)
}

// engineMemory is the most that PDFium may use. Growing it takes as much again for a moment.
const engineMemory = 768 << 20

// pdfEngine is PDFium, as WebAssembly. It is compiled when the first PDF comes.
type pdfEngine struct {
	pool    pdfium.Pool
	current pdfium.Pdfium
}

// instance returns the PDFium of the file that is being read.
func (e *pdfEngine) instance() (_ pdfium.Pdfium, err error) {
	if e.pool == nil {
		e.pool, err = compilePDFium()
	}
	if err == nil && e.current == nil {
		e.current, err = e.pool.GetInstanceWithContext(context.Background())
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start PDFium: %w", err)
	}
	return e.current, nil
}

// forget drops the instance, so that nothing of one file, its use of memory included, reaches the next.
func (e *pdfEngine) forget() {
	if e.current != nil {
		_ = e.current.Kill() // it fails only for one that is closed
		e.current = nil
	}
}

// compilePDFium takes seconds, unless the user's cache folder has the result of an earlier run.
func compilePDFium() (pdfium.Pool, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return startPool(wazero.NewCompilationCache())
	}
	dir := filepath.Join(base, "agentrun", "pdfium")
	if cache, err := wazero.NewCompilationCacheWithDir(dir); err == nil {
		if pool, err := startPool(cache); err == nil {
			return pool, nil
		}
		os.RemoveAll(dir) // it is damaged, or its disk is full
	}
	return startPool(wazero.NewCompilationCache())
}

func startPool(cache wazero.CompilationCache) (pdfium.Pool, error) {
	const wasmPage = 64 << 10
	return webassembly.Init(webassembly.Config{
		Context:  experimental.WithCompilationWorkers(context.Background(), runtime.GOMAXPROCS(0)),
		MaxTotal: 1,
		FSConfig: wazero.NewFSConfig(), // with no folders; the default is the whole file system
		Stdout:   io.Discard,
		Stderr:   io.Discard,
		RuntimeConfig: wazero.NewRuntimeConfig().
			WithCoreFeatures(api.CoreFeaturesV2 | experimental.CoreFeaturesExceptionHandling).
			WithMemoryLimitPages(engineMemory / wasmPage).
			WithCompilationCache(cache),
	})
}
