package sampler_test

import (
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/samplestore/samplestore/sampler"
)

func TestLastBatch(t *testing.T) {
	// 11 rows on 4 ranks: every rank takes every step, and nothing is lost or repeated unmarked.
	for last, want := range map[Last][]Draw{
		Short: {{Rows: []int{8}}, {Rows: []int{9}}, {Rows: []int{10}}, {}},
		Pad:   {{Rows: []int{8, 9}}, {Rows: []int{10, 0}, Padding: 1}, {Rows: []int{1, 2}, Padding: 2}, {Rows: []int{3, 4}, Padding: 2}},
	} {
		stream := open(t, Spec{Order: Sequential{}, Batch: 8, Epochs: 1, Last: last}, Rows(11))
		for rank, share := range want {
			got := drain(t, stream, Position{}, Shard{Rank: rank, World: 4})
			require.Len(t, got, 2)
			share.Total, share.EndsEpoch = 3, true
			require.Equal(t, share, got[1].Draw)
		}
	}
	require.Equal(t, upTo(8), rowsIn(batchesOf(t, Spec{Order: Sequential{}, Batch: 4, Epochs: 1, Last: Drop}, Rows(11))))
}

func TestSeekToTheEndOfHugeData(t *testing.T) {
	const rows = 1<<50 + 3
	stream := open(t, Spec{Order: Shuffle{}, Batch: 256, Epochs: 2}, Rows(rows))
	at, err := stream.Seek(2*stream.StepsPerEpoch() - 1)
	require.NoError(t, err)
	require.Equal(t, 3, distinct(rowsIn(drain(t, stream, at, Shard{}))))
}

func TestOrdersThatTakeEachRowOnce(t *testing.T) {
	data := classesOf(400, 333)
	for _, order := range []Order{
		Shuffle{}, Window{}, Window{Chunks: 1}, Window{Chunks: math.MaxInt}, Window{Samples: 1}, Window{Samples: 200},
		Weighted{Balanced: true, Distinct: true}, Chain{Window{}, Shuffle{}},
	} {
		epochs := epochsOf(t, order, data, 2)
		require.Equal(t, upTo(733), sorted(epochs[0]), order)
		require.Equal(t, upTo(733), sorted(epochs[1]), order)
		require.NotEqual(t, epochs[0], epochs[1], order)
	}
	once := epochsOf(t, Shuffle{Once: true}, data, 2)
	require.Equal(t, once[0], once[1])
}

func TestWindowHoldsFewChunksAndAnnouncesThemFirst(t *testing.T) {
	data := classesOf(300)
	chunks, err := data.Chunks()
	require.NoError(t, err)
	for _, window := range []Window{{Chunks: 7}, {Samples: 100}} {
		stream := open(t, Spec{Order: window, Batch: 1, Epochs: 2}, data)
		unread, announced := map[int]int{}, map[int]bool{}
		var draw Draw
		var ahead Ahead
		widest := 0
		for at, ok := stream.Next(&draw, Position{}, Shard{}); ok; at, ok = stream.Next(&draw, at, Shard{}) {
			stream.ReadAhead(&ahead)
			for _, chunk := range append(ahead.Now, ahead.Soon...) {
				require.False(t, announced[chunk.First/3])
				announced[chunk.First/3] = true
			}
			chunk := draw.Rows[0] / 3
			require.True(t, announced[chunk])
			if unread[chunk]++; unread[chunk] == 3 {
				delete(unread, chunk)
				delete(announced, chunk)
			}
			samples := 0
			for chunk := range unread {
				samples += chunks[chunk].Samples
			}
			require.True(t, len(unread) <= window.Chunks || samples <= window.Samples)
			require.LessOrEqual(t, len(announced), 14)
			widest = max(widest, len(unread))
		}
		require.GreaterOrEqual(t, widest, 5)
	}
}

func TestReadAheadOfSequentialPartsOfAMixture(t *testing.T) {
	stream := open(t, Spec{Order: Sequential{}, Batch: 2}, mix(t, Part{classesOf(7), 1}, Part{classesOf(7), 1}))
	var draw Draw
	var ahead Ahead
	var at Position
	var got []string
	for range 8 {
		at, _ = stream.Next(&draw, at, Shard{})
		if stream.ReadAhead(&ahead); ahead.Moved {
			text := fmt.Sprint("step ", at.Step-1)
			for _, chunk := range ahead.Now {
				text += fmt.Sprint(" now ", chunk.First)
			}
			for _, chunk := range ahead.Soon {
				text += fmt.Sprint(" soon ", chunk.First)
			}
			got = append(got, text)
		}
	}
	require.Equal(t, []string{
		"step 0 now 0 now 7 soon 3 soon 10", "step 3 soon 6 soon 13", "step 6", "step 7 now 0 now 7 soon 3 soon 10",
	}, got)
}

