package main

// The wide-arrays suite times integer arrays on sizes and values that they were not tuned to.
//
// Each job runs against the plain way to do it, on a slice or on a file of fixed-size values with no
// checksum, and against itself at a tenth of the size. "Heap" is the most that the job raised the Go heap,
// garbage and result included, beside the plain way's; the collector runs at GOGC=10, so that the suite's
// own inputs do not let garbage pile up. Values are 100 M token ids with a Zipf law unless
// the row names others. Files are in the page cache, and both sides sync what they write.
// Rows of ten values give the time of one call.

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sort"
	"time"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/store"
)

func init() { register("wide-arrays", runWideArrays) }

const wideArraysValues = 100_000_000

// A wideArraysJob's setUp prepares a size, and returns our way and the plain one.
type wideArraysJob struct {
	row   string
	size  int
	fixed bool // its work does not depend on the size
	setUp func(n int) (ours, plain func() error)
}

func (j wideArraysJob) run(r *Run) error {
	var ours, plain struct{ seconds, heap []float64 }
	measure := func(into *struct{ seconds, heap []float64 }, f func() error) (took time.Duration, err error) {
		heap, err := peakHeap(func() (err error) { took, err = timeOf(f); return err })
		into.seconds, into.heap = append(into.seconds, took.Seconds()), append(into.heap, float64(heap))
		return took, err
	}
	err := r.Growth(Growth{Row: j.row + ", growth", Size: j.size, Fixed: j.fixed, Repeats: 2, Time: func(n int) (time.Duration, error) {
		oursRun, plainRun := j.setUp(n)
		if n == r.Scaled(j.size/10) {
			return timeOf(oursRun)
		}
		if _, err := measure(&plain, plainRun); err != nil {
			return 0, err
		}
		return measure(&ours, oursRun)
	}})
	if err == nil && ours.seconds != nil {
		r.Record(Figures{Row: j.row, Unit: "s", LowerIsBetter: true, Ours: median(ours.seconds), Peer: "plain", Theirs: median(plain.seconds)})
		r.Record(Figures{Row: j.row + ", heap", Unit: "B", LowerIsBetter: true, Ours: median(ours.heap), Peer: "plain", Theirs: median(plain.heap)})
	}
	return err
}

var wideArraysResult any //nolint:unused // it keeps a plain job from being optimised away

func wideArraysKeep[T any](result T) error { wideArraysResult = result; return nil }

func wideArraysError[T any](_ T, err error) error { return err }

func runWideArrays(r *Run) (err error) {
	defer debug.SetGCPercent(debug.SetGCPercent(10))
	random := rand.New(rand.NewPCG(1, 9))
	zipf := arraysGenerate(1<<16, func(i int) uint32 { return uint32(math.Pow(50_000, float64(i)/(1<<16))) })
	tokens := arraysGenerate(10*r.Scaled(wideArraysValues/10), func(int) uint32 { return zipf[uint16(random.Uint32())] })
	floats := arraysGenerate(len(tokens)/5+10, func(int) float64 { return random.NormFloat64() })
	st, err := store.Open(filepath.Join(r.Dir, "arrays.db"), nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, st.Close()) }()
	s := &wideArraysStore{store: st, dir: r.Dir, tokens: tokens}
	for _, job := range slices.Concat(wideArraysInMemory(tokens, floats), s.jobs(floats)) {
		if err := job.run(r); err != nil {
			return err
		}
		wideArraysResult = nil
	}
	return errors.Join(wideArraysPatterns(r), s.tenValues(r))
}

