package main

// The wide-arrays suite times integer arrays on sizes and values that they were not tuned to.
//
// Each job runs against the plain way to do it, on a slice or on a file of fixed-size values with no
// checksum, and against itself at a tenth of the size. "Heap" is the most that the job raised the Go heap,
// garbage and result included, beside the plain way's. Values are 100 M token ids with a Zipf law unless
// the row names others. Files are in the page cache, and both sides sync what they write.
// Rows of ten values give the time of one call.

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"time"
	"unsafe"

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
		r.Record(Figures{Row: j.row + ", heap", Unit: "bytes", LowerIsBetter: true, Ours: median(ours.heap), Peer: "plain", Theirs: median(plain.heap)})
	}
	return err
}

var wideArraysResult any // keeps a plain job from being optimised away

func wideArraysKeep[T any](result T) error { wideArraysResult = result; return nil }

func wideArraysError[T any](_ T, err error) error { return err }

func runWideArrays(r *Run) (err error) {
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
		r.Record(Figures{Row: "size, " + p.name, Unit: "bytes", LowerIsBetter: true, Ours: float64(a.Size()), Peer: "plain", Theirs: float64(8 * len(values))})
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

// A wideArraysStore keeps values both as arrays and as plain files.
type wideArraysStore struct {
	store  *store.Store
	dir    string
	tokens []uint32
}

func wideArraysBytes[T any](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*int(unsafe.Sizeof(values[0])))
}

func (s *wideArraysStore) writeArray(name string, values []uint32, perCall int) error {
	w, err := s.store.CreateArray(name, nil)
	if err != nil {
		return err
	}
	for part := range slices.Chunk(values, perCall) {
		if err := store.AppendArray(w, part); err != nil {
			return err
		}
	}
	return w.Commit()
}

func (s *wideArraysStore) writeFile(name string, data []byte, perCall int) error {
	f, err := os.Create(filepath.Join(s.dir, name))
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 1<<20)
	for part := range slices.Chunk(data, perCall) {
		_, _ = w.Write(part) // Flush reports it
	}
	return errors.Join(w.Flush(), f.Sync(), f.Close())
}

// reading makes a job on the first n tokens, which each side opens anew.
func (s *wideArraysStore) reading(ours func(a *store.Array) error, plain func(f *os.File, n int) error) func(int) (_, _ func() error) {
	return func(n int) (_, _ func() error) {
		name := fmt.Sprint("tokens-", n)
		_, err := s.store.Array(name)
		if errors.Is(err, store.ErrNotFound) {
			err = errors.Join(s.writeArray(name, s.tokens[:n], n), s.writeFile(name, wideArraysBytes(s.tokens[:n]), 4*n))
		}
		return func() error {
				a, openErr := s.store.Array(name)
				if err := cmp.Or(err, openErr); err != nil {
					return err
				}
				return ours(a)
			}, func() error {
				f, err := os.Open(filepath.Join(s.dir, name))
				if err != nil {
					return err
				}
				return errors.Join(plain(f, n), f.Close())
			}
	}
}

// ranges reads count ranges of a length, which lie at random, or end to end if count is 0.
func (s *wideArraysStore) ranges(length, count int) func(int) (_, _ func() error) {
	buf := make([]uint32, length)
	each := func(n int, read func(from, to int) error) (err error) {
		random := rand.New(rand.NewPCG(3, 9))
		for i := 0; i < cmp.Or(count, (n-1)/length+1) && err == nil; i++ {
			from := i * length
			if count > 0 {
				from = random.IntN(n)
			}
			to := min(from+length, n)
			if err = read(from, to); err == nil && buf[to-from-1] != s.tokens[to-1] {
				err = errors.New("wrong values")
			}
		}
		return err
	}
	return s.reading(func(a *store.Array) error {
		return each(a.Len(), func(from, to int) error { return wideArraysError(store.DecodeArrayRange(buf[:0], a, from, to)) })
	}, func(f *os.File, n int) error {
		return each(n, func(from, to int) error {
			return wideArraysError(f.ReadAt(wideArraysBytes(buf[:to-from]), 4*int64(from)))
		})
	})
}

