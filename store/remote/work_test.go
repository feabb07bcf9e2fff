package remote

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

func TestWorkIsNeverOverwritten(t *testing.T) {
	for name, work := range map[string]func(*testing.T, *store.Store){
		"checkpoint": func(t *testing.T, st *store.Store) { checkpoint(t, st, 9) },
		"removal":    func(t *testing.T, st *store.Store) { require.NoError(t, st.Remove("test", nil)) },
		"rollback":   func(t *testing.T, st *store.Store) { must(st.Rollback(2))(t) },
		"add": func(t *testing.T, st *store.Store) {
			_, replay := openRun(t, st)
			require.NoError(t, replay.Add([]byte("new")))
		},
		"removed reservoir": func(t *testing.T, st *store.Store) { require.NoError(t, st.Remove("replay", nil)) },
		"resumed away": func(t *testing.T, st *store.Store) {
			must(st.Resume())(t)
			learn(t, st)
			must(st.Resume())(t)
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFolder(t)
			a := trained(t).pushed(r)
			b := clone(t, r, nil)
			b.edit(func(st *store.Store) { work(t, st) })
			mine := b.contents()
			require.True(t, must(b.pull(r, nil))(t).Ahead)

			a.train(1).pushed(r)
			for _, o := range []*PullOptions{nil, {Datasets: true}, {Checkpoint: "latest"}} {
				_, err := b.pull(r, o)
				require.ErrorIs(t, err, ErrConflict)
			}
			_, err := b.push(r, nil)
			require.ErrorIs(t, err, ErrConflict)
			require.Equal(t, mine, b.contents())
			requireHolds(t, r, a.contents())

			must(b.push(r, &PushOptions{Force: true}))(t)
			requireHolds(t, r, mine)
		})
	}
}

func TestResumingAndReadingIsNoWork(t *testing.T) {
	for name, start := range map[string]func(*testing.T) machine{
		"no checkpoint":   func(t *testing.T) machine { return newMachine(t).add("train", 8) },
		"at a checkpoint": trained,
		"past a checkpoint": func(t *testing.T) machine {
			m := trained(t)
			m.edit(func(st *store.Store) {
				must(st.Resume())(t)
				learn(t, st)
			})
			return m
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newFolder(t)
			pusher := start(t).pushed(r)
			puller, trainer := clone(t, r, nil), clone(t, r, nil)
			for _, m := range []machine{pusher, puller} {
				m.edit(func(st *store.Store) {
					must(st.Resume())(t)
					loader, replay := openRun(t, st)
					if require.NoError(t, loader.Seek(50)); replay.Len() > 0 {
						require.NoError(t, replay.Sample(make([][]byte, 4)))
					}
				})
				require.False(t, must(m.pull(r, nil))(t).Changed)
			}
			pusher.pushed(r)
			trainer.train(1).pushed(r)
			for _, m := range []machine{pusher, puller} {
				_, err := m.push(r, nil)
				require.ErrorIs(t, err, ErrConflict)
				must(m.pull(r, nil))(t)
				require.Equal(t, trainer.contents(), m.contents())
			}
		})
	}
}

func TestAPositionIsWorkWhereNoCheckpointUndoesIt(t *testing.T) {
	r := newFolder(t)
	source := newMachine(t).add("train", 8).pushed(r)
	opened, moved := clone(t, r, nil), clone(t, r, nil)
	opened.edit(func(st *store.Store) { openRun(t, st) })
	moved.edit(func(st *store.Store) {
		loader, _ := openRun(t, st)
		require.NoError(t, loader.Seek(1))
	})
	source.add("more", 1).pushed(r)
	must(opened.pull(r, nil))(t)
	_, err := moved.pull(r, nil)
	require.ErrorIs(t, err, ErrConflict)
}

func TestACompactedStoreIsTheSameStore(t *testing.T) {
	r := newFolder(t)
	m := trained(t).pushed(r)
	require.NoError(t, store.Compact(t.Context(), m.path, nil))
	require.False(t, must(m.push(r, nil))(t).Changed)
	requireHolds(t, r, m.train(1).pushed(r).contents())
}

