package sampler

import "math/bits"

// Everything in this file is frozen: saved positions depend on it.

// golden is 2^64 divided by the golden ratio, made odd.
const golden = 0x9e3779b97f4a7c15

// A key names one source of random numbers.
type key uint64

// seedKey returns the key from which all of a stream's keys descend.
func seedKey(seed uint64) key { return key(scramble(seed ^ 0x73616d706c657273)) }

// word returns the i-th random word of k.
func (k key) word(i uint64) uint64 { return scramble(uint64(k) + (i+1)*golden) }

// child returns the i-th of the unrelated keys that descend from k.
func (k key) child(i int) key { return key(k.word(uint64(i))) }

// scramble is the output function of SplitMix64, a bijection.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// below maps a random word to [0, n).
func below(word uint64, n int) int {
	high, _ := bits.Mul64(word, uint64(n))
	return int(high)
}
