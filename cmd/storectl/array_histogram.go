package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/store"
)

const (
	// Values below maxIndexed are counted in a slice, if that is not far longer than the array.
	maxIndexed = 1 << 24
	// A terminal gets a table if there are more lines than maxHistogramBars.
	maxHistogramBars = 1 << 16
)

// summands are the arrays that hist adds up. Either may be nil.
type summands struct{ targets, weights *store.Array }

// valueSums are the sums over the rows that have one value.
type valueSums[T int64 | uint64] struct {
	Value T
	intarray.Sums
}

// sumByValue returns each value that array holds with its sums, in ascending order.
func sumByValue[T int64 | uint64](ctx context.Context, array *store.Array, of summands) (iter.Seq2[T, *intarray.Sums], error) {
	for _, other := range []*store.Array{of.targets, of.weights} {
		if other != nil && other.Len() != array.Len() {
			return nil, usagef("array %q has %d values, and array %q has %d", other.Name(), other.Len(), array.Name(), array.Len())
		}
	}
	h := histogram[T]{places: map[T]int{}}
	if greatest, ok := array.Stats().Max.(uint64); ok && greatest < uint64(min(maxIndexed, array.Len()+intarray.MaxBins)) {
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
	slices.SortFunc(h.list, func(a, b valueSums[T]) int { return cmp.Compare(a.Value, b.Value) })
	h.places = nil
	return h.all, nil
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

func (h *histogram[T]) all(yield func(T, *intarray.Sums) bool) {
	for v := range h.small {
		if h.small[v].Count > 0 && !yield(T(v), &h.small[v]) {
			return
		}
	}
	for i := range h.list {
		if !yield(h.list[i].Value, &h.list[i].Sums) {
			return
		}
	}
}

// A histogramLine is one line of hist. Edges are set for a bin of numbers, and sums if they were asked for.
type histogramLine[T intarray.Integer] struct {
	Value   T        `json:"value"`
	Count   int      `json:"count"`
	Above   *edge    `json:"above,omitempty"`
	UpTo    *edge    `json:"up_to,omitempty"`
	Missing bool     `json:"missing,omitempty"`
	Target  *float64 `json:"target,omitempty"`
	Weight  *float64 `json:"weight,omitempty"`
}

func printHistogram[T int64 | uint64](a *app, array *store.Array, of summands) error {
	sums, err := sumByValue[T](a.ctx, array, of)
	if err != nil {
		return err
	}
	edges := array.Edges()
	// There may be millions of lines, so they are made again for each pass, and not kept.
	eachLine := func(do func(histogramLine[T]) error) error {
		for value, sums := range sums {
			if err := cmp.Or(do(newHistogramLine(value, sums, edges, of)), a.ctx.Err()); err != nil {
				return err
			}
		}
		return nil
	}
	if a.json {
		return eachLine(func(l histogramLine[T]) error { return a.printJSON(l) })
	}
	headings := []string{"VALUE", "COUNT"}
	if edges != nil {
		headings = []string{"BIN", "RANGE", "COUNT"}
	}
	if of.targets != nil {
		headings = append(headings, "TARGET")
	}
	if of.weights != nil {
		headings = append(headings, "WEIGHT")
	}
	drawn := a.out.isTerminal() && of == summands{}
	widths, cells, bars := make([]int, len(headings)), []string{}, []bar{}
	err = eachLine(func(l histogramLine[T]) error {
		cells = l.appendCells(cells[:0])
		for i, cell := range cells {
			widths[i] = max(widths[i], len(headings[i]), len(cell))
		}
		drawn = drawn && len(bars) < maxHistogramBars
		if drawn {
			bars = append(bars, bar{strings.Join(cells[:len(cells)-1], "  "), l.Count})
		}
		return nil
	})
	switch {
	case err != nil || array.Len() == 0:
		return err
	case drawn:
		return a.drawBars(counted(array.Len(), "value"), bars)
	}
	var line []byte
	printCells := func(cells []string) error {
		line = line[:0]
		for i, cell := range cells[:len(cells)-1] {
			line = append(append(line, cell...), strings.Repeat(" ", widths[i]-len(cell)+2)...)
		}
		line = append(append(line, cells[len(cells)-1]...), '\n')
		_, err := a.out.Write(line)
		return err
	}
	if err := printCells(headings); err != nil {
		return err
	}
	return eachLine(func(l histogramLine[T]) error { return printCells(l.appendCells(cells[:0])) })
}

func newHistogramLine[T int64 | uint64](value T, sums *intarray.Sums, edges intarray.Edges, of summands) histogramLine[T] {
	line := histogramLine[T]{Value: value, Count: sums.Count}
	line.Missing = edges != nil && value >= T(edges.Missing())
	if edges != nil && !line.Missing {
		line.Above, line.UpTo = new(edge(math.Inf(-1))), new(edge(edges[value]))
		if value > 0 {
			*line.Above = edge(edges[value-1])
		}
	}
	if of.targets != nil {
		line.Target = &sums.Target
	}
	if of.weights != nil {
		line.Weight = &sums.Weight
	}
	return line
}

func (l histogramLine[T]) appendCells(cells []string) []string {
	if l.Value < 0 {
		cells = append(cells, strconv.FormatInt(int64(l.Value), 10))
	} else {
		cells = append(cells, strconv.FormatUint(uint64(l.Value), 10))
	}
	switch {
	case l.Missing:
		cells = append(cells, "missing")
	case l.UpTo != nil && l.Value == 0:
		cells = append(cells, fmt.Sprintf("[%s, %s]", l.Above, l.UpTo))
	case l.UpTo != nil:
		cells = append(cells, fmt.Sprintf("(%s, %s]", l.Above, l.UpTo))
	}
	cells = append(cells, strconv.Itoa(l.Count))
	for _, sum := range []*float64{l.Target, l.Weight} {
		if sum != nil {
			cells = append(cells, strconv.FormatFloat(*sum, 'f', -1, 64))
		}
	}
	return cells
}
