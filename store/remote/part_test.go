package remote

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/store"
)

// resumesAt returns the step of the checkpoint that Resume picks.
func (m machine) resumesAt() int {
	m.Helper()
	st := must(store.Open(m.path, &store.Options{ReadOnly: true}))(m)
	defer st.Close()
	return must(st.Resume())(m).Step
}

// nameCheckpoint makes a named checkpoint of the state that Resume gives.
func (m machine) nameCheckpoint(name string, step int) machine {
	m.Helper()
	m.edit(func(st *store.Store) {
		must(st.Resume())(m)
		blobs := map[string]io.Reader{"model": strings.NewReader(name)}
		must(st.Checkpoint(store.CheckpointOptions{Step: step, Name: name, Blobs: blobs}))(m)
	})
	return m
}

// overrun trains for a step after the newest checkpoint, and makes none.
func (m machine) overrun() machine {
	m.Helper()
	m.edit(func(st *store.Store) {
		must(st.Resume())(m)
		learn(m, st)
	})
	return m
}

// steps lists the checkpoints of one origin.
func (m machine) steps(origin store.Origin) (steps []int) {
	m.Helper()
	st := must(store.Open(m.path, &store.Options{ReadOnly: true}))(m)
	defer st.Close()
	for _, cp := range st.Checkpoints() {
		if cp.Origin == origin {
			steps = append(steps, cp.Step)
		}
	}
	return steps
}

var dataOnly = []*PullOptions{{Datasets: true}, {Only: []string{"more"}}}

func TestPullingDataLeavesTheRunAlone(t *testing.T) {
	for _, choice := range []string{"3", "best", "latest"} {
		for _, steps := range []int{0, 2} {
			r := newFolder(t)
			trained(t).nameCheckpoint("best", 3).train(1).pushed(r)
			m := clone(t, r, &PullOptions{Checkpoint: choice})
			if steps > 0 {
				m.train(steps).overrun()
			}
			want := m.pushed(r).contents()
			require.False(t, must(m.pull(r, &PullOptions{Datasets: true}))(t).Changed)
			require.Equal(t, want, m.contents())

			other := clone(t, r, nil).add("more", 1).pushed(r)
			want["more"] = other.contents()["more"]
			for _, o := range dataOnly {
				must(m.pull(r, o))(t)
				require.Equal(t, want, m.contents(), "at %s after %d steps", choice, steps)
			}
			from := m.resumesAt()
			m.train(1).pushed(r)
			require.Equal(t, from+1, clone(t, r, nil).resumesAt())
		}
	}
}

func TestPullingDataTakesARunOnlyForward(t *testing.T) {
	r := newFolder(t)
	trained(t).nameCheckpoint("best", 3).train(1).pushed(r)
	best, old := clone(t, r, &PullOptions{Checkpoint: "best"}), clone(t, r, &PullOptions{Checkpoint: "4"})
	newest := clone(t, r, &PullOptions{Checkpoint: "latest"})
	trainer := clone(t, r, &PullOptions{Checkpoint: "3"}).train(1).pushed(r)
	clone(t, r, nil).train(5).nameCheckpoint("best", 8).add("more", 1).pushed(r)
	for _, o := range dataOnly {
		for m, want := range map[machine]int{best: 3, newest: 8, trainer: 8} {
			must(m.pull(r, o))(t)
			require.Equal(t, want, m.resumesAt())
		}
		_, err := old.pull(r, o)
		require.ErrorContains(t, err, "no longer has checkpoint 4")
		require.Equal(t, 3, old.resumesAt())
	}
}

func TestAPullOfACheckpointGivesItOrFails(t *testing.T) {
	r := newFolder(t)
	m := trained(t).nameCheckpoint("best", 3).pushed(r)
	best := &PullOptions{Checkpoint: "best"}
	require.True(t, must(m.add("more", 1).pull(r, best))(t).Ahead, "it resumes from there already")

	m.train(1).nameCheckpoint("best", 4)
	_, err := m.pull(r, best)
	require.ErrorIs(t, err, ErrConflict)
	require.True(t, must(m.pull(r, &PullOptions{Checkpoint: "latest"}))(t).Ahead)
	require.Equal(t, 4, m.resumesAt())
	must(m.pull(r, &PullOptions{Checkpoint: "best", Force: true}))(t)
	require.Equal(t, 3, m.resumesAt())

	for _, o := range []*PullOptions{{Checkpoint: "2"}, {Datasets: true}} {
		_, err = clone(t, r, o).add("mine", 1).pull(r, &PullOptions{Checkpoint: "latest"})
		require.ErrorIs(t, err, ErrConflict, "it lacks the latest, and has work")
	}
}

