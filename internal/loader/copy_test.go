package loader_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/batch"
	. "github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/sampler"
	. "github.com/samplestore/samplestore/store"
)

func TestCopyAMixtureAcrossStores(t *testing.T) {
	run, a, b := NewStore(t), NewStore(t), NewStore(t)
	var parts []Part
	for i, st := range []*Store{run, a, b} {
		parts = append(parts, Part{Source: CreateDataset(t, st, "d", Sequences(10*i, 10*i+6)), Weight: 1})
	}
	l := Must(run.Loader("main", Must(Mix(parts...))(t), Shuffled(4, 0), nil))(t)
	TakeKeys(t, l, 2)
	cp := CheckpointWith(t, run, 2, "model")
	live, saved := Must(run.CopyLoader("main", nil, nil))(t), Must(cp.CopyLoader("main", nil, nil))(t)
	want := TakeKeys(t, l, 5)
	require.Equal(t, want, TakeKeys(t, live, 5))
	require.Equal(t, want, TakeKeys(t, saved, 5))

	run = Crash(t, run)
	require.Equal(t, want, TakeKeys(t, Must(run.CopyLoader("main", b, nil, a))(t), 5))
	_, err := run.CopyLoader("main", a, nil)
	require.ErrorIs(t, err, ErrMismatch)
}

func TestCopyALoaderOfAReadOnlyStore(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 30))
	require.NoError(t, st.Close())
	st = OpenStore(t, st.Path(), &Options{ReadOnly: true})
	some := Must(Must(st.Dataset("d"))(t).Subset(ByRows(1, 2, 3, 5, 8, 13, 21, 22, 23, 29)))(t)
	l := Must(st.Loader("main", some, sampler.Spec{Order: sampler.List{Rows: batch.Span(nil, 0, 10)}, Batch: 3, Epochs: 2}, nil))(t)
	TakeKeys(t, l, 1)
	copied := Must(st.CopyLoader("main", nil, nil))(t)
	require.Zero(t, copied.Spec().Epochs)
	require.Equal(t, TakeKeys(t, l, 4), TakeKeys(t, copied, 4))
}
