package intarray

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
)

const (
	// DefaultBins is the usual limit for [FindEdges]. With the bin for missing values it fills a byte.
	DefaultBins = 255
	// MaxBins is the greatest limit that [FindEdges] accepts.
	MaxBins = 1<<16 - 1

	edgeSamples = 1 << 20
)

// Edges are the ascending upper bounds of bins, the last of which is +Inf. A value belongs to
// the first bin whose edge is not below it. NaN belongs to one more bin, [Edges.Missing].
type Edges []float64

// FindEdges cuts values into at most maxBins bins of about equal counts. If there are no more
// distinct values than that, each gets a bin. An edge lies midway between two values.
// NaNs are left out. Of more than 1,048,576 values, the quantiles are those of a sample of that size.
func FindEdges(values []float64, maxBins int) (Edges, error) {
	if maxBins < 1 || maxBins > MaxBins {
		return nil, fmt.Errorf("%d bins, where 1 to %d are possible: %w", maxBins, MaxBins, ErrRange)
	}
	sorted := sortedSample(values, maxBins)
	t := make(tally, 0, len(sorted)+1)
	for i, v := range sorted {
		if i == 0 || v != sorted[i-1] {
			t = append(t, i)
		}
	}
	t = append(t, len(sorted))

	var edges Edges
	if len(sorted) > 0 {
		cuts := t.cut(maxBins)
		for _, cut := range cuts[1 : len(cuts)-1] {
			edges = append(edges, between(sorted[t[cut]-1], sorted[t[cut]]))
		}
	}
	return append(edges, math.Inf(1)), nil
}

// sortedSample returns up to edgeSamples of the values that are not NaN. If those have no more distinct
// values than maxBins, it adds the values that they lack, or enough of them to exceed that.
func sortedSample(values []float64, maxBins int) []float64 {
	present := 0
	for _, v := range values {
		if !math.IsNaN(v) {
			present++
		}
	}
	// One is taken at random from each of equal parts, so neither order nor period in the values matters.
	n := min(present, edgeSamples)
	sample, random := make([]float64, 0, n), rand.New(rand.NewPCG(0, 0))
	pick := func(part int) int {
		from, to := part*present/max(n, 1), (part+1)*present/max(n, 1)
		return from + random.IntN(max(to-from, 1))
	}
	seen, next := 0, pick(0)
	for _, v := range values {
		if math.IsNaN(v) {
			continue
		}
		if seen == next {
			sample = append(sample, v)
			next = pick(len(sample))
		}
		seen++
	}
	slices.Sort(sample)
	if n == present {
		return sample
	}

	distinct := Edges(slices.Compact(slices.Clone(sample)))
	lacking := map[float64]bool{}
	for i := 0; i < len(values) && len(distinct)+len(lacking) <= maxBins; i++ {
		if v := values[i]; !math.IsNaN(v) && distinct[distinct.Bin(v)] != v {
			lacking[v] = true
		}
	}
	sample = slices.AppendSeq(sample, maps.Keys(lacking))
	slices.Sort(sample)
	return sample
}

// between returns an edge that parts a from the greater b.
func between(a, b float64) float64 {
	if mid := float64(a/2) + float64(b/2); a <= mid && mid < b {
		return mid
	}
	return a
}

// tally holds, for each distinct value, how many values are below it; and then their total.
// A cut is an index of it.
type tally []int

// cut returns the first cut of each bin, and the end.
func (t tally) cut(maxBins int) []int {
	distinct := len(t) - 1
	maxBins = min(maxBins, distinct)
	capacity := sort.Search(t[distinct], func(c int) bool { return len(t.pack(c, 0, maxBins)) <= maxBins+1 })
	tight := sort.Search(maxBins, func(n int) bool { return len(t.pack(capacity, n+1, maxBins)) > maxBins+1 })
	cuts := t.pack(capacity, tight, maxBins)
	for len(cuts) <= maxBins {
		cuts = t.splitFullest(cuts, maxBins+1-len(cuts))
	}
	// Moving a cut to the middle of its neighbours lowers the sum of squared counts.
	const maxRounds = 64
	for round, moved := 0, true; moved && round < maxRounds; round++ {
		moved = false
		for i := 1; i < len(cuts)-1; i++ {
			if mid := t.middle(cuts[i-1], cuts[i+1]); mid != cuts[i] {
				cuts[i], moved = mid, true
			}
		}
	}
	return cuts
}

// pack fills bins in turn up to capacity, or one less in the first tight ones. A value that is
// commoner than that stands alone. It gives up once there are more than maxBins.
func (t tally) pack(capacity, tight, maxBins int) []int {
	cuts := []int{0}
	for at := 0; at < len(t)-1 && len(cuts) <= maxBins+1; cuts = append(cuts, at) {
		limit := t[at] + capacity
		if len(cuts) <= tight {
			limit--
		}
		at = max(at+1, sort.SearchInts(t, limit+1)-1)
	}
	return cuts
}

// splitFullest halves up to n of the fullest bins that hold several distinct values.
func (t tally) splitFullest(cuts []int, n int) []int {
	var bins []int
	for i := range len(cuts) - 1 {
		if cuts[i+1]-cuts[i] > 1 {
			bins = append(bins, i)
		}
	}
	count := func(i int) int { return t[cuts[i+1]] - t[cuts[i]] }
	slices.SortStableFunc(bins, func(a, b int) int { return count(b) - count(a) })
	for _, i := range bins[:min(n, len(bins))] {
		cuts = append(cuts, t.middle(cuts[i], cuts[i+1]))
	}
	slices.Sort(cuts)
	return cuts
}

// middle returns the cut strictly between two others that parts their values most evenly.
func (t tally) middle(from, to int) int {
	twice := t[from] + t[to]
	cut := from + 1 + sort.SearchInts(t[from+1:to-1], (twice+1)/2)
	if cut > from+1 && twice-2*t[cut-1] <= 2*t[cut]-twice {
		cut--
	}
	return cut
}

// Missing returns the bin of NaN, which is the last.
func (e Edges) Missing() int { return len(e) }

// HistogramLen returns the length of a histogram: a bin for each edge, and one for missing values.
func (e Edges) HistogramLen() int { return len(e) + 1 }

// Bin returns the bin of v.
func (e Edges) Bin(v float64) int {
	if math.IsNaN(v) {
		return e.Missing()
	}
	// Which half holds v cannot be predicted, so this search does not branch on it.
	bin := 0
	for n := len(e); n > 1; n -= n / 2 {
		var above int
		if e[bin+n/2-1] < v {
			above = 1
		}
		bin += n / 2 & -above
	}
	return bin
}

// Encode returns the array of the values' bins.
func (e Edges) Encode(values []float64) Array {
	var b builder[uint32]
	var bins [stagedRows]uint32
	for part := range slices.Chunk(values, stagedRows) {
		for i, v := range part {
			bins[i] = uint32(e.Bin(v))
		}
		b.add(bins[:len(part)])
	}
	return b.finish()
}
