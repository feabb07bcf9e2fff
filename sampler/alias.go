package sampler

import (
	"math/bits"

	"github.com/samplestore/samplestore/internal/random"
)

// An aliasTable draws from weights in constant time, by Walker's method. It has a column for each
// weight, and all columns are equally likely. The low half of a column is the chance, out of 2^32,
// that it yields its own number; otherwise it yields the number in its high half.
type aliasTable []uint64

const fullColumn = 1 << 32

// newAliasTable takes checked weights, at most maxTabled of them.
func newAliasTable(weights []float64) aliasTable {
	mass := columnMasses(weights)
	// Light columns fill the stack from the front and heavy ones from the back.
	stack := make([]uint32, len(mass))
	lights, heavies := 0, len(mass)
	for i, m := range mass {
		if m < fullColumn {
			stack[lights] = uint32(i)
			lights++
		} else {
			heavies--
			stack[heavies] = uint32(i)
		}
	}
	for lights > 0 {
		light, heavy := stack[lights-1], stack[heavies]
		mass[heavy] -= fullColumn - mass[light]
		mass[light] |= uint64(heavy) << 32
		if mass[heavy] < fullColumn {
			stack[lights-1] = heavy
			heavies++
		} else {
			lights--
		}
	}
	for _, full := range stack[heavies:] {
		mass[full] = uint64(full) << 32
	}
	return mass
}

// columnMasses scales weights to a mean of exactly one full column. A weight of 0 gets no mass.
func columnMasses(weights []float64) []uint64 {
	mass, sum := wholeWeights(weights)
	var carry uint64
	for i, weight := range mass {
		high, low := bits.Mul64(weight, uint64(len(mass))*fullColumn)
		low, overflow := bits.Add64(low, carry, 0)
		mass[i], carry = bits.Div64(high+overflow, low, sum)
	}
	return mass
}

// draw replaces each place by an independent draw.
func (t aliasTable) draw(places []int, k random.Key) {
	// Short loops, so that the cache misses of many draws overlap.
	var columns [64]uint64
	var chances [len(columns)]uint32
	for len(places) > 0 {
		part := places[:min(len(places), len(columns))]
		for i, place := range part {
			column, rest := bits.Mul64(k.Word(uint64(place)), uint64(len(t)))
			part[i], chances[i] = int(column), uint32(rest>>32)
		}
		for i, column := range part {
			columns[i] = t[column]
		}
		for i, column := range part {
			alias := int(columns[i] >> 32)
			own := (int(chances[i]) - int(uint32(columns[i]))) >> 63 // all ones or none, with no branch to guess
			part[i] = alias ^ (alias^column)&own
		}
		places = places[len(part):]
	}
}
