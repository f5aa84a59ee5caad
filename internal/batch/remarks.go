package batch

import (
	"fmt"
	"sync"
)

// remarks holds what was left out of items, or guessed about them, from their reading until their rows are written.
type remarks struct {
	mu    sync.Mutex
	byID  map[string][]string
	items tally
}

func (r *remarks) put(id string, notes []string) {
	if len(notes) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byID == nil {
		r.byID = map[string][]string{}
	}
	r.byID[id] = notes
	r.items.add(id + ": " + notes[0])
}

func (r *remarks) take(id string) []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	notes := r.byID[id]
	delete(r.byID, id)
	return notes
}

func (r *remarks) warnings() []string {
	switch r.items.count {
	case 0:
		return nil
	case 1:
		return []string{r.items.first}
	}
	return []string{fmt.Sprintf(`%s; %d more items have such "notes" in their rows`, r.items.first, r.items.count-1)}
}
