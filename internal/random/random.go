// Package random is the source of every random choice of a sampler or a reservoir: a pure function
// of a seed and a count. All of it is frozen, since saved positions depend on it.
package random

import "math/bits"

// Golden is 2^64 divided by the golden ratio, made odd.
const Golden = 0x9e3779b97f4a7c15

// A Key names one source of random numbers.
type Key uint64

// Seed returns the key from which all of a stream's keys descend.
func Seed(seed uint64) Key { return Key(scramble(seed ^ 0x73616d706c657273)) }

// Word returns the i-th random word of k.
func (k Key) Word(i uint64) uint64 { return scramble(uint64(k) + (i+1)*Golden) }

// Child returns the i-th of the unrelated keys that descend from k.
func (k Key) Child(i int) Key { return Key(k.Word(uint64(i))) }

// scramble is the output function of SplitMix64, a bijection.
func scramble(x uint64) uint64 {
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}

// Below maps a random word to [0, n).
func Below(word uint64, n int) int {
	high, _ := bits.Mul64(word, uint64(n))
	return int(high)
}
