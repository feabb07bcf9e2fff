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

// permuteFew is permuteWith for a few places, and a length above maxTiny. It makes no call for each round.
func permuteFew(e effort, places []int, n int, k random.Key) {
	net, passKey := newFeistel(n, e), uint64(k)
	mask, domain, lowBits := net.mask, net.domain, net.lowBits
	for range net.passes {
		passKey = roundHash(1, random.Golden, passKey)
		for i, place := range places {
			places[i] = withLowFlipped(withHighMoved(place, mask, domain, random.Golden, passKey), mask, lowBits, random.Golden, ^passKey)
		}
	}
	net.walkBack(places, n, k)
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
		k = random.Key(roundHash(1, random.Golden, uint64(k)))
		addToHigh(places, f.mask, f.domain, random.Golden, uint64(k))
		flipLow(places, f.mask, f.lowBits, random.Golden, ^uint64(k))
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

// The rounds are kept out of line, where all that they need stays in registers.
//
//go:noinline
func addToHigh(places []int, mask, domain, multiplier, k uint64) {
	for i, place := range places {
		places[i] = withHighMoved(place, mask, domain, multiplier, k)
	}
}

//go:noinline
func flipLow(places []int, mask uint64, lowBits uint, multiplier, k uint64) {
	for i, place := range places {
		places[i] = withLowFlipped(place, mask, lowBits, multiplier, k)
	}
}

func withHighMoved(place int, mask, domain, multiplier, k uint64) int {
	step, _ := bits.Mul64(roundHash(uint64(place)&mask, multiplier, k), domain)
	x := uint64(place) + step&^mask
	return int(min(x, x-domain))
}

func withLowFlipped(place int, mask uint64, lowBits uint, multiplier, k uint64) int {
	return place ^ int(roundHash(uint64(place)>>(lowBits&63), multiplier, k)>>32&mask)
}

// roundHash is good in its high half.
func roundHash(half, multiplier, k uint64) uint64 {
	x := half*multiplier + k
	return x * bits.RotateLeft64(x, 32)
}
