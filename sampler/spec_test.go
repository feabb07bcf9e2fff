package sampler_test

import (
	"encoding/json"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/samplestore/samplestore/sampler"
)

func TestImpossibleSpecsSayWhatToChange(t *testing.T) {
	data := classesOf(2, 2, 2, 2, 2)
	weights := func(last float64) []float64 { return append(make([]float64, 9), last) }
	of := func(order Order) Spec { return Spec{Order: order, Batch: 2} }
	for _, c := range []struct {
		spec   Spec
		data   Data
		advice string
	}{
		{of(nil), data, "use Shuffle"},
		{of(Chain{}), data, "use Shuffle"},
		{of(Chain{Shuffle{}, nil}), data, "use Shuffle"},
		{of(slices.Repeat(Chain{Shuffle{}}, 33)), data, "at most 32"},
		{of(Shuffle{}), Rows(0), "no rows"},
		{of(Shuffle{Count: -1}), data, "positive count"},
		{of(Sequential{Start: 10}), data, "from 0 to 9"},
		{of(List{}), data, "at least one row"},
		{of(List{Rows: []int{1, 10}}), data, "item 1 of the list is 10"},
		{of(Window{Chunks: 1, Samples: 1}), data, "one positive size"},
		{Spec{Order: Shuffle{}}, data, "batch is 0"},
		{Spec{Order: Shuffle{}, Batch: math.MaxInt}, data, "give a size"},
		{Spec{Order: Shuffle{}, Batch: 11, Last: Drop}, data, "lower the batch"},
		{Spec{Order: Shuffle{}, Batch: 1, Last: 9}, data, "Short, Drop or Pad"},
		{Spec{Order: Shuffle{}, Batch: 1, Epochs: -1}, data, "0 for no end"},
		{Spec{Order: Shuffle{}, Batch: 1, GroupByLength: true}, data, "set max samples"},
		{Spec{Order: Shuffle{}, MaxSamples: 9, Last: Pad}, data, "leave out last"},
		{Spec{Order: PK{P: 6, K: 2}}, data, "lower p"},
		{Spec{Order: PK{P: 2}}, data, "1 row a class"},
		{Spec{Order: PK{P: 1 << 32, K: 1 << 32}}, data, "lower one of them"},
		{Spec{Order: PK{P: 2, K: 2, Batches: math.MaxInt}}, data, "0 for the default"},
		{Spec{Order: PK{P: 2, K: 2}, Batch: 5}, data, "leave out batch"},
		{Spec{Order: PK{P: 2, K: 2}}, Rows(9), "needs labels"},
		{Spec{Order: PK{P: 2, K: 2}}, mix(t, Part{data, 1}, Part{classesOf(5), 1}), "part 1 of the mixture: pk asks for 2 classes"},
		{of(PerClass{K: math.MaxInt}), data, "give a number"},
		{of(Weighted{}), data, "one kind of weights"},
		{of(Weighted{Rows: []float64{1}}), data, "1 weights for 10 rows"},
		{of(Weighted{Rows: weights(math.NaN())}), data, "row 9 is NaN"},
		{of(Weighted{Rows: weights(math.Inf(1))}), data, "finite"},
		{of(Weighted{Rows: weights(-1)}), data, "0 or more"},
		{of(Weighted{Rows: weights(0)}), data, "at least one positive"},
		{of(Weighted{Rows: weights(1), Distinct: true, Count: 2}), data, "lower the count"},
		{of(Weighted{Classes: map[string]float64{"0": 1}}), data, "has no weight"},
		{of(Weighted{Classes: map[string]float64{"cat": 1}}), data, `"cat", which is no label`},
		{of(Shuffle{}), mix(t, Part{data, 1}, Part{Rows(0), 1}), "part 1 of the mixture"},
	} {
		_, err := New(c.spec, c.data)
		require.ErrorIs(t, err, ErrInvalid, c.spec)
		require.ErrorContains(t, err, c.advice)
	}
	_, err := Mix(Part{data, math.NaN()})
	require.ErrorIs(t, err, ErrInvalid)
}

