package parse

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"github.com/klippa-app/go-pdfium"
	"github.com/klippa-app/go-pdfium/webassembly"
	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"
)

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