func TestTheAutomaticCheckpointIsNotPulledAlone(t *testing.T) {
	r, m := newFolder(t), trained(t)
	m.overrun()
	m.train(0).pushed(r)
	_, err := newMachine(t).pull(r, &PullOptions{Checkpoint: "5"})
	require.ErrorContains(t, err, "automatic")
}

func TestTheLatestOfARunWithNoCheckpointIsItsStart(t *testing.T) {
	r, m := newFolder(t), newMachine(t).add("train", 8)
	m.edit(func(st *store.Store) { learn(t, st) })
	want := m.pushed(r).contents()
	next := clone(t, r, &PullOptions{Checkpoint: "latest"})
	require.Equal(t, want, next.contents())
	requireHolds(t, r, next.train(1).pushed(r).contents())
}

func TestRetentionHoldsWhenEveryWriterPullsTheLatest(t *testing.T) {
	r := newFolder(t)
	trained(t).nameCheckpoint("best", 3).pushed(r)
	for round := range 8 {
		clone(t, r, &PullOptions{Checkpoint: "latest"}).train(1 + round%2).overrun().pushed(r)
	}
	all := clone(t, r, nil)
	require.Equal(t, []int{3, 13, 14, 15}, all.steps(store.OriginCheckpoint))
	require.LessOrEqual(t, len(all.steps(store.OriginAutomatic)), 2)
}

func TestTheLatestComesWithWhatWasPreparedOnIt(t *testing.T) {
	r, latest := newFolder(t), &PullOptions{Checkpoint: "latest"}
	collector := trained(t).pushed(r)
	early := clone(t, r, latest)
	collector.edit(func(st *store.Store) {
		_, replay := openRun(t, st)
		require.NoError(t, replay.Add([]byte("demonstration")))
	})
	want := collector.pushed(r).contents()["replay"]
	must(early.pull(r, &PullOptions{Datasets: true}))(t)
	for _, m := range []machine{clone(t, r, latest), early} {
		require.Equal(t, want, m.train(0).contents()["replay"])
	}
}

// Release 0.1.0 made testdata/0.1.0. It kept 100 checkpoints, made 8 and pushed. Then it pulled the latest to part.db, and made one more.
func TestWhatTheFirstReleasePushedAndPulledWorksOn(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", "0.1.0"))))
	r := openRemote(t, filepath.Join(dir, "remote"))
	advance := func(m machine, keep int) []int {
		st := must(store.Open(m.path, &store.Options{Keep: keep}))(t)
		checkpoint(t, st, must(st.Resume())(t).Step+1)
		require.NoError(t, st.Close())
		m.pushed(r)
		return clone(t, r, nil).steps(store.OriginCheckpoint)
	}
	latest := &PullOptions{Checkpoint: "latest"}
	require.Equal(t, []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}, advance(machine{t, filepath.Join(dir, "part.db")}, 0))
	require.Len(t, advance(clone(t, r, latest), 0), 11, "nothing is dropped until a retention is set")
	require.Equal(t, []int{11, 12}, advance(clone(t, r, latest), 2))
	require.Equal(t, []int{12, 13}, advance(clone(t, r, latest), 0))
}

func TestARetentionThatTheFirstReleaseLeftUnknownIsToldAndCanBeSet(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS(filepath.Join("testdata", "0.1.0"))))
	r, m, latest := openRemote(t, filepath.Join(dir, "remote")), newMachine(t), &PullOptions{Checkpoint: "latest"}
	require.True(t, must(m.pull(r, latest))(t).KeepUnknown)
	require.Equal(t, -1, m.keep())

	sent := must(m.setKeep(5).push(r, nil))(t)
	require.True(t, sent.Changed)
	require.False(t, sent.KeepUnknown)
	st := storetest.OpenStore(t, clone(t, r, latest).path, nil)
	checkpoint(t, st, 9)
	must(r.Push(t.Context(), st, nil))(t)
	require.Equal(t, []int{5, 6, 7, 8, 9}, clone(t, r, nil).steps(store.OriginCheckpoint))
}

