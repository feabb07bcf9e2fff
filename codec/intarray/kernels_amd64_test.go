//go:build !purego

package intarray

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// onLesserCPUs runs f without AVX-512, and then without any assembly.
func onLesserCPUs(t *testing.T, f func()) {
	if !vectorized {
		t.Skip("this CPU lacks AVX2")
	}
	defer func(had512 bool) { vectorized, vectorized512 = true, had512 }(vectorized512)
	vectorized512 = false
	f()
	vectorized = false
	f()
}

func TestTwinsBearDamage(t *testing.T) {
	onLesserCPUs(t, func() { TestDamageIsRefused(t) })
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
			onLesserCPUs(t, func() {
				requireSame(t, a.Bytes(), EncodeAs(values, form).Bytes(), "bytes")
				checkReads(t, values, form, seed)
			})
		}
	}
}

func TestTwinsSumToTheSameBits(t *testing.T) {
	r := seeded(1)
	const n = 20_003
	targets := generate(n, func(int) float64 { return r.NormFloat64() })
	for i, weights := range [][]float64{nil, nil, targets, targets} {
		g, err := NewGradients(targets, weights)
		rows := n
		if i%2 == 1 {
			rows = 2 * n
			g, err = NewGradientsAt(generate(n, func(i int) int { return 2 * i }), targets, weights)
		}
		require.NoError(t, err)
		for _, bins := range []int{3, 255, 1000} {
			a := Encode(generate(rows, func(int) int { return r.IntN(bins) }))
			sparse := Encode(generate(rows, func(int) int { return r.IntN(bins) * (r.IntN(10) / 9) }))
			sum := func() []Sums {
				hist := make([]Sums, bins)
				require.NoError(t, Sumup(hist, sparse, g))
				require.NoError(t, Sumup(hist, a, g))
				return hist
			}
			want := sum()
			onLesserCPUs(t, func() { requireSame(t, want, sum(), "sums") })
		}
	}
}
