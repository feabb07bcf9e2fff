package store_test

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/state"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

// trainedStore returns a store, newly opened, whose checkpoint has loader "main" at step 3 and
// reservoir "r" with 0 to 2. The trainer took some more steps after that, and closed.
func trainedStore(t *testing.T, more int) *Store {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 40))
	l, r := OpenLoader(t, st, Shuffled(1, 0), nil), OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 10})
	Must(st.Resume())(t)
	TakeKeys(t, l, 3)
	AddRange(t, r, 0, 3)
	CheckpointWith(t, st, 3, "three")
	TakeKeys(t, l, more)
	AddRange(t, r, 3, 3+more)
	require.NoError(t, r.Sample(make([]int, 2)))
	return Reopen(t, st)
}

func savedNumbers(t *testing.T, st *Store, name string) []int {
	return NumbersOf(t, OpenNumbers(t, st, name, ReservoirOptions{}))
}

func stepOf(t *testing.T, st *Store, loader string) int {
	return Must(st.LoaderState(loader))(t).Position.Step
}

func TestSetAsideSamplesOutlastAnyNumberOfRuns(t *testing.T) {
	st := NewStore(t)
	var asides []*SetAside
	for run := range 9 {
		r := OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
		asides = append(asides, Must(st.Resume())(t).SetAside)
		require.Zero(t, r.Len())
		AddRange(t, r, 10*run, 10*run+2)
		st = Reopen(t, st)
	}
	require.Nil(t, asides[0])
	require.Equal(t, `set aside as checkpoint 2: 2 samples of reservoir "r"`, asides[1].String())
	for run, aside := range asides[1:] {
		cp := Must(st.FindCheckpoint(fmt.Sprint(aside.Checkpoint)))(t)
		require.Equal(t, []int{10 * run, 10*run + 1}, NumbersOf(t, Must(OpenReservoirAt(cp, "r", NumberCodec{}))(t)))
	}
}

func TestOnlyTheLastSetAsidePositionIsKept(t *testing.T) {
	st := trainedStore(t, 2)
	require.Equal(t, &SetAside{3, map[string]int{"r": 2}, map[string]int{"main": 5}}, Must(st.Resume())(t).SetAside)
	for steps := 1; steps < 4; steps++ {
		TakeKeys(t, OpenLoader(t, st, Shuffled(1, 0), nil), steps)
		require.Equal(t, 3+steps, Must(st.Resume())(t).SetAside.Steps["main"])
	}
	require.Equal(t, "c0 c3 a3 a3", historyOf(st))
}

func TestPreparationSurvivesResume(t *testing.T) {
	for name, between := range map[string]func(testing.TB, *Store) *Store{
		"same program":  func(_ testing.TB, st *Store) *Store { return st },
		"other program": Reopen,
	} {
		t.Run(name, func(t *testing.T) {
			st := trainedStore(t, 4)
			AddRange(t, OpenNumbers(t, st, "demos", ReservoirOptions{Capacity: 9}), 50, 52)
			require.NoError(t, OpenNumbers(t, st, "r", ReservoirOptions{}).Resize(t.Context(), 30))
			TakeKeys(t, Must(st.Loader("own", Must(st.Dataset("d"))(t), Shuffled(2, 0), nil))(t), 6)
			st = between(t, st)
			for range 2 {
				cp := Must(st.Resume())(t)
				require.Equal(t, "three", ModelOf(t, cp))
				require.Equal(t, []int{50, 51}, savedNumbers(t, st, "demos"))
				require.Equal(t, []int{0, 1, 2}, savedNumbers(t, st, "r"))
				require.Equal(t, 30, Must(st.ReservoirStats("r"))(t).Capacity)
				require.Equal(t, []int{3, 6}, []int{stepOf(t, st, "main"), stepOf(t, st, "own")})
				require.Equal(t, "c0 c3 a3 m3", historyOf(st))
				st = Crash(t, st)
			}
		})
	}
}

func TestACollectorAndATrainerTakeTurns(t *testing.T) {
	st := trainedStore(t, 0)
	AddRange(t, OpenNumbers(t, st, "r", ReservoirOptions{}), 70, 72)
	st = Reopen(t, st)
	TakeKeys(t, OpenLoader(t, st, Shuffled(1, 0), nil), 1) // for the shapes
	require.Equal(t, 4, Must(st.Resume())(t).SetAside.Steps["main"])
	require.Equal(t, []int{0, 1, 2, 70, 71}, savedNumbers(t, st, "r"))
	require.Equal(t, []int{3, 0}, []int{stepOf(t, st, "main"), Must(st.ReservoirStats("r"))(t).Draws})
}

