package array

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/state"
)

// binSample is how many values a BinWriter holds in memory, and finds edges from.
const binSample = 1 << 20

// BinOptions describe a new binned array.
type BinOptions struct {
	// MaxBins limits the bins, besides that of missing values: 0 means 255, or as many as Edges has.
	MaxBins int
	// Edges are used as they are. Give a held-out column the Edges and MaxBins of its training column.
	Edges intarray.Edges
}

// A BinWriter stores a stream of floats as an array of their bins, with the edges beside it.
// NaN is a missing value. It is for one goroutine, and must end with Commit or Abort.
//
// Unless edges are given, values wait for Commit, when the quantiles are known. If there are
// over 1,048,576 they wait in a temporary file beside the store, and the quantiles are those of
// a uniform sample of that size.
type BinWriter struct {
	array *Writer
	n     int

	sample   []float64 // of the values that are not missing
	present  uint64    // how many those are
	random   *rand.Rand
	distinct map[float64]struct{} // nil once they outnumber the bins
	waiting  []byte               // little-endian values that follow those in spool
	spool    *os.File
	bins     []uint16
}

// CreateBinned is store.Store.CreateBinnedArray.
func CreateBinned(keeper *state.Keeper, name string, options *BinOptions) (*BinWriter, error) {
	o := cmp.Or(options, &BinOptions{})
	switch {
	case o.MaxBins < 0 || o.MaxBins > intarray.MaxBins:
		return nil, errs.Invalidf("%d bins are not possible; the limits are 1 and %d", o.MaxBins, intarray.MaxBins)
	case o.Edges == nil:
	case len(o.Edges) > intarray.MaxBins || !ascendToInfinity(o.Edges):
		return nil, errs.Invalidf("bin edges must ascend without repeats, end with +Inf, and number at most %d", intarray.MaxBins)
	case o.MaxBins != 0 && o.MaxBins < len(o.Edges):
		return nil, errs.Invalidf("%d edges are more than %d bins", len(o.Edges), o.MaxBins)
	}
	array, err := Create(keeper, name, nil)
	if err != nil {
		return nil, err
	}
	array.m.MaxBins, array.m.Edges = cmp.Or(o.MaxBins, len(o.Edges), intarray.DefaultBins), slices.Clone(o.Edges)
	return &BinWriter{array: array, random: rand.New(rand.NewPCG(0, 0)), distinct: map[float64]struct{}{}}, nil
}

func ascendToInfinity(edges []float64) bool {
	for i := 1; i < len(edges); i++ {
		if ascends := edges[i-1] < edges[i]; !ascends {
			return false
		}
	}
	return len(edges) > 0 && math.IsInf(edges[len(edges)-1], 1)
}

// Len returns the number of values so far.
func (w *BinWriter) Len() int { return w.n }

// Append adds values.
func (w *BinWriter) Append(values ...float64) error {
	if w.array.err != nil {
		return w.array.err
	}
	w.n += len(values)
	if w.array.m.Edges != nil {
		return w.appendBins(values)
	}
	for _, v := range values {
		if len(w.waiting) == 8*binSample {
			if err := w.spill(); err != nil {
				return w.fail(err)
			}
		}
		w.waiting = binary.LittleEndian.AppendUint64(w.waiting, math.Float64bits(v))
		if !math.IsNaN(v) {
			w.observe(v)
		}
	}
	return nil
}

func (w *BinWriter) observe(v float64) {
	w.present++
	if len(w.sample) < binSample {
		w.sample = append(w.sample, v)
	} else if slot := w.random.Uint64N(w.present); slot < binSample {
		w.sample[slot] = v
	}
	if w.distinct != nil {
		w.distinct[v] = struct{}{}
		if len(w.distinct) > w.array.m.MaxBins {
			w.distinct = nil
		}
	}
}

func (w *BinWriter) spill() (err error) {
	if w.spool == nil {
		if w.spool, err = os.CreateTemp(filepath.Dir(w.array.keeper.Path), ".samplestore-bins-*"); err != nil {
			return err
		}
		_ = os.Remove(w.spool.Name()) // so that a kill leaves nothing; Windows has to wait for Abort
	}
	_, err = w.spool.Write(w.waiting)
	w.waiting = w.waiting[:0]
	return err
}

func (w *BinWriter) appendBins(values []float64) error {
	edges := w.array.m.Edges
	for part := range slices.Chunk(values, column.PageLen) {
		w.bins = w.bins[:0]
		for _, v := range part {
			w.bins = append(w.bins, uint16(edges.Bin(v)))
		}
		if err := Append(w.array, w.bins); err != nil {
			return err
		}
	}
	return nil
}

// Commit makes the array and its edges visible and durable, and ends the writer.
func (w *BinWriter) Commit() error { return w.CommitContext(context.Background()) }

// CommitContext is Commit, but leaves the store unchanged if ctx ends before all values are binned.
func (w *BinWriter) CommitContext(ctx context.Context) error {
	defer func() { _ = w.Abort() }()
	if w.array.err == nil && w.array.m.Edges == nil {
		if err := w.binWaiting(ctx); err != nil {
			return w.fail(err)
		}
	}
	return w.array.CommitContext(ctx)
}

func (w *BinWriter) binWaiting(ctx context.Context) (err error) {
	if w.distinct != nil { // each gets a bin, even one so rare that the sample lacks it
		w.sample = slices.Collect(maps.Keys(w.distinct))
	}
	if w.array.m.Edges, err = intarray.FindEdges(w.sample, w.array.m.MaxBins); err != nil {
		return err
	}
	var values []float64
	appendEncoded := func(encoded []byte) error {
		values = values[:0]
		for v := range slices.Chunk(encoded, 8) {
			values = append(values, math.Float64frombits(binary.LittleEndian.Uint64(v)))
		}
		return w.appendBins(values)
	}
	if w.spool != nil {
		spooled, buf := io.NewSectionReader(w.spool, 0, math.MaxInt64), make([]byte, 8*column.PageLen)
		for w.array.Len() < w.n-len(w.waiting)/8 {
			if _, err := io.ReadFull(spooled, buf); err != nil {
				return err
			}
			if err := cmp.Or(appendEncoded(buf), ctx.Err()); err != nil {
				return err
			}
		}
	}
	for part := range slices.Chunk(w.waiting, 8*column.PageLen) {
		if err := appendEncoded(part); err != nil {
			return err
		}
	}
	return nil
}

func (w *BinWriter) fail(err error) error {
	if !errors.Is(err, w.array.err) {
		err = errs.About(state.KindArray, w.array.name, err)
	}
	_ = w.Abort()
	w.array.err = err
	return err
}

// Abort drops the values and ends the writer. After Commit it does nothing, so it can be deferred.
func (w *BinWriter) Abort() error {
	if w.spool != nil {
		_ = w.spool.Close()
		_ = os.Remove(w.spool.Name())
	}
	w.spool, w.sample, w.waiting = nil, nil, nil
	return w.array.Abort()
}
