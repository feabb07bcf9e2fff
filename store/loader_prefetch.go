package store

import (
	"context"

	"github.com/samplestore/samplestore/sampler"
)

// A prefetcher reads batches ahead of one consumer, in another goroutine.
type prefetcher struct {
	loader *Loader
	slots  []fetched
	held   *fetched // the consumer's

	// Every slot but the held one is in free, in ready or being filled. They are nil while stopped.
	free, ready chan *fetched
	cancel      context.CancelFunc // ends the reading of chunks
}

func newPrefetcher(l *Loader) *prefetcher {
	return &prefetcher{loader: l, slots: make([]fetched, max(l.prefetch, 0)+1)}
}

// take returns the batch at a position, and takes back the last one.
func (p *prefetcher) take(ctx context.Context, at sampler.Position) *fetched {
	if len(p.slots) == 1 {
		p.loader.fetch(&p.slots[0], at, nil)
		return &p.slots[0]
	}
	if p.held != nil && p.held.ok && p.held.next == at {
		p.free <- p.held
	} else {
		p.stop()
		p.start(ctx, at)
	}
	p.held = <-p.ready
	return p.held
}

func (p *prefetcher) start(ctx context.Context, at sampler.Position) {
	ctx, p.cancel = context.WithCancel(ctx)
	free, ready := make(chan *fetched, len(p.slots)), make(chan *fetched, len(p.slots))
	p.free, p.ready = free, ready
	for i := range p.slots {
		free <- &p.slots[i]
	}
	go func() {
		defer close(ready)
		chunks := &preloader{ctx: ctx, source: p.loader.source}
		defer chunks.soon.Wait()
		for f := range free {
			p.loader.fetch(f, at, chunks)
			more := f.ok
			at = f.next
			if ready <- f; !more {
				return
			}
		}
	}()
}

// stop waits for the batch being read, and reads no other.
func (p *prefetcher) stop() {
	if p.free == nil {
		return
	}
	p.cancel()
	close(p.free)
	for _, queue := range []chan *fetched{p.free, p.ready} {
		for range queue { //nolint:revive // draining
		}
	}
	p.free, p.ready, p.held = nil, nil, nil
}

func (p *prefetcher) close() {
	p.stop()
	for i := range p.slots {
		p.slots[i].batch.Release()
	}
}
