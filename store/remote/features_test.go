package remote

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/migrations"
	"github.com/samplestore/samplestore/store"
)

// trialDataset is a dataset's manifest as a later release would write it.
type trialDataset struct {
	dataset.Manifest
	Scale int `msgpack:"scale,omitempty"`
}

func (m trialDataset) Features() map[string]bool { return map[string]bool{"trial": m.Scale != 0} }

type trialReservoir struct{ reservoir.Manifest }

func (trialReservoir) Features() map[string]bool { return map[string]bool{"trial": true} }

type trialHead struct{ state.Head }

func (trialHead) Features() map[string]bool { return map[string]bool{"trial": true} }

func TestAFeatureThatThisReleaseLacksCostsOnlyItsObject(t *testing.T) {
	r, path := newFolder(t), filepath.Join(t.TempDir(), "later.db")
	st := storetest.OpenStore(t, path, nil)
	storetest.CreateDataset(t, st, "later", storetest.Sequences(0, 5))
	must(r.Push(t.Context(), st, nil))(t)
	require.Equal(t, []int{1, 1}, []int{st.Format(), formatOf(t, r)})

	storetest.EditObject(t, st, "later", func(m *trialDataset) { m.Scale = 2 })
	storetest.CreateDataset(t, st, "plain", storetest.Sequences(0, 5))
	check := func(st *store.Store) {
		require.Equal(t, migrations.Featured, st.Format())
		_, err := st.Dataset("later")
		require.ErrorIs(t, err, store.ErrVersion)
		require.ErrorContains(t, err, `dataset "later": it needs the feature "trial"`)
		require.Equal(t, storetest.Sequences(0, 5), storetest.RowsOf(t, st, "plain"))
		require.Equal(t, 2, storetest.ObjectOf[trialDataset](t, st, "later").Scale)
	}
	_, err := st.AppendDataset("later")
	require.ErrorIs(t, err, store.ErrVersion, "an append would erase the field")
	check(st)
	check(storetest.OpenStore(t, path, &store.Options{ReadOnly: true}))

	must(r.Push(t.Context(), st, nil))(t)
	require.Equal(t, migrations.Featured, formatOf(t, r))
	must(r.Pull(t.Context(), path+".pulled", nil))(t)
	require.NoError(t, st.Backup(t.Context(), path+".backup", nil))
	require.NoError(t, st.Close())
	require.NoError(t, store.Compact(t.Context(), path, nil))
	for _, copied := range []string{path, path + ".pulled", path + ".backup"} {
		check(storetest.OpenStore(t, copied, &store.Options{ReadOnly: true}))
	}
	_, err = store.Verify(t.Context(), path, nil)
	require.ErrorIs(t, err, store.ErrVersion)
	require.NotErrorIs(t, err, store.ErrCorrupt)

	must(r.Pull(t.Context(), path+".part", &PullOptions{Only: []string{"plain"}}))(t)
	require.Equal(t, 1, storetest.OpenStore(t, path+".part", nil).Format())
}

// laterRun returns a store with a checkpoint, and after it a run state that write has made of the saved one.
func laterRun(t *testing.T, write func(*blocks.Stage, state.Head) any) (*store.Store, blocks.Ref) {
	st := storetest.OpenStore(t, filepath.Join(t.TempDir(), "later.db"), nil)
	numbers := storetest.OpenNumbers(t, st, "r", store.ReservoirOptions{Capacity: 9})
	storetest.CheckpointWith(t, st, 1, "model")
	storetest.AddRange(t, numbers, 0, 5)
	st = storetest.Reopen(t, st)
	keeper := state.KeeperOf(st)
	stage, next := keeper.File.Stage(), keeper.Saved
	next.Head = must(stage.PutManifest(write(stage, storetest.HeadOf(t, st))))(t)
	require.NoError(t, keeper.Commit(stage, next))
	stage.Release()
	return storetest.Crash(t, st), next.Head
}