func TestUnrelatedStoresAreKeptApart(t *testing.T) {
	r := newFolder(t)
	trained(t).pushed(r)
	other := newMachine(t).add("other", 1)
	_, err := other.push(r, nil)
	require.ErrorIs(t, err, ErrConflict)
	_, err = other.pull(r, nil)
	require.ErrorIs(t, err, ErrConflict)
}

func TestPullIntoAStoreInUse(t *testing.T) {
	r := newFolder(t)
	source := trained(t).pushed(r)
	m := clone(t, r, &PullOptions{Datasets: true})
	defer must(store.Open(m.path, &store.Options{ReadOnly: true}))(t).Close()
	require.False(t, must(m.pull(r, &PullOptions{Datasets: true}))(t).Changed)
	source.train(1).pushed(r)
	require.False(t, must(m.pull(r, &PullOptions{Datasets: true}))(t).Changed, "no dataset changed")
	source.add("more", 1).pushed(r)
	_, err := m.pull(r, &PullOptions{Datasets: true})
	require.ErrorIs(t, err, store.ErrLocked)
}

func names(contents map[string]string) []string { return slices.Sorted(maps.Keys(contents)) }

func TestPartialPulls(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		whole := trained(t).pushed(r).contents()
		for _, c := range []struct {
			options PullOptions
			want    []string
			limit   int
		}{
			{PullOptions{Only: []string{"test"}}, []string{"test"}, 40 << 10},
			{PullOptions{Only: []string{"replay"}}, []string{"replay"}, 40 << 10},
			{PullOptions{Datasets: true}, []string{"test", "train"}, 350 << 10},
			{PullOptions{Checkpoint: "latest"}, []string{"checkpoint at 3", "main", "replay", "test", "train"}, 390 << 10},
			{PullOptions{Checkpoint: "4", Only: []string{"replay"}}, []string{"checkpoint at 3", "main", "replay"}, 60 << 10},
		} {
			m := newMachine(t)
			require.Less(t, must(m.pull(r, &c.options))(t).Bytes, c.limit, c.options)
			got := m.contents()
			require.Equal(t, c.want, names(got))
			require.Subset(t, whole, got)
			require.False(t, must(m.pull(r, &c.options))(t).Changed)
			require.False(t, must(m.push(r, &PushOptions{Force: true}))(t).Changed)
			must(m.pull(r, nil))(t)
			require.Equal(t, whole, m.contents())
		}
		for _, o := range []PullOptions{{Only: []string{"nothing"}}, {Checkpoint: "9"}} {
			m := newMachine(t)
			_, err := m.pull(r, &o)
			require.ErrorIs(t, err, store.ErrInvalid)
			require.NoFileExists(t, m.path)
		}
	})
}

func TestAPartialPullAddsToWhatIsHeld(t *testing.T) {
	r := newFolder(t)
	source := trained(t).add("third", 1).pushed(r)
	some, all := clone(t, r, &PullOptions{Only: []string{"test"}}), clone(t, r, nil)
	source.train(1).pushed(r)
	for _, m := range []machine{some, all} {
		must(m.pull(r, &PullOptions{Only: []string{"third"}}))(t)
	}
	require.Equal(t, []string{"test", "third"}, names(some.contents()))
	require.Equal(t, source.contents(), all.contents())
}

func TestTrainingOnFromOneCheckpointKeepsTheRest(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		source := trained(t).overrun()
		before := source.pushed(r).contents()
		options := &PullOptions{Checkpoint: "latest", Only: []string{"train"}}
		m := clone(t, r, options)

		want := maps.Clone(before)
		want["extra"] = m.add("extra", 1).pushed(r).contents()["extra"]
		requireHolds(t, r, want)

		want["automatic at 3"] = before["main"] + " " + before["replay"]
		for round := range 2 {
			delete(want, fmt.Sprint("checkpoint at ", round+1)) // by retention
			require.True(t, must(m.train(1).pull(r, options))(t).Ahead)
			maps.Copy(want, m.pushed(r).contents())
			must(r.Prune(t.Context()))(t)
			requireHolds(t, r, want)
		}
		require.Equal(t, trained(t).train(2).contents()["checkpoint at 5"], want["checkpoint at 5"])
		must(source.pull(r, nil))(t)
		require.Equal(t, want, source.contents())
	})
}

