package sampler

import "math/bits"

// maxTiny is the longest permutation that fits in the nibbles of one word.
const maxTiny = 16

// permute replaces each of places, which are in [0, n), by its image under the permutation of
// [0, n) that k names. It needs no table.
func permute(places []int, n int, k key) {
	if n <= maxTiny {
		nibbles := tinyPermutation(n, k)
		for i, place := range places {
			places[i] = int(nibbles >> (4 * uint(place) & 63) & 15)
		}
		return
	}
	net := newFeistel(n)
	net.apply(places, k)
	// The network's domain is a little larger than n: follow the cycle until it is back inside.
	for i := range places {
		for uint(places[i]) >= uint(n) {
			net.apply(places[i:i+1], k)
		}
	}
}

// tinyPermutation is a Fisher-Yates shuffle, for the lengths at which a Feistel network is biased.
func tinyPermutation(n int, k key) uint64 {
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

// A feistel network permutes [0, highs << lowBits). Both halves are near the square root of the
// length, so that the domain exceeds the length by about that root and no more.
type feistel struct {
	lowBits uint
	highs   uint64
	passes  int // of two rounds each
}

func newFeistel(n int) feistel {
	lowBits := uint(bits.Len(uint(n-1))) / 2
	// With halves of m values, the chance of any pair of images is off by a factor of about
	// m^(2-passes). These counts keep that under 1 in 256.
	passes := 3
	switch {
	case lowBits < 4:
		passes = 6
	case lowBits < 8:
		passes = 4
	}
	return feistel{lowBits: lowBits, highs: uint64(n-1)>>lowBits + 1, passes: passes}
}

// apply takes all places through one pass before the next, so that their multiplications overlap.
func (f feistel) apply(places []int, k key) {
	for pass := range f.passes {
		feistelPass(places, f.lowBits, f.highs, k.word(uint64(pass)))
	}
}

func feistelPass(places []int, lowBits uint, highs, k uint64) {
	lowBits &= 63
	mask := uint64(1)<<lowBits - 1
	for i, place := range places {
		low, high := uint64(place)&mask, uint64(place)>>lowBits
		high += roundHash(low+k) * highs >> 32
		if high >= highs {
			high -= highs
		}
		low ^= roundHash(k-high-1) & mask
		places[i] = int(high<<lowBits | low)
	}
}

// roundHash returns 32 bits.
func roundHash(x uint64) uint64 {
	x *= golden
	return x * bits.RotateLeft64(x, 32) >> 32
}
