package intarray

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

// binColumns have n rows of bins below limit.
func binColumns(r *rand.Rand, n, limit int) [][]int {
	mostly := func(common, oneIn int) []int {
		return generate(n, func(int) int {
			if r.IntN(oneIn) == 0 {
				return r.IntN(limit)
			}
			return common
		})
	}
	return [][]int{
		mostly(0, 1), mostly(0, 10), mostly(limit/2, 100),
		generate(n, func(int) int { return limit - 1 }),
		generate(n, func(i int) int { return i / 300 % limit }),
		generate(n, func(int) int { return limit - 1 - r.IntN(min(limit, 200)) }),
	}
}

// Targets are small integers, so that sums are exact in any order.
func TestSumupAgainstLoop(t *testing.T) {
	for i, c := range []struct {
		n, limit int
		share    float64
		weighted bool
	}{
		{blockRows + 1003, 255, 1, false}, {5003, 256, 1, true}, {9000, 2048, 1, true}, {3000, 70_000, 1, false},
		{100, 3, 1, true}, {blockRows + 1003, 16, 0.5, true}, {9000, 255, 0.5, false}, {40_000, 300, 0.01, false}, {50, 9, 0, true},
		{9000, 70_000, 0.5, true}, {4003, 2, 1, false}, {4003, 30, 1, true}, {4003, 128, 1, false}, {2 * blockRows, 255, 0.05, false},
	} {
		r := seeded(uint64(i))
		rows := randomRows(r, c.n, c.share)
		targets := generate(len(rows), func(int) float64 { return float64(r.IntN(200) - 100) })
		var weights []float64
		if c.weighted {
			weights = generate(len(rows), func(int) float64 { return float64(r.IntN(9)) })
		}
		g, err := NewGradientsAt(rows, targets, weights)
		if c.share == 1 {
			g, err = NewGradients(targets, weights)
		}
		require.NoError(t, err)
		for _, column := range binColumns(r, c.n, c.limit) {
			want := make([]Sums, c.limit)
			want[0] = Sums{1, 2, 3}
			var total Sums
			for place, row := range rows {
				share := Sums{1, targets[place], 1}
				if c.weighted {
					share.Weight = weights[place]
				}
				want[column[row]].add(share)
				total.add(share)
			}
			require.Equal(t, total, g.Total())
			for _, form := range allForms {
				got := make([]Sums, c.limit)
				got[0] = Sums{1, 2, 3}
				require.NoError(t, Sumup(got, EncodeAs(column, form), g))
				requireSame(t, want, got, fmt.Sprint(c, form))
			}
		}
	}
}

func TestSumupColumnsIgnoresThreadCount(t *testing.T) {
	r := seeded(1)
	const n = 40_000
	g, err := NewGradients(generate(n, func(int) float64 { return r.NormFloat64() }), nil)
	require.NoError(t, err)
	var columns []Array
	var want [][]Sums
	for _, column := range binColumns(r, n, 255) {
		columns, want = append(columns, Encode(column)), append(want, make([]Sums, 255))
		require.NoError(t, Sumup(want[len(want)-1], Encode(column), g))
	}
	for _, threads := range []int{0, 1, 2, 5, 64} {
		got := generate(len(columns), func(int) []Sums { return make([]Sums, 255) })
		require.NoError(t, SumupColumns(got, columns, g, threads))
		require.Equal(t, want, got)
	}
}

func TestSumupRefuses(t *testing.T) {
	two := []float64{1, 1}
	g, err := NewGradients(two, nil)
	require.NoError(t, err)
	hists := [][]Sums{make([]Sums, 4), make([]Sums, 4)}
	for _, bins := range [][]int{{0, 4}, {-1, 0}, {0}, {0, 1, 2}, nil} {
		require.ErrorIs(t, Sumup(hists[0], Encode(bins), g), ErrRange)
		require.ErrorIs(t, SumupColumns(hists, []Array{Encode([]int{0, 1}), Encode(bins)}, g, 2), ErrRange)
	}
	require.ErrorIs(t, SumupColumns(hists, nil, g, 1), ErrRange)
	g, err = NewGradientsAt([]int{0, 2}, two, nil)
	require.NoError(t, err)
	require.ErrorIs(t, Sumup(hists[0], Encode([]int{0, 1}), g), ErrRange)
	require.Equal(t, make([]Sums, 4), hists[0])

	for _, rows := range [][]int{{1, 0}, {1, 1}, {-1, 0}, {0}} {
		_, err = NewGradientsAt(rows, two, nil)
		require.ErrorIs(t, err, ErrRange)
	}
	for _, bad := range [][]float64{{1}, {1, math.NaN()}, {math.Inf(1), 0}, {math.MaxFloat64, math.MaxFloat64}} {
		_, err = NewGradients(two, bad)
		require.ErrorIs(t, err, ErrRange)
		_, err = NewGradients(bad, two)
		require.ErrorIs(t, err, ErrRange)
	}
}

func TestSumupColumnsIntoOneHistogram(t *testing.T) {
	r := seeded(1)
	const n, bins = 100_000, 5000
	g, err := NewGradients(generate(n, func(int) float64 { return r.NormFloat64() }), nil)
	require.NoError(t, err)
	columns := generate(16, func(int) Array { return Encode(generate(n, func(int) int { return r.IntN(bins) })) })
	sum := func(threads int) []Sums {
		shared := make([]Sums, bins+len(columns))
		hists := generate(len(columns), func(i int) []Sums { return shared[len(columns)-i:][:bins] })
		require.NoError(t, SumupColumns(hists, columns, g, threads))
		return shared
	}
	require.True(t, slices.Equal(sum(1), sum(8)))
}