func TestResumeLosesNoWorkThatNeedsALaterRelease(t *testing.T) {
	st, head := laterRun(t, func(stage *blocks.Stage, head state.Head) any {
		saved := &head.Reservoirs[0].Manifest
		*saved = must(stage.PutManifest(trialReservoir{reservoir.ManifestAt(stage, *saved)}))(t)
		return head
	})
	_, err := st.ReservoirStats("r")
	require.ErrorIs(t, err, store.ErrVersion)
	aside := must(st.Resume())(t).SetAside
	require.Equal(t, head, state.KeeperOf(st).Saved.History.Get(aside.Checkpoint).Head)

	st, head = laterRun(t, func(_ *blocks.Stage, head state.Head) any { return trialHead{head} })
	_, err = st.Resume()
	require.ErrorIs(t, err, store.ErrVersion)
	_, err = st.Rollback(1)
	require.ErrorIs(t, err, store.ErrVersion)
	require.Equal(t, head, state.KeeperOf(storetest.Reopen(t, st)).Saved.Head)
}

func TestTheFormatRisesWithWhatTheFirstReleaseWouldLose(t *testing.T) {
	fill := func(t *testing.T, st *store.Store) {
		storetest.AddRange(t, storetest.OpenNumbers(t, st, "r", store.ReservoirOptions{}), 0, 2)
	}
	for name, use := range map[string]func(*testing.T, *store.Store) *store.Store{
		"keep": func(t *testing.T, st *store.Store) *store.Store {
			require.NoError(t, st.Close())
			return storetest.OpenStore(t, st.Path(), &store.Options{Keep: 6})
		},
		"prepared": func(t *testing.T, st *store.Store) *store.Store {
			fill(t, st)
			return st
		},
		"set_aside": func(t *testing.T, st *store.Store) *store.Store {
			must(st.Resume())(t)
			fill(t, st)
			require.NoError(t, st.Flush())
			require.Equal(t, 1, st.Format())
			must(st.Resume())(t)
			return st
		},
		"ancestry": func(t *testing.T, st *store.Store) *store.Store {
			set(t, &state.MaxLineage, 2)
			storetest.CheckpointWith(t, st, 8, "model")
			return st
		},
		"classes": func(t *testing.T, st *store.Store) *store.Store {
			w := must(st.CreateDataset("pets", &store.DatasetOptions{Classes: []string{"cat", "owl"}}))(t)
			require.NoError(t, storetest.CommitAll(t, w, []store.Sequence{{Data: []byte("a"), Label: "owl"}}))
			return st
		},
	} {
		t.Run(name, func(t *testing.T) {
			r, st := newFolder(t), storetest.OpenStore(t, filepath.Join(t.TempDir(), "run.db"), &store.Options{Keep: 5})
			storetest.CreateDataset(t, st, "d", storetest.Sequences(0, 20))
			storetest.OpenNumbers(t, st, "r", store.ReservoirOptions{Capacity: 9})
			l := storetest.OpenLoader(t, st, storetest.Shuffled(1, 0), nil)
			for step := range 7 {
				must(st.Resume())(t)
				fill(t, st)
				storetest.CheckpointWith(t, st, step+1, "model")
				storetest.TakeKeys(t, l, 1)
			}
			st = storetest.Reopen(t, st)
			must(st.Resume())(t)
			st = storetest.Reopen(t, st)
			must(r.Push(t.Context(), st, nil))(t)
			require.Equal(t, []int{1, 1}, []int{st.Format(), formatOf(t, r)}, "a plain run uses nothing new")

			st = storetest.Reopen(t, use(t, st))
			must(r.Push(t.Context(), st, nil))(t)
			require.Equal(t, []int{2, 2}, []int{st.Format(), formatOf(t, r)})
			require.Equal(t, 2, storetest.OpenStore(t, clone(t, r, nil).path, nil).Format())
		})
	}
}
