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
