// Package reservoir keeps a bounded sample of a stream in the run state. Package segments stores its slots.
package reservoir

import (
	"cmp"
	"fmt"
	"iter"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/reservoir/segments"
	"github.com/samplestore/samplestore/internal/state"
)

// A Policy says which samples a full reservoir keeps.
type Policy string

const (
	// Uniform holds each sample seen with the same probability.
	Uniform Policy = "uniform"
	// Newest holds the latest samples, as a circular buffer: sample n is in slot n modulo the capacity.
	Newest Policy = "newest"
)

// MaxCapacity is the most samples that a reservoir can hold.
const MaxCapacity = segments.MaxSlots

// Options describe a reservoir. The zero value opens an existing one, whatever its options.
type Options struct {
	Capacity int
	Seed     uint64
	// Stream tells apart workers that share a seed and whose reservoirs will be merged.
	Stream uint64
	// Policy is Uniform if empty.
	Policy Policy
}

func (o Options) header(codec string) Header {
	return Header{Codec: codec, Policy: cmp.Or(o.Policy, Uniform), Capacity: o.Capacity, Seed: o.Seed, Stream: o.Stream}
}

// match says how a saved reservoir differs from what is asked for, if it does.
func (o Options) match(codec string, saved Header) error {
	differs := func(what string, was, is any) error {
		return errs.Mismatchf("it was made with %s %v, not %v", what, was, is)
	}
	switch h := o.header(codec); {
	case saved.Codec != codec && codec != anyCodec:
		return differs("codec", saved.Codec, h.Codec)
	case o == Options{}:
		return nil
	case saved.Capacity != h.Capacity:
		return differs("capacity", saved.Capacity, h.Capacity)
	case saved.Seed != h.Seed:
		return differs("seed", saved.Seed, h.Seed)
	case saved.Stream != h.Stream:
		return differs("stream id", saved.Stream, h.Stream)
	case saved.Policy != h.Policy:
		return differs("policy", saved.Policy, h.Policy)
	}
	return nil
}

// A Reservoir holds a bounded sample of a stream of values, and may be larger than memory.
// It is part of the run state. The same adds in the same order give the same contents,
// whatever checkpoints and restarts fall between them.
type Reservoir[T any] struct {
	*core
	codec codec.Codec[T]
}

// Open is store.OpenReservoir.
func Open[T any](g *Group, name string, c codec.Codec[T], options Options) (*Reservoir[T], error) {
	codecName, err := nameOf(c)
	if err != nil {
		return nil, errs.About(state.KindReservoir, name, err)
	}
	r, err := g.open(name, codecName, options)
	if err != nil {
		return nil, err
	}
	return &Reservoir[T]{r, c}, nil
}

// anyCodec is the name of a codec.Raw that opens any reservoir.
const anyCodec = ""

func nameOf[T any](c codec.Codec[T]) (string, error) {
	if errs.IsNil(c) {
		return "", errs.Invalidf("the codec is nil")
	}
	if _, raw := any(c).(codec.Raw); c.Name() == anyCodec && !raw {
		return "", errs.Invalidf("codec %T has an empty name", c)
	}
	return c.Name(), nil
}

func (g *Group) open(name, codec string, o Options) (*core, error) {
	if err := g.keeper.LockRun(); err != nil {
		return nil, err
	}
	defer g.keeper.Unlock()
	if err := g.keeper.CheckKind(state.KindReservoir, name); err != nil {
		switch {
		case g.keeper.File.ReadOnly():
			return nil, err
		case o == Options{} && g.keeper.KindOf(name) == "":
			return nil, fmt.Errorf("%w; give a capacity to create it", err)
		case o == Options{}:
			return nil, err
		case codec == anyCodec:
			return nil, errs.Invalidf("reservoir %q is new, so its codec needs a name", name)
		}
		h := o.header(codec)
		if err := h.check(); err != nil {
			return nil, errs.About(state.KindReservoir, name, err)
		}
		return g.add(name, g.emptyContents(h))
	}
	r := g.members[name]
	if !r.open {
		c, err := g.loadMatching(r.ref, codec, o)
		if err != nil {
			return nil, r.about(err)
		}
		r.replace(c)
		r.open = true
	}
	return r, r.about(o.match(codec, r.snapshot()))
}

// add enters new contents in the run state, or releases them. The caller holds s.keeper.
func (g *Group) add(name string, c contents) (*core, error) {
	if err := g.keeper.CheckFree(name); err != nil {
		c.set.Release()
		return nil, err
	}
	r := g.newCore(name, blocks.Ref{})
	r.replace(c)
	r.open = true
	g.members[name] = r
	return r, nil
}

