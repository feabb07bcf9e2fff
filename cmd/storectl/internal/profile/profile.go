// Package profile sums up a dataset for "storectl stat".
package profile

import (
	"cmp"
	"context"
	"maps"
	"math/bits"
	"slices"

	"github.com/samplestore/samplestore/store"
)

// A Profile says how a dataset's sequences are spread over classes and lengths.
type Profile struct {
	// Classes are the largest first, and otherwise by id.
	Classes    []ClassSize
	Unlabelled int
	// ClassSizes sums up the sequences in each class.
	ClassSizes Distribution
	// Samples and Bytes sum up the sample count and the size of each sequence.
	Samples, Bytes Distribution
}

// A ClassSize is the number of sequences with a label.
type ClassSize struct {
	Label     string `json:"label"`
	Sequences int    `json:"sequences"`
}

// A Distribution sums up some lengths. A percentile is the least length that so many do not exceed.
type Distribution struct {
	Min    int `json:"min"`
	Median int `json:"median"`
	P99    int `json:"p99"`
	Max    int `json:"max"`
	// Bins cover Min to Max. They are of one width, or double in width if the lengths have a long tail.
	Bins []Bin `json:"bins"`
}

// A Bin counts the lengths from From to To, both included.
type Bin struct {
	From  int `json:"from"`
	To    int `json:"to"`
	Count int `json:"count"`
}

// Of counts the sequences by class and by length. It reads the indexes, and no record.
func Of(ctx context.Context, d *store.Dataset) (Profile, error) {
	names, err := d.Classes()
	if err != nil {
		return Profile{}, err
	}
	labels, labelsErr := tallyColumn(ctx, d.Len(), len(names), d.ReadClasses)
	samples, samplesErr := tallyColumn(ctx, d.Len(), commonLengths, d.ReadSamples)
	sizes, sizesErr := tallyColumn(ctx, d.Len(), commonLengths, d.ReadSizes)
	if err := cmp.Or(labelsErr, samplesErr, sizesErr); err != nil {
		return Profile{}, err
	}
	classSizes := newTally(len(names), commonLengths)
	for _, size := range labels.common {
		classSizes.add(size)
	}
	p := Profile{make([]ClassSize, len(names)), labels.rare[-1], classSizes.distribution(), samples.distribution(), sizes.distribution()}
	order := make([]int, len(names))
	for class := range order {
		order[class] = class
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(labels.common[b]-labels.common[a], a-b) })
	for i, class := range order {
		p.Classes[i] = ClassSize{names[class], labels.common[class]}
	}
	return p, nil
}

const commonLengths = 1 << 16

// A tally counts values: those from 0 up to some bound in a table, and the others in a map.
type tally struct {
	common []int
	rare   map[int]int
	total  int
}

func newTally(total, bound int) tally { return tally{make([]int, bound), map[int]int{}, total} }

func (t *tally) add(value int) {
	if uint(value) < uint(len(t.common)) {
		t.common[value]++
	} else {
		t.rare[value]++
	}
}

func tallyColumn[T int32 | uint32](ctx context.Context, rows, bound int, read func([]T, int) error) (tally, error) {
	t := newTally(rows, bound)
	values := make([]T, min(rows, 1<<16))
	for from := 0; from < rows; from += len(values) {
		values = values[:min(len(values), rows-from)]
		if err := cmp.Or(ctx.Err(), read(values, from)); err != nil {
			return t, err
		}
		for _, value := range values {
			t.add(int(value))
		}
	}
	return t, nil
}

func (t *tally) distribution() Distribution {
	if t.total == 0 {
		return Distribution{Bins: []Bin{}}
	}
	counts := maps.Clone(t.rare)
	for length, n := range t.common {
		if n > 0 {
			counts[length] = n
		}
	}
	ascending := slices.Sorted(maps.Keys(counts))
	percentile := func(percent int) (length int) {
		for i, covered := 0, 0; covered*100 < percent*t.total; i++ {
			length = ascending[i]
			covered += counts[length]
		}
		return length
	}
	l := Distribution{Min: ascending[0], Median: percentile(50), P99: percentile(99), Max: percentile(100)}
	for from, end := l.Min, l.binEnd(); from <= l.Max; from = end(from) {
		bin := Bin{From: from, To: min(end(from)-1, l.Max)}
		for ; len(ascending) > 0 && ascending[0] <= bin.To; ascending = ascending[1:] {
			bin.Count += counts[ascending[0]]
		}
		l.Bins = append(l.Bins, bin)
	}
	return l
}

// binEnd returns the function that gives the first length past the bin of a length.
func (l Distribution) binEnd() func(length int) int {
	const mostBins = 16
	if span := l.Max - l.Min; span > mostBins && span > mostBins*l.Median {
		return func(length int) int { return 1 << bits.Len(uint(length)) }
	}
	for decade := 1; ; decade *= 10 {
		for _, width := range []int{decade, 2 * decade, 5 * decade} {
			if l.Max/width-l.Min/width < mostBins {
				return func(length int) int { return (length/width + 1) * width }
			}
		}
	}
}
