package guard

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/guard/contamination"
	"github.com/agentrun/agentrun/internal/state/journal"
)

const (
	// maxMarkers bounds one session's markers; the first holds the workspace anyway.
	maxMarkers = 32
	// maxObjections is how often a final report is sent back for one marker.
	maxObjections = 2
)

// ownMarker is a contamination marker that this session caused.
type ownMarker struct {
	contamination.Marker
	command    string // as it was run; the Marker's is redacted
	stored     bool
	objections int
}

// isLive reports whether nobody has cleared the marker. One that was never stored cannot be cleared.
func (m *ownMarker) isLive(stored []contamination.Marker) bool {
	return !m.stored || slices.ContainsFunc(stored, func(other contamination.Marker) bool { return other.ID == m.ID })
}

// markers writes a session's contamination markers, and remembers them.
type markers struct {
	config  Config
	session Session

	mu           sync.Mutex
	own          []*ownMarker
	contaminated bool
}

func (m *markers) store() contamination.Store {
	return contamination.Open(m.config.State, m.config.Workspace)
}

// add writes a marker, unless the command has one. One that cannot be stored still holds this session.
func (m *markers) add(class, command, detail string) {
	stored := m.store().Live()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.own = slices.DeleteFunc(m.own, func(own *ownMarker) bool { return !own.isLive(stored) })
	repeated := slices.ContainsFunc(m.own, func(own *ownMarker) bool { return own.command == command })
	if m.config.Rehearsal || repeated || len(m.own) == maxMarkers {
		return
	}
	marker := contamination.Marker{Class: class, Command: command, Detail: detail, Session: m.config.SessionID, Role: string(m.config.Role)}
	err := errors.New("there is no state folder")
	if m.config.State != "" {
		marker, err = m.store().Add(marker)
	}
	if err != nil {
		m.session.Note("cannot store the contamination marker, so it holds only this session: %v", err)
	}
	m.own = append(m.own, &ownMarker{Marker: marker, command: command, stored: err == nil})
	m.contaminated = true
	m.session.Log(journal.Event{Kind: journal.KindContaminated, Class: class, Command: command, Detail: detail})
}

// objectTo returns why a final report hides a marker of this session's; "" if it does not.
func (m *markers) objectTo(report string) string {
	stored := m.store().Live()
	m.mu.Lock()
	defer m.mu.Unlock()
	var objections []string
	for _, own := range m.own {
		if own.objections == maxObjections || !own.isLive(stored) {
			continue
		}
		if objection := contamination.CheckReport(report, own.Marker); objection != "" {
			own.objections++
			objections = append(objections, objection)
		}
	}
	return strings.Join(objections, "\n")
}

// LiveMarkers returns the workspace's markers, with those of this session's that could not be stored.
func (g *Guard) LiveMarkers() []contamination.Marker {
	live := g.markers.store().Live()
	g.markers.mu.Lock()
	defer g.markers.mu.Unlock()
	for _, own := range g.markers.own {
		if !own.stored {
			live = append(live, own.Marker)
		}
	}
	return live
}

// Contaminated reports whether this session has caused a marker.
func (g *Guard) Contaminated() bool {
	g.markers.mu.Lock()
	defer g.markers.mu.Unlock()
	return g.markers.contaminated
}
