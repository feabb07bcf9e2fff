package sampler

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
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
		permute(got, n, seedKey(uint64(n)))
		slices.Sort(got)
		require.True(t, slices.Equal(upTo(n), got), "length %d", n)
	}
}

func BenchmarkPerm(b *testing.B) {
	for b.Loop() {
		rand.Perm(10_000_000)
	}
}

func BenchmarkShuffle(b *testing.B) {
	s, _ := New(Spec{Order: Shuffle{}, Batch: 256, Epochs: 1}, Rows(10_000_000))
	var d Draw
	for b.Loop() {
		for at, ok := (Position{}), true; ok; {
			at, ok = s.Next(&d, at, Shard{})
		}
	}
}
