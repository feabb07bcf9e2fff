package sampler

import (
	"math/bits"

	"github.com/samplestore/samplestore/internal/random"
)

// maxTiny is the longest permutation that fits in the nibbles of one word.
const maxTiny = 16

// permute replaces each of places, which are in [0, n), by its image under the permutation of
// [0, n) that k names. It needs no table.
func permute(places []int, n int, k random.Key) { permuteWith(thorough, places, n, k) }

// An effort gives the passes of a Feistel network whose halves have under 4, under 8, and more bits.
// With halves of m values, the chance of a pair of images is off by a factor of about 1 + m^(2-passes)
// at worst.
type effort struct{ small, medium, large int }

var (
	// thorough keeps that bias under 1 in 256.
	thorough = effort{6, 4, 3}
	// quick may double the chance that neighbouring places get neighbouring images.
	quick = effort{3, 2, 2}
)

func permuteWith(e effort, places []int, n int, k random.Key) {
	if n <= maxTiny {
		nibbles := tinyPermutation(n, k)
		for i, place := range places {
			places[i] = int(nibbles >> (4 * uint(place) & 63) & 15)
		}
		return
	}
	net := newFeistel(n, e)
	net.apply(places, k)
	net.walkBack(places, n, k)
}

// A shuffling is a call of permuteWith, for a length above maxTiny.
type shuffling struct {
	places []int
	n      int
	key    random.Key

	net     feistel
	passKey random.Key
}

// permuteAll does many short shufflings a round at a time, so that their multiplications overlap.
func permuteAll(e effort, all []shuffling) {
	passes := 0
	for i := range all {
		s := &all[i]
		s.net, s.passKey = newFeistel(s.n, e), s.key
		passes = max(passes, s.net.passes)
	}
	for pass := range passes {
		for i := range all {
			if s := &all[i]; pass < s.net.passes {
				s.passKey = s.net.firstRound(s.places, s.passKey)
			}
		}
		for i := range all {
			if s := &all[i]; pass < s.net.passes {
				s.net.secondRound(s.places, s.passKey)
			}
		}
	}
	for i := range all {
		s := &all[i]
		s.net.walkBack(s.places, s.n, s.key)
	}
}

// tinyPermutation is a Fisher-Yates shuffle, for the lengths at which a Feistel network is biased.
func tinyPermutation(n int, k random.Key) uint64 {
	var nibbles uint64
	word := uint64(k)
	for i := uint64(1); i < uint64(n); i++ {
		var j uint64
		j, word = bits.Mul64(word, i+1)
		moved := nibbles >> (4 * j & 63) & 15
		nibbles |= moved << (4 * i & 63)
		nibbles ^= (moved ^ i) << (4 * j & 63)
	}
	return nibbles
}

// A feistel network permutes [0, domain). Both halves are near the square root of the
// length, so that the domain exceeds the length by about that root and no more.
type feistel struct {
	lowBits      uint
	mask, domain uint64
	passes       int // of two rounds each
}

func newFeistel(n int, e effort) feistel {
	lowBits := uint(bits.Len(uint(n-1))) / 2
	passes := e.large
	switch {
	case lowBits < 4:
		passes = e.small
	case lowBits < 8:
		passes = e.medium
	}
	mask := uint64(1)<<(lowBits&63) - 1
	return feistel{lowBits: lowBits, mask: mask, domain: (uint64(n-1) | mask) + 1, passes: passes}
}

// apply takes all places through one round before the next, so that their multiplications overlap.
func (f feistel) apply(places []int, k random.Key) {
	for range f.passes {
		k = f.firstRound(places, k)
		f.secondRound(places, k)
	}
}

// walkBack follows the cycle of each place that has left [0, n), until it is inside again.
func (f feistel) walkBack(places []int, n int, k random.Key) {
	for i := range places {
		for uint(places[i]) >= uint(n) {
			f.apply(places[i:i+1], k)
		}
	}
}

// firstRound takes the last pass's key, and returns that of its own.
func (f feistel) firstRound(places []int, k random.Key) random.Key {
	own := roundHash(1, random.Golden, uint64(k))
	addToHigh(places, f.mask, f.domain, random.Golden, own)
	return random.Key(own)
}

func (f feistel) secondRound(places []int, k random.Key) {
	flipLow(places, f.mask, f.lowBits, random.Golden, ^uint64(k))
}

// The rounds are kept out of line, where all that they need stays in registers.
//
//go:noinline
func addToHigh(places []int, mask, domain, multiplier, k uint64) {
	for i, place := range places {
		step, _ := bits.Mul64(roundHash(uint64(place)&mask, multiplier, k), domain)
		x := uint64(places[i]) + step&^mask
		places[i] = int(min(x, x-domain))
	}
}

//go:noinline
func flipLow(places []int, mask uint64, lowBits uint, multiplier, k uint64) {
	for i, place := range places {
		places[i] ^= int(roundHash(uint64(place)>>(lowBits&63), multiplier, k) >> 32 & mask)
	}
}

// roundHash is good in its high half.
func roundHash(half, multiplier, k uint64) uint64 {
	x := half*multiplier + k
	return x * bits.RotateLeft64(x, 32)
}
