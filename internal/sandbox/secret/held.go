package secret

import (
	"context"
	"sync"
	"time"
)

// renewalPause is how long a Source is left alone after a run that brought nothing new.
const renewalPause = 5 * time.Second

// Held is a secret whose value may be renewed while requests use it. It is safe for concurrent use.
type Held struct {
	Secret

	// renewal is held while the Source runs, and guards restUntil.
	renewal   sync.Mutex
	restUntil time.Time

	mu      sync.Mutex
	current string
}

// Hold returns s with its first value.
func Hold(s Secret) *Held { return &Held{Secret: s, current: s.Value} }

// Current returns the latest value.
func (h *Held) Current() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.current
}

// Renew is for a value that its host has refused. It reports whether there is now another.
// Requests that are refused together cause one run of the Source.
func (h *Held) Renew(refused string) (isNew bool, err error) {
	h.renewal.Lock()
	defer h.renewal.Unlock()
	if h.Current() != refused {
		return true, nil
	}
	if h.Source == nil || time.Now().Before(h.restUntil) {
		return false, nil
	}
	value, err := h.Source.Fetch(context.Background())
	if err != nil || value == refused {
		h.restUntil = time.Now().Add(renewalPause)
		return false, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.current = value
	return true, nil
}
