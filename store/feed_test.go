package store

import (
	"cmp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/feed"
	"github.com/samplestore/samplestore/sampler"
)

func TestAPlanTakesTurnsAndMovesNothing(t *testing.T) {
	st := newStore(t)
	ds := createDataset(t, st, "d", sequences(0, 23))
	for _, spec := range []sampler.Spec{shuffled(4, 3), {Order: sampler.Window{}, MaxSamples: 20, Epochs: 3}} {
		l := must(st.Loader("", ds, spec, nil))(t)
		var rows []int
		at := []sampler.Position{{}}
		for b, err := range l.Batches(t.Context()) {
			require.NoError(t, err)
			if b.Epoch < 2 {
				rows, at = append(rows, b.Row(0)), append(at, l.Position())
			}
		}
		end := l.Position()
		for from := range at {
			for turn := range 3 {
				plan := feed.Plan(t.Context(), l, feed.Steps{From: at[from], Epochs: 2, Turn: turn, Turns: 3})
				var got feed.Step
				for step := from; step < len(rows); step++ {
					if step%3 == turn {
						require.True(t, must(plan.Next(&got))(t))
						require.Equal(t, []any{at[step], at[step+1], rows[step]}, []any{got.At, got.Next, got.Rows[0]})
					}
				}
				require.False(t, must(plan.Next(&got))(t))
				plan.Close()
			}
		}
		require.Equal(t, end, l.Position())
	}
}

func TestColumnsAgreeWithTheBatch(t *testing.T) {
	st := newStore(t)
	ds := createDataset(t, st, "d", append(sequences(0, 9), Sequence{}, Sequence{Data: []byte("plain")}))
	mixture := must(Mix(Part{ds, 1}, Part{must(ds.Subset(ByRange(5, 11)))(t), 1}))(t)
	for _, room := range []int{0, 100, 1 << 16} {
		var c batch.Columns
		var b, want Batch
		c.Reset(make([]byte, room))
		for _, source := range []Source{ds, mixture, ds} {
			rows, first, start := []int{10, 3, 9, source.Len() - 1, 0}, len(c.Rows), len(c.Data)
			batch.Of(&b).Gather.Lent = c.Data[start:cap(c.Data)]
			require.NoError(t, source.ReadIndexes(&b, rows))
			require.NoError(t, source.ReadIndexes(&want, rows))
			c.Append(&b)
			if room == 1<<16 && source == Source(ds) {
				require.Same(t, &c.Data[start], &b.Bytes()[0])
			}
			require.Equal(t, want.Bytes(), c.Data[start:])
			for i := range rows {
				j := first + i
				require.Equal(t, []int{want.Row(i), want.Samples(i), want.Class(i), want.Part(i), len(want.Data(i))},
					[]int{int(c.Rows[j]), int(c.Samples[j]), int(c.Classes[j]), int(c.Parts[j]), int(c.Sizes[j])})
				require.Equal(t, want.Key(i), cmp.Or(string(c.Keys[c.KeyEnds[j]:c.KeyEnds[j+1]]), strconv.Itoa(want.Row(i))))
			}
		}
	}
}
