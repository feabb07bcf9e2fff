package random

import (
	"iter"
	"math/bits"
)

// Slots makes the random choices of a reservoir. Each is a pure function of
// the seed, the stream id and a count, so there is no generator to lock or save.
type Slots struct{ root Key }

// The independent sources of a reservoir's choices. Their numbers are frozen.
const (
	slotOffers = 0
	slotDraws  = 1
	slotPicks  = 2
	slotShares = 3
	slotMerges = 4
)

// NewSlots returns the choices of one stream of samples.
func NewSlots(seed, stream uint64) Slots {
	return Slots{Key(Seed(^seed).Word(stream))}
}

// With returns choices that also depend on another stream's, for merging it in.
func (s Slots) With(other Slots) Slots {
	return Slots{Key(s.root.Child(slotMerges).Word(uint64(other.root)))}
}

// NextKept returns the first offer in [from, limit) that a reservoir keeps, with the slot
// that it fills or overwrites, or else limit and -1. Offers are counted from 0. After n of
// them, each is held with probability capacity/n (Vitter's Algorithm R).
func (s Slots) NextKept(capacity, from, limit int) (offer, slot int) {
	if from < capacity {
		return from, from
	}
	k := s.root.Child(slotOffers)
	for n := from; n < limit; n++ {
		if slot := Below(k.Word(uint64(n)), n+1); slot < capacity {
			return n, slot
		}
	}
	return limit, -1
}

// Draw fills dst with independent uniform slots below held: the draws numbered from first on.
func (s Slots) Draw(dst []int, first, held int) {
	k := s.root.Child(slotDraws)
	for i := range dst {
		dst[i] = Below(k.Word(uint64(first+i)), held)
	}
}

// Pick yields, in ascending order, a uniform subset of count slots below held.
// Different occasions give independent subsets.
func (s Slots) Pick(occasion, held, count int) iter.Seq[int] {
	k := s.root.Child(slotPicks).Child(occasion).Child(held)
	return func(yield func(int) bool) {
		for slot, left := 0, count; left > 0; slot++ {
			if Below(k.Word(uint64(slot)), held-slot) < left {
				left--
				if !yield(slot) {
					return
				}
			}
		}
	}
}

// Shares draws count items without replacement from streams of these
// lengths, which have that many together, and returns how many came from each.
func (s Slots) Shares(lengths []int, count int) []int {
	// left is a binary tree of the items not yet drawn, with the streams as its leaves.
	leaves := 1 << bits.Len(uint(len(lengths)))
	left := make([]int, 2*leaves)
	copy(left[leaves:], lengths)
	for i := leaves - 1; i > 0; i-- {
		left[i] = left[2*i] + left[2*i+1]
	}
	k := s.root.Child(slotShares).Child(left[1])
	shares := make([]int, len(lengths))
	for draw := range count {
		node, item := 1, Below(k.Word(uint64(draw)), left[1])
		for left[node]--; node < leaves; left[node]-- {
			node *= 2
			if item >= left[node] {
				item -= left[node]
				node++
			}
		}
		shares[node-leaves]++
	}
	return shares
}
