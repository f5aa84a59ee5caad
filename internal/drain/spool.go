package drain

import (
	"fmt"
	"io"
	"os"
	"sync"
)

// inMemory is how much of a backlog is held before it goes to disk.
const inMemory = 1 << 20

// Spool is a queue of bytes between a writer that must not wait and a reader
// that may be slow. claude gives up on a full pipe, and exits 0 with its answer cut.
type Spool struct {
	limit int64
	dir   string

	mu      sync.Mutex
	changed *sync.Cond
	// The backlog is what is in memory, then what is in the file, a ring of
	// limit bytes.
	memory     []byte
	file       *os.File
	head, tail int64
	noDisk     error
	holding    bool
	held       bool
	ended      bool
	broken     error
}

// NewSpool returns a Spool that holds up to limit bytes, spilling into dir.
func NewSpool(limit int64, dir string) *Spool {
	s := &Spool{limit: limit, dir: dir}
	s.changed = sync.NewCond(&s.mu)
	return s
}

// Write queues p. With the backlog at its limit, or the disk full, it waits.
func (s *Spool) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	for rest := p; len(rest) > 0; {
		if s.broken != nil {
			return 0, s.broken
		}
		n := s.store(rest[:min(int64(len(rest)), s.limit-int64(len(s.memory))-(s.tail-s.head))])
		if rest, s.holding = rest[n:], n == 0; s.holding {
			s.held = true
			s.changed.Broadcast()
			s.changed.Wait()
		}
	}
	return len(p), nil
}

func (s *Spool) store(p []byte) int {
	if room := inMemory - len(s.memory); s.head == s.tail && room > 0 {
		s.memory = append(s.memory, p[:min(room, len(p))]...)
		return min(room, len(p))
	}
	if s.file == nil {
		if s.file, s.noDisk = os.CreateTemp(s.dir, "agentrun-output-"); s.noDisk != nil {
			return 0
		}
		_ = os.Remove(s.file.Name())
	}
	at := s.tail % s.limit
	n, err := s.file.WriteAt(p[:min(int64(len(p)), s.limit-at)], at)
	if s.tail += int64(n); err != nil {
		s.noDisk = err
	}
	return n
}

// End says that nothing more will be written.
func (s *Spool) End() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ended = true
	s.changed.Broadcast()
}

// Deliver copies the queue to w until it has ended or w fails.
func (s *Spool) Deliver(w io.Writer) error {
	buf := make([]byte, 256<<10)
	for {
		n, err := s.next(buf)
		if n > 0 {
			_, err = w.Write(buf[:n])
		}
		if err == nil {
			continue
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.broken = err
		s.changed.Broadcast()
		if s.file != nil {
			_ = s.file.Close()
		}
		if err == io.EOF {
			return nil
		}
		return err
	}
}

func (s *Spool) next(buf []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.changed.Broadcast()
	for len(s.memory) == 0 && s.head == s.tail {
		if s.ended {
			return 0, io.EOF
		}
		s.changed.Wait()
	}
	if len(s.memory) > 0 {
		n := copy(buf, s.memory)
		s.memory = s.memory[:copy(s.memory, s.memory[n:])]
		return n, nil
	}
	at := s.head % s.limit
	n, err := s.file.ReadAt(buf[:min(int64(len(buf)), s.tail-s.head, s.limit-at)], at)
	if err != nil {
		return 0, fmt.Errorf("cannot read back the output held on disk: %w", err)
	}
	if s.head += int64(n); s.head == s.tail {
		s.head, s.tail = 0, 0
		_ = s.file.Truncate(0)
	}
	return n, nil
}

// Pressure says whether the writer is being made to wait now, whether it ever
// was, and, if that was for want of disk and not for the limit, why.
func (s *Spool) Pressure() (now, ever bool, disk error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.holding, s.held, s.noDisk
}
