package document

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/binary"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/agentrun/agentrun/internal/disk"
)

// Legacy is a format that only LibreOffice reads, named by the extension of the one that it makes of it.
type Legacy string

// The kinds of legacy format.
const (
	LegacyText    Legacy = "docx" // doc, rtf and odt
	LegacySheet   Legacy = "xlsx" // xls and ods
	LegacySlides  Legacy = "pptx" // ppt and odp
	LegacyDrawing Legacy = "pdf"  // odg
)

// OpenDocument returns the kind of one with this media type, or "".
func OpenDocument(mediaType string) Legacy {
	kind, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(mediaType), "application/vnd.oasis.opendocument."), "-")
	return map[string]Legacy{"text": LegacyText, "spreadsheet": LegacySheet, "presentation": LegacySlides, "graphics": LegacyDrawing}[kind]
}

// flatStart matches that of an OpenDocument file that is saved as one XML text.
var flatStart = regexp.MustCompile(`^(?:<\?xml[^>]*>\s*)?<office:document\s[^>]*office:mimetype="([^"]*)"`)

// LegacyOfText returns the kind of a file that is RTF or flat OpenDocument, or "".
func LegacyOfText(data []byte) Legacy {
	data = WithoutMark(data)
	if bytes.HasPrefix(data, []byte(`{\rtf`)) {
		return LegacyText
	}
	if match := flatStart.FindSubmatch(data[:min(len(data), HeadSize)]); match != nil {
		return OpenDocument(string(match[1]))
	}
	return ""
}

// ErrNoLibreOffice is wrapped by the error for a legacy format on a machine without that.
var ErrNoLibreOffice = errors.New("this format needs LibreOffice")

func (l Legacy) notInstalled() error {
	part := map[Legacy]string{LegacyText: "writer", LegacySheet: "calc", LegacySlides: "impress", LegacyDrawing: "draw"}[l]
	return fmt.Errorf("%w: install the package libreoffice-%s, or save the file as .%s", ErrNoLibreOffice, part, l)
}

// Convert has LibreOffice save data in today's format. reader is the path of agentrun-read, and a timeout of 0 is none.
func (l Legacy) Convert(ctx context.Context, reader string, timeout time.Duration, data []byte) ([]byte, error) {
	program, err := exec.LookPath("soffice")
	if err != nil {
		program, err = exec.LookPath("/Applications/LibreOffice.app/Contents/MacOS/soffice")
	}
	if err != nil {
		return nil, l.notInstalled()
	}
	if l == LegacyText {
		data = withoutHiddenText(data)
	}
	t := &tool{reader: reader, name: "LibreOffice", timeout: timeout}
	return t.inScratch("document", data, func(path string) ([]byte, error) {
		profile := (&url.URL{Scheme: "file", Path: filepath.Join(t.scratch, "profile")}).String()
		run := func() (said string, err error) {
			defer os.Remove(socketOf(profile))
			_, said, err = t.run(ctx, program, "-env:UserInstallation="+profile, "--headless", "--norestore", "--convert-to", string(l), "--outdir", t.scratch, path)
			return said, err
		}
		said, err := run()
		// It restarts itself once it has made its profile, and then fails at the socket that it could not remove.
		if _, exited := errors.AsType[*exec.ExitError](err); exited {
			said, err = run()
		}
		if err != nil {
			return nil, err
		}
		folder, err := disk.OpenFolder(t.scratch)
		if err != nil {
			return nil, err
		}
		defer folder.Close()
		saved, err := folder.OpenRegular("document."+string(l), os.O_RDONLY) // which follows no link
		if err != nil {
			return nil, fmt.Errorf("LibreOffice cannot open it (%.200q); it is corrupt or encrypted, or else %w", said, l.notInstalled())
		}
		defer saved.Close()
		return streamOf(saved).All()
	})
}

// socketOf returns the socket that LibreOffice makes for a profile. Confined, it cannot remove that itself.
func socketOf(profile string) string {
	sum := md5.New()
	_ = binary.Write(sum, binary.NativeEndian, utf16.Encode([]rune(profile))) // a hash takes any bytes
	name := fmt.Sprintf("/tmp/OSL_PIPE_%d_SingleOfficeIPC_", os.Getuid())
	for _, b := range sum.Sum(nil) {
		name += fmt.Sprintf("%x", b)
	}
	return name
}