func TestImpossiblePositionsAndShards(t *testing.T) {
	stream := open(t, Spec{Order: PK{P: 2, K: 2}}, classesOf(4, 4))
	refused := func(at Position, shard Shard) {
		var draw Draw
		_, ok := stream.Next(&draw, at, shard)
		require.False(t, ok)
		require.ErrorIs(t, stream.Err(), ErrInvalid, "%+v %+v", at, shard)
	}
	for _, at := range []Position{{Epoch: -1}, {Step: -1}, {Epoch: math.MaxInt}, {Offset: -4}, {Offset: 1}, {Offset: 8}} {
		refused(at, Shard{})
	}
	for _, shard := range []Shard{{1, 0}, {-1, 2}, {2, 2}, {0, -1}, {0, 3}, {0, math.MaxInt}} {
		refused(Position{}, shard)
	}
	for _, step := range []int{-1, math.MaxInt} {
		_, err := stream.Seek(step)
		require.ErrorIs(t, err, ErrInvalid)
	}
}

// unreadable has a length and nothing else.
type unreadable struct{ Rows }

var errUnreadable = errors.New("unreadable")

func (unreadable) Chunks() ([]Chunk, error)        { return nil, errUnreadable }
func (unreadable) Classes() ([]string, error)      { return nil, errUnreadable }
func (unreadable) ReadSamples([]uint32, int) error { return errUnreadable }

func TestOrdersReadOnlyWhatTheyNeed(t *testing.T) {
	for _, order := range []Order{Sequential{}, Shuffle{}, Random{}, Chain{Shuffle{}, Random{}}} {
		require.Len(t, epochsOf(t, order, unreadable{9}, 1)[0], 9)
	}
	for _, spec := range []Spec{{Order: Window{}, Batch: 1}, {Order: PK{P: 1, K: 1}}, {Order: Shuffle{}, MaxSamples: 1}} {
		_, err := New(spec, unreadable{9})
		require.ErrorIs(t, err, errUnreadable)
	}
}

func TestDiff(t *testing.T) {
	spec := Spec{Order: Shuffle{}, Batch: 4, Seed: 7}
	require.Empty(t, spec.Diff(Spec{Order: Chain{&Shuffle{}}, Batch: 4, Seed: 7, Epochs: 2}))
	require.Empty(t, Spec{Order: PK{P: 2, K: 3}}.Diff(Spec{Order: PK{P: 2, K: 3}, Batch: 6}))
	require.Equal(t, "order was shuffle, is now window(chunks=2); seed was 7, is now 8; last was short, is now pad",
		spec.Diff(Spec{Order: Window{Chunks: 2}, Batch: 4, Seed: 8, Last: Pad}))

	weights := slices.Repeat([]float64{1}, 5000)
	changed := append(slices.Clone(weights[1:]), 1.0000001)
	require.Regexp(t, `^order was weighted\(rows=\[5000 values #\w{16}\]\), is now`,
		Spec{Order: Weighted{Rows: weights}}.Diff(Spec{Order: Weighted{Rows: changed}}))
}

func TestJSONRefusesWhatItDoesNotKnow(t *testing.T) {
	for _, text := range []string{
		`{"order":{"shufle":{}}}`, `{"order":{"pk":{"q":1}}}`, `{"order":"shuffle"}`, `{"order":{"shuffle":{},"random":{}}}`,
		`{"order":[[{"shuffle":{}}]]}`, `{"order":{"shuffle":{}},"bach":4}`, `{"order":{"shuffle":{}},"last":"keep"}`,
		`{"order":{"pk":{"p":"8"}}}`, `{"batch":2.5}`,
	} {
		require.Error(t, json.Unmarshal([]byte(text), new(Spec)), text)
	}
}
