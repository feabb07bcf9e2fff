package intarray

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func binCounts(t *testing.T, values []float64, maxBins int) []int {
	edges, err := FindEdges(values, maxBins)
	require.NoError(t, err)
	require.IsIncreasing(t, edges)
	require.Equal(t, math.Inf(1), edges[len(edges)-1])
	counts := make([]int, edges.HistogramLen())
	for i, bin := range mustDecode[int](t, edges.Encode(values)) {
		want := slices.IndexFunc(edges, func(edge float64) bool { return values[i] <= edge })
		if want < 0 {
			want = edges.Missing()
		}
		require.Equal(t, want, bin)
		counts[bin]++
	}
	return counts
}

func TestFewValuesGetABinEach(t *testing.T) {
	inf, nan := math.Inf(1), math.NaN()
	edges, err := FindEdges([]float64{4, 1, nan, 2, 1}, 3)
	require.NoError(t, err)
	require.Equal(t, Edges{1.5, 3, inf}, edges)

	awkward := []float64{-inf, -math.MaxFloat64, 0, math.Copysign(0, -1), 5e-324, 1, math.Nextafter(1, 2), math.MaxFloat64, inf, nan}
	require.Equal(t, []int{1, 1, 2, 1, 1, 1, 1, 1, 1}, binCounts(t, awkward, 255))
	require.Equal(t, []int{1, 1, 0}, binCounts(t, []float64{-inf, inf}, 255))
	require.Equal(t, []int{0, 2}, binCounts(t, []float64{nan, nan}, 255))
	require.Equal(t, []int{0, 0}, binCounts(t, nil, 255))
}

func TestBinsAreEven(t *testing.T) {
	r := seeded(1)
	values := generate(10_000, func(int) float64 { return r.ExpFloat64() })
	for _, bins := range []int{1, 2, 10, 255} {
		counts := binCounts(t, values, bins)
		require.Len(t, counts, bins+1)
		for _, count := range counts[:bins] {
			require.InDelta(t, len(values)/bins, count, 1)
		}
	}
}

func TestACommonValueTakesOneBin(t *testing.T) {
	values := append(make([]float64, 9000), generate(1000, func(i int) float64 { return float64(i) - 499.5 })...)
	require.Equal(t, []int{100, 100, 100, 100, 100, 9000, 100, 100, 100, 100, 100, 0}, binCounts(t, values, 11))
}

func TestNoBinIsEmpty(t *testing.T) {
	for seed := range uint64(100) {
		r := seeded(seed)
		values := generate(1+r.IntN(200), func(int) float64 { return math.Floor(r.ExpFloat64() * 6) })
		maxBins := 1 + r.IntN(20)
		counts := binCounts(t, values, maxBins)
		require.Len(t, counts, min(maxBins, len(slices.Compact(slices.Sorted(slices.Values(values)))))+1)
		require.NotContains(t, counts[:len(counts)-1], 0)
	}
}

func TestBadBinsAreRefused(t *testing.T) {
	for _, bins := range []int{-1, 0, MaxBins + 1} {
		_, err := FindEdges([]float64{1}, bins)
		require.ErrorIs(t, err, ErrRange)
	}
}

func TestEdgesOfALongColumn(t *testing.T) {
	const n = 3 * edgeSamples
	find := func(maxBins int, value func(i int) float64) Edges {
		edges, err := FindEdges(generate(n, value), maxBins)
		require.NoError(t, err)
		return edges
	}
	rising := find(4, func(i int) float64 { return float64(i) })
	require.InEpsilonSlice(t, Edges{n / 4, n / 2, 3 * n / 4}, rising[:3], 0.001)
	periodic := find(3, func(i int) float64 { return float64(i%3*n + i) })
	require.InEpsilonSlice(t, Edges{n, 2 * n}, periodic[:2], 0.01)
	rare := find(255, func(i int) float64 { return float64(max(0, i%100_000-99_998) * i) })
	require.Len(t, rare, n/100_000+1, "values too rare for the sample have their bins")
	mostlyMissing := find(255, func(i int) float64 { return math.Sqrt(float64(i - n + 100)) })
	require.Len(t, mostlyMissing, 100)
}
