package batch

import (
	"fmt"
	"slices"
	"sync"
)

// remarks holds what was left out of items, or guessed about them, from their reading until their rows are written.
type remarks struct {
	mu    sync.Mutex
	byID  map[string][]string
	items tally
}

func (r *remarks) add(id string, notes ...string) {
	if len(notes) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	earlier := r.byID[id]
	if len(earlier) == 0 {
		r.items.add(id + ": " + notes[0])
	}
	for _, note := range notes {
		if !slices.Contains(earlier, note) {
			r.byID[id] = append(r.byID[id], note)
		}
	}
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
