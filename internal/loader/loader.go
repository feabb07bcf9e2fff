// Package loader binds an order to a source, reads its batches ahead, and keeps its position in the run state.
package loader

import (
	"cmp"
	"context"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/sampler"
)

// Options adjust a loader. None of them changes the global stream of batches.
type Options struct {
	// Rank and World select one rank's share of each batch. World 0 means 1.
	Rank, World int
	// Prefetch is how many batches are read ahead: 0 means 4, or as few as make 256 MiB. The most
	// is 1,024. With a negative number nothing is read ahead, not even the chunks of a window.
	Prefetch int
	// Restart drops any saved position of this name and starts at step 0, before or after Resume.
	Restart bool
}

const (
	defaultPrefetch     = 4
	defaultPrefetchSize = 256 << 20
	maxPrefetch         = 1024
)

// A Loader yields the batches of a source in a sampler's order. Its position is part of the run state.
type Loader struct {
	name         string
	source       dataset.Source
	spec         sampler.Spec
	shard        sampler.Shard
	prefetch     int
	prefetchSize int // of the batches read ahead, beyond the first; 0 for no limit
	cursor       *cursor

	mu     sync.Mutex // guards stream
	stream *sampler.Stream

	drained atomic.Int64 // counts the loops that took batches and reached the end
}

// Open is store.Store.Loader. It takes the keeper's lock.
func (g *Group) Open(name string, source dataset.Source, spec sampler.Spec, options *Options) (*Loader, error) {
	o := cmp.Or(options, &Options{})
	l := &Loader{
		name: name, source: source, spec: spec,
		shard:    sampler.Shard{Rank: o.Rank, World: o.World},
		prefetch: min(cmp.Or(o.Prefetch, defaultPrefetch), maxPrefetch),
	}
	if o.Prefetch == 0 {
		l.prefetchSize = defaultPrefetchSize
	}
	if errs.IsNil(source) {
		return nil, l.about(errs.Invalidf("the source is nil; give a dataset, a subset or a mixture"))
	}
	var err error
	if l.stream, err = sampler.New(spec, source); err != nil {
		return nil, l.about(err)
	}
	if spec.MaxSamples > 0 && !dataset.HasSampleCounts(source) {
		return nil, l.about(errs.Invalidf("every sequence counts as 1 sample, so max samples would only count sequences; " +
			"store them with their sample counts (import --samples, or --data with a list of numbers), or give a batch size instead"))
	}
	if err := l.stream.CheckShard(l.shard); err != nil {
		return nil, l.about(err)
	}
	place, tables, err := newState(source, spec)
	if err == nil {
		l.cursor, err = g.openCursor(l, place, o.Restart, tables)
	}
	if err != nil {
		return nil, l.about(err)
	}
	return l, nil
}

// Spec returns the loader's spec.
func (l *Loader) Spec() sampler.Spec { return l.spec }

// Source returns what the loader reads.
func (l *Loader) Source() dataset.Source { return l.source }

// StepsPerEpoch returns the number of batches in an epoch, or 0 if that varies.
func (l *Loader) StepsPerEpoch() int { return l.stream.StepsPerEpoch() }

func (l *Loader) about(err error) error {
	if l.name == "" {
		return err
	}
	return errs.About(state.KindLoader, l.name, err)
}

// Position returns the place of the next batch.
func (l *Loader) Position() sampler.Position { return l.State().Position }

// State returns what another loader, on any rank or machine, needs to continue from here.
func (l *Loader) State() state.LoaderState { return l.cursor.snapshot() }

// SetState moves the loader to a state's position. A state of another spec or other data is ErrMismatch.
func (l *Loader) SetState(place state.LoaderState) error {
	if err := matchStates(place, l.State()); err != nil {
		return l.about(err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.stream.Check(place.Position, l.shard); err != nil {
		return l.about(err)
	}
	return l.about(l.cursor.move(place.Position))
}

// Seek moves the loader to a step, counted from 0 over all epochs. It reads no data.
func (l *Loader) Seek(step int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	at, err := l.stream.Seek(step)
	if err == nil {
		err = l.cursor.move(at)
	}
	return l.about(err)
}

var errNestedLoop = errs.Invalidf("a loop over it, inside this one, took all the batches that were left; " +
	"to evaluate on the same data, open another loader with the name \"\"")

// Batches yields the batches that follow the loader's position, and stops after an error. A batch is
// valid until the next is yielded. It counts as consumed once yielded; prefetched ones do not.
// If the loop's body moves the position, by Seek, Resume or Rollback, the loop goes on from there.
// If it uses up the loader in a loop of its own, that is ErrInvalid.
func (l *Loader) Batches(ctx context.Context) iter.Seq2[*batch.Batch, error] {
	return func(yield func(*batch.Batch, error) bool) {
		ahead := newFetcher(l)
		defer ahead.close()
		for took := false; ; {
			if err := ctx.Err(); err != nil {
				yield(nil, err)
				return
			}
			at, err := l.cursor.position()
			var f *fetched
			if err == nil {
				f = ahead.take(ctx, at)
				err = f.err
			}
			if err != nil {
				yield(nil, l.about(err))
				return
			}
			if !f.ok {
				if took {
					l.drained.Add(1)
				}
				return
			}
			// The batch counts as consumed from here. If the cursor has moved meanwhile, it is stale.
			if !l.cursor.advance(at, f.Next) {
				continue
			}
			took = true
			drained := l.drained.Load()
			if !yield(&f.batch, nil) {
				return
			}
			if l.drained.Load() != drained && l.Position() != f.Next {
				yield(nil, l.about(errNestedLoop))
				return
			}
		}
	}
}