func wideArraysInMemory(tokens []uint32, floats []float64) []wideArraysJob {
	split := func(parts int) func(n int) (ours, plain func() error) {
		return func(n int) (ours, plain func() error) {
			a, to := intarray.Encode(tokens[:n]), arraysGenerate(n, func(i int) uint32 { return uint32(uint64(uint32(i)*0x9e3779b9) * uint64(parts) >> 32) })
			return func() error { return wideArraysError(intarray.Split(a, to, parts)) }, func() error {
				dealt := make([][]uint32, parts)
				for i, part := range to {
					dealt[part] = append(dealt[part], tokens[i])
				}
				return wideArraysKeep(dealt)
			}
		}
	}
	concat := func(length int) func(n int) (ours, plain func() error) {
		return func(n int) (ours, plain func() error) {
			parts := slices.Collect(slices.Chunk(tokens[:n], length))
			arrays := arraysGenerate(len(parts), func(i int) intarray.Array { return intarray.Encode(parts[i]) })
			return func() error { return wideArraysError(intarray.Concat(arrays...)) }, func() error { return wideArraysKeep(slices.Concat(parts...)) }
		}
	}
	return []wideArraysJob{
		{row: "encode", size: wideArraysValues, setUp: func(n int) (ours, plain func() error) {
			return func() error { return wideArraysKeep(intarray.Encode(tokens[:n])) }, func() error { return wideArraysKeep(slices.Clone(tokens[:n])) }
		}},
		{row: "Split in two", size: wideArraysValues, setUp: split(2)},
		{row: "Split 10 M values into 100,000 parts", size: wideArraysValues / 10, setUp: split(100_000)},
		{row: "Concat parts of 1 M", size: wideArraysValues, setUp: concat(1_000_000)},
		{row: "Concat 2 M values in parts of ten", size: wideArraysValues / 50, setUp: concat(10)},
		{row: "find edges and bin 20 M floats", size: wideArraysValues / 5, setUp: func(n int) (ours, plain func() error) {
			return func() error {
				edges, err := intarray.FindEdges(floats[:n], intarray.DefaultBins)
				return cmp.Or(err, wideArraysKeep(edges.Encode(floats[:n])))
			}, func() error { return wideArraysKeep(wideArraysBins(floats[:n])) }
		}},
		{row: "Sumup 20 M rows in a million bins", size: wideArraysValues / 5, setUp: func(n int) (ours, plain func() error) {
			bins := arraysGenerate(n, func(i int) uint32 { return uint32(math.Float64bits(floats[i]) % 1_000_000) })
			a, hist := intarray.Encode(bins), slices.Repeat([]intarray.Sums{{Count: 1}}, 1_000_000)
			return func() error {
					g, err := intarray.NewGradients(floats[:n], nil)
					if err != nil {
						return err
					}
					return intarray.Sumup(hist, a, g)
				}, func() error {
					for i, bin := range bins {
						hist[bin].Count++
						hist[bin].Target += floats[i]
					}
					return nil
				}
		}},
	}
}

// wideArraysBins takes quantiles from a sample of at most a million values, and searches them for each value.
func wideArraysBins(floats []float64) []uint8 {
	step := (len(floats)-1)>>20 + 1
	sample := arraysGenerate(len(floats)/step, func(i int) float64 { return floats[i*step] })
	slices.Sort(sample)
	edges := arraysGenerate(intarray.DefaultBins-1, func(i int) float64 { return sample[(i+1)*len(sample)/intarray.DefaultBins] })
	return arraysGenerate(len(floats), func(i int) uint8 { return uint8(sort.SearchFloat64s(edges, floats[i])) })
}

// wideArraysPatterns times 4 Mi values of 64 bits, against a copy.
func wideArraysPatterns(r *Run) error {
	random := rand.New(rand.NewPCG(2, 9))
	var last int64
	for _, p := range []struct {
		name  string
		value func(i int) int64
	}{
		{"random 64-bit values", func(int) int64 { return int64(random.Uint64()) }},
		{"the two extremes at random", func(int) int64 { return math.MaxInt64 + random.Int64N(2) }},
		{"random lengths of 0 to 63 bits", func(int) int64 { return random.Int64() >> random.IntN(64) }},
		{"nanosecond timestamps", func(int) int64 { last += random.Int64N(1e9); return 1.7e18 + last }},
		{"a million distinct hashes", func(int) int64 { return random.Int64N(1e6) * 0x1e3779b97f4a7c15 }},
	} {
		if !r.Wants("encode, "+p.name, "decode, "+p.name, "size, "+p.name) {
			continue
		}
		values := arraysGenerate(r.Scaled(4<<20), p.value)
		a, out := intarray.Encode(values), make([]int64, len(values))
		if got, err := intarray.Decode(out[:0], a); err != nil || !slices.Equal(got, values) {
			return cmp.Or(err, fmt.Errorf("%s: wrong values", p.name))
		}
		r.Record(Figures{Row: "size, " + p.name, Unit: "B", LowerIsBetter: true, Ours: float64(a.Size()), Peer: "plain", Theirs: float64(8 * len(values))})
		compare := func(row string, ours, plain func() error) error {
			return r.Compare(Comparison{
				Row: row + p.name, Unit: "values", Ours: arraysRepeat("", 0, len(values), 1, ours),
				Peers: []Contestant{arraysRepeat("plain", 0, len(values), 1, plain)},
			})
		}
		err := errors.Join(
			compare("encode, ", func() error { return wideArraysKeep(intarray.Encode(values)) }, func() error { return wideArraysKeep(slices.Clone(values)) }),
			compare("decode, ", func() error { return wideArraysError(intarray.Decode(out[:0], a)) }, func() error { copy(out, values); return nil }))
		if err != nil {
			return err
		}
	}
	return nil
}
