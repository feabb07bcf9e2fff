package sampler_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/samplestore/samplestore/sampler"
)

func TestFarEpochOfALongPKUnderAShortOrderIsRefused(t *testing.T) {
	stream := open(t, Spec{Order: Chain{PK{P: 2, K: 1, Batches: 20}, Sequential{Count: 1}}, Batch: 1}, classesOf(2, 3, 4))
	const far = 1<<58 + 777
	_, ok := stream.Next(new(Draw), Position{Step: far, Epoch: far}, Shard{})
	require.False(t, ok)
	require.ErrorIs(t, stream.Err(), ErrInvalid)
}

func TestSeekRefusesToCountWithoutEnd(t *testing.T) {
	for _, spec := range []Spec{
		{Order: Shuffle{}, MaxSamples: 20},
		{Order: Chain{Random{Count: 4}, PerClass{K: 2, Sorted: true}}, Batch: 2},
	} {
		_, err := open(t, spec, classesOf(2, 3, 4)).Seek(math.MaxInt)
		require.ErrorIs(t, err, ErrInvalid, spec)
	}
}

func TestBadWeightOfAClassWithoutRowsIsRefused(t *testing.T) {
	_, err := New(Spec{Order: Weighted{Classes: map[string]float64{"0": 1, "1": math.NaN()}}, Batch: 1}, classesOf(2, 0))
	require.ErrorIs(t, err, ErrInvalid)
	require.ErrorContains(t, err, `class "1"`)
}

func TestPaddingDoesNotFetchTheFirstWindowAgain(t *testing.T) {
	stream := open(t, Spec{Order: Window{Chunks: 2}, Batch: 4, Last: Pad, Epochs: 1}, classesOf(30))
	var draw Draw
	var ahead Ahead
	fetched := 0
	for at, ok := stream.Next(&draw, Position{}, Shard{}); ok; at, ok = stream.Next(&draw, at, Shard{}) {
		stream.ReadAhead(&ahead)
		fetched += len(ahead.Now) + len(ahead.Soon)
	}
	require.Equal(t, 10, fetched, "each chunk once")
}
