package sampler

import (
	"math"
	"math/bits"
	"sync"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/random"
)

// A race draws by weight without replacement: each row waits an exponential time divided by its
// weight, and rows come in the order in which they finish (Efraimidis and Spirakis). Times are
// compared by their logarithms, in fixed point.
type race struct {
	entrants []entrant
	length   int
	root     random.Key

	lanes   random.Key // of the current epoch's permutation of the entrants, which breaks ties fairly
	results []uint64   // time<<32 | lane, ascending
	spare   []uint64
}

type entrant struct {
	row       uint32
	logWeight int32
}

const (
	logBits      = 48 // fraction bits of log2
	raceBits     = 20 // fraction bits of a weight's or a time's logarithm
	logTableBits = 10
)

func racePlan(entrants []entrant, length int, k random.Key) (plan, error) {
	if length > len(entrants) {
		return plan{}, errs.Invalidf("%d distinct draws are asked of %d rows with a positive weight; lower the count, or draw with replacement",
			length, len(entrants))
	}
	if length == 0 {
		length = len(entrants)
	}
	return plan{walker: &race{entrants: entrants, length: length, root: k}, length: length}, nil
}

func (r *race) enter(epoch int) (int, error) {
	k := r.root.Child(epoch)
	r.lanes = k.Child(0)
	clock, logs := k.Child(1), logTable()
	room := min(len(r.entrants), 2*r.length+1024)
	r.results = resize(r.results, room)[:0]
	cutoff := uint64(math.MaxUint64)
	var block [256]int
	for first := 0; first < len(r.entrants); first += len(block) {
		logWeights := block[:min(len(block), len(r.entrants)-first)]
		count(logWeights, first)
		permute(logWeights, len(r.entrants), r.lanes)
		for i, e := range logWeights {
			logWeights[i] = int(r.entrants[e].logWeight)
		}
		for i, logWeight := range logWeights {
			lane := uint64(first + i)
			wait := 64<<logBits - logs.log2(clock.Word(lane)|1)
			time := int(logs.log2(wait)>>(logBits-raceBits)) - logWeight
			result := uint64(time-math.MinInt32)<<32 | lane
			if result >= cutoff {
				continue
			}
			if len(r.results) == room {
				cutoff = r.keepWinners()
			}
			r.results = append(r.results, result)
		}
	}
	r.keepWinners()
	return r.length, nil
}

// keepWinners sorts the results, keeps an epoch's worth, and returns the last of those.
func (r *race) keepWinners() uint64 {
	// Lanes come in ascending, and the sort is stable.
	r.spare = resize(r.spare, cap(r.results))[:len(r.results)]
	r.results, r.spare = sortByHighHalf(r.results, r.spare, 32, ascending)
	r.results = r.results[:r.length]
	return r.results[r.length-1]
}

func (r *race) fill(dst []int, offset int) error {
	for i := range dst {
		dst[i] = int(uint32(r.results[offset+i]))
	}
	permute(dst, len(r.entrants), r.lanes)
	for i, e := range dst {
		dst[i] = int(r.entrants[e].row)
	}
	return nil
}

// logWeight returns the base-2 logarithm of a positive, finite weight.
func logWeight(weight float64) int32 {
	fraction, exponent := math.Frexp(weight)
	return int32(logTable().log2(uint64(fraction*(1<<53)))>>(logBits-raceBits)) + int32(exponent-53)<<raceBits
}

// logarithms holds the base-2 logarithms of evenly spaced numbers from 1 to 2.
type logarithms [1<<logTableBits + 1]uint64

var logTable = sync.OnceValue(func() *logarithms {
	var table logarithms
	for i := range uint64(1 << logTableBits) {
		// Squaring doubles the logarithm, and so yields its next bit.
		x := 1<<63 | i<<(63-logTableBits)
		for range logBits {
			x, _ = bits.Mul64(x, x)
			bit := x >> 63
			table[i] = table[i]<<1 | bit
			x <<= 1 - bit
		}
	}
	table[1<<logTableBits] = 1 << logBits
	return &table
})

// log2 interpolates the logarithm of a positive x, to within 2^-22. It is always below 64.
func (t *logarithms) log2(x uint64) uint64 {
	zeros := bits.LeadingZeros64(x)
	fraction := x << (zeros + 1)
	i := fraction >> (64 - logTableBits)
	between, _ := bits.Mul64(t[i+1]-t[i], fraction<<logTableBits)
	return uint64(63-zeros)<<logBits + t[i] + between
}
