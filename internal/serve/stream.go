package serve

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/loader"
	"github.com/samplestore/samplestore/internal/prefetch"
	"github.com/samplestore/samplestore/internal/serve/wire"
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

// A stream sends a loader's batches. It is the prefetch.Source of its parts,
// which are as many as the slots and hold one each at most. So the oldest never lacks one.
type stream struct {
	ctx    context.Context
	conn   *conn
	source store.Source
	run    atomic.Int64 // how many steps to plan for a part, going by the last one

	// For Plan alone.
	planner *loader.Planner
	planned bool // to the end
}

// A part is a run of steps on its way to the client.
type part struct {
	batcher *batcher
	slot    byte
	hasSlot bool

	steps   []loader.Step
	last    bool  // no step follows them
	planErr error // of the step that follows them

	// What was read of the steps, and what was not.
	head    streamPart
	body    wire.Body
	unread  []loader.Step
	readErr error // of the first that is unread
}

func streamBatches(c *conn, l *servedLoader, steps loader.Steps) (any, error) {
	ctx, cancel := context.WithCancel(c.ctx)
	s := &stream{ctx: ctx, conn: c, source: l.source, planner: loader.NewPlanner(ctx, l.Loader, steps)}
	defer s.planner.Close()
	defer cancel()
	parts := make([]part, len(c.readers))
	for i := range parts {
		parts[i].batcher = &c.readers[i]
		defer s.putBack(&parts[i])
	}

	// The first batch goes alone, and has the machine to itself, so that training starts at once.
	s.run.Store(1)
	if s.Plan(&parts[0]) {
		s.Read(&parts[0])
	}
	more, err := s.send(&parts[0])
	if !more || c.Settle() != nil {
		return nil, err
	}

	queue := prefetch.Start(s, parts, prefetch.Options{Workers: len(parts)})
	for more {
		more, err = s.send(queue.Next())
	}
	cancel()
	queue.Stop()
	return nil, err
}

// Plan takes a slot, which waits for the client, and the next run of steps.
func (s *stream) Plan(p *part) bool {
	p.head, p.unread, p.readErr = streamPart{}, nil, nil
	p.last, p.planErr = true, s.ctx.Err()
	if s.planned || p.planErr != nil {
		return false
	}
	p.planErr = s.takeSlot(p)
	if p.planErr != nil {
		return false
	}
	p.steps = batch.Resized(p.steps, int(s.run.Load()))
	for i := range p.steps {
		var ok bool
		ok, p.planErr = s.planner.Next(&p.steps[i])
		if !ok {
			p.steps, s.planned = p.steps[:i], true
			break
		}
	}
	p.unread, p.last = p.steps, s.planned
	return len(p.steps) > 0
}

// Read reads as many of the unread steps as make one message. Those before a damaged one are kept.
func (s *stream) Read(p *part) (size int, more bool) {
	e, start := p.batcher, time.Now()
	e.start(schemaOf(s.source), s.conn.Slot(p.slot))
	p.head.Steps = make([]step, 0, len(p.unread))
	for len(p.unread) > 0 && e.size() < 2*partSize {
		at := &p.unread[0]
		p.readErr = e.add(func(b *store.Batch) error { return s.source.ReadIndexes(b, at.Rows) })
		if p.readErr != nil {
			break
		}
		p.head.Steps = append(p.head.Steps, step{len(at.Rows), at.At.Step, at.At.Epoch, at.Padding, at.Total, at.Next.Epoch, at.Next.Offset})
		p.unread = p.unread[1:]
	}
	s.adjustRun(len(p.head.Steps), e.size(), time.Since(start))

	var err error
	if p.head.layout, p.body, err = e.finish(); err != nil {
		p.head, p.readErr = streamPart{}, err
	}
	return e.size(), !p.last && p.readErr == nil
}

// adjustRun sizes the next parts by one of n steps, which had size bytes and took some time.
func (s *stream) adjustRun(n, size int, took time.Duration) {
	inTime := int(time.Duration(n) * partDelay / (took + 1))
	inSize := (n*partSize + size/2) / (size + 1)
	s.run.Store(int64(max(1, min(4*n, partBatches, inTime, inSize))))
}

// send sends all of a part, in further messages if it was too large for one, and reports whether another follows.
func (s *stream) send(p *part) (more bool, _ error) {
	for len(p.head.Steps) > 0 {
		if err := s.ctx.Err(); err != nil {
			return false, err
		}
		p.hasSlot = false // it passes to the client
		if err := s.conn.Send(wire.Reply{Part: p.head}, p.slot, p.body); err != nil {
			return false, err
		}
		if len(p.unread) == 0 || p.readErr != nil {
			break
		}
		if err := s.takeSlot(p); err != nil {
			return false, err
		}
		s.Read(p)
	}
	err := cmp.Or(p.readErr, p.planErr)
	return err == nil && !p.last, err
}

func (s *stream) takeSlot(p *part) (err error) {
	p.slot, err = s.conn.TakeSlot()
	p.hasSlot = err == nil
	return err
}

func (s *stream) putBack(p *part) {
	if p.hasSlot {
		s.conn.PutBack(p.slot)
	}
}
