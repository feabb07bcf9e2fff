package remote

import (
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

// wasted returns a pushed store whose remote has dead packs, and one that is mostly dead.
func wasted(t *testing.T, r *Remote) machine {
	m := trained(t).pushed(r).add("kept", 5).add("dropped", 40).pushed(r).remove("dropped")
	for range 4 {
		m.train(1).pushed(r)
	}
	return m
}

func TestPruneLeavesLittleMoreThanANewPush(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		_, err := r.Prune(t.Context())
		require.ErrorIs(t, err, store.ErrNotFound)
		m := wasted(t, r)
		require.NoError(t, r.objects.create(t.Context(), "data/notes.txt", []byte("mine")))
		_, before := stored(t, r)

		pruned := must(r.Prune(t.Context()))(t)
		_, after := stored(t, r)
		require.Positive(t, pruned.WrittenBytes)
		require.Equal(t, after-len("mine"), pruned.KeptBytes)
		require.InDelta(t, before-after, pruned.DeletedBytes-pruned.WrittenBytes, 2000)
		require.Less(t, after, must(m.push(newFolder(t), nil))(t).Bytes*11/10)
		require.Equal(t, Pruned{KeptBytes: pruned.KeptBytes}, must(r.Prune(t.Context()))(t))
		requireHolds(t, r, m.contents())
		require.False(t, must(m.push(r, nil))(t).Changed)
	})
}

func TestPruneJoinsSmallPacks(t *testing.T) {
	r, m := newFolder(t), newMachine(t)
	r.packSize = 1 << 20
	for i := range 2 * smallPacks {
		m.add(fmt.Sprint("data", i), 8).pushed(r)
	}
	must(r.Prune(t.Context()))(t)
	objects, _ := stored(t, r)
	require.Equal(t, 2, objects)
	requireHolds(t, r, m.contents())
}

func TestPruneDeletesTheFilesOfAKilledPush(t *testing.T) {
	r := newFolder(t)
	m := trained(t).pushed(r)
	left := filepath.Join(r.url, "data", "push-1-0123456789abcdef.pack.0123456789abcdef.tmp")
	require.NoError(t, os.WriteFile(left, []byte("half"), 0o600))
	must(r.Prune(t.Context()))(t)
	require.FileExists(t, left, "its writer may be alive")
	m.train(1).pushed(r)
	must(r.Prune(t.Context()))(t)
	require.NoFileExists(t, left)
}

// atEveryRequest runs an operation again and again, with an interruption before its first request, its second, and so on.
func atEveryRequest(r *Remote, interruption func(), operation func(*Remote)) {
	for cut, reached := 0, true; reached; cut += 1 + cut/8 {
		left := cut
		reached = false
		operation(with(r, func(string, string) error {
			if left--; left == -1 {
				reached = true
				interruption()
			}
			return nil
		}))
	}
}

// churn leaves the remote with a pack that a prune will rewrite.
func churn(m machine, r *Remote) {
	m.add("dropped", 40).train(1).pushed(r).remove("dropped").pushed(r)
}

func TestPruneDuringAPush(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		m := trained(t)
		atEveryRequest(r, func() { must(r.Prune(t.Context()))(t) }, func(interrupted *Remote) {
			churn(m, r)
			m.add("dropped", 40).train(3).pushed(interrupted) // with blocks that were dead
			requireHolds(t, r, m.contents())
			m.remove("dropped")
		})
	})
}

func TestPushAndPruneDuringAPull(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		m := trained(t).pushed(r)
		var after map[string]string
		atEveryRequest(r, func() {
			after = m.train(3).pushed(r).contents()
			must(r.Prune(t.Context()))(t)
		}, func(interrupted *Remote) {
			before := m.contents()
			got := clone(t, interrupted, nil).contents()
			require.Contains(t, []map[string]string{before, after}, got)
		})
	})
}

func TestPushAndPruneDuringAPrune(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		m := trained(t)
		atEveryRequest(r, func() {
			m.train(1).pushed(r)
			must(r.Prune(t.Context()))(t)
		}, func(interrupted *Remote) {
			churn(m, r)
			must(interrupted.Prune(t.Context()))(t)
			requireHolds(t, r, m.contents())
		})
	})
}

func TestAllAtOnce(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		m, follower := trained(t).pushed(r), newMachine(t)
		var finished atomic.Bool
		for _, err := range together(3, func(i int) (err error) {
			for step := 0; err == nil && !finished.Load(); step++ {
				switch i {
				case 0:
					_, err = m.train(1).push(r, nil)
					finished.Store(step == 15 || err != nil)
				case 1:
					_, err = r.Prune(t.Context())
				default:
					if _, err = follower.pull(r, nil); err == nil {
						assert.Contains(t, follower.contents(), "replay")
					}
				}
			}
			return err
		}) {
			require.NoError(t, err)
		}
		requireHolds(t, r, m.contents())
	})
}
