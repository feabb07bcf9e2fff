package sampler_test

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/zeebo/xxh3"

	. "github.com/samplestore/samplestore/sampler"
)

type scenario struct {
	name string
	spec Spec
	data Data
}

// scenarios has every order and every way to cut batches. The data has scale rows for each one
// that it has at scale 1.
func scenarios(t testing.TB, scale int) []scenario {
	data := classesOf(1, 3*scale, 5*scale, 9*scale, 4*scale, 19*scale)
	weights := make([]float64, data.Len())
	for i := range weights {
		weights[i] = float64(i%5) / 3
	}
	two := mix(t, Part{data, 2}, Part{classesOf(4, 3), 1})
	five := mix(t, Part{two, 1}, Part{Rows(3), 0.3}, Part{Rows(5), 0}, Part{data, 0.7}, Part{Rows(1), 0.1})
	all := []scenario{
		{"sequential", Spec{Order: Sequential{Start: 2}, Batch: 5}, data},
		{"shuffle", Spec{Order: Shuffle{}, Batch: 6}, data},
		{"shuffle-drop", Spec{Order: Shuffle{}, Batch: 6, Last: Drop}, data},
		{"shuffle-pad", Spec{Order: Shuffle{}, Batch: 6, Last: Pad}, data},
		{"shuffle-once", Spec{Order: Shuffle{Once: true, Count: 20}, Batch: 6}, data},
		{"shuffle-tiny", Spec{Order: Shuffle{}, Batch: 8, Last: Pad}, Rows(3)},
		{"random", Spec{Order: Random{Count: 50}, Batch: 7}, data},
		{"list", Spec{Order: List{Rows: []int{5, 5, 0, 40, 7, 1, 2, 9, 9}}, Batch: 4}, data},
		{"window-chunks", Spec{Order: Window{Chunks: 4}, Batch: 5}, data},
		{"window-samples", Spec{Order: Window{Samples: 60}, Batch: 5, Last: Pad}, data},
		{"window-one-chunk", Spec{Order: Window{}, Batch: 4}, Rows(21 * scale)},
		{"pk", Spec{Order: PK{P: 4, K: 4}}, data},
		{"pk-nearly-all", Spec{Order: PK{P: 5, K: 2, Batches: 7}}, data},
		{"per-class", Spec{Order: PerClass{K: 3, Sorted: true}, Batch: 4}, data},
		{"per-class-shuffled", Spec{Order: PerClass{K: 5, Count: 22}, Batch: 4}, data},
		{"weighted-rows", Spec{Order: Weighted{Rows: weights}, Batch: 6}, data},
		{"weighted-rows-distinct", Spec{Order: Weighted{Rows: weights, Distinct: true}, Batch: 6}, data},
		{"weighted-classes", Spec{Order: Weighted{Classes: map[string]float64{"1": 0, "2": 3}, Balanced: true}, Batch: 6}, data},
		{"weighted-classes-distinct", Spec{Order: Weighted{Balanced: true, Distinct: true, Count: 17}, Batch: 6}, data},
		{"budget", Spec{Order: Shuffle{}, MaxSamples: 30}, data},
		{"budget-capped", Spec{Order: Window{Chunks: 2}, MaxSamples: 10, Batch: 4}, data},
		{"budget-grouped", Spec{Order: Shuffle{}, MaxSamples: 30, GroupByLength: true}, data},
		{"chain-take", Spec{Order: Chain{PK{P: 2, K: 3}, Sequential{Start: 1, Count: 19}}, Batch: 4}, data},
		{"chain-pk", Spec{Order: Chain{Shuffle{Count: 35}, PK{P: 3, K: 2}}}, data},
		{"chain-uneven", Spec{Order: Chain{Random{Count: 8}, PerClass{K: 3, Sorted: true}, Shuffle{}}, Batch: 4}, data},
		{"chain-window", Spec{Order: Chain{Random{}, Window{Samples: 50}}, Batch: 4}, data},
		{"mixture", Spec{Order: Shuffle{}, Batch: 7}, two},
		{"mixture-nested", Spec{Order: Window{Chunks: 2}, Batch: 9}, five},
		{"mixture-pk", Spec{Order: PK{P: 4, K: 2}}, mix(t, Part{mix(t, Part{data, 1}, Part{classesOf(4, 3, 2, 2), 1}), 2}, Part{classesOf(1, 5, 2, 3), 1})},
		{"mixture-budget", Spec{Order: Weighted{Balanced: true}, MaxSamples: 25}, two},
	}
	for i := range all {
		all[i].spec.Seed, all[i].spec.Epochs = 7, 3
	}
	return all
}

// together returns the batch that all ranks of a world make, each from a stream of its own.
func together(t *testing.T, sc scenario, at Position, world int) (whole batch, next Position) {
	t.Helper()
	whole.at = at
	fewest, most := sc.data.Len(), 0
	for rank := range world {
		var share Draw
		stream := open(t, sc.spec, sc.data)
		after, ok := stream.Next(&share, at, Shard{Rank: rank, World: world})
		require.True(t, ok, stream.Err())
		if rank > 0 {
			require.Equal(t, []any{next, whole.Total, whole.EndsEpoch}, []any{after, share.Total, share.EndsEpoch})
		}
		next, whole.Total, whole.EndsEpoch = after, share.Total, share.EndsEpoch
		whole.Rows, whole.Padding = append(whole.Rows, share.Rows...), whole.Padding+share.Padding
		fewest, most = min(fewest, len(share.Rows)), max(most, len(share.Rows))
	}
	if !strings.Contains(sc.name, "pk") && most <= sc.data.Len() {
		require.LessOrEqual(t, most-fewest, 1)
	}
	return whole, next
}

