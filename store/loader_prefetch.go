package store

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"github.com/samplestore/samplestore/internal/feed"
	"github.com/samplestore/samplestore/sampler"
)

// A fetched is the outcome of reading the batch at a position.
type fetched struct {
	feed.Step
	batch Batch
	ok    bool // false past the last epoch, or on an error
	err   error
	done  bool // guarded by the prefetcher's mu
}

// A prefetcher reads batches ahead of one consumer. Workers choose the rows in turn, and read them in
// parallel. A consumer that would have to wait reads a batch itself, so a fast one costs no thread switch.
type prefetcher struct {
	loader  *Loader
	slots   []fetched
	held    *fetched // the consumer's
	workers sync.WaitGroup
	cancel  context.CancelFunc // nil while stopped

	planning sync.Mutex // guards planner
	planner  *planner

	mu           sync.Mutex // guards the fields below it
	free         []*fetched // a stack, since the last one used is still in the cache
	queue        []*fetched // in stream order
	size         int        // of the last batch read, or 0 before the first
	ended        bool       // nothing more is to be read
	freed, ready sync.Cond
}

func newPrefetcher(l *Loader) *prefetcher {
	p := &prefetcher{loader: l, slots: make([]fetched, max(l.prefetch, 0)+1)}
	p.freed.L, p.ready.L = &p.mu, &p.mu
	return p
}

// take returns the batch at a position, and takes back the last one.
func (p *prefetcher) take(ctx context.Context, at sampler.Position) *fetched {
	if p.held == nil || !p.held.ok || p.held.Next != at {
		p.stop()
		p.start(ctx, at)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held != nil {
		p.free, p.held = append(p.free, p.held), nil
	}
	for len(p.queue) == 0 || !p.queue[0].done {
		if !p.fetch() {
			p.ready.Wait()
		}
	}
	p.held = p.queue[0]
	p.queue = slices.Delete(p.queue, 0, 1)
	if len(p.free) > 0 {
		p.freed.Broadcast()
	}
	return p.held
}

func (p *prefetcher) start(ctx context.Context, at sampler.Position) {
	ctx, p.cancel = context.WithCancel(ctx)
	p.planner, p.ended = newPlanner(ctx, p.loader, feed.Steps{From: at, Shard: p.loader.shard}), false
	for i := range p.slots {
		p.free = append(p.free, &p.slots[i])
	}
	for range min(max(runtime.GOMAXPROCS(0)-1, 1), len(p.slots)-1) {
		p.workers.Go(func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			for !p.ended {
				if !p.fetch() {
					p.freed.Wait()
				}
			}
		})
	}
}

// fetch reads the next batch of the stream, if a slot is free. It is called with p.mu held, and releases it meanwhile.
func (p *prefetcher) fetch() bool {
	if p.ended || len(p.free) == 0 || p.hasEnough() {
		return false
	}
	f := p.free[len(p.free)-1]
	p.free, f.done = p.free[:len(p.free)-1], false
	p.mu.Unlock()
	if p.plan(f); f.ok {
		f.err = p.loader.source.ReadIndexes(&f.batch, f.Rows)
		f.ok = f.err == nil
		f.batch.Step, f.batch.Epoch, f.batch.EndsEpoch = f.At.Step, f.At.Epoch, f.EndsEpoch
		f.batch.Padding, f.batch.Total = f.Padding, f.Total
	}
	p.mu.Lock()
	f.done, p.ended = true, p.ended || !f.ok
	p.size = max(f.batch.memory(), 1)
	p.ready.Signal()
	return true
}

// hasEnough reports whether one more batch read ahead might pass the limit on their size.
func (p *prefetcher) hasEnough() bool {
	ahead := len(p.slots) - len(p.free)
	if p.held != nil {
		ahead--
	}
	return p.loader.prefetchSize > 0 && ahead > 0 && (p.size == 0 || (ahead+1)*p.size > p.loader.prefetchSize)
}

// plan gives f the next place in the queue, and the rows of the batch that belongs there.
func (p *prefetcher) plan(f *fetched) {
	p.planning.Lock()
	defer p.planning.Unlock()
	p.mu.Lock()
	p.queue = append(p.queue, f)
	p.mu.Unlock()
	f.ok, f.err = p.planner.Next(&f.Step)
}

// stop waits for the batches being read, and reads no other.
func (p *prefetcher) stop() {
	if p.cancel == nil {
		return
	}
	p.cancel()
	p.mu.Lock()
	p.ended = true
	p.mu.Unlock()
	p.freed.Broadcast()
	p.workers.Wait()
	p.planner.Close()
	p.free, p.queue, p.held, p.cancel = p.free[:0], p.queue[:0], nil, nil
}

func (p *prefetcher) close() {
	p.stop()
	for i := range p.slots {
		p.slots[i].batch.Release()
	}
}
