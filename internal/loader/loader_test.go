package loader_test

import (
	"context"
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/sampler"
	. "github.com/samplestore/samplestore/store"
)

func referenceKeys(t testing.TB, st *Store, spec sampler.Spec) [][]string {
	t.Helper()
	return TakeKeys(t, Must(st.Loader("", Must(st.Dataset("d"))(t), spec, &LoaderOptions{Prefetch: -1}))(t), -1)
}

func TestResumeAfterACrashAtEveryStep(t *testing.T) {
	for _, rows := range []int{4, 7} {
		spec := Shuffled(2, 3)
		for cut := range 3*((rows+1)/2) + 1 {
			st := NewStore(t)
			CreateDataset(t, st, "d", Sequences(0, rows))
			want := referenceKeys(t, st, spec)
			l := OpenLoader(t, st, spec, nil)
			require.Equal(t, want[:cut], TakeKeys(t, l, cut))
			CheckpointWith(t, st, cut, "model")
			TakeKeys(t, l, 1)
			require.NoError(t, st.Flush())

			st = Crash(t, st)
			require.Equal(t, cut, Must(st.Resume())(t).Step)
			require.Equal(t, want[cut:], TakeKeys(t, OpenLoader(t, st, spec, nil), -1), "cut at %d", cut)
		}
	}
}

func TestCloseKeepsThePositionAndEpochsMayGrow(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 4))
	want := referenceKeys(t, st, Shuffled(2, 3))
	require.Equal(t, want[:2], TakeKeys(t, OpenLoader(t, st, Shuffled(2, 1), nil), -1))
	st = Reopen(t, st)
	require.Empty(t, TakeKeys(t, OpenLoader(t, st, Shuffled(2, 1), nil), -1))
	require.Equal(t, want[2:], TakeKeys(t, OpenLoader(t, st, Shuffled(2, 3), nil), -1))
}

func TestRollbackInsideTheLoop(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 4))
	var steps []int
	var cp *Checkpoint
	for b, err := range OpenLoader(t, st, Shuffled(1, 1), nil).Batches(t.Context()) {
		require.NoError(t, err)
		switch steps = append(steps, b.Step); len(steps) {
		case 2:
			cp = CheckpointWith(t, st, 2, "model")
		case 4:
			Must(st.Rollback(cp.ID))(t)
		}
	}
	require.Equal(t, []int{0, 1, 2, 3, 2, 3}, steps)
}

func TestPositionNeedsTheSameSpecAndData(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 6))
	TakeKeys(t, OpenLoader(t, st, Shuffled(2, 0), nil), 1)
	st = Reopen(t, st)

	_, err := st.Loader("main", Must(st.Dataset("d"))(t), Shuffled(3, 0), nil)
	require.ErrorIs(t, err, ErrMismatch)
	require.ErrorContains(t, err, "batch")
	changes := []func(*Sequence){
		func(s *Sequence) { s.Data[0]++ }, func(s *Sequence) { s.Key += "x" },
		func(s *Sequence) { s.Samples++ }, func(s *Sequence) { s.Label += "x" },
	}
	others := [][]Sequence{Sequences(0, 7), slices.Concat(Sequences(3, 6), Sequences(0, 3))}
	for _, change := range changes {
		others = append(others, Sequences(0, 6))
		change(&others[len(others)-1][2])
	}
	for _, other := range others {
		require.NoError(t, st.Remove("d", nil))
		_, err = st.Loader("main", CreateDataset(t, st, "d", other), Shuffled(2, 0), nil)
		require.ErrorIs(t, err, ErrMismatch)
	}
	elsewhere := CreateDataset(t, NewStore(t), "copy", Sequences(0, 6))
	require.Equal(t, 1, Must(st.Loader("main", elsewhere, Shuffled(2, 0), nil))(t).Position().Step)
	require.Zero(t, OpenLoader(t, st, Shuffled(3, 0), &LoaderOptions{Restart: true}).Position())
}

func TestRanksContinueFromABroadcastState(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 11))
	want := referenceKeys(t, st, Shuffled(4, 2))
	l := OpenLoader(t, st, Shuffled(4, 2), nil)
	TakeKeys(t, l, 2)
	message := Must(json.Marshal(l.State()))(t)
	require.NoError(t, st.Close())

	got := make([][]string, len(want)-2)
	for rank := range 4 {
		l := OpenLoader(t, OpenStore(t, st.Path(), &Options{ReadOnly: true}), Shuffled(4, 2), &LoaderOptions{Rank: rank, World: 4})
		require.NoError(t, l.Seek(0))
		var state LoaderState
		require.NoError(t, json.Unmarshal(message, &state))
		require.NoError(t, l.SetState(state))
		batches := TakeKeys(t, l, -1)
		require.Len(t, batches, len(got))
		for step, keys := range batches {
			got[step] = append(got[step], keys...)
		}
	}
	require.Equal(t, want[2:], got)
}

func TestBatchesEndWithTheContextOrTheStore(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 4))
	l := OpenLoader(t, st, Shuffled(1, 0), nil)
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
	require.Equal(t, 2, OpenLoader(t, Reopen(t, st), Shuffled(1, 0), nil).Position().Step)
}

func TestBatchesDoNotAllocate(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 1000))
	l := OpenLoader(t, st, Shuffled(100, 0), nil)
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
	st := NewStore(t)
	ds := CreateDataset(t, st, "d", Sequences(0, 10))
	old := Must(st.Loader("main", ds, Shuffled(2, 0), nil))(t)
	current := Must(st.Loader("main", ds, Shuffled(2, 0), &LoaderOptions{Restart: true}))(t)
	require.ErrorIs(t, old.Seek(3), ErrClosed)
	require.NoError(t, st.Close())
	require.ErrorIs(t, current.SetState(current.State()), ErrClosed)
}

func TestALoopInsideALoopCannotUseUpTheLoader(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 4))
	l := OpenLoader(t, st, Shuffled(1, 3), nil)
	var failure error
	for b, err := range l.Batches(t.Context()) {
		if failure = err; err == nil && b.EndsEpoch {
			TakeKeys(t, l, -1)
		} else if err == nil {
			TakeKeys(t, l, map[int]int{0: 1}[b.Step]) // to take one more is fine
		}
	}
	require.ErrorIs(t, failure, ErrInvalid)
	require.Equal(t, 12, l.Position().Step)
}
