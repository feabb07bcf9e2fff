package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/sampler"
)

func TestPeekTakesTurnsAndMovesNothing(t *testing.T) {
	st := newStore(t)
	ds := createDataset(t, st, "d", sequences(0, 23))
	for _, spec := range []sampler.Spec{shuffled(4, 3), {Order: sampler.Window{}, MaxSamples: 20, Epochs: 3}} {
		l := must(st.Loader("", ds, spec, nil))(t)
		var keys []string
		at := []sampler.Position{{}}
		for b, err := range l.Batches(t.Context()) {
			require.NoError(t, err)
			require.Equal(t, l.Position(), b.Next)
			if b.Epoch < 2 {
				keys, at = append(keys, b.Key(0)), append(at, b.Next)
			}
		}
		end := l.Position()
		for from := range at {
			for turn := range 3 {
				var want, got []int
				for step := from; step < len(keys); step++ {
					if step%3 == turn {
						want = append(want, step)
					}
				}
				for b, err := range l.Peek(t.Context(), PeekOptions{From: at[from], Epochs: 2, Turn: turn, Turns: 3}) {
					require.NoError(t, err)
					require.Equal(t, keys[b.Step], b.Key(0))
					require.Equal(t, at[b.Step+1], b.Next)
					got = append(got, b.Step)
				}
				require.Equal(t, want, got)
			}
		}
		require.Equal(t, end, l.Position())
	}
}

func TestPeekRefusesATurnThatNeverComes(t *testing.T) {
	st := newStore(t)
	l := must(st.Loader("", createDataset(t, st, "d", sequences(0, 5)), shuffled(2, 0), nil))(t)
	var last error
	for _, err := range l.Peek(t.Context(), PeekOptions{Turn: 2, Turns: 2}) {
		last = err
	}
	require.ErrorIs(t, last, ErrInvalid)
}
