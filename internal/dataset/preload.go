package dataset

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/sampler"
)

// fitsMemory is replaced by tests.
var fitsMemory = blocks.FitsMemory

// A blockSet has the numbers of some record blocks of each dataset.
type blockSet map[*Dataset][]int

// add notes the blocks that hold wanted rows from to to-1. next returns the first wanted row from a row on, or -1.
func (s blockSet) add(d *Dataset, from, to int, next func(row int) int) {
	numbers := s[d]
	for row := next(from); row >= 0 && row < to; {
		block, _ := d.places.Find(row)
		numbers = append(numbers, block)
		row = next(d.places.First(block + 1))
	}
	s[d] = numbers
}

// A load is some blocks to be brought into the system's cache.
type load struct {
	runs []loadRun
	size int
}

type loadRun struct {
	file *blocks.File
	refs blocks.Refs
}

// loadOf returns the blocks of some chunks of a source, in row order and each once.
func loadOf(source Source, chunks ...sampler.Chunk) (l load) {
	const runSize = 32 << 20 // read between two looks at the context
	set := blockSet{}
	for _, chunk := range chunks {
		source.addBlocks(set, chunk.First, chunk.First+chunk.Rows)
	}
	for d, numbers := range set {
		slices.Sort(numbers)
		var refs blocks.Refs
		for _, i := range slices.Compact(numbers) {
			refs = append(refs, d.m.Blocks[i])
		}
		l.size += refs.Bytes()
		for len(refs) > 0 {
			run := firstBytes(refs, runSize)
			l.runs = append(l.runs, loadRun{d.file, run})
			refs = refs[len(run):]
		}
	}
	return l
}

// firstBytes returns the first blocks that make at least size bytes, or all of them.
func firstBytes(refs blocks.Refs, size int) blocks.Refs {
	for i, ref := range refs {
		size -= int(ref.Size)
		if size <= 0 {
			return refs[:i+1]
		}
	}
	return refs
}

// read returns when the blocks are in the cache, or ctx has ended.
func (l load) read(ctx context.Context) {
	for _, run := range l.runs {
		if ctx.Err() == nil {
			run.file.PreloadIfCold(run.refs...)
		}
	}
}

// A Preloader reads the chunks that an order announces, one window ahead of their use, as far as memory allows.
type Preloader struct {
	ctx    context.Context
	source Source
	Ahead  sampler.Ahead
	guided bool // the order has announced chunks, so the rest is not wanted yet

	next    load // the chunks that were last announced to come soon
	started bool // whether next is read in the background
	soon    sync.WaitGroup

	warming map[Source]chan struct{} // each is closed when its source has been read, or nil if that does not fit
	warmed  int                      // bytes
}

// NewPreloader returns one that stops reading when ctx ends.
func NewPreloader(ctx context.Context, source Source) *Preloader {
	return &Preloader{ctx: ctx, source: source, warming: map[Source]chan struct{}{}}
}

// Advance comes before each batch is read, once the order has filled in Ahead.
func (p *Preloader) Advance() error {
	if p.Ahead.Moved {
		if err := p.follow(); err != nil {
			return err
		}
	}
	p.source.warmUp(p)
	return nil
}

// warmUpPause is the most that a batch is held back so that the disk can stream.
const warmUpPause = 20 * time.Millisecond

// warmUp reads all of a source in the background, once. A shuffle will
// want all of it, and gets it far sooner in file order than a record at a time.
func (p *Preloader) warmUp(source Source, d *Dataset) {
	if p.guided || !d.residency.Cold() || source.Len() == 0 {
		return
	}
	done, known := p.warming[source]
	if !known {
		if all := loadOf(source, sampler.Chunk{Rows: source.Len()}); fitsMemory(p.warmed + all.size) {
			done, p.warmed = make(chan struct{}), p.warmed+all.size
			go func() {
				defer close(done)
				all.read(p.ctx)
				d.residency.Reset()
			}()
		}
		p.warming[source] = done
	}
	if done != nil {
		select {
		case <-done:
		case <-time.After(warmUpPause):
		}
	}
}

// Wait returns once nothing is being read in the background.
func (p *Preloader) Wait() {
	p.soon.Wait()
	for _, done := range p.warming {
		if done != nil {
			<-done
		}
	}
}

// follow returns once the chunks in use have been read, and starts on the next. To wait is faster than to fault
// them in a page at a time. What memory cannot hold is not read, since it would only push out what is in use.
func (p *Preloader) follow() error {
	p.guided = true
	p.soon.Wait()
	now := loadOf(p.source, p.Ahead.Now...)
	now.size += p.next.size
	if !p.started {
		now.runs = append(now.runs, p.next.runs...)
	}
	if fitsMemory(now.size) {
		now.read(p.ctx)
	}
	next := loadOf(p.source, p.Ahead.Soon...)
	p.next, p.started = next, next.size > 0 && fitsMemory(now.size+next.size)
	if p.started {
		p.soon.Go(func() { next.read(p.ctx) })
	}
	return p.ctx.Err()
}
