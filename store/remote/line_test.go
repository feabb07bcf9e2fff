package remote

import (
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

var (
	pullBest   = &PullOptions{Checkpoint: "best"}
	pullLatest = &PullOptions{Checkpoint: "latest"}
)

// collect adds a sample as a script that does not resume.
func (m machine) collect() machine {
	m.Helper()
	m.edit(func(st *store.Store) {
		_, replay := openRun(m, st)
		require.NoError(m, replay.Add([]byte("demonstration")))
	})
	return m
}

// evaluate reads a batch with the checkpoint's model, and stores a dataset.
func (m machine) evaluate(restart bool) machine {
	m.Helper()
	m.edit(func(st *store.Store) {
		spec := sampler.Spec{Order: sampler.Shuffle{}, Batch: 4, Seed: 7}
		l := must(st.Loader("main", must(st.Dataset("train"))(m), spec, &store.LoaderOptions{Restart: restart}))(m)
		must(st.Resume())(m)
		storetest.TakeKeys(m, l, 1)
	})
	return m.add("predictions", 1)
}

func (m machine) setKeep(keep int) machine {
	m.Helper()
	require.NoError(m, must(store.Open(m.path, &store.Options{Keep: keep}))(m).Close())
	return m
}

func (m machine) keep() int {
	m.Helper()
	st := must(store.Open(m.path, &store.Options{ReadOnly: true}))(m)
	defer st.Close()
	return st.Keep()
}

// pastTheBest has the runs that have more than their checkpoint "best", at step 3.
var pastTheBest = map[string]func(machine) machine{
	"trained":              func(m machine) machine { return m.train(2) },
	"prepared":             machine.collect,
	"trained and prepared": func(m machine) machine { return m.train(2).collect() },
}

func TestAnEvaluatorsPushLeavesTheRunAlone(t *testing.T) {
	for name, goOn := range pastTheBest {
		for _, restart := range []bool{false, true} {
			r := newFolder(t)
			want := goOn(trained(t).nameCheckpoint("best", 3)).pushed(r).contents()
			m := clone(t, r, pullBest).evaluate(restart)
			_, err := m.pull(r, pullLatest)
			require.ErrorIs(t, err, ErrConflict, "it has work, and not the latest")
			mine := m.pushed(r).contents()
			want["predictions"] = mine["predictions"]
			requireHolds(t, r, want)

			must(m.pull(r, &PullOptions{Datasets: true}))(t)
			require.Equal(t, mine, m.contents(), name)
			m.train(1).pushed(r)
			require.Equal(t, 4, clone(t, r, nil).resumesAt(), "a checkpoint does take the run back")
		}
	}
}

func TestSamplesOnAnOlderCheckpointAreNotPushed(t *testing.T) {
	for _, goOn := range pastTheBest {
		r := newFolder(t)
		want := goOn(trained(t).nameCheckpoint("best", 3)).pushed(r).contents()
		for _, m := range []machine{
			clone(t, r, pullBest).collect(), clone(t, r, pullBest).collect().train(0), clone(t, r, pullBest).overrun().train(0),
		} {
			_, err := m.push(r, &PushOptions{Force: true})
			require.ErrorIs(t, err, ErrConflict)
			require.ErrorContains(t, err, `pull "latest"`)
		}
		requireHolds(t, r, want)
	}
}

func TestPreparationOnTheNewestCheckpointIsPushedByAnyName(t *testing.T) {
	r := newFolder(t)
	trained(t).nameCheckpoint("best", 3).overrun().pushed(r)
	m := clone(t, r, pullBest).collect().pushed(r).collect().pushed(r)
	require.Equal(t, m.contents()["replay"], clone(t, r, pullLatest).train(0).contents()["replay"])
}

func TestAChangeOfRetentionIsWork(t *testing.T) {
	for _, o := range []*PullOptions{nil, pullLatest, {Checkpoint: "3"}, {Datasets: true}} {
		r := newFolder(t)
		trainer := trained(t).pushed(r)
		m := clone(t, r, o).setKeep(-1)
		require.True(t, must(m.pull(r, &PullOptions{Datasets: true}))(t).Ahead)
		require.True(t, must(m.push(r, nil))(t).Changed)
		_, err := trainer.train(1).push(r, nil)
		require.ErrorIs(t, err, ErrConflict, "it would drop a checkpoint that is to be kept")
		require.Equal(t, -1, clone(t, r, pullLatest).keep())
	}
}

func TestAPullOfTheLatestCountsAndKeepsWhatItLeaves(t *testing.T) {
	r := newFolder(t)
	source, m := trained(t).overrun().pushed(r), newMachine(t)
	require.Equal(t, map[string]int{"replay": 4}, must(m.pull(r, pullLatest))(t).LeftSamples)

	// A draw is no work, and gives the remote another head with the same samples.
	source.edit(func(st *store.Store) {
		_, replay := openRun(t, st)
		require.NoError(t, replay.Sample(make([][]byte, 1)))
	})
	left := source.pushed(r).contents()
	for range 2 {
		m.train(1).pushed(r)
		require.Equal(t, left["main"]+" "+left["replay"], clone(t, r, nil).contents()["automatic at 3"])
	}
	m.train(1).pushed(r)
	require.Empty(t, clone(t, r, nil).steps(store.OriginAutomatic), "as many checkpoints as are kept have followed")
}

func TestACopyWaitsForABackgroundCheckpoint(t *testing.T) {
	r := newFolder(t)
	for name, copyTo := range map[string]func(*store.Store, machine) error{
		"backup": func(st *store.Store, to machine) error { return st.Backup(t.Context(), to.path, nil) },
		"push": func(st *store.Store, to machine) error {
			if _, err := r.Push(t.Context(), st, nil); err != nil {
				return err
			}
			_, err := to.pull(r, nil)
			return err
		},
	} {
		st, to := storetest.OpenStore(t, filepath.Join(t.TempDir(), "run.db"), nil), newMachine(t)
		copyBeside := func(failure error) error {
			model, w := io.Pipe()
			must(st.BackgroundCheckpoint(store.CheckpointOptions{Step: 7, Blobs: map[string]io.Reader{"model": model}}))(t)
			go func() {
				_, _ = w.Write(noise("model", 4<<20)) // which returns once it has all been read
				w.CloseWithError(failure)
			}()
			return copyTo(st, to)
		}
		require.ErrorIs(t, copyBeside(errInjected), errInjected, name)
		require.NoError(t, copyBeside(nil), name)
		require.Equal(t, 7, to.resumesAt(), name)
	}
}
