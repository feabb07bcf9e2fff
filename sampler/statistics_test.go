package sampler_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/samplestore/samplestore/sampler"
)

// requireFit makes a two-sided chi-squared test, at 4.5 standard deviations. A cell of weight 0 must
// be empty.
func requireFit(t *testing.T, counts []int, weight func(cell int) float64, about ...any) {
	t.Helper()
	var total, weights, chi2 float64
	freedom := -1.0
	for cell, n := range counts {
		total, weights = total+float64(n), weights+weight(cell)
	}
	for cell, n := range counts {
		if want := total * weight(cell) / weights; want > 0 {
			chi2 += (float64(n) - want) * (float64(n) - want) / want
			freedom++
		} else if n > 0 {
			t.Fatalf("%v: impossible cell %d came %d times", about, cell, n)
		}
	}
	variance := 2 / (9 * freedom) // of the cube root, which is nearly normal (Wilson and Hilferty)
	require.InDelta(t, 0, (math.Cbrt(chi2/freedom)-1+variance)/math.Sqrt(variance), 4.5, "%v", about)
}

func uniform(int) float64 { return 1 }

// rowAt reads single places of a stream with batches of one.
func rowAt(stream *Stream, draw *Draw, epoch, offset int) int {
	stream.Next(draw, Position{Epoch: epoch, Offset: offset}, Shard{})
	return draw.Rows[0]
}

func TestTinyShufflesAreUniformOverAllPermutations(t *testing.T) {
	for n, permutations := 2, 2; n <= 6; n, permutations = n+1, permutations*(n+1) {
		counts := make([]int, permutations)
		for _, rows := range epochsOf(t, Shuffle{}, Rows(n), 30*permutations+500) {
			rank := 0
			for i, row := range rows {
				rank = rank*(n-i) + slices.Index(sorted(rows[i:]), row)
			}
			counts[rank]++
		}
		requireFit(t, counts, uniform, n)
	}
}

func TestShuffleIsUniformOverPositionsAndPairs(t *testing.T) {
	var draw Draw
	for _, n := range []int{7, 16, 17, 24, 33, 64, 65, 129} {
		stream := open(t, Spec{Order: Shuffle{}, Batch: 1, Seed: 2}, Rows(n))
		for _, places := range [][2]int{{0, 1}, {0, 4}, {2, n - 1}} {
			firsts, pairs := make([]int, n), make([]int, n*n)
			for epoch := range max(20_000, 6*n*n) {
				a, b := rowAt(stream, &draw, epoch, places[0]), rowAt(stream, &draw, epoch, places[1])
				firsts[a]++
				pairs[a*n+b]++
			}
			requireFit(t, firsts, uniform, n, places)
			requireFit(t, pairs, func(cell int) float64 { return min(1, math.Abs(float64(cell/n-cell%n))) }, n, places)
		}
	}
}

// A weak Feistel network shows in the differences between the rows at related places.
func TestLongShufflesHaveNoPatternWithinAnEpoch(t *testing.T) {
	for _, n := range []int{1000, 1<<15 + 1, 100_003} {
		epochs := epochsOf(t, Shuffle{}, Rows(n), 600_000/n)
		for _, lag := range []int{1, 2, 256} {
			gaps, grid := make([]int, n), make([]int, 100)
			for _, rows := range epochs {
				for i := lag; i < n; i++ {
					gaps[(rows[i]-rows[i-lag]+n)%n]++
					grid[i*10/n*10+rows[i]%10]++
				}
			}
			requireFit(t, gaps, func(gap int) float64 { return float64(min(gap, 1)) }, n, lag)
			if lag == 1 && n > 1000 {
				requireFit(t, grid, uniform, n)
			}
		}
	}
}

func TestNeighbouringSeedsAndEpochsAreUnrelated(t *testing.T) {
	const n = 20
	var draw Draw
	for _, order := range []Order{Shuffle{}, Random{}, Window{}} {
		bySeed, byEpoch, diagonal := make([]int, n*n), make([]int, n*n), make([]int, n*n)
		for seed := uint64(0); seed < 8000; seed += 2 {
			this, next := open(t, Spec{Order: order, Batch: 1, Seed: seed}, Rows(n)), open(t, Spec{Order: order, Batch: 1, Seed: seed + 1}, Rows(n))
			bySeed[rowAt(this, &draw, 0, 0)*n+rowAt(next, &draw, 0, 0)]++
			byEpoch[rowAt(this, &draw, 0, 0)*n+rowAt(this, &draw, 1, 0)]++
			diagonal[rowAt(this, &draw, 1, 0)*n+rowAt(next, &draw, 0, 0)]++
		}
		for _, counts := range [][]int{bySeed, byEpoch, diagonal} {
			requireFit(t, counts, uniform, order)
		}
	}
}

func TestDrawsFollowTheirWeights(t *testing.T) {
	weights := []float64{0, 1e300, 2e300, 0, 0.5e300, 7e300, 1e-300, 0}
	byRow := func(row int) float64 { return math.Floor(weights[row] / 1e290) }
	data := classesOf(1, 4, 2, 1)
	classes := map[string]float64{"0": 1, "1": 2, "2": 3, "3": 0}
	byClass := func(row int) float64 { return []float64{1, .5, .5, .5, .5, 1.5, 1.5, 0}[row] }
	for _, c := range []struct {
		order  Order
		weight func(int) float64
	}{
		{Random{Count: 1}, uniform},
		{Weighted{Rows: weights, Count: 1}, byRow},
		{Weighted{Rows: weights, Count: 1, Distinct: true}, byRow},
		{Weighted{Classes: classes, Count: 1}, byClass},
		{Weighted{Classes: classes, Count: 1, Distinct: true}, byClass},
	} {
		counts := make([]int, 8)
		for _, rows := range epochsOf(t, c.order, data, 30_000) {
			counts[rows[0]]++
		}
		requireFit(t, counts, c.weight, c.order)
	}
}

func TestDistinctDrawsAreSuccessive(t *testing.T) {
	weights := []float64{1, 2, 0, 3, 4}
	pairs := make([]int, 25)
	for _, rows := range epochsOf(t, Weighted{Rows: weights, Distinct: true}, Rows(5), 30_000) {
		require.Len(t, rows, 4)
		pairs[rows[0]*5+rows[1]]++
	}
	requireFit(t, pairs, func(cell int) float64 {
		if cell/5 == cell%5 {
			return 0
		}
		return weights[cell/5] * weights[cell%5] / (10 - weights[cell/5])
	})
}

func TestAFewDistinctDrawsAreThePrefixOfAll(t *testing.T) {
	data := classesOf(9000, 1000)
	all := epochsOf(t, Weighted{Balanced: true, Distinct: true}, data, 1)[0]
	require.Equal(t, all[:50], epochsOf(t, Weighted{Balanced: true, Distinct: true, Count: 50}, data, 1)[0])
}

func TestPKPairsAllClassesAndRowsEvenly(t *testing.T) {
	data := classesOf(9, 9, 9, 9, 9)
	classes, rows := make([]int, 25), make([]int, 81)
	for _, b := range batchesOf(t, Spec{Order: PK{P: 2, K: 2, Batches: 77_000}, Epochs: 1}, data) {
		if b.at.Step%23 == 0 { // far enough apart to be independent
			classes[b.Rows[0]/9*5+b.Rows[2]/9]++
			rows[b.Rows[0]%9*9+b.Rows[1]%9]++
		}
	}
	requireFit(t, classes, func(cell int) float64 { return float64(min(cell%6, 1)) })
	requireFit(t, rows, func(cell int) float64 { return float64(min(cell%10, 1)) })
}