func TestWindowFeedsEveryRankFromOneChunk(t *testing.T) {
	stream := open(t, Spec{Order: Window{}, Batch: 4, Epochs: 1}, Rows(12))
	for rank := range 4 {
		require.Len(t, rowsIn(drain(t, stream, Position{}, Shard{Rank: rank, World: 4})), 3)
	}
}

func TestPKGuarantees(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 150 {
		sizes := make([]int, 1+random.IntN(20))
		for i := range sizes {
			sizes[i] = 1 + random.IntN(1+random.IntN(40))
		}
		data, pk := classesOf(sizes...), PK{P: 1 + random.IntN(len(sizes)), K: 1 + random.IntN(7), Batches: 13}
		var turns []int
		drawn := make([][]int, len(sizes))
		for _, b := range batchesOf(t, Spec{Order: pk, Seed: random.Uint64(), Epochs: 4}, data) {
			require.Equal(t, pk.P, distinct(data.classesAt(b.Rows)))
			for group := range slices.Chunk(b.Rows, pk.K) {
				class := int(data.classes[group[0]])
				require.Equal(t, 1, distinct(data.classesAt(group)))
				require.Equal(t, min(pk.K, sizes[class]), distinct(group))
				turns, drawn[class] = append(turns, class), append(drawn[class], group...)
			}
		}
		for round := range slices.Chunk(turns, len(sizes)) {
			require.Equal(t, len(round), distinct(round))
		}
		for class, rows := range drawn {
			for pass := range slices.Chunk(rows, sizes[class]) {
				require.Equal(t, len(pass), distinct(pass))
			}
		}
	}
}

func TestPKCoversBalancedDataInOneEpoch(t *testing.T) {
	batches := batchesOf(t, Spec{Order: PK{P: 2, K: 2}, Epochs: 1}, classesOf(4, 4, 4, 4, 4, 4))
	require.Len(t, batches, 6)
	require.Equal(t, upTo(24), sorted(rowsIn(batches)))
}

func TestPKGivesRanksWholeGroups(t *testing.T) {
	data := classesOf(5, 5, 5, 5, 5, 5, 5, 5)
	stream := open(t, Spec{Order: PK{P: 4, K: 2}, Epochs: 2}, data)
	for rank, groups := range []int{2, 1, 1} {
		for _, b := range drain(t, stream, Position{}, Shard{Rank: rank, World: 3}) {
			require.Len(t, b.Rows, 2*groups)
			require.Equal(t, groups, distinct(data.classesAt(b.Rows)))
		}
	}
}

func TestUnlabelledRowsAndEmptyClassesAreLeftOut(t *testing.T) {
	data := classesOf(2, 0, 3)
	data.classes[4] = -1
	for _, order := range []Order{Chain{PK{P: 2, K: 2}, Sequential{}}, PerClass{K: 40, Sorted: true}, Weighted{Balanced: true, Count: 99}} {
		require.Equal(t, upTo(4), slices.Compact(sorted(epochsOf(t, order, data, 1)[0])), order)
	}
}

