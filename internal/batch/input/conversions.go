package input

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/agentrun/agentrun/internal/batch/document"
)

// maxConversions is how many converters run at once.
const maxConversions = 4

// ErrSlow means that an item waits for a converter, which goes on. Read it again after [Source.AwaitConverter].
var ErrSlow = errors.New("its converter has not finished")

// Patience is how long a reading waits for a converter.
type Patience time.Duration

// The two ends of that scale.
const (
	Forever Patience = math.MaxInt64
	// NoConverters does not even start one.
	NoConverters Patience = -1
)

// conversions runs converters beside the batch, once for the same data, since they may be slow.
type conversions struct {
	byDigest map[string]*conversion
	printed  Spool
	slots    chan struct{}
	ended    chan struct{} // has a value if one has ended since it was last read
	ctx      context.Context
	cancel   func()
	running  sync.WaitGroup
}

type conversion struct {
	done chan struct{}
	err  error
}

func newConversions() *conversions {
	c := &conversions{byDigest: map[string]*conversion{}, slots: make(chan struct{}, maxConversions), ended: make(chan struct{}, 1)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

func (c *conversions) close() {
	c.cancel()
	c.running.Wait()
	c.printed.Close()
}

// get returns what convert makes of data.
func (c *conversions) get(ctx context.Context, patience Patience, data []byte, convert func(context.Context) ([]byte, error)) ([]byte, error) {
	if patience == NoConverters {
		return nil, ErrSlow
	}
	digest := document.DigestOf(data)
	one := c.byDigest[digest]
	wait := time.Duration(patience)
	if one == nil {
		select {
		case c.slots <- struct{}{}:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		one = c.start(digest, convert)
	} else if patience != Forever {
		wait = 0 // it has had its time
	}
	select {
	case <-one.done:
	case <-time.After(wait):
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	select {
	case <-one.done:
	default:
		return nil, ErrSlow
	}
	if one.err != nil {
		return nil, one.err
	}
	return c.printed.Get(digest)
}

// start is called with a slot taken.
func (c *conversions) start(digest string, convert func(context.Context) ([]byte, error)) *conversion {
	one := &conversion{done: make(chan struct{})}
	c.byDigest[digest] = one
	c.running.Go(func() {
		printed, err := convert(c.ctx)
		if err == nil {
			err = c.printed.Put(digest, printed)
		}
		one.err = err
		close(one.done)
		<-c.slots
		select {
		case c.ended <- struct{}{}:
		default:
		}
	})
	return one
}

// AwaitConverter returns once a converter has ended since the last call, or ctx has.
func (s *Source) AwaitConverter(ctx context.Context) {
	select {
	case <-s.conversions.ended:
	case <-ctx.Done():
	}
}

// convert returns the text that the user's converter prints for a file.
func (s *Source) convert(ctx context.Context, patience Patience, name string, data []byte) (string, error) {
	if err := s.parser.Check(); err != nil {
		return "", err
	}
	printed, err := s.conversions.get(ctx, patience, data, func(ctx context.Context) ([]byte, error) {
		return s.config.Converter.Run(ctx, s.parser.Path, name, data)
	})
	if err != nil {
		return "", err
	}
	text, err := s.config.Encoding.decode(bytes.TrimLeft(printed, "\n"), document.MaxText)
	if err != nil {
		err = fmt.Errorf("what --convert printed is %w", err)
	}
	return text, err
}

// modernize returns what LibreOffice makes of a file.
func (s *Source) modernize(ctx context.Context, patience Patience, kind document.Legacy, data []byte) ([]byte, error) {
	return s.conversions.get(ctx, patience, data, func(ctx context.Context) ([]byte, error) {
		return kind.Convert(ctx, s.parser.Path, s.config.Timeout, data)
	})
}

// nameForConverter returns a file name for what a stranger has named. Only the extension is kept, which converters go by.
func nameForConverter(name string) string {
	extension := extensionOf(name)
	if len(extension) > 10 || strings.Trim(extension, ".abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		extension = ""
	}
	return "document" + extension
}
