package loader_test

import (
	"cmp"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/loader"
	. "github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/sampler"
	. "github.com/samplestore/samplestore/store"
)

func TestAPlanTakesTurnsAndMovesNothing(t *testing.T) {
	st := NewStore(t)
	ds := CreateDataset(t, st, "d", Sequences(0, 23))
	for _, spec := range []sampler.Spec{Shuffled(4, 3), {Order: sampler.Window{}, MaxSamples: 20, Epochs: 3}} {
		l := Must(st.Loader("", ds, spec, nil))(t)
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
				plan := loader.NewPlanner(t.Context(), l, loader.Steps{From: at[from], Epochs: 2, Turn: turn, Turns: 3})
				var got loader.Step
				for step := from; step < len(rows); step++ {
					if step%3 == turn {
						require.True(t, Must(plan.Next(&got))(t))
						require.Equal(t, []any{at[step], at[step+1], rows[step]}, []any{got.At, got.Next, got.Rows[0]})
					}
				}
				require.False(t, Must(plan.Next(&got))(t))
				plan.Close()
			}
		}
		require.Equal(t, end, l.Position())
	}
}

func TestColumnsAgreeWithTheBatch(t *testing.T) {
	st := NewStore(t)
	ds := CreateDataset(t, st, "d", append(Sequences(0, 9), Sequence{}, Sequence{Data: []byte("plain")}))
	mixture := Must(Mix(Part{Source: ds, Weight: 1}, Part{Source: Must(ds.Subset(ByRange(5, 11)))(t), Weight: 1}))(t)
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
