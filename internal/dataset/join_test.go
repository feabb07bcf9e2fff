package dataset_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

func TestJoinFollowsTheKeysOfABatch(t *testing.T) {
	st, seqs := NewStore(t), Sequences(0, 100)
	features := CreateDataset(t, st, "features", seqs)
	reversed := slices.Clone(seqs[1:])
	slices.Reverse(reversed)
	labels := CreateDataset(t, st, "labels", reversed)

	var by, joined Batch
	require.NoError(t, features.ReadRows(&by, []int{5, 99, 5, 1}))
	by.Step = 3
	require.NoError(t, labels.Join(&joined, &by))
	require.Equal(t, 3, joined.Step)
	require.Equal(t, by.Len(), joined.Len())
	for i := range by.Len() {
		require.Equal(t, by.Sequence(i), joined.Sequence(i))
	}

	require.NoError(t, features.ReadRows(&by, []int{5, 0}))
	err := labels.Join(&joined, &by)
	require.ErrorIs(t, err, ErrNotFound)
	require.ErrorContains(t, err, "key-0")
	require.Zero(t, joined.Len())
}
