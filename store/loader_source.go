package store

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store/internal/blocks"
)

// A Source is what a loader reads: a *Dataset, a *Subset or a *Mixture.
type Source interface {
	sampler.Data
	// ReadRows fills b with the sequences of these rows of the source.
	ReadRows(b *Batch, rows []int) error

	// datasets returns the datasets that it reads.
	datasets() []*Dataset
	// fingerprint depends on the contents of the rows, and not on names or files.
	fingerprint() (uint64, error)
	// recipe stages what is needed to make the source again.
	recipe(stage *blocks.Stage) (sourceRecipe, error)
	// preload brings the rows from to to-1 into the system's cache, unless ctx ends first.
	preload(ctx context.Context, from, to int)
	// warmUp has p preload all the rows, if they fit in memory and reads are waiting for the disk.
	warmUp(p *preloader)
}

func (d *Dataset) datasets() []*Dataset         { return []*Dataset{d} }
func (d *Dataset) fingerprint() (uint64, error) { return d.m.Fingerprint, nil }

func (d *Dataset) recipe(*blocks.Stage) (sourceRecipe, error) {
	return sourceRecipe{Dataset: d.name, Rows: d.m.Rows}, nil
}

func (d *Dataset) preload(ctx context.Context, from, to int) {
	d.preloadBlocks(ctx, d.blocksOf(from, to, func(row int) int { return row }))
}

func (d *Dataset) warmUp(p *preloader) { p.warmUp(d, d) }

// blocksOf yields the blocks that hold wanted rows from to to-1. next returns the first wanted row from a row on.
func (d *Dataset) blocksOf(from, to int, next func(row int) int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for row := next(from); row >= 0 && row < to; {
			block, _ := d.places.Find(row)
			if !yield(block) {
				return
			}
			row = next(d.places.First(block + 1))
		}
	}
}

// preloadRun is how many blocks are preloaded between two looks at the context.
const preloadRun = 128

func (d *Dataset) preloadBlocks(ctx context.Context, numbers iter.Seq[int]) {
	var refs blocks.Refs
	for run := range slices.Chunk(slices.Collect(numbers), preloadRun) {
		if ctx.Err() != nil {
			return
		}
		refs = refs[:0]
		for _, i := range run {
			// A block may have left the cache since it was requested, but many small chunks share one.
			if again := d.requested != nil && d.requested[i].Swap(true); !again || d.m.ChunkSize >= recordBlockSize {
				refs = append(refs, d.m.Blocks[i])
			}
		}
		d.file.Preload(refs...)
	}
}

// A preloader reads the chunks that an order announces, one window ahead of their use.
type preloader struct {
	ctx    context.Context
	source Source
	ahead  sampler.Ahead
	guided bool // the order has announced chunks, so the rest is not wanted yet
	soon   sync.WaitGroup

	warming map[Source]chan struct{} // each is closed when its source has been read
}

// warmUpPause is the most that a batch is held back so that the disk can stream.
const warmUpPause = 20 * time.Millisecond

// warmUp reads all of a source in the background, once. A shuffle will
// want all of it, and gets it far sooner in file order than a record at a time.
func (p *preloader) warmUp(source Source, d *Dataset) {
	if p.guided || d.requested == nil || !d.warmth.Cold() || source.Len() == 0 {
		return
	}
	done := p.warming[source]
	if done == nil {
		done = make(chan struct{})
		p.warming[source] = done
		go func() {
			defer close(done)
			source.preload(p.ctx, 0, source.Len())
			d.warmth.Reset()
		}()
	}
	select {
	case <-done:
	case <-time.After(warmUpPause):
	}
}

// wait returns once nothing is being read in the background.
func (p *preloader) wait() {
	p.soon.Wait()
	for _, done := range p.warming {
		<-done
	}
}

// follow returns once the chunks in use have been read, and starts on the next.
// To wait is faster than to fault them in a page at a time.
func (p *preloader) follow() error {
	p.guided = true
	p.soon.Wait()
	p.read(p.ahead.Now)
	if len(p.ahead.Soon) > 0 {
		chunks := slices.Clone(p.ahead.Soon)
		p.soon.Go(func() { p.read(chunks) })
	}
	return p.ctx.Err()
}

func (p *preloader) read(chunks []sampler.Chunk) {
	for _, chunk := range chunks {
		p.source.preload(p.ctx, chunk.First, chunk.First+chunk.Rows)
	}
}