func (s *wideArraysStore) gathers() func(int) (_, _ func() error) {
	rows, buf := make([]int, 256), make([]uint32, 256)
	each := func(n int, gather func() error) (err error) {
		random := rand.New(rand.NewPCG(4, 9))
		for batch := 0; batch < 500 && err == nil; batch++ {
			for i := range rows {
				rows[i] = random.IntN(n)
			}
			if err = gather(); err == nil && buf[0] != s.tokens[rows[0]] {
				err = errors.New("wrong values")
			}
		}
		return err
	}
	return s.reading(func(a *store.Array) error {
		return each(a.Len(), func() error { return wideArraysError(store.GatherArray(buf[:0], a, rows)) })
	}, func(f *os.File, n int) error {
		return each(n, func() (err error) {
			for i := 0; i < len(rows) && err == nil; i++ {
				_, err = f.ReadAt(wideArraysBytes(buf[i:i+1]), 4*int64(rows[i]))
			}
			return err
		})
	})
}

// fresh frees the name under which jobs write. A name left in use fails the next write.
func (s *wideArraysStore) fresh() string {
	_, _ = s.store.Remove("written", nil), os.Remove(filepath.Join(s.dir, "written"))
	return "written"
}

func (s *wideArraysStore) jobs(floats []float64) []wideArraysJob {
	write := func(perCall int) func(int) (_, _ func() error) {
		return func(n int) (_, _ func() error) {
			name := s.fresh()
			return func() error { return s.writeArray(name, s.tokens[:n], perCall) },
				func() error { return s.writeFile(name, wideArraysBytes(s.tokens[:n]), 4*perCall) }
		}
	}
	return []wideArraysJob{
		{row: "stored write", size: wideArraysValues, setUp: write(1 << 20)},
		{row: "stored write of 20 M values, one a call", size: wideArraysValues / 5, setUp: write(1)},
		{row: "stored write of 20 M floats as bins", size: wideArraysValues / 5, setUp: func(n int) (_, _ func() error) {
			name := s.fresh()
			return func() error {
				w, err := s.store.CreateBinnedArray(name, nil)
				if err != nil {
					return err
				}
				return errors.Join(w.Append(floats[:n]...), w.Commit())
			}, func() error { return s.writeFile(name, wideArraysBins(floats[:n]), n) }
		}},
		{row: "stored read in order", size: wideArraysValues, setUp: s.ranges(1<<16, 0)},
		{row: "stored read of 50,000 random windows of 2,048", size: wideArraysValues, fixed: true, setUp: s.ranges(2048, 50_000)},
		{row: "stored gather of 500 batches of 256", size: wideArraysValues, fixed: true, setUp: s.gathers()},
		{row: "Load", size: wideArraysValues, setUp: s.reading(
			func(a *store.Array) error { return wideArraysError(a.Load()) },
			func(f *os.File, n int) error { return wideArraysError(io.ReadFull(f, make([]byte, 4*n))) })},
	}
}

func (s *wideArraysStore) tenValues(r *Run) error {
	ten, calls := s.tokens[:10], 0
	compare := func(row string, n int, ours, plain func() error) error {
		return r.Compare(Comparison{
			Row: row + ", ten values", Repeats: 3, Ours: arraysRepeat("", 0, 1, r.Scaled(n), ours),
			Peers: []Contestant{arraysRepeat("plain", 0, 1, r.Scaled(n), plain)},
		})
	}
	next := func() string { calls++; return fmt.Sprint("ten-", calls) }
	ours, plain := s.ranges(len(ten), 0)(len(ten))
	return errors.Join(
		compare("encode and decode", 100_000,
			func() error { return wideArraysError(intarray.Decode[uint32](nil, intarray.Encode(ten))) },
			func() error { return wideArraysKeep(slices.Clone(ten)) }),
		compare("stored write", 50,
			func() error { return s.writeArray(next(), ten, len(ten)) },
			func() error { return s.writeFile(next(), wideArraysBytes(ten), 4*len(ten)) }),
		compare("stored open and read", 10_000, ours, plain))
}
