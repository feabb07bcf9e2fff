package store

import (
	"context"
	"iter"

	"github.com/samplestore/samplestore/sampler"
)

// PeekOptions choose steps of a loader's stream.
type PeekOptions struct {
	// From is where to start: the zero Position, or one that a loader or a batch gave.
	From sampler.Position
	// Epochs, if set, stops before that epoch, unless the spec stops sooner.
	Epochs int
	// Turn and Turns keep only the steps that leave Turn when divided by Turns. Turns 0 means 1.
	Turn, Turns int
}

// Peek yields batches as Batches does, but neither uses nor moves the loader's position. It is for
// readers that run ahead of the trainer, and for workers that take turns: once the trainer has a
// batch, give its Next to SetState. Several calls may run at once. Steps left out are not read.
func (l *Loader) Peek(ctx context.Context, o PeekOptions) iter.Seq2[*Batch, error] {
	return func(yield func(*Batch, error) bool) {
		if o.Turn < 0 || o.Turn >= max(o.Turns, 1) {
			yield(nil, l.about(errorf(ErrInvalid, "there is no turn %d among %d", o.Turn, o.Turns)))
			return
		}
		p := newPrefetcher(l)
		defer p.close()
		p.steps = o
		for at := o.From; ; {
			err := ctx.Err()
			var f *fetched
			if err == nil {
				f = p.take(ctx, at)
				err = l.about(f.err)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if at = f.next; !f.ok || !yield(&f.batch, nil) {
				return
			}
		}
	}
}

// choose gives f the rows of the first chosen step from a position on. The caller holds l.mu.
func (o PeekOptions) choose(f *fetched, l *Loader, at sampler.Position) {
	for f.at = at; o.Epochs == 0 || f.at.Epoch < o.Epochs; f.at = f.next {
		f.next, f.ok = l.stream.Next(&f.draw, f.at, l.shard)
		if f.err = l.stream.Err(); !f.ok || o.Turns <= 1 || f.at.Step%o.Turns == o.Turn {
			return
		}
	}
	f.ok, f.err = false, nil
}
