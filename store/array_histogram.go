package store

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/samplestore/samplestore/codec/intarray"
)

// HistogramOptions name arrays of integers to add up by value. Each is as long as the array.
type HistogramOptions struct {
	Targets *Array // nil stands for zeros
	Weights *Array // nil stands for ones
}

// A ValueBin holds the sums over the rows that have one value.
type ValueBin[T intarray.Integer] struct {
	Value T
	intarray.Bin
}

// ArrayHistogram returns an entry for each value that a holds, in ascending order.
// It reads a page at a time. For float targets, use [Array.Load] and [intarray.Sumup].
func ArrayHistogram[T intarray.Integer](ctx context.Context, a *Array, options *HistogramOptions) ([]ValueBin[T], error) {
	o := cmp.Or(options, &HistogramOptions{})
	for _, other := range []*Array{o.Targets, o.Weights} {
		if other != nil && other.Len() != a.Len() {
			return nil, errorf(ErrInvalid, "array %q has %d values, and array %q has %d", other.name, other.Len(), a.name, a.Len())
		}
	}
	var h histogram[T]
	if !a.m.Signed && a.m.Max <= intarray.MaxBins {
		h.small = make([]intarray.Bin, a.m.Max+1)
	} else {
		h.large = map[T]intarray.Bin{}
	}
	targets, weights := make([]float64, min(a.Len(), columnPage)), []float64(nil)
	if o.Weights != nil {
		weights = slices.Clone(targets)
	}
	for number := range a.m.Values.Pages {
		page, err := a.page(number)
		if err != nil {
			return nil, err
		}
		targets, weights = targets[:page.Len()], weights[:min(len(weights), page.Len())]
		if err := cmp.Or(ctx.Err(), o.Targets.pageFloats(targets, number), o.Weights.pageFloats(weights, number)); err != nil {
			return nil, err
		}
		if err := h.add(page, targets, weights); err != nil {
			return nil, a.about(inPage(number, err))
		}
	}
	return h.list(), nil
}

// pageFloats fills dst with a page's values, unless a is nil.
func (a *Array) pageFloats(dst []float64, number int) error {
	if a == nil {
		return nil
	}
	page, err := a.page(number)
	if err != nil {
		return err
	}
	if page.Signed() {
		return toFloats[int64](dst, page)
	}
	return toFloats[uint64](dst, page)
}

func toFloats[T int64 | uint64](dst []float64, page intarray.Array) error {
	all, err := intarray.All[T](page)
	if err != nil {
		return err
	}
	for i, v := range all {
		dst[i] = float64(v)
	}
	return nil
}

// A histogram is indexed by value if the values are small, and is a map if not.
type histogram[T intarray.Integer] struct {
	small []intarray.Bin
	large map[T]intarray.Bin
}

func (h *histogram[T]) add(page intarray.Array, targets, weights []float64) error {
	all, err := intarray.All[T](page)
	if err != nil {
		return err
	}
	if h.small != nil {
		g, err := intarray.NewGradients(targets, weights)
		if err != nil {
			return err
		}
		return intarray.Sumup(h.small, page, g)
	}
	for i, v := range all {
		bin, weight := h.large[v], 1.0
		if weights != nil {
			weight = weights[i]
		}
		h.large[v] = intarray.Bin{Count: bin.Count + 1, Target: bin.Target + targets[i], Weight: bin.Weight + weight}
	}
	return nil
}

func (h *histogram[T]) list() (list []ValueBin[T]) {
	for v, bin := range h.small {
		if bin.Count > 0 {
			list = append(list, ValueBin[T]{T(v), bin})
		}
	}
	for _, v := range slices.Sorted(maps.Keys(h.large)) {
		list = append(list, ValueBin[T]{v, h.large[v]})
	}
	return list
}
