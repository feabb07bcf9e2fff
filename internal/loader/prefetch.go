package loader

import (
	"context"
	"runtime"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/prefetch"
	"github.com/samplestore/samplestore/sampler"
)

// A fetched is the outcome of reading the batch at a position.
type fetched struct {
	Step
	batch batch.Batch
	ok    bool // false past the last epoch, or on an error
	err   error
}

// A fetcher reads a loader's batches ahead of one loop, and starts again wherever the position has moved to.
type fetcher struct {
	loader *Loader
	items  []fetched
	held   *fetched // the loop's

	// These are nil while it is stopped.
	queue   *prefetch.Queue[fetched]
	planner *Planner
	cancel  context.CancelFunc
}

func newFetcher(l *Loader) *fetcher {
	return &fetcher{loader: l, items: make([]fetched, max(l.prefetch, 0)+1)}
}

// take returns the batch at a position, and takes back the last one.
func (f *fetcher) take(ctx context.Context, at sampler.Position) *fetched {
	if f.held == nil || !f.held.ok || f.held.Next != at {
		f.stop()
		f.start(ctx, at)
	}
	f.held = f.queue.Next()
	return f.held
}

func (f *fetcher) start(ctx context.Context, at sampler.Position) {
	ctx, f.cancel = context.WithCancel(ctx)
	f.planner = NewPlanner(ctx, f.loader, Steps{From: at, Shard: f.loader.shard})
	f.queue = prefetch.Start(f, f.items, prefetch.Options{
		Workers:       min(max(runtime.GOMAXPROCS(0)-1, 1), len(f.items)-1),
		MaxBytes:      f.loader.prefetchSize,
		ConsumerReads: true,
	})
}

// Plan implements prefetch.Source.
func (f *fetcher) Plan(item *fetched) bool {
	item.ok, item.err = f.planner.Next(&item.Step)
	return item.ok
}

// Read implements prefetch.Source.
func (f *fetcher) Read(item *fetched) (size int, more bool) {
	b := &item.batch
	item.err = f.loader.source.ReadIndexes(b, item.Rows)
	item.ok = item.err == nil
	b.Step, b.Epoch, b.EndsEpoch = item.At.Step, item.At.Epoch, item.EndsEpoch
	b.Padding, b.Total = item.Padding, item.Total
	return batch.Of(b).Memory(), item.ok
}

func (f *fetcher) stop() {
	if f.queue == nil {
		return
	}
	f.cancel()
	f.queue.Stop()
	f.planner.Close()
	f.queue, f.planner, f.cancel, f.held = nil, nil, nil, nil
}

func (f *fetcher) close() {
	f.stop()
	for i := range f.items {
		f.items[i].batch.Release()
	}
}
