package sampler

import (
	"cmp"
	"slices"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/random"
)

const (
	// maxBudget bounds Spec.MaxSamples.
	maxBudget = 1 << 48
	// fillSize is a number of rows that is worth a call and stays in the CPU's cache.
	fillSize = 4096

	// Rows are grouped by length within pools of about poolBatches batches.
	poolBatches = 64
	minPool     = 1 << 14
	maxPool     = 1 << 22
)

// A budget cuts an order's epochs into batches by their samples.
type budget struct {
	order      walker
	samples    intarray.Array // by row
	maxSamples int
	maxRows    int
	poolSize   int // 0 unless rows are grouped by length
	root       random.Key

	epoch, length int
	start         int      // the offset of rows in the epoch
	rows          []int    // a run of the epoch; when grouping, a pool as its batches are yielded
	sizes         []uint32 // of that run, as the order gave it
	pool          pool
}

func newBudget(spec Spec, order walker, data Data, k random.Key) (*budget, error) {
	if data.Len() > maxTabled {
		return nil, errs.Invalidf("max samples takes at most %d rows, and the data has %d; use a subset", maxTabled, data.Len())
	}
	samples := make([]uint32, data.Len())
	if err := data.ReadSamples(samples, 0); err != nil {
		return nil, err
	}
	var total uint64
	for i, n := range samples {
		samples[i] = max(n, 1)
		total += uint64(samples[i])
	}
	b := &budget{
		order: order, samples: intarray.EncodeAs(samples, intarray.Dense), root: k,
		maxSamples: spec.MaxSamples, maxRows: cmp.Or(spec.Batch, maxBatch),
	}
	if spec.GroupByLength {
		meanBatch := min(b.maxRows, b.maxSamples/int(total/uint64(len(samples))))
		b.poolSize = min(max(poolBatches*meanBatch, minPool), maxPool)
	}
	return b, nil
}

// enter follows the order into an epoch.
func (b *budget) enter(epoch, length int) {
	b.epoch, b.length, b.rows = epoch, length, b.rows[:0]
}

// batch returns the rows of the batch at offset, which are valid until the next call.
func (b *budget) batch(offset int) ([]int, error) {
	if b.poolSize > 0 {
		return b.groupedBatch(offset)
	}
	for {
		known := 0
		if b.holds(offset) {
			from := offset - b.start
			known = len(b.rows) - from
			if n := b.fitting(b.sizes[from:]); n < known || offset+n == b.length {
				return b.rows[from:][:n], nil
			}
		}
		if err := b.load(offset, min(b.length-offset, max(fillSize, 8*known))); err != nil {
			return nil, err
		}
	}
}

func (b *budget) holds(offset int) bool { return b.start <= offset && offset < b.start+len(b.rows) }

// fitting returns how many of the first sizes make a batch.
func (b *budget) fitting(sizes []uint32) int {
	sizes = sizes[:min(len(sizes), b.maxRows)]
	room := b.maxSamples
	for i, size := range sizes {
		room -= int(size)
		if room < 0 {
			return max(i, 1)
		}
	}
	return len(sizes)
}

// load reads n rows of the order, with their sizes.
func (b *budget) load(offset, n int) (err error) {
	rows := resize(b.rows, n)
	b.start, b.rows, b.sizes = offset, rows[:0], resize(b.sizes, n)[:0]
	for part := range slices.Chunk(rows, fillSize) {
		if err := b.order.fill(part, offset+len(b.sizes)); err != nil {
			return err
		}
		if b.sizes, err = intarray.Gather(b.sizes, b.samples, part); err != nil {
			return err
		}
	}
	b.rows = rows
	return nil
}

func (b *budget) groupedBatch(offset int) ([]int, error) {
	if !b.holds(offset) {
		// Pools of nearly equal size, so that the last is not a remnant.
		pools := (b.length-1)/b.poolSize + 1
		size := (b.length-1)/pools + 1
		start := offset - offset%size
		if err := b.load(start, min(size, b.length-start)); err != nil {
			return nil, err
		}
		b.pool.group(b.rows, b.sizes, b.maxSamples, b.maxRows, b.root.Child(b.epoch).Child(start))
	}
	i, found := slices.BinarySearch(b.pool.starts, offset-b.start)
	if !found {
		return nil, noBatchAt(b.epoch, offset)
	}
	return b.rows[b.pool.starts[i]:b.pool.starts[i+1]], nil
}