func TestRemovalSurvivesResume(t *testing.T) {
	st := trainedStore(t, 1)
	require.NoError(t, st.Remove("r", nil))
	require.NoError(t, st.RemoveLoader("main"))
	st = Reopen(t, st)
	Must(st.Resume())(t)
	require.Equal(t, []Object{{"d", KindDataset}}, ObjectsOf(t, st))
}

func TestResumeRefusesAReservoirAheadOfItsModel(t *testing.T) {
	for name, prepare := range map[string]func() *Store{
		"a fill on top of training": func() *Store {
			st := trainedStore(t, 1)
			AddRange(t, OpenNumbers(t, st, "r", ReservoirOptions{}), 4, 5)
			return st
		},
		"a trainer that did not resume": func() *Store {
			st := trainedStore(t, 0)
			TakeKeys(t, OpenLoader(t, st, Shuffled(1, 0), nil), 2)
			require.NoError(t, st.Flush())
			AddRange(t, OpenNumbers(t, st, "r", ReservoirOptions{}), 3, 5)
			return st
		},
	} {
		st := Reopen(t, prepare())
		_, err := st.Resume()
		require.ErrorIs(t, err, ErrMismatch, name)
		require.Regexp(t, `"r".*roll back to checkpoint 2.*ResumeAhead`, err.Error())
		_, err = st.Amend(func() error { return nil })
		require.ErrorIs(t, err, ErrMismatch, name)
		require.Equal(t, "c0 c3", historyOf(st))
		require.Equal(t, "three", ModelOf(t, Must(st.ResumeAhead())(t)))
		Must(st.Resume())(t)
		require.Equal(t, []int{0, 1, 2, 3, 4}, savedNumbers(t, st, "r"), name)

		st = Reopen(t, prepare())
		require.Equal(t, map[string]int{"r": 2}, Must(st.Rollback(2))(t).SetAside.Samples)
		Must(st.Resume())(t)
		require.Equal(t, []int{0, 1, 2}, savedNumbers(t, st, "r"), name)
	}
}

func TestAJobWithNoModelYetAlwaysStarts(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 40))
	for range 3 {
		l, r := OpenLoader(t, st, Shuffled(1, 0), nil), OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
		AddRange(t, r, 0, 5)
		require.Zero(t, Must(st.Resume())(t).Step)
		require.Zero(t, l.Position().Step)
		TakeKeys(t, l, 2)
		AddRange(t, r, 5, 7)
		st = Reopen(t, st)
	}
}

func TestRestartBeforeOrAfterResume(t *testing.T) {
	restart := &LoaderOptions{Restart: true}
	for _, readOnly := range []bool{false, true} {
		for _, batch := range []int{1, 4} {
			st := trainedStore(t, 2)
			require.NoError(t, st.Close())
			st = OpenStore(t, st.Path(), &Options{ReadOnly: readOnly})
			l := OpenLoader(t, st, Shuffled(batch, 0), restart)
			for range 2 {
				TakeKeys(t, l, 1)
				require.Equal(t, "three", ModelOf(t, Must(st.Resume())(t)))
				require.Zero(t, l.Position().Step)
				require.Equal(t, []int{0, 1, 2}, savedNumbers(t, st, "r"))
			}
			require.Zero(t, OpenLoader(t, st, Shuffled(8, 0), restart).Position().Step)
		}
	}
}

func TestAMismatchNamesTheCheckpointWithTheOldSettings(t *testing.T) {
	st := trainedStore(t, 0)
	OpenLoader(t, st, Shuffled(4, 0), &LoaderOptions{Restart: true})
	Must(st.Resume())(t)
	st = Reopen(t, st)
	_, err := st.Loader("main", Must(st.Dataset("d"))(t), Shuffled(1, 0), nil)
	require.ErrorContains(t, err, "roll back to checkpoint 2")
	Must(st.Rollback(2))(t)
	require.Equal(t, 3, OpenLoader(t, st, Shuffled(1, 0), nil).Position().Step)
}

func TestAmendKeepsPreparation(t *testing.T) {
	st := trainedStore(t, 2)
	AddRange(t, OpenNumbers(t, st, "demos", ReservoirOptions{Capacity: 9}), 50, 52)
	made := Must(st.Amend(func() error { return OpenNumbers(t, st, "r", ReservoirOptions{}).Add(9) }))(t)
	require.Equal(t, map[string]int{"r": 2}, made.SetAside.Samples)
	require.Equal(t, made.ID, Must(st.Resume())(t).ID)
	require.Equal(t, [][]int{{50, 51}, {0, 1, 2, 9}}, [][]int{savedNumbers(t, st, "demos"), savedNumbers(t, st, "r")})
}

