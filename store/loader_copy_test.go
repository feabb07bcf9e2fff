package store

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/sampler"
)

func TestCopyAMixtureAcrossStores(t *testing.T) {
	run, a, b := newStore(t), newStore(t), newStore(t)
	var parts []Part
	for i, st := range []*Store{run, a, b} {
		parts = append(parts, Part{createDataset(t, st, "d", sequences(10*i, 10*i+6)), 1})
	}
	l := must(run.Loader("main", must(Mix(parts...))(t), shuffled(4, 0), nil))(t)
	takeKeys(t, l, 2)
	cp := checkpointWith(t, run, 2, "model")
	live, saved := must(run.CopyLoader("main", nil, nil))(t), must(cp.CopyLoader("main", nil, nil))(t)
	want := takeKeys(t, l, 5)
	require.Equal(t, want, takeKeys(t, live, 5))
	require.Equal(t, want, takeKeys(t, saved, 5))

	run = crash(t, run)
	require.Equal(t, want, takeKeys(t, must(run.CopyLoader("main", b, nil, a))(t), 5))
	_, err := run.CopyLoader("main", a, nil)
	require.ErrorIs(t, err, ErrMismatch)
}

func TestCopyALoaderOfAReadOnlyStore(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 30))
	require.NoError(t, st.Close())
	st = openStore(t, st.path, &Options{ReadOnly: true})
	some := must(must(st.Dataset("d"))(t).Subset(ByRows(1, 2, 3, 5, 8, 13, 21, 22, 23, 29)))(t)
	l := must(st.Loader("main", some, sampler.Spec{Order: sampler.List{Rows: batch.Span(nil, 0, 10)}, Batch: 3, Epochs: 2}, nil))(t)
	takeKeys(t, l, 1)
	copied := must(st.CopyLoader("main", nil, nil))(t)
	require.Zero(t, copied.Spec().Epochs)
	require.Equal(t, takeKeys(t, l, 4), takeKeys(t, copied, 4))
}
