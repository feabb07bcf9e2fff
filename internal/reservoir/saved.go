package reservoir

import (
	"bytes"
	"cmp"
	"context"
	"runtime"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/reservoir/segments"
)

// OpenSaved opens a manifest for reading, outside the run state. Something must hold the manifest during the call.
func OpenSaved[T any](g *Group, name string, ref blocks.Ref, c codec.Codec[T]) (*Reservoir[T], error) {
	r := g.newCore(name, ref)
	codecName, err := nameOf(c)
	if err != nil {
		return nil, r.about(err)
	}
	loaded, err := g.loadMatching(ref, codecName, Options{})
	if err != nil {
		return nil, r.about(err)
	}
	r.readOnly = true
	r.replace(loaded)
	runtime.AddCleanup(r, (*segments.Set).Release, r.set)
	return &Reservoir[T]{r, c}, nil
}

// ReleaseSaved frees what OpenSaved returned, without waiting for it to be unreachable.
func ReleaseSaved[T any](r *Reservoir[T]) { r.set.Release() }

// CountChanged counts the slots that hold other bytes in two saved reservoirs, or are filled in only one.
func CountChanged(ctx context.Context, before, after *Reservoir[[]byte]) (int, error) {
	changed := max(before.Len(), after.Len()) - min(before.Len(), after.Len())
	var old batch.Batch
	defer old.Release()
	readBoth := func(b *batch.Batch, slots []int) error {
		return cmp.Or(ctx.Err(), before.ReadSlots(&old, slots), after.ReadSlots(b, slots))
	}
	err := batch.Each(segments.Unshared(before.set, after.set), readBoth, func(b *batch.Batch, i int) error {
		if !bytes.Equal(old.Data(i), b.Data(i)) {
			changed++
		}
		return nil
	})
	return changed, err
}
