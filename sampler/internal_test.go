package sampler

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/random"
)

func upTo(n int) []int {
	s := make([]int, n)
	count(s, 0)
	return s
}

func TestPermuteIsAPermutation(t *testing.T) {
	lengths := upTo(300)[1:]
	for k := 9; k <= 17; k++ {
		lengths = append(lengths, 1<<k-1, 1<<k, 1<<k+1)
	}
	for _, n := range lengths {
		got := upTo(n)
		permute(got, n, random.Seed(uint64(n)))
		slices.Sort(got)
		require.True(t, slices.Equal(upTo(n), got), "length %d", n)
	}
}

func TestPermuteHugeLengths(t *testing.T) {
	for _, n := range []int{1<<32 + 1, 1 << 40, maxLength} {
		places := upTo(10_000)
		permute(places, n, 1)
		slices.Sort(places)
		require.Len(t, slices.Compact(places), 10_000)
		require.GreaterOrEqual(t, places[0], 0)
		require.Less(t, places[9_999], n)
		require.InEpsilon(t, n/2, places[5_000], 0.05)
	}
}

func TestDeckDealsDistinctHandsAndWholeRounds(t *testing.T) {
	for size := 1; size <= 24; size++ {
		for hand := 1; hand <= size; hand++ {
			d := deck{effort: quick}
			d.reset(size, hand, random.Key(size))
			dealt := make([]int, 2*size*hand)
			d.deal(dealt, 0)
			for round := range slices.Chunk(dealt, size) {
				require.Equal(t, upTo(size), slices.Sorted(slices.Values(round)))
			}
			for from := 0; from < len(dealt); from += hand {
				alone := make([]int, hand)
				d.reset(size, hand, random.Key(size))
				d.deal(alone, from)
				require.Equal(t, dealt[from:from+hand], alone)
				slices.Sort(alone)
				require.Len(t, slices.Compact(alone), hand, "size %d, hand %d, from %d", size, hand, from)
			}
		}
	}
}

func TestLogWeight(t *testing.T) {
	for _, weight := range []float64{5e-324, 1e-300, 0.1, 1, 1.0005, 3, 1e10, math.MaxFloat64} {
		require.InDelta(t, math.Log2(weight), float64(logWeight(weight))/(1<<raceBits), 2e-6, "weight %v", weight)
	}
}

func TestAliasTableGivesEachWeightItsShare(t *testing.T) {
	weights, sum := make([]float64, 1000), 0.0
	for i := range weights {
		weights[i] = float64(i % 7 * i)
		sum += weights[i]
	}
	mass := make([]uint64, len(weights))
	for own, column := range newAliasTable(weights) {
		mass[own] += column % fullColumn
		mass[column>>32] += fullColumn - column%fullColumn
	}
	for i, weight := range weights {
		require.InDelta(t, weight/sum*1000*fullColumn, float64(mass[i]), min(weight, 1.01))
	}
}