func TestAnOlderCheckpointResumesAsItself(t *testing.T) {
	r := newFolder(t)
	whole := trained(t).pushed(r).contents()
	for _, m := range []machine{newMachine(t), clone(t, r, nil)} {
		must(m.pull(r, &PullOptions{Checkpoint: "3"}))(t)
		require.Equal(t, whole["checkpoint at 3"], m.train(1).contents()["checkpoint at 3"])
	}
}

func TestAPartialPullCannotEraseTheRest(t *testing.T) {
	r := newFolder(t)
	source := trained(t).pushed(r)
	want := source.contents()
	refused := func(m machine, to *Remote) {
		t.Helper()
		for _, o := range []PushOptions{{}, {Force: true}, {Force: true, Resend: true}} {
			_, err := m.push(to, &o)
			require.ErrorIs(t, err, ErrConflict)
		}
		requireHolds(t, r, want)
	}
	train := &PullOptions{Only: []string{"train"}}
	refused(clone(t, r, train).train(1), r)
	refused(clone(t, r, train).add("test", 1), r)

	// Nor by way of another remote, which works as any other.
	second := newFolder(t)
	m := clone(t, r, train).pushed(second).train(1).pushed(second)
	requireHolds(t, second, m.contents())
	refused(clone(t, second, nil), r)
	refused(clone(t, second, &PullOptions{Datasets: true}).add("extra", 1), r)
	_, err := source.pull(second, nil)
	require.ErrorIs(t, err, ErrConflict)

	late := clone(t, r, train).add("late", 1)
	want["extra"] = clone(t, r, train).add("extra", 1).pushed(r).contents()["extra"]
	refused(late, r)
}

func TestAPartialPullCannotBreakTheRunThatItLeftOut(t *testing.T) {
	r := newFolder(t)
	want := trained(t).pushed(r).contents()
	data := &PullOptions{Datasets: true}
	for cause, m := range map[string]machine{
		`reservoir`:             clone(t, r, data).add("replay", 1),
		`reads dataset "train"`: clone(t, r, data).remove("train"),
		`removed or replaced`:   clone(t, r, data).remove("train").add("train", 7),
	} {
		for _, o := range []PushOptions{{}, {Force: true}} {
			_, err := m.push(r, &o)
			require.ErrorIs(t, err, ErrConflict, cause)
			require.ErrorContains(t, err, cause)
		}
	}
	requireHolds(t, r, want)

	m := clone(t, r, data).remove("test")
	m.edit(func(st *store.Store) {
		w := must(st.AppendDataset("train"))(t)
		require.NoError(t, w.Append(store.Sequence{Data: []byte("more")}))
		require.NoError(t, w.Commit())
	})
	require.True(t, must(m.push(r, nil))(t).Changed)
}

func TestPushAfterPullingAnOldCheckpointAbandonsTheLaterOnes(t *testing.T) {
	r := newFolder(t)
	trained(t).pushed(r)
	abandoned := func() (ids []int) {
		clone(t, r, nil).edit(func(st *store.Store) {
			for _, cp := range st.Checkpoints() {
				if cp.Abandoned {
					ids = append(ids, cp.ID)
				}
			}
		})
		return ids
	}
	m := clone(t, r, &PullOptions{Checkpoint: "2"}).add("more", 1).pushed(r)
	require.Empty(t, abandoned())
	m.train(1).pushed(r)
	require.Equal(t, []int{4}, abandoned(), "and retention has dropped the other")
}
