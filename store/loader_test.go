package store

import (
	"context"
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/sampler"
)

func openLoader(t testing.TB, st *Store, spec sampler.Spec, options *LoaderOptions) *Loader {
	t.Helper()
	return must(st.Loader("main", must(st.Dataset("d"))(t), spec, options))(t)
}

func referenceKeys(t testing.TB, st *Store, spec sampler.Spec) [][]string {
	t.Helper()
	return takeKeys(t, must(st.Loader("", must(st.Dataset("d"))(t), spec, &LoaderOptions{Prefetch: -1}))(t), -1)
}

func TestResumeAfterACrashAtEveryStep(t *testing.T) {
	for _, rows := range []int{4, 7} {
		spec := shuffled(2, 3)
		for cut := range 3*((rows+1)/2) + 1 {
			st := newStore(t)
			createDataset(t, st, "d", sequences(0, rows))
			want := referenceKeys(t, st, spec)
			l := openLoader(t, st, spec, nil)
			require.Equal(t, want[:cut], takeKeys(t, l, cut))
			checkpointWith(t, st, cut, "model")
			takeKeys(t, l, 1)
			require.NoError(t, st.Flush())

			st = crash(t, st)
			require.Equal(t, cut, must(st.Resume())(t).Step)
			require.Equal(t, want[cut:], takeKeys(t, openLoader(t, st, spec, nil), -1), "cut at %d", cut)
		}
	}
}

func TestCloseKeepsThePositionAndEpochsMayGrow(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 4))
	want := referenceKeys(t, st, shuffled(2, 3))
	require.Equal(t, want[:2], takeKeys(t, openLoader(t, st, shuffled(2, 1), nil), -1))
	st = reopen(t, st)
	require.Empty(t, takeKeys(t, openLoader(t, st, shuffled(2, 1), nil), -1))
	require.Equal(t, want[2:], takeKeys(t, openLoader(t, st, shuffled(2, 3), nil), -1))
}

func TestRollbackInsideTheLoop(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 4))
	var steps []int
	var cp *Checkpoint
	for b, err := range openLoader(t, st, shuffled(1, 1), nil).Batches(t.Context()) {
		require.NoError(t, err)
		switch steps = append(steps, b.Step); len(steps) {
		case 2:
			cp = checkpointWith(t, st, 2, "model")
		case 4:
			must(st.Rollback(cp.ID))(t)
		}
	}
	require.Equal(t, []int{0, 1, 2, 3, 2, 3}, steps)
}

func TestPositionNeedsTheSameSpecAndData(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 6))
	takeKeys(t, openLoader(t, st, shuffled(2, 0), nil), 1)
	st = reopen(t, st)

	_, err := st.Loader("main", must(st.Dataset("d"))(t), shuffled(3, 0), nil)
	require.ErrorIs(t, err, ErrMismatch)
	require.ErrorContains(t, err, "batch")
	changes := []func(*Sequence){
		func(s *Sequence) { s.Data[0]++ }, func(s *Sequence) { s.Key += "x" },
		func(s *Sequence) { s.Samples++ }, func(s *Sequence) { s.Label += "x" },
	}
	others := [][]Sequence{sequences(0, 7), slices.Concat(sequences(3, 6), sequences(0, 3))}
	for _, change := range changes {
		others = append(others, sequences(0, 6))
		change(&others[len(others)-1][2])
	}
	for _, other := range others {
		require.NoError(t, st.Remove("d", nil))
		_, err = st.Loader("main", createDataset(t, st, "d", other), shuffled(2, 0), nil)
		require.ErrorIs(t, err, ErrMismatch)
	}
	elsewhere := createDataset(t, newStore(t), "copy", sequences(0, 6))
	require.Equal(t, 1, must(st.Loader("main", elsewhere, shuffled(2, 0), nil))(t).Position().Step)
	require.Zero(t, openLoader(t, st, shuffled(3, 0), &LoaderOptions{Restart: true}).Position())
}

func TestRanksContinueFromABroadcastState(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 11))
	want := referenceKeys(t, st, shuffled(4, 2))
	l := openLoader(t, st, shuffled(4, 2), nil)
	takeKeys(t, l, 2)
	message := must(json.Marshal(l.State()))(t)
	require.NoError(t, st.Close())

	got := make([][]string, len(want)-2)
	for rank := range 4 {
		l := openLoader(t, openStore(t, st.path, &Options{ReadOnly: true}), shuffled(4, 2), &LoaderOptions{Rank: rank, World: 4})
		require.NoError(t, l.Seek(0))
		var state LoaderState
		require.NoError(t, json.Unmarshal(message, &state))
		require.NoError(t, l.SetState(state))
		batches := takeKeys(t, l, -1)
		require.Len(t, batches, len(got))
		for step, keys := range batches {
			got[step] = append(got[step], keys...)
		}
	}
	require.Equal(t, want[2:], got)
}

func TestBatchesEndWithTheContextOrTheStore(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 4))
	l := openLoader(t, st, shuffled(1, 0), nil)
	ctx, cancel := context.WithCancel(t.Context())
	var last error
	for _, last = range l.Batches(ctx) {
		cancel()
	}
	cancel()
	require.ErrorIs(t, last, context.Canceled)
	for _, last = range l.Batches(t.Context()) {
		require.NoError(t, st.Close())
	}
	require.ErrorIs(t, last, ErrClosed)
	require.Equal(t, 2, openLoader(t, reopen(t, st), shuffled(1, 0), nil).Position().Step)
}

func TestBatchesDoNotAllocate(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 1000))
	l := openLoader(t, st, shuffled(100, 0), nil)
	allocations := func(batches int) float64 {
		return testing.AllocsPerRun(3, func() {
			left := batches
			for b, err := range l.Batches(t.Context()) {
				if left--; left == 0 || err != nil || b.Label(0) == "" {
					break
				}
			}
			require.Zero(t, left)
		})
	}
	require.InDelta(t, allocations(500), allocations(2500), 200, "2,000 more batches")
}

func TestAnEndedLoaderCannotBeMoved(t *testing.T) {
	st := newStore(t)
	ds := createDataset(t, st, "d", sequences(0, 10))
	old := must(st.Loader("main", ds, shuffled(2, 0), nil))(t)
	current := must(st.Loader("main", ds, shuffled(2, 0), &LoaderOptions{Restart: true}))(t)
	require.ErrorIs(t, old.Seek(3), ErrClosed)
	require.NoError(t, st.Close())
	require.ErrorIs(t, current.SetState(current.State()), ErrClosed)
}

func TestALoopInsideALoopCannotUseUpTheLoader(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 4))
	l := openLoader(t, st, shuffled(1, 3), nil)
	var failure error
	for b, err := range l.Batches(t.Context()) {
		if failure = err; err == nil && b.EndsEpoch {
			takeKeys(t, l, -1)
		} else if err == nil {
			takeKeys(t, l, map[int]int{0: 1}[b.Step]) // to take one more is fine
		}
	}
	require.ErrorIs(t, failure, ErrInvalid)
	require.Equal(t, 12, l.Position().Step)
}
