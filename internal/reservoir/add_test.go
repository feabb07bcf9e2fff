package reservoir_test

import (
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/batch"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

func TestABatchIsContiguousAndWholeInACheckpoint(t *testing.T) {
	const actors, batches, length = 3, 150, 37
	st := NewStore(t)
	ring := OpenNumbers(t, st, "ring", ReservoirOptions{Capacity: actors * batches * length, Policy: Newest})
	few := OpenNumbers(t, st, "few", ReservoirOptions{Capacity: 50})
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
		for name, stats := range Must(CheckpointWith(t, st, 1, "model").Reservoirs())(t) {
			require.Zero(t, stats.Seen%length, name)
			done = done && stats.Seen == actors*batches*length
		}
	}
	require.Len(t, slices.Compact(NumbersOf(t, ring)), actors*batches)
}

func TestAFailedBatchLeavesNoTrace(t *testing.T) {
	st := NewStore(t)
	options := ReservoirOptions{Capacity: 20}
	plain, r := OpenNumbers(t, st, "plain", options), Must(OpenReservoir(st, "r", refusingCodec{}, options))(t)
	for from := 0; from < 400; from += 40 {
		bad := append(batch.Span(nil, 0, 300), slices.Repeat([]int{-1}, 3000)...)
		require.ErrorIs(t, r.AddBatch(bad), io.ErrShortWrite)
		AddRange(t, r, from, from+40)
		AddRange(t, plain, from, from+40)
		require.Equal(t, plain.Stats(), r.Stats())
		require.Equal(t, NumbersOf(t, plain), NumbersOf(t, r))
	}
}
