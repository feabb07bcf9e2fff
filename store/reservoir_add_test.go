package store

import (
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/batch"
)

func TestABatchIsContiguousAndWholeInACheckpoint(t *testing.T) {
	const actors, batches, length = 3, 150, 37
	st := newStore(t)
	ring := openNumbers(t, st, "ring", ReservoirOptions{Capacity: actors * batches * length, Policy: Newest})
	few := openNumbers(t, st, "few", ReservoirOptions{Capacity: 50})
	var wg sync.WaitGroup
	defer wg.Wait()
	for actor := range actors {
		wg.Go(func() {
			for batch := range batches {
				episode := slices.Repeat([]int{actor*batches + batch}, length)
				assert.NoError(t, ring.AddBatch(episode))
				assert.NoError(t, few.AddBatch(episode))
			}
		})
	}
	for done := false; !done; {
		done = true
		for name, stats := range must(checkpointWith(t, st, 1, "model").Reservoirs())(t) {
			require.Zero(t, stats.Seen%length, name)
			done = done && stats.Seen == actors*batches*length
		}
	}
	require.Len(t, slices.Compact(numbersOf(t, ring)), actors*batches)
}

func TestAFailedBatchLeavesNoTrace(t *testing.T) {
	st := newStore(t)
	options := ReservoirOptions{Capacity: 20}
	plain, r := openNumbers(t, st, "plain", options), must(OpenReservoir(st, "r", refusingCodec{}, options))(t)
	for from := 0; from < 400; from += 40 {
		bad := append(batch.Span(nil, 0, 300), slices.Repeat([]int{-1}, 3000)...)
		require.ErrorIs(t, r.AddBatch(bad), io.ErrShortWrite)
		addRange(t, r, from, from+40)
		addRange(t, plain, from, from+40)
		require.Equal(t, plain.Stats(), r.Stats())
		require.Equal(t, numbersOf(t, plain), numbersOf(t, r))
	}
}
