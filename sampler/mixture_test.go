package sampler_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/samplestore/samplestore/sampler"
)

func TestMixtureLosesNoRowsToDroppedBatches(t *testing.T) {
	data := mix(t, Part{Rows(5), 1}, Part{Rows(5), 1})
	whole := rowsIn(batchesOf(t, Spec{Order: Shuffle{}, Batch: 3, Epochs: 20}, data))
	spec := Spec{Order: Shuffle{}, Batch: 3, Epochs: 20, Last: Drop}
	require.Equal(t, 3, open(t, spec, data).StepsPerEpoch())
	require.Equal(t, whole[:20*9], rowsIn(batchesOf(t, spec, data)))
}

func TestWeightsOfAMixtureCoverAllItsParts(t *testing.T) {
	inner := mix(t, Part{classesOf(1, 1), 1}, Part{classesOf(1, 1, 1), 1})
	data := mix(t, Part{classesOf(2), 1}, Part{inner, 1})
	drawn := func(order Order) []int {
		var rows []int
		for row := range tally(epochsOf(t, order, data, 1)[0]) {
			rows = append(rows, row)
		}
		return sorted(rows)
	}
	byRow := Weighted{Rows: []float64{0, 1, 1, 0, 0, 1, 1}, Count: 100}
	require.Equal(t, []int{1, 2, 5, 6}, drawn(byRow))
	require.Equal(t, []int{1, 2, 5, 6}, drawn(Chain{byRow, Shuffle{}}))
	require.Equal(t, []int{0, 1, 2, 4, 6}, drawn(Weighted{Classes: map[string]float64{"0": 1, "1": 0, "2": 1}, Count: 100}))
	require.Equal(t, []int{0, 1, 2, 3, 4, 5}, drawn(Weighted{Classes: map[string]float64{"2": 0}, Balanced: true, Count: 100}))

	_, err := New(Spec{Order: Weighted{Classes: map[string]float64{"9": 1}, Balanced: true}, Batch: 1}, data)
	require.ErrorContains(t, err, `"9", which is no label`)
	_, err = New(Spec{Order: Weighted{Rows: []float64{1, 1}}, Batch: 1}, mix(t, Part{Rows(2), 1}, Part{Rows(2), 1}))
	require.ErrorContains(t, err, "2 weights for 4 rows")
}

func TestPKTakesEachBatchFromOnePartOfAMixture(t *testing.T) {
	first, second := classesOf(4, 6, 2, 8), classesOf(6, 4, 4) // they share labels
	data := mix(t, Part{first, 3}, Part{second, 1})
	classes := make([]int32, data.Len())
	require.NoError(t, data.ReadClasses(classes, 0))
	var batches [2]int
	turns := map[[2]int]int{}
	for step, b := range batchesOf(t, Spec{Order: PK{P: 3, K: 2, Batches: 4}, Epochs: 6}, data) {
		rows := b.Rows
		require.Len(t, rows, 6)
		part, _ := data.Locate(rows[0])
		seen := map[int32]bool{}
		for group := range slices.Chunk(rows, 2) {
			own, _ := data.Locate(group[0])
			require.Equal(t, part, own)
			require.Equal(t, classes[group[0]], classes[group[1]])
			require.NotEqual(t, group[0], group[1])
			seen[classes[group[0]]] = true
			turns[[2]int{part, int(classes[group[0]])}]++
		}
		require.Len(t, seen, 3)
		batches[part]++
		require.InDelta(t, float64(step+1)/4, batches[1], 0.5)
	}
	require.Equal(t, map[[2]int]int{{0, 0}: 27, {0, 1}: 27, {0, 2}: 27, {0, 3}: 27, {1, 0}: 12, {1, 1}: 12, {1, 2}: 12}, turns)
}
