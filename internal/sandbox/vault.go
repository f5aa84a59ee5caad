package sandbox

import (
	"bytes"
	"cmp"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/sandbox/proxy"
	"github.com/agentrun/agentrun/internal/sandbox/secret"
	"github.com/agentrun/agentrun/internal/state/journal"
)

const (
	// systemBundles are where the distributions keep the usual authorities.
	systemBundles = "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem " +
		"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem /etc/ssl/cert.pem"
	// tallyEvery is how long a use of a secret may wait to be journalled.
	tallyEvery = 5 * time.Second
	// maxFailures bounds the failures that one session reports.
	maxFailures = 20
)

// openSecrets makes the session's authority and its bundle, and returns what the proxy needs.
func (p Policy) openSecrets(t *tally) (*proxy.Secrets, error) {
	authority, err := secret.NewAuthority()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(p.View.Temp, settingsFolder)
	bundle := slices.Concat(authority.PEM(), p.Secrets.Roots, systemAuthorities())
	if err := cmp.Or(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, bundleFile), bundle, 0o600)); err != nil {
		return nil, err
	}
	return &proxy.Secrets{List: p.Secrets.List, Authority: authority, Roots: p.Secrets.Roots, Used: t.used, Failed: t.failed}, nil
}

func systemAuthorities() []byte {
	for file := range strings.FieldsSeq(systemBundles) {
		if bundle, err := disk.ReadLimited(file, maxBundle); err == nil {
			return bundle
		}
	}
	return nil
}

// certificatesIn returns only the certificates of a PEM file, which may hold a private key too.
func certificatesIn(data []byte) (certificates []byte) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" {
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	return certificates
}

// secretUse is a kind of request that got a secret.
type secretUse struct{ name, host, method string }

// tally counts the uses of secrets, and journals the counts now and then. It is safe for concurrent use.
type tally struct {
	observer Observer

	mu       sync.Mutex
	pending  map[secretUse]int
	failures []string
}

func (t *tally) used(name, host, method string) {
	usual := []string{http.MethodGet, http.MethodHead, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions}
	if !slices.Contains(usual, method) { // a client can make up any number of them
		method = "OTHER"
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.pending == nil {
		t.pending = map[secretUse]int{}
		time.AfterFunc(tallyEvery, t.flush)
	}
	t.pending[secretUse{name, host, method}]++
}

func (t *tally) flush() {
	t.mu.Lock()
	defer t.mu.Unlock()
	byText := func(a, b secretUse) int { return strings.Compare(fmt.Sprint(a), fmt.Sprint(b)) }
	for _, use := range slices.SortedFunc(maps.Keys(t.pending), byText) {
		t.observer.log(journal.Event{}.OfSecretUse(use.name, use.host, use.method, t.pending[use]))
	}
	t.pending = nil
}

func (t *tally) failed(message string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.Contains(t.failures, message) || len(t.failures) == maxFailures {
		return
	}
	t.failures = append(t.failures, message)
	t.observer.log(journal.Event{Kind: journal.KindSecretFailed, Detail: message})
	if t.observer.Warn != nil {
		t.observer.Warn(message)
	}
}
