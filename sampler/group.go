package sampler

import (
	"math"
	"math/bits"
	"slices"

	"github.com/samplestore/samplestore/internal/random"
)

// A pool rearranges a run of rows into batches of like length.
type pool struct {
	starts []int // of each batch in the rearranged run, then the run's length

	sorted, spare []uint64 // size<<32 | row
	cuts, turns   []int
}

// group sorts rows by size, cuts them into batches, and writes them back with the batches shuffled.
func (p *pool) group(rows []int, sizes []uint32, maxSamples, maxRows int, k random.Key) {
	p.sortLongestFirst(rows, sizes)
	p.cuts = append(p.cuts[:0], 0)
	for from := 0; from < len(rows); {
		from += alike(p.sorted[from:min(len(rows), from+maxRows)], maxSamples)
		p.cuts = append(p.cuts, from)
	}
	p.turns = resize(p.turns, len(p.cuts)-1)
	count(p.turns, 0)
	permute(p.turns, len(p.turns), k)
	p.starts = append(p.starts[:0], 0)
	next := 0
	for _, batch := range p.turns {
		for _, entry := range p.sorted[p.cuts[batch]:p.cuts[batch+1]] {
			rows[next] = int(uint32(entry))
			next++
		}
		p.starts = append(p.starts, next)
	}
}

// alike returns how many of the first entries make a batch that, padded to its longest sequence,
// fits the budget and grows by less than a tenth.
func alike(sorted []uint64, maxSamples int) int {
	longest := int(sorted[0] >> 32)
	sorted = sorted[:min(len(sorted), max(maxSamples/longest, 1))]
	samples, padding := 0, 0
	for i, entry := range sorted {
		size := int(entry >> 32)
		samples, padding = samples+size, padding+longest-size
		if 10*padding >= samples {
			return i
		}
	}
	return len(sorted)
}

func (p *pool) sortLongestFirst(rows []int, sizes []uint32) {
	p.sorted, p.spare = resize(p.sorted, len(rows)), resize(p.spare, len(rows))
	for i, row := range rows {
		p.sorted[i] = uint64(sizes[i])<<32 | uint64(row)
	}
	p.sorted, p.spare = sortByHighHalf(p.sorted, p.spare, bits.Len32(slices.Max(sizes)), descending)
}

const ascending, descending uint64 = 0, math.MaxUint64

// sortByHighHalf is a stable radix sort of entries whose high halves have at most keyBits, in a pass
// for every 11. It swaps between two slices of one length, and returns the sorted one first.
func sortByHighHalf(from, to []uint64, keyBits int, direction uint64) (sorted, spare []uint64) {
	const digitBits = 11
	const digits = 1 << digitBits
	for shift := 32; shift < 32+keyBits; shift += digitBits {
		var next [digits]uint32
		for _, entry := range from {
			next[(entry^direction)>>(shift&63)%digits]++
		}
		var total uint32
		for digit, n := range next {
			next[digit], total = total, total+n
		}
		for _, entry := range from {
			digit := (entry ^ direction) >> (shift & 63) % digits
			to[next[digit]] = entry
			next[digit]++
		}
		from, to = to, from
	}
	return from, to
}
