package reservoir

import (
	"cmp"
	"context"
	"iter"
	"slices"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// fill appends a sample to contents that are being built.
func (c contents) fill(data []byte) error {
	if err := c.set.MakeRoom(); err != nil {
		return err
	}
	return c.set.Put(c.set.Len(), data)
}

// visit shows the encoded samples of some slots. The caller holds r.mu, or has r to itself.
func (r *core) visit(ctx context.Context, slots iter.Seq[int], show func(data []byte) error) error {
	read := func(b *batch.Batch, some []int) error {
		batch.Start(b, nil, nil, some)
		return cmp.Or(ctx.Err(), r.read(b))
	}
	return batch.Each(slots, read, func(b *batch.Batch, i int) error { return show(b.Data(i)) })
}

// Resize changes the capacity. Shrinking keeps a uniform sample of the stream, or its newest
// samples. Growing is ErrInvalid once any sample was dropped, since the result would be biased.
// It rewrites the samples kept, and adds wait meanwhile. After an error the reservoir is as it was.
func (r *Reservoir[T]) Resize(ctx context.Context, capacity int) error {
	return r.about(r.resize(ctx, capacity))
}

func (r *core) resize(ctx context.Context, capacity int) error {
	r.resizing.Lock()
	defer r.resizing.Unlock()
	old := r.freeze()
	c, err := r.resized(ctx, old, capacity)
	if err != nil || capacity == old.Capacity {
		r.thaw()
		return err
	}
	r.install(c)
	return nil
}

func (r *core) resized(ctx context.Context, old Header, capacity int) (contents, error) {
	h := old
	h.Capacity = capacity
	if err := cmp.Or(r.writable(), h.check()); err != nil || capacity == old.Capacity {
		return contents{}, err
	}
	if h.Held() > old.Held() {
		return contents{}, errs.Invalidf("it cannot grow to %d, because it has dropped samples: it holds %d of %d", capacity, old.Held(), old.Seen)
	}
	kept := h.slots().Pick(old.Seen, old.Held(), h.Held())
	if h.Policy == Newest {
		kept = func(yield func(int) bool) {
			for slot := range h.Held() {
				newest := slot + (h.Seen-1-slot)/capacity*capacity
				if !yield(newest % old.Capacity) {
					return
				}
			}
		}
	}
	c := contents{h, r.space.New(capacity)}
	if err := r.visit(ctx, kept, c.fill); err != nil {
		c.set.Release()
		return contents{}, err
	}
	return c, nil
}

// Merge is store.MergeReservoirs.
func Merge[T any](ctx context.Context, g *Group, name string, options Options, inputs ...*Reservoir[T]) (*Reservoir[T], error) {
	if len(inputs) == 0 {
		return nil, errs.Invalidf("there is nothing to merge into reservoir %q", name)
	}
	cores := make([]*core, len(inputs))
	for i, in := range inputs {
		if in == nil {
			return nil, errs.Invalidf("input %d of reservoir %q is nil", i+1, name)
		}
		cores[i] = in.core
	}
	return build(g, name, inputs[0].codec, func() (contents, error) {
		return g.merge(ctx, options.header(cores[0].snapshot().Codec), cores)
	})
}

// build adds the contents that build makes, without holding the store's lock while it does.
func build[T any](g *Group, name string, codec codec.Codec[T], build func() (contents, error)) (*Reservoir[T], error) {
	stage, err := g.keeper.BeginObject(name) // refuse a bad name before the work
	if err != nil {
		return nil, err
	}
	stage.Release()
	c, err := build()
	if err == nil {
		err = g.keeper.LockRun()
	}
	if err != nil {
		if c.set != nil {
			c.set.Release()
		}
		return nil, errs.About(state.KindReservoir, name, err)
	}
	defer g.keeper.Unlock()
	r, err := g.add(name, c)
	if err != nil {
		return nil, err
	}
	return &Reservoir[T]{r, codec}, nil
}

func (g *Group) merge(ctx context.Context, h Header, inputs []*core) (contents, error) {
	for _, in := range slices.Compact(slices.SortedFunc(slices.Values(inputs), byRank)) {
		in.mu.Lock()
		defer in.mu.Unlock()
	}
	headers, lengths, choices := make([]Header, len(inputs)), make([]int, len(inputs)), h.slots()
	for i, in := range inputs {
		headers[i] = in.current()
		lengths[i], choices = headers[i].Seen, choices.With(headers[i].slots())
	}
	h, err := mergedHeader(h, headers)
	if err != nil {
		return contents{}, err
	}
	c := g.emptyContents(h)
	for i, share := range choices.Shares(lengths, h.Held()) {
		if err := inputs[i].visit(ctx, choices.Pick(i, headers[i].Held(), share), c.fill); err != nil {
			return c, err
		}
	}
	return c, nil
}

// mergedHeader completes h, if a uniform merge of these inputs is possible.
func mergedHeader(h Header, inputs []Header) (Header, error) {
	if h.Capacity == 0 {
		h.Capacity = slices.MinFunc(inputs, func(a, b Header) int { return cmp.Compare(a.Capacity, b.Capacity) }).Capacity
	}
	owner := map[[2]uint64]int{}
	for i, in := range inputs {
		switch {
		case in.Policy != Uniform || h.Policy != Uniform:
			return h, errs.Invalidf("only uniform reservoirs can be merged")
		case in.Codec != h.Codec:
			return h, errs.Mismatchf("input %d has codec %s, not %s", i+1, in.Codec, h.Codec)
		case in.Seen > in.Capacity && h.Capacity > in.Capacity:
			return h, errs.Invalidf("input %d has dropped samples, so the capacity can be at most its %d, not %d", i+1, in.Capacity, h.Capacity)
		}
		streams := slices.Clip(in.Merged)
		if in.Seen > in.Inherited {
			streams = append(streams, [2]uint64{in.Seed, in.Stream})
		}
		for _, stream := range streams {
			if first, ok := owner[stream]; !ok {
				owner[stream] = i
				h.Merged = append(h.Merged, stream)
			} else if first != i {
				return h, errs.Invalidf("inputs %d and %d both have seed %d and stream id %d, so they kept the same places "+
					"of their streams; give each worker its own stream id", first+1, i+1, stream[0], stream[1])
			}
		}
		h.Seen += in.Seen
	}
	h.Inherited = h.Seen
	return h, h.check()
}
