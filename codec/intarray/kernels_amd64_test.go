//go:build !purego

package intarray

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// portably runs f with the assembly kernels switched off.
func portably[T any](t *testing.T, f func() T) T {
	if !vectorized {
		t.Skip("this CPU lacks AVX2")
	}
	vectorized = false
	defer func() { vectorized = true }()
	return f()
}

func TestTwinsEncodeAndDecodeAlike(t *testing.T) {
	testTwins[int8](t)
	testTwins[uint16](t)
	testTwins[int32](t)
	testTwins[uint32](t)
	testTwins[uint64](t)
}

func testTwins[T Integer](t *testing.T) {
	for seed := range uint64(8) {
		r := seeded(seed + 1000)
		values := randomColumn[T](r, randomLength(r))
		for _, form := range allForms {
			a := EncodeAs(values, form)
			requireSame(t, a.Bytes(), portably(t, func() []byte { return EncodeAs(values, form).Bytes() }), "bytes")
			requireSame(t, values, portably(t, func() []T { return mustDecode[T](t, a) }), "values")
		}
	}
}

func TestTwinsSumToTheSameBits(t *testing.T) {
	r := seeded(1)
	const n = 20_003
	targets := generate(n, func(int) float64 { return r.NormFloat64() })
	for _, weights := range [][]float64{nil, generate(n, func(int) float64 { return r.Float64() })} {
		g, err := NewGradients(targets, weights)
		require.NoError(t, err)
		for _, bins := range []int{3, 255, 1000} {
			a := Encode(generate(n, func(int) int { return r.IntN(bins) }))
			sum := func() []Bin {
				hist := make([]Bin, bins)
				require.NoError(t, Sumup(hist, a, g))
				return hist
			}
			requireSame(t, sum(), portably(t, sum), "sums")
		}
	}
}