// The expected values are those of MindSpore's sampler tests.
func TestMindSporeExpectations(t *testing.T) {
	folder := classesOf(11, 11, 11, 11)
	first := func(order Order, data Data) []int { return epochsOf(t, order, data, 1)[0] }
	distributed := func(order Order, data Data, rank, world int) []int {
		stream := open(t, Spec{Order: order, Batch: world, Epochs: 1, Last: Pad}, data)
		return rowsIn(drain(t, stream, Position{}, Shard{Rank: rank, World: world}))
	}
	require.Equal(t, []int{0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3},
		folder.classesAt(rowsIn(batchesOf(t, Spec{Order: PerClass{K: 3, Sorted: true}, Batch: 4, Epochs: 1}, folder))))
	require.Equal(t, []int{0, 1, 2, 3}, folder.classesAt(distributed(Sequential{}, folder, 10, 11)))
	require.Equal(t, []int{0, 0, 0, 1, 1}, folder.classesAt(distributed(Sequential{Count: 5 * 4}, folder, 0, 4)))
	require.Equal(t, []int{0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3}, folder.classesAt(distributed(Sequential{Count: 12 * 4}, folder, 3, 4)))
	require.Equal(t, map[int]int{0: 6, 1: 6},
		tally(folder.classesAt(first(Chain{List{Rows: []int{0, 1, 2, 3, 4, 5, 11, 12, 13, 14, 15, 16}}, Shuffle{}}, folder))))
	for order, rows := range map[PerClass]int{{K: 3, Sorted: true}: 9, {K: 3, Sorted: true, Count: 10}: 9, {K: 5}: 15} {
		require.Len(t, first(order, classesOf(4, 3, 3)), rows)
	}
	require.Equal(t, []int{0, 2, 4}, distributed(Sequential{}, Rows(5), 0, 2))
	require.Equal(t, []int{1, 3, 0}, distributed(Sequential{}, Rows(5), 1, 2))
	require.Equal(t, []int{2, 3, 4}, first(Sequential{Start: 2, Count: 3}, Rows(5)))
	require.Equal(t, []int{4}, first(Sequential{Start: 4}, Rows(5)))
	require.Equal(t, []int{2}, first(Chain{Sequential{Start: 1, Count: 2}, Sequential{Start: 1, Count: 2}}, Rows(4)))
	require.Equal(t, []int{2, 3, 4, 5, 6}, first(Chain{Sequential{Start: 1, Count: 6}, Sequential{Start: 1}}, Rows(8)))
	require.Equal(t, []int{0, 1, 1}, folder.classesAt(first(Chain{PerClass{K: 2, Sorted: true}, Sequential{Start: 1, Count: 3}}, folder)))
}

func TestPerClassSortsLabelsAndReshufflesThem(t *testing.T) {
	data := classesOf(1, 1, 1, 1, 1)
	data.labels = []string{"b", "10", "a", "9", "-1"}
	require.Equal(t, []int{4, 3, 1, 2, 0}, epochsOf(t, PerClass{K: 1, Sorted: true}, data, 1)[0])
	require.Equal(t, 5, distinct(slices.Concat(epochsOf(t, PerClass{K: 1, Count: 1}, data, 60)...)))
}

func TestChainDrawsOnlyFromItsInputOfTheSameEpoch(t *testing.T) {
	data := classesOf(30, 30, 30)
	inputs := epochsOf(t, Shuffle{Count: 40}, data, 4)
	for _, b := range batchesOf(t, Spec{Order: Chain{Shuffle{Count: 40}, PK{P: 2, K: 3}}, Seed: 1, Epochs: 4}, data) {
		require.Subset(t, inputs[b.at.Epoch], b.Rows)
		require.Equal(t, 2, distinct(data.classesAt(b.Rows)))
	}
}

func TestMixtureKeepsProportionsAndEpochs(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for n := 1; n <= 9; n++ {
		var parts []Part
		var sum float64
		for range n {
			parts = append(parts, Part{Rows(1 + random.IntN(30)), random.Float64()})
			sum += parts[len(parts)-1].Weight
		}
		m := mix(t, parts...)
		drawn := make([][]int, n)
		worst := 0.0
		for i, row := range rowsIn(batchesOf(t, Spec{Order: Shuffle{}, Batch: 7, Epochs: 20}, m)) {
			part, partRow := m.Locate(row)
			drawn[part] = append(drawn[part], partRow)
			for part := range parts {
				worst = max(worst, math.Abs(float64(len(drawn[part]))-float64(i+1)*parts[part].Weight/sum))
			}
		}
		require.LessOrEqual(t, worst, float64(bits.Len(uint(n-1)))/2+1e-9, "%d parts", n)
		for part, rows := range drawn {
			for epoch := range slices.Chunk(rows, parts[part].Data.Len()) {
				require.Equal(t, len(epoch), distinct(epoch))
			}
		}
	}
}

func TestMixtureAsData(t *testing.T) {
	second := classesOf(1, 1)
	second.labels = []string{"x", "0"}
	m := mix(t, Part{classesOf(2, 1), 1}, Part{Rows(1), 1}, Part{second, 1})
	labels, err := m.Classes()
	require.NoError(t, err)
	require.Equal(t, []string{"0", "1", "x"}, labels)
	ids := make([]int32, 5)
	require.NoError(t, m.ReadClasses(ids, 1))
	require.Equal(t, []int32{0, 1, -1, 2, 0}, ids)
	chunks, err := m.Chunks()
	require.NoError(t, err)
	require.Equal(t, []Chunk{{Rows: 3, Samples: 13}, {First: 3, Rows: 1, Samples: 1}, {First: 4, Rows: 2, Samples: 9}}, chunks)
}