func (r *core) snapshot() Header {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.current()
}

// Len returns the number of samples held. Their slots are 0 to Len-1.
func (r *Reservoir[T]) Len() int { return r.snapshot().Held() }

// Seen returns the number of samples offered so far.
func (r *Reservoir[T]) Seen() int { return r.snapshot().Seen }

// Stats returns the reservoir's options and counts.
func (r *Reservoir[T]) Stats() Stats { return r.snapshot().Stats() }

// ReadSlots fills b with the encoded samples of these slots.
func (r *Reservoir[T]) ReadSlots(b *batch.Batch, slots []int) error {
	r.reading.RLock()
	defer r.reading.RUnlock()
	batch.Clear(b)
	held := r.set.Len()
	for _, slot := range slots {
		if uint(slot) >= uint(held) && r.ended == nil {
			return errs.NotFoundf("reservoir %q has no slot %d among the %d filled", r.name, slot, held)
		}
	}
	batch.Start(b, nil, nil, slots)
	return r.read(b)
}

// ReadRandom fills b with n encoded samples, drawn uniformly with replacement. The count of draws
// is part of the run state, so a resumed run draws the same. An empty reservoir is ErrNotFound.
func (r *Reservoir[T]) ReadRandom(b *batch.Batch, n int) error {
	r.reading.RLock()
	defer r.reading.RUnlock()
	batch.Clear(b)
	held := r.set.Len()
	switch {
	case n < 0 || n > MaxCapacity:
		return errs.Invalidf("cannot draw %d samples from reservoir %q", n, r.name)
	case r.ended != nil:
		return r.about(r.ended)
	case held == 0:
		return errs.NotFoundf("reservoir %q is empty", r.name)
	}
	c := batch.Of(b)
	c.Rows = batch.Resized(c.Rows, n)
	drawn := int(r.draws.Add(int64(n)))
	r.choices.Draw(c.Rows, drawn-n, held)
	return r.read(b)
}

// Sample is ReadRandom with decoding: it overwrites each element of dst, and may reuse its memory.
func (r *Reservoir[T]) Sample(dst []T) error {
	b := batch.Borrow()
	defer batch.Return(b)
	err := r.ReadRandom(b, len(dst))
	for i := 0; err == nil && i < len(dst); i++ {
		err = r.decode(&dst[i], b, i)
	}
	return err
}

// At returns the sample in a slot. The caller owns it.
func (r *Reservoir[T]) At(slot int) (sample T, err error) {
	b := batch.Borrow()
	defer batch.Return(b)
	err = r.ReadSlots(b, []int{slot})
	if err == nil {
		err = r.decode(&sample, b, 0)
	}
	return sample, err
}

func (r *Reservoir[T]) decode(dst *T, b *batch.Batch, i int) error {
	if err := r.codec.Decode(dst, b.Data(i)); err != nil {
		return r.about(fmt.Errorf("slot %d: %w", b.Row(i), err))
	}
	return nil
}

// All yields the samples in slot order, and stops after an error. The caller owns them.
// Adds may go on meanwhile: each slot then shows a sample that it held during the loop.
func (r *Reservoir[T]) All() iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		more := true
		err := batch.Each(batch.UpTo(r.Len()), r.ReadSlots, func(b *batch.Batch, i int) error {
			var sample T
			if err := r.decode(&sample, b, i); err != nil {
				return err
			}
			more = yield(sample, nil)
			if !more {
				return errs.ErrClosed
			}
			return nil
		})
		if err != nil && more {
			yield(*new(T), err)
		}
	}
}

// Stats are a reservoir's options and counts.
type Stats struct {
	Capacity int    `json:"capacity"`
	Held     int    `json:"held"`
	Seen     int    `json:"seen"`
	Draws    int    `json:"draws"` // samples drawn at random so far
	Policy   Policy `json:"policy"`
	Codec    string `json:"codec"`
	Seed     uint64 `json:"seed"`
	Stream   uint64 `json:"stream"`
}

// Stats describes a reservoir without opening it. It takes the keeper's lock.
func (g *Group) Stats(name string) (Stats, error) {
	if err := g.keeper.LockRun(); err != nil {
		return Stats{}, err
	}
	defer g.keeper.Unlock()
	if err := g.keeper.CheckKind(state.KindReservoir, name); err != nil {
		return Stats{}, err
	}
	r := g.members[name]
	if r.open {
		return r.snapshot().Stats(), nil
	}
	m, err := LoadManifest(g.keeper.File, r.ref)
	return m.Header.Stats(), r.about(err)
}