func TestAMountPointWithNothingMountedIsNoEmptyRemote(t *testing.T) {
	dir := must(filepath.EvalSymlinks(t.TempDir()))(t)
	point, m := filepath.Join(dir, "shared disk"), trained(t)
	require.NoError(t, os.Mkdir(point, 0o700))
	set(t, &plannedMounts, filepath.Join(dir, "fstab"))
	set(t, &presentMounts, filepath.Join(dir, "mounts"))
	entry := "server:/export " + strings.ReplaceAll(point, " ", `\040`) + "/ nfs nofail 0 0\n"
	require.NoError(t, os.WriteFile(plannedMounts, []byte("#old "+dir+" nfs\n\n"+entry), 0o600))
	require.NoError(t, os.WriteFile(presentMounts, nil, 0o600))
	for _, place := range []string{point, filepath.Join(point, "job")} {
		_, pulling := newMachine(t).pull(openRemote(t, place), nil)
		_, pushing := m.push(openRemote(t, place), nil)
		for _, err := range []error{pulling, pushing} {
			require.ErrorIs(t, err, store.ErrInvalid)
			require.ErrorContains(t, err, point+" is not mounted")
		}
	}
	require.Empty(t, must(os.ReadDir(point))(t))
	m.pushed(openRemote(t, point+" 2"))

	require.NoError(t, os.WriteFile(presentMounts, []byte(entry), 0o600))
	r := openRemote(t, filepath.Join(point, "job"))
	_, err := newMachine(t).pull(r, nil)
	require.ErrorIs(t, err, store.ErrNotFound)
	m.pushed(r)
}

func TestNothingPushedIsSaidOnlyWhenKnown(t *testing.T) {
	dir := t.TempDir()
	m := trained(t)
	places := []string{filepath.Join(dir, "not", "mounted"), filepath.Join(dir, "not", "mounted") + "/"}
	if link := filepath.Join(dir, "link"); os.Symlink(places[0], link) == nil {
		places = append(places, link)
	}
	for _, place := range places {
		r := openRemote(t, place)
		_, pulling := newMachine(t).pull(r, nil)
		_, pushing := m.push(r, nil)
		_, pruning := r.Prune(t.Context())
		for _, err := range []error{pulling, pushing, pruning} {
			require.ErrorIs(t, err, store.ErrInvalid)
			require.ErrorContains(t, err, "mount it")
		}
	}
	require.NoDirExists(t, filepath.Join(dir, "not"))

	r := newFolder(t)
	_, err := m.push(with(r, failPublishing), nil)
	require.ErrorIs(t, err, errInjected)
	_, err = newMachine(t).pull(r, nil)
	require.ErrorIs(t, err, store.ErrNotFound, "the first push did not finish")

	m.pushed(r).train(1).pushed(r)
	require.NoError(t, os.RemoveAll(filepath.Join(r.url, statesFolder)))
	_, err = newMachine(t).pull(r, nil)
	require.ErrorIs(t, err, store.ErrCorrupt)
}

func TestASecondPushBringsBackNoCheckpointThatRetentionDropped(t *testing.T) {
	r := newFolder(t)
	trained(t).pushed(r)
	m := clone(t, r, &PullOptions{Checkpoint: "2"})
	must(m.pull(r, &PullOptions{Checkpoint: "latest"}))(t)
	m.train(1).pushed(r)
	require.Equal(t, []int{1, 3, 4}, m.steps(store.OriginCheckpoint))
	require.Equal(t, []int{2, 3, 4}, clone(t, r, nil).steps(store.OriginCheckpoint))

	m.add("more", 1).pushed(r)
	require.Equal(t, []int{2, 3, 4}, clone(t, r, nil).steps(store.OriginCheckpoint))
}

func TestARunThatAPushSetsAsideKeepsItsModel(t *testing.T) {
	r := newFolder(t)
	m := trained(t).overrun().pushed(r)
	must(m.pull(r, &PullOptions{Checkpoint: "latest"}))(t)
	m.edit(func(st *store.Store) { must(st.Rollback(3))(t) })
	m.train(1).pushed(r)

	clone(t, r, nil).edit(func(st *store.Store) {
		_, err := st.FindCheckpoint("4")
		require.ErrorIs(t, err, store.ErrNotFound, "the one that it continued was abandoned, and has gone")
		cp := must(st.Rollback(5))(t)
		require.Equal(t, 3, cp.Step)
		require.Equal(t, noise("model3", 20<<10), must(io.ReadAll(must(cp.Blob("model"))(t)))(t))
	})
}
