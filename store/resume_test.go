package store

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// trainedStore returns a store, newly opened, whose checkpoint has loader "main" at step 3 and
// reservoir "r" with 0 to 2. The trainer took some more steps after that, and closed.
func trainedStore(t *testing.T, more int) *Store {
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 40))
	l, r := openLoader(t, st, shuffled(1, 0), nil), openNumbers(t, st, "r", ReservoirOptions{Capacity: 10})
	must(st.Resume())(t)
	takeKeys(t, l, 3)
	addRange(t, r, 0, 3)
	checkpointWith(t, st, 3, "three")
	takeKeys(t, l, more)
	addRange(t, r, 3, 3+more)
	require.NoError(t, r.Sample(make([]int, 2)))
	return reopen(t, st)
}

func savedNumbers(t *testing.T, st *Store, name string) []int {
	return numbersOf(t, openNumbers(t, st, name, ReservoirOptions{}))
}

func stepOf(t *testing.T, st *Store, loader string) int {
	return must(st.LoaderState(loader))(t).Position.Step
}

func TestSetAsideSamplesOutlastAnyNumberOfRuns(t *testing.T) {
	st := newStore(t)
	var asides []*SetAside
	for run := range 9 {
		r := openNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
		asides = append(asides, must(st.Resume())(t).SetAside)
		require.Zero(t, r.Len())
		addRange(t, r, 10*run, 10*run+2)
		st = reopen(t, st)
	}
	require.Nil(t, asides[0])
	require.Equal(t, `set aside as checkpoint 2: 2 samples of reservoir "r"`, asides[1].String())
	for run, aside := range asides[1:] {
		cp := must(st.FindCheckpoint(fmt.Sprint(aside.Checkpoint)))(t)
		require.Equal(t, []int{10 * run, 10*run + 1}, numbersOf(t, must(OpenReservoirAt(cp, "r", numberCodec{}))(t)))
	}
}

func TestOnlyTheLastSetAsidePositionIsKept(t *testing.T) {
	st := trainedStore(t, 2)
	require.Equal(t, &SetAside{3, map[string]int{"r": 2}, map[string]int{"main": 5}}, must(st.Resume())(t).SetAside)
	for steps := 1; steps < 4; steps++ {
		takeKeys(t, openLoader(t, st, shuffled(1, 0), nil), steps)
		require.Equal(t, 3+steps, must(st.Resume())(t).SetAside.Steps["main"])
	}
	require.Equal(t, "c0 c3 a3 a3", historyOf(st))
}

func TestPreparationSurvivesResume(t *testing.T) {
	for name, between := range map[string]func(testing.TB, *Store) *Store{
		"same program":  func(_ testing.TB, st *Store) *Store { return st },
		"other program": reopen,
	} {
		t.Run(name, func(t *testing.T) {
			st := trainedStore(t, 4)
			addRange(t, openNumbers(t, st, "demos", ReservoirOptions{Capacity: 9}), 50, 52)
			require.NoError(t, openNumbers(t, st, "r", ReservoirOptions{}).Resize(t.Context(), 30))
			takeKeys(t, must(st.Loader("own", must(st.Dataset("d"))(t), shuffled(2, 0), nil))(t), 6)
			st = between(t, st)
			for range 2 {
				cp := must(st.Resume())(t)
				require.Equal(t, "three", modelOf(t, cp))
				require.Equal(t, []int{50, 51}, savedNumbers(t, st, "demos"))
				require.Equal(t, []int{0, 1, 2}, savedNumbers(t, st, "r"))
				require.Equal(t, 30, must(st.ReservoirStats("r"))(t).Capacity)
				require.Equal(t, []int{3, 6}, []int{stepOf(t, st, "main"), stepOf(t, st, "own")})
				require.Equal(t, "c0 c3 a3 m3", historyOf(st))
				st = crash(t, st)
			}
		})
	}
}

func TestACollectorAndATrainerTakeTurns(t *testing.T) {
	st := trainedStore(t, 0)
	addRange(t, openNumbers(t, st, "r", ReservoirOptions{}), 70, 72)
	st = reopen(t, st)
	takeKeys(t, openLoader(t, st, shuffled(1, 0), nil), 1) // for the shapes
	require.Equal(t, 4, must(st.Resume())(t).SetAside.Steps["main"])
	require.Equal(t, []int{0, 1, 2, 70, 71}, savedNumbers(t, st, "r"))
	require.Equal(t, []int{3, 0}, []int{stepOf(t, st, "main"), must(st.ReservoirStats("r"))(t).Draws})
}

func TestRemovalSurvivesResume(t *testing.T) {
	st := trainedStore(t, 1)
	require.NoError(t, st.Remove("r", nil))
	require.NoError(t, st.RemoveLoader("main"))
	st = reopen(t, st)
	must(st.Resume())(t)
	require.Equal(t, []Object{{"d", KindDataset}}, list(t, st))
}