func TestAnAutomaticCheckpointOutlivesItsModelsCheckpoint(t *testing.T) {
	st := trainedStore(t, 2)
	aside := Must(st.Resume())(t).SetAside
	CheckpointWith(t, st, 4, "four")
	require.NoError(t, st.RemoveCheckpoint(2))
	require.Equal(t, "three", ModelOf(t, Must(st.Rollback(aside.Checkpoint))(t)))
}

func TestRetentionBelongsToTheStore(t *testing.T) {
	path := filepath.Join(t.TempDir(), "keep.db")
	run := func(keep, checkpoints int) int {
		st := OpenStore(t, path, &Options{Keep: keep})
		for range checkpoints {
			CheckpointWith(t, st, 1, "model")
		}
		require.NoError(t, st.Close())
		return len(st.Checkpoints())
	}
	require.Equal(t, []int{0, 8, 9, 9, 2, 2}, []int{run(-3, 0), run(0, 8), run(0, 1), run(2, 0), run(0, 1), run(0, 4)})

	// Release 0.1 stored no number.
	require.Equal(t, 7, run(7, 9))
	st := OpenStore(t, path, nil)
	state.KeeperOf(st).Saved.Keep = 0
	CheckpointWith(t, st, 1, "model")
	require.Len(t, st.Checkpoints(), 8)
	require.Equal(t, -1, Reopen(t, st).Keep())
}

func TestACollectorsOwnLoaderGoesOnBetweenCheckpoints(t *testing.T) {
	prompts := func(st *Store) *Loader {
		return Must(st.Loader("prompts", Must(st.Dataset("d"))(t), Shuffled(1, 0), nil))(t)
	}
	for name, start := range map[string]func() *Store{
		"before the run": func() *Store {
			st := NewStore(t)
			CreateDataset(t, st, "d", Sequences(0, 40))
			return st
		},
		"in mid-run": func() *Store { return trainedStore(t, 0) },
		"opened by the trainer": func() *Store {
			st := trainedStore(t, 0)
			prompts(st)
			CheckpointWith(t, st, 4, "four")
			return Reopen(t, st)
		},
	} {
		st := start()
		for round := 1; round <= 3; round++ {
			TakeKeys(t, prompts(st), 2)
			AddRange(t, OpenNumbers(t, st, "found", ReservoirOptions{Capacity: 9}), 0, 1)
			st = Reopen(t, st)
			CheckpointWith(t, st, Must(st.Resume())(t).Step+1, "model")
			require.Equal(t, 2*round, stepOf(t, st, "prompts"), name)
			require.Len(t, savedNumbers(t, st, "found"), round, name)
			st = Reopen(t, st)
		}

		// Once training has read it, it is training's.
		Must(st.Resume())(t)
		TakeKeys(t, prompts(st), 1)
		CheckpointWith(t, st, 9, "nine")
		st = Reopen(t, st)
		TakeKeys(t, prompts(st), 1)
		Must(st.Resume())(t)
		require.Equal(t, 7, stepOf(t, st, "prompts"), name)
	}
}

func TestATrainerThatNeverResumedIsNoCollector(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 40))
	TakeKeys(t, OpenLoader(t, st, Shuffled(1, 0), nil), 3)
	require.NoError(t, st.Flush())
	CheckpointWith(t, st, 3, "three")
	st = Reopen(t, st)
	TakeKeys(t, OpenLoader(t, st, Shuffled(1, 0), nil), 1)
	Must(st.Resume())(t)
	require.Equal(t, 3, stepOf(t, st, "main"))
}

func TestTheCheckpointsSettingsOpenAfterARestartThatNoCheckpointHas(t *testing.T) {
	st := trainedStore(t, 0)
	Must(st.Resume())(t)
	TakeKeys(t, OpenLoader(t, st, Shuffled(4, 0), &LoaderOptions{Restart: true}), 1)
	st = Reopen(t, st)
	_, err := st.Loader("main", Must(st.Dataset("d"))(t), Shuffled(2, 0), nil)
	require.ErrorIs(t, err, ErrMismatch, "no checkpoint has these settings")

	l := OpenLoader(t, st, Shuffled(1, 0), nil)
	AddRange(t, OpenNumbers(t, st, "r", ReservoirOptions{}), 3, 4)
	require.Equal(t, "three", ModelOf(t, Must(st.Resume())(t)))
	require.Equal(t, 3, l.Position().Step)
	require.Equal(t, []int{0, 1, 2, 3}, savedNumbers(t, st, "r"))
}
