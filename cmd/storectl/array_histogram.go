package main

import (
	"cmp"
	"context"
	"slices"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/store"
)

// summands are the arrays that hist adds up. Either may be nil.
type summands struct{ targets, weights *store.Array }

// valueSums are the sums over the rows that have one value.
type valueSums[T int64 | uint64] struct {
	Value T
	intarray.Sums
}

// sumByValue returns an entry for each value that array holds, in ascending order.
func sumByValue[T int64 | uint64](ctx context.Context, array *store.Array, of summands) ([]valueSums[T], error) {
	for _, other := range []*store.Array{of.targets, of.weights} {
		if other != nil && other.Len() != array.Len() {
			return nil, usagef("array %q has %d values, and array %q has %d", other.Name(), other.Len(), array.Name(), array.Len())
		}
	}
	h := histogram[T]{places: map[T]int{}}
	if greatest, ok := array.Stats().Max.(uint64); ok && greatest <= intarray.MaxBins {
		h.small = make([]intarray.Sums, greatest+1)
	}
	var targets, weights floatReader
	from := 0
	for page, err := range array.Pages() {
		to := from + page.Len()
		if err := cmp.Or(err, ctx.Err(), targets.read(of.targets, from, to), weights.read(of.weights, from, to)); err != nil {
			return nil, err
		}
		if err := h.add(page, targets.floats, weights.floats); err != nil {
			return nil, err
		}
		from = to
	}
	return h.sorted(), nil
}

// A floatReader reads ranges of an array as floats.
type floatReader struct {
	floats   []float64
	signed   []int64
	unsigned []uint64
}

// read sets r.floats to the values of rows [from, to), or to zeros if a is nil.
func (r *floatReader) read(a *store.Array, from, to int) (err error) {
	r.floats = slices.Grow(r.floats[:0], to-from)[:to-from]
	switch {
	case a == nil:
	case a.Signed():
		r.signed, err = store.DecodeArrayRange(r.signed[:0], a, from, to)
		toFloats(r.floats, r.signed)
	default:
		r.unsigned, err = store.DecodeArrayRange(r.unsigned[:0], a, from, to)
		toFloats(r.floats, r.unsigned)
	}
	return err
}

func toFloats[T int64 | uint64](dst []float64, values []T) {
	for i, v := range values {
		dst[i] = float64(v)
	}
}

// A histogram is indexed by value if the values are small, and through a map if not.
type histogram[T int64 | uint64] struct {
	small  []intarray.Sums
	list   []valueSums[T]
	places map[T]int // in list
	values []T
	found  []int
}

func (h *histogram[T]) add(page intarray.Array, targets, weights []float64) (err error) {
	if h.small != nil {
		g, err := intarray.NewGradients(targets, weights)
		if err != nil {
			return err
		}
		return intarray.Sumup(h.small, page, g)
	}
	if h.values, err = intarray.Decode(h.values[:0], page); err != nil {
		return err
	}
	h.found = h.found[:0]
	for _, v := range h.values {
		place, seen := h.places[v]
		if !seen {
			place, h.list = len(h.list), append(h.list, valueSums[T]{Value: v})
			h.places[v] = place
		}
		h.found = append(h.found, place)
	}
	for i, place := range h.found { // in a loop of its own, so that the cache misses overlap
		sums := &h.list[place]
		sums.Count++
		sums.Target += targets[i]
		sums.Weight += weights[i]
	}
	return nil
}

func (h *histogram[T]) sorted() []valueSums[T] {
	for v, sums := range h.small {
		if sums.Count > 0 {
			h.list = append(h.list, valueSums[T]{T(v), sums})
		}
	}
	slices.SortFunc(h.list, func(a, b valueSums[T]) int { return cmp.Compare(a.Value, b.Value) })
	return h.list
}
