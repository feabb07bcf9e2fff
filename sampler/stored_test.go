package sampler

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/vmihailenco/msgpack/v5"
)

// This file pins what a store keeps of a sampler, as release 0.1.0 wrote it.

func TestStoredPosition(t *testing.T) {
	stored, err := msgpack.Marshal(Position{Step: 3, Epoch: 1, Offset: 2})
	require.NoError(t, err)
	require.Equal(t, "\x83\xa4Step\x03\xa5Epoch\x01\xa6Offset\x02", string(stored))
}

func TestStoredTextOfEachOrder(t *testing.T) {
	nine := map[string]float64{}
	for _, label := range "abcdefghi" {
		nine[string(label)] = 0.5
	}
	kinds := map[string]bool{}
	for _, c := range []struct {
		order Order
		text  string
	}{
		{Sequential{Start: 2, Count: 3}, "sequential(start=2 count=3)"},
		{Shuffle{}, "shuffle"},
		{Shuffle{Count: 4, Once: true}, "shuffle(count=4 once=true)"},
		{Random{Count: 5}, "random(count=5)"},
		{List{Rows: []int{3, 1}}, "list(rows=[3 1])"},
		{List{Rows: []int{1, 2, 3, 4, 5, 6, 7, 8, 9}}, "list(rows=[9 values #e02799d0b4d08973])"},
		{Window{Chunks: 2, Samples: 9}, "window(chunks=2 samples=9)"},
		{PK{P: 2, K: 3, Batches: 4}, "pk(p=2 k=3 batches=4)"},
		{PerClass{K: 2, Sorted: true, Count: 6}, "per-class(k=2 sorted=true count=6)"},
		{Weighted{Rows: []float64{0.1, 2, 1e21}, Distinct: true, Count: 2}, "weighted(rows=[0.1 2 1e+21] distinct=true count=2)"},
		{Weighted{Rows: slices.Repeat([]float64{0.5}, 9)}, "weighted(rows=[9 values #b47c6012ee47ecc0])"},
		{Weighted{Classes: map[string]float64{"b": 2, "a": 0.5}, Balanced: true}, `weighted(classes=["a":0.5 "b":2] balanced=true)`},
		{Weighted{Classes: nine}, "weighted(classes=[9 values #20b5bed80226a607])"},
		{Chain{Shuffle{}, Sequential{Count: 2}}, "shuffle | sequential(count=2)"},
	} {
		spec := Spec{Order: c.order}
		require.Equal(t, c.text, spec.String())
		require.Equal(t, 1, spec.Version(), c.text)
		kinds[spec.Orders()[0].kind()] = true
	}
	require.ElementsMatch(t, slices.Collect(maps.Keys(decoders)), slices.Collect(maps.Keys(kinds)))
}

func TestStoredSpec(t *testing.T) {
	stored, err := json.Marshal(Spec{Order: Shuffle{}, Batch: 2, Seed: 7, Last: Drop, MaxSamples: 9, GroupByLength: true})
	require.NoError(t, err)
	require.Equal(t, `{"order":{"shuffle":{}},"batch":2,"seed":7,"last":"drop","max_samples":9,"group_by_length":true}`, string(stored))
}

func TestARevisedOrderLeavesTheVersionOfOthers(t *testing.T) {
	revisions[Window{}.kind()]++
	defer func() { revisions[Window{}.kind()]-- }()
	require.Equal(t, 1, Spec{Order: Shuffle{}}.Version())
	require.Equal(t, 2, Spec{Order: Window{}}.Version())
	require.Equal(t, 2, Spec{Order: Chain{Shuffle{}, Window{}}}.Version())
}
