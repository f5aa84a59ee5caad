package snapshot

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/gob"
	"reflect"
	"slices"
	"sort"
)

// A snapshot is stored as gobs, which unlike JSON keep a name that is not UTF-8: one for each page of its entries, and
// one for the rest, whose id is the snapshot's. A page ends where a path says so, and so most pages are those of the snapshot before.
const averagePage = 512

// Page is a run of a snapshot's entries.
type Page struct {
	Blob  string
	Count int
}

// eachPage returns the entries of each.
func (s *Snapshot) eachPage() (pages [][]Entry) {
	rest := s.Entries
	for _, p := range s.Pages {
		pages = append(pages, rest[:p.Count])
		rest = rest[p.Count:]
	}
	return pages
}

func endsPage(path string) bool {
	sum := uint32(2166136261) // FNV-1a, without the allocation
	for i := range len(path) {
		sum = (sum ^ uint32(path[i])) * 16777619
	}
	return (sum>>16)%averagePage == 0
}

func (s *Store) putGob(ctx context.Context, value any) (string, error) {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(value); err != nil {
		return "", err
	}
	return s.putBlob(ctx, &data, int64(data.Len()), 2*sha256.Size)
}

func (s *Store) readGob(id string, into any) error {
	var data bytes.Buffer
	if err := s.copyBlob(&data, id); err != nil {
		return err
	}
	return gob.NewDecoder(&data).Decode(into)
}

// save stores a snapshot, unless it is the same as the previous. The id has the length of a SHA-256, which tells it from one of version 1.
func (s *Store) save(ctx context.Context, snap, previous *Snapshot, previousID ID) (ID, error) {
	start := 0
	for i := range snap.Entries {
		if i == len(snap.Entries)-1 || endsPage(snap.Entries[i].Path) {
			snap.Pages = append(snap.Pages, Page{Count: i + 1 - start})
			start = i + 1
		}
	}
	olds := previous.eachPage()
	pages := snap.eachPage()
	failures := make([]error, len(pages))
	inParallel(len(pages), func(i int) {
		at, found := sort.Find(len(olds), func(j int) int { return comparePaths(pages[i][0].Path, olds[j][0].Path) })
		if found && slices.Equal(olds[at], pages[i]) {
			snap.Pages[i] = previous.Pages[at]
		} else {
			snap.Pages[i].Blob, failures[i] = s.putGob(ctx, pages[i])
		}
	})
	if err := cmp.Or(failures...); err != nil {
		return "", err
	}
	if previousID != "" && reflect.DeepEqual(snap.withoutEntries(), previous.withoutEntries()) {
		return previousID, nil
	}
	id, err := s.putGob(ctx, snap.withoutEntries())
	return ID(id), err
}

func (s Snapshot) withoutEntries() Snapshot {
	s.Entries = nil
	return s
}

func (s *Store) loadPages(id ID) (*Snapshot, error) {
	snap := &Snapshot{}
	if err := s.readGob(string(id), snap); err != nil {
		return nil, err
	}
	count := 0
	for _, p := range snap.Pages {
		count += p.Count
	}
	snap.Entries = make([]Entry, count)
	pages := snap.eachPage()
	failures := make([]error, len(pages))
	inParallel(len(pages), func(i int) { failures[i] = s.readGob(snap.Pages[i].Blob, &pages[i]) }) // into its part of the Entries
	return snap, cmp.Or(failures...)
}
