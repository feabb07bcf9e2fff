package serve

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/samplestore/samplestore/internal/feed"
	"github.com/samplestore/samplestore/store"
)

// A part of a stream has about partSize bytes, since each costs both sides some work. It has fewer after
// partBatches batches, or when a slow disk would make it take longer than partDelay.
const (
	partSize    = 4 << 20
	partBatches = 512
	partDelay   = 5 * time.Millisecond
)

// A step describes one batch of a part: its length, step, epoch, padding
// and total, and the epoch and offset of the position after it.
type step [7]int

type streamPart struct {
	layout
	Steps []step `json:"steps"`
}

// A stream sends a loader's batches. Its workers claim runs of steps in turn, read them in parallel,
// and send them in the order of their claims. Each holds one slot at most, so the first never lacks one.
type stream struct {
	conn   *conn
	source store.Source
	ctx    context.Context // ends once nothing more is to be sent, with the reason as its cause
	stop   context.CancelCauseFunc
	run    atomic.Int64 // how many steps to claim, going by the last part

	planning sync.Mutex // guards the fields below it
	planner  feed.Planner
	last     chan struct{} // closed once the latest claim has been sent; nil when there are no more
}

// A claim is a run of steps.
type claim struct {
	steps      []feed.Step
	err        error // of the step that follows them
	turn, sent chan struct{}
}

func streamBatches(c *conn, l *servedLoader, steps feed.Steps) (any, error) {
	s := &stream{conn: c, source: l.source, last: make(chan struct{})}
	close(s.last)
	s.ctx, s.stop = context.WithCancelCause(c.ctx)
	s.planner = feed.Plan(s.ctx, l.Loader, steps)
	defer s.planner.Close()
	defer s.stop(nil)

	// The first batch goes alone, and has the machine to itself, so that training starts at once.
	s.run.Store(1)
	if s.work(&c.readers[0], new(claim)); s.ctx.Err() == nil && c.settle() == nil {
		var workers sync.WaitGroup
		for i := range c.readers {
			workers.Go(func() {
				for claimed := new(claim); s.work(&c.readers[i], claimed); {
				}
			})
		}
		workers.Wait()
	}
	return nil, context.Cause(s.ctx)
}

// work claims, reads and sends a run of steps, and reports whether there was one.
func (s *stream) work(e *batcher, c *claim) bool {
	slot, err := s.conn.takeSlot() // before the claim, or later claims could get the slots that this one is waiting for
	if err != nil {
		s.stop(err)
		return false
	}
	if !s.claim(c) {
		s.conn.putBack(slot)
		return false
	}
	defer close(c.sent)
	rest, err := s.sendSome(e, slot, c.steps, c.turn)
	for len(rest) > 0 && err == nil {
		if slot, err = s.conn.takeSlot(); err == nil {
			rest, err = s.sendSome(e, slot, rest, c.turn)
		}
	}
	if <-c.turn; err == nil {
		err = c.err
	}
	if err != nil {
		s.stop(err)
	}
	return true
}

func (s *stream) claim(c *claim) bool {
	s.planning.Lock()
	defer s.planning.Unlock()
	if s.last == nil || s.ctx.Err() != nil {
		return false
	}
	c.turn, c.sent = s.last, make(chan struct{})
	s.last = c.sent
	run := int(s.run.Load())
	c.steps = append(c.steps[:cap(c.steps)], make([]feed.Step, max(run-cap(c.steps), 0))...)[:run]
	for i := range c.steps {
		var ok bool
		if ok, c.err = s.planner.Next(&c.steps[i]); !ok {
			c.steps, s.last = c.steps[:i], nil
			break
		}
	}
	return true
}

// sendSome sends the first steps as one part, and returns the others. Those before a damaged one are sent.
func (s *stream) sendSome(e *batcher, slot byte, steps []feed.Step, turn <-chan struct{}) (rest []feed.Step, failure error) {
	e.start(schemaOf(s.source), s.conn.memory.slot(slot))
	part, start := streamPart{Steps: make([]step, 0, len(steps))}, time.Now()
	for rest = steps; len(rest) > 0 && e.size() < 2*partSize; rest = rest[1:] {
		at := &rest[0]
		if failure = e.add(func(b *store.Batch) error { return s.source.ReadIndexes(b, at.Rows) }); failure != nil {
			break
		}
		part.Steps = append(part.Steps, step{len(at.Rows), at.At.Step, at.At.Epoch, at.Padding, at.Total, at.Next.Epoch, at.Next.Offset})
	}
	n := len(part.Steps)
	inTime := int(time.Duration(n) * partDelay / (time.Since(start) + 1))
	s.run.Store(int64(max(1, min(4*n, partBatches, inTime, (n*partSize+e.size()/2)/(e.size()+1)))))

	layout, b, err := e.finish()
	part.layout = layout
	if <-turn; err == nil {
		err = s.ctx.Err()
	}
	if err != nil || n == 0 {
		s.conn.putBack(slot)
	} else {
		err = s.conn.send(reply{Part: part}, slot, b)
	}
	if err != nil {
		return nil, err
	}
	return rest, failure
}