func TestConformance(t *testing.T) {
	for _, sc := range scenarios(t, 1) {
		t.Run(sc.name, func(t *testing.T) {
			want := batchesOf(t, sc.spec, sc.data)
			require.Equal(t, 2, want[len(want)-1].at.Epoch)

			t.Run("cut everywhere", func(t *testing.T) {
				reused := open(t, sc.spec, sc.data)
				for cut := len(want) - 1; cut >= 0; cut-- {
					require.Equal(t, want[cut:], drain(t, open(t, sc.spec, sc.data), want[cut].at, Shard{}), "fresh, cut at %d", cut)
					at, err := reused.Seek(cut)
					require.NoError(t, err)
					require.Equal(t, want[cut:], drain(t, reused, at, Shard{}), "reused, cut at %d", cut)
				}
				end, err := reused.Seek(len(want))
				require.NoError(t, err)
				require.Equal(t, Position{Step: len(want), Epoch: 3}, end)
				_, err = reused.Seek(len(want) + 1)
				require.ErrorIs(t, err, ErrInvalid)
			})

			t.Run("resume at every step with another world", func(t *testing.T) {
				for shift := range 3 {
					var at Position
					for step := range want {
						var got batch
						got, at = together(t, sc, at, 1+(step+shift)%3)
						require.Equal(t, want[step], got)
					}
				}
			})

			t.Run("JSON", func(t *testing.T) {
				text, err := json.Marshal(sc.spec)
				require.NoError(t, err)
				var decoded Spec
				require.NoError(t, json.Unmarshal(text, &decoded))
				require.Equal(t, sc.spec, decoded)
			})

			t.Run("epochs only say when to stop", func(t *testing.T) {
				longer := sc.spec
				longer.Epochs = 5
				require.Empty(t, sc.spec.Diff(longer))
				require.Equal(t, want, batchesOf(t, longer, sc.data)[:len(want)])
			})
		})
	}
}

func TestResumeInLargeData(t *testing.T) {
	for _, sc := range scenarios(t, 900) {
		sc.spec.Epochs = 1
		want := batchesOf(t, sc.spec, sc.data)
		for _, cut := range []int{len(want) / 2, len(want) * 9 / 10, len(want) - 1} {
			got, _ := together(t, sc, want[cut].at, 1)
			require.Equal(t, want[cut], got, sc.name)
		}
	}
}

func TestNextDoesNotAllocate(t *testing.T) {
	for _, sc := range scenarios(t, 10) {
		if _, rebinds := sc.spec.Order.(Chain); rebinds {
			sc.spec.Epochs = 1
		}
		stream := open(t, sc.spec, sc.data)
		var draw Draw
		require.Zero(t, testing.AllocsPerRun(2, func() {
			for at, ok := (Position{}), true; ok; {
				at, ok = stream.Next(&draw, at, Shard{})
			}
		}), sc.name)
	}
}

// The same seed must give the same batches in every release. Add lines to the file; never change one.
func TestPinnedOrders(t *testing.T) {
	pinned, err := os.ReadFile("testdata/pinned.txt")
	require.NoError(t, err)
	lines := strings.Split(strings.ReplaceAll(string(pinned), "\r", ""), "\n")
	for _, scale := range []int{1, 2000} {
		for _, sc := range scenarios(t, scale) {
			sc.spec.Epochs = 2
			batches := batchesOf(t, sc.spec, sc.data)
			var text []byte
			for _, b := range batches {
				text = fmt.Appendln(text, b.Rows, b.Padding)
			}
			line := fmt.Sprintf("v%d %s x%d %016x %v", sc.spec.Version(), sc.name, scale, xxh3.Hash(text), batches[0].Rows)
			if !slices.Contains(lines, line) {
				t.Errorf("not pinned: %s", line)
			}
		}
	}
}

func FuzzSpec(f *testing.F) {
	for _, sc := range scenarios(f, 1) {
		text, err := json.Marshal(sc.spec)
		require.NoError(f, err)
		f.Add(text, 0, 0)
	}
	data := classesOf(1, 3, 5, 9, 4, 19)
	largeCount := regexp.MustCompile(`:\s*\d{4}`) // valid, but slow
	f.Fuzz(func(t *testing.T, text []byte, epoch, offset int) {
		var spec, again Spec
		if json.Unmarshal(text, &spec) != nil || largeCount.Match(text) {
			return
		}
		stream, err := New(spec, data)
		if err != nil {
			require.ErrorIs(t, err, ErrInvalid)
			return
		}
		var draw Draw
		stream.Next(&draw, Position{Epoch: epoch, Offset: offset}, Shard{})
		for _, row := range draw.Rows {
			require.True(t, row >= 0 && row < data.Len())
		}
		text, err = json.Marshal(spec)
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(text, &again))
		require.Empty(t, spec.Diff(again))
	})
}