func TestResumeRefusesAReservoirAheadOfItsModel(t *testing.T) {
	for name, prepare := range map[string]func() *Store{
		"a fill on top of training": func() *Store {
			st := trainedStore(t, 1)
			addRange(t, openNumbers(t, st, "r", ReservoirOptions{}), 4, 5)
			return st
		},
		"a trainer that did not resume": func() *Store {
			st := trainedStore(t, 0)
			takeKeys(t, openLoader(t, st, shuffled(1, 0), nil), 2)
			require.NoError(t, st.Flush())
			addRange(t, openNumbers(t, st, "r", ReservoirOptions{}), 3, 5)
			return st
		},
	} {
		st := reopen(t, prepare())
		_, err := st.Resume()
		require.ErrorIs(t, err, ErrMismatch, name)
		require.Regexp(t, `"r".*roll back to checkpoint 2.*ResumeAhead`, err.Error())
		_, err = st.Amend(func() error { return nil })
		require.ErrorIs(t, err, ErrMismatch, name)
		require.Equal(t, "c0 c3", historyOf(st))
		require.Equal(t, "three", modelOf(t, must(st.ResumeAhead())(t)))
		must(st.Resume())(t)
		require.Equal(t, []int{0, 1, 2, 3, 4}, savedNumbers(t, st, "r"), name)

		st = reopen(t, prepare())
		require.Equal(t, map[string]int{"r": 2}, must(st.Rollback(2))(t).SetAside.Samples)
		must(st.Resume())(t)
		require.Equal(t, []int{0, 1, 2}, savedNumbers(t, st, "r"), name)
	}
}

func TestAJobWithNoModelYetAlwaysStarts(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 40))
	for range 3 {
		l, r := openLoader(t, st, shuffled(1, 0), nil), openNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
		addRange(t, r, 0, 5)
		require.Zero(t, must(st.Resume())(t).Step)
		require.Zero(t, l.Position().Step)
		takeKeys(t, l, 2)
		addRange(t, r, 5, 7)
		st = reopen(t, st)
	}
}

func TestRestartBeforeOrAfterResume(t *testing.T) {
	restart := &LoaderOptions{Restart: true}
	for _, readOnly := range []bool{false, true} {
		for _, batch := range []int{1, 4} {
			st := trainedStore(t, 2)
			require.NoError(t, st.Close())
			st = openStore(t, st.path, &Options{ReadOnly: readOnly})
			l := openLoader(t, st, shuffled(batch, 0), restart)
			for range 2 {
				takeKeys(t, l, 1)
				require.Equal(t, "three", modelOf(t, must(st.Resume())(t)))
				require.Zero(t, l.Position().Step)
				require.Equal(t, []int{0, 1, 2}, savedNumbers(t, st, "r"))
			}
			require.Zero(t, openLoader(t, st, shuffled(8, 0), restart).Position().Step)
		}
	}
}

func TestAMismatchNamesTheCheckpointWithTheOldSettings(t *testing.T) {
	st := trainedStore(t, 0)
	openLoader(t, st, shuffled(4, 0), &LoaderOptions{Restart: true})
	must(st.Resume())(t)
	st = reopen(t, st)
	_, err := st.Loader("main", must(st.Dataset("d"))(t), shuffled(1, 0), nil)
	require.ErrorContains(t, err, "roll back to checkpoint 2")
	must(st.Rollback(2))(t)
	require.Equal(t, 3, openLoader(t, st, shuffled(1, 0), nil).Position().Step)
}

func TestAmendKeepsPreparation(t *testing.T) {
	st := trainedStore(t, 2)
	addRange(t, openNumbers(t, st, "demos", ReservoirOptions{Capacity: 9}), 50, 52)
	made := must(st.Amend(func() error { return openNumbers(t, st, "r", ReservoirOptions{}).Add(9) }))(t)
	require.Equal(t, map[string]int{"r": 2}, made.SetAside.Samples)
	require.Equal(t, made.ID, must(st.Resume())(t).ID)
	require.Equal(t, [][]int{{50, 51}, {0, 1, 2, 9}}, [][]int{savedNumbers(t, st, "demos"), savedNumbers(t, st, "r")})
}

func TestAnAutomaticCheckpointOutlivesItsModelsCheckpoint(t *testing.T) {
	st := trainedStore(t, 2)
	aside := must(st.Resume())(t).SetAside
	checkpointWith(t, st, 4, "four")
	require.NoError(t, st.RemoveCheckpoint(2))
	require.Equal(t, "three", modelOf(t, must(st.Rollback(aside.Checkpoint))(t)))
}

func TestRetentionBelongsToTheStore(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keep.db")
	run := func(keep, checkpoints int) int {
		st := openStore(t, path, &Options{Keep: keep})
		for range checkpoints {
			checkpointWith(t, st, 1, "model")
		}
		require.NoError(t, st.Close())
		return len(st.Checkpoints())
	}
	require.Equal(t, []int{0, 8, 9, 9, 2, 2}, []int{run(-3, 0), run(0, 8), run(0, 1), run(2, 0), run(0, 1), run(0, 4)})

	// Release 0.1 stored no number.
	require.Equal(t, 7, run(7, 9))
	st := openStore(t, path, nil)
	st.keeper.Saved.Keep = 0
	checkpointWith(t, st, 1, "model")
	require.Len(t, st.Checkpoints(), 8)
	require.Equal(t, -1, reopen(t, st).Keep())
}
