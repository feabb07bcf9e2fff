package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/migrations"
	"github.com/samplestore/samplestore/store"
)

var errInjected = errors.New("the network is down")

func TestBackendContract(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		ctx, b := t.Context(), r.objects
		require.Empty(t, must(b.list(ctx, "data/"))(t))
		require.NoError(t, b.create(ctx, "data/ab", []byte("0123456789")))
		require.NoError(t, b.create(ctx, "data/b", []byte("x")))
		require.ErrorIs(t, b.create(ctx, "data/ab", []byte("other")), fs.ErrExist)
		require.Equal(t, map[string]int{"data/ab": 10}, must(b.list(ctx, "data/a"))(t))

		part := make([]byte, 4)
		require.NoError(t, b.read(ctx, "data/ab", 3, part))
		require.Equal(t, "3456", string(part))
		require.ErrorIs(t, b.read(ctx, "data/ab", 8, part), store.ErrCorrupt)
		require.ErrorIs(t, b.read(ctx, "data/ab", 20, part), store.ErrCorrupt)
		for range 2 {
			require.NoError(t, b.remove(ctx, "data/ab"))
		}
		require.ErrorIs(t, b.read(ctx, "data/ab", 0, part), fs.ErrNotExist)

		for round := range 3 {
			errs := together(4, func(int) error { return b.create(ctx, fmt.Sprint("data/race", round), part) })
			require.Len(t, slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, fs.ErrExist) }), 1)
		}
	})
}

func together(n int, action func(i int) error) []error {
	errs := make([]error, n)
	var group sync.WaitGroup
	for i := range errs {
		group.Go(func() { errs[i] = action(i) })
	}
	group.Wait()
	return errs
}

func TestARunMovesFromMachineToMachine(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		_, err := newMachine(t).pull(r, nil)
		require.ErrorIs(t, err, store.ErrNotFound)

		first := trained(t).pushed(r)
		requireHolds(t, r, first.contents())
		for range 3 {
			clone(t, r, nil).train(2).pushed(r)
		}
		reference := trained(t).train(6).contents()
		requireHolds(t, r, reference)
		must(first.pull(r, nil))(t)
		require.Equal(t, reference, first.contents())
	})
}

func TestOnlyWhatIsMissingMoves(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		a := trained(t)
		var done, total int64
		whole := must(a.push(r, &PushOptions{Progress: func(d, n int64) { done, total = d, n }}))(t)
		require.Greater(t, done, int64(320<<10))
		require.Equal(t, total, done)
		_, size := stored(t, r)
		require.InDelta(t, size, whole.Bytes, 1000)
		b := clone(t, r, nil)

		require.Equal(t, Transfer{}, must(a.push(r, nil))(t))
		require.False(t, must(b.pull(r, nil))(t).Changed)
		a.train(1)
		for _, moved := range []Transfer{must(a.push(r, nil))(t), must(b.pull(r, nil))(t)} {
			require.True(t, moved.Changed)
			require.Greater(t, moved.Bytes, 20<<10)
			require.Less(t, moved.Bytes, 60<<10)
		}
		require.Equal(t, a.contents(), b.contents())
	})
}

func TestAnEmptyStore(t *testing.T) {
	r, m := newFolder(t), newMachine(t)
	m.edit(func(*store.Store) {})
	require.Empty(t, m.pushed(r).contents())
	requireHolds(t, r, m.contents())
	requireHolds(t, r, m.add("train", 3).pushed(r).contents())
}

func TestPushOfALiveStoreTakesTheStateAtItsStart(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		m := trained(t)
		want := m.contents()
		m.edit(func(st *store.Store) {
			must(with(r, at("list", statesFolder, func() {
				require.NoError(t, st.Remove("test", nil))
				for step := 4; step < 10; step++ {
					learn(t, st)
					checkpoint(t, st, step)
				}
			})).Push(t.Context(), st, nil))(t)
		})
		requireHolds(t, r, want)
	})
}

// failFrom fails every request from the nth on.
func failFrom(n int) hook {
	return func(string, string) error {
		if n--; n < 0 {
			return errInjected
		}
		return nil
	}
}

func TestAPushCutAtAnyRequestLeavesAWholeState(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		m := trained(t).pushed(r)
		before := m.contents()
		after := m.train(1).add("more", 300).contents()
		for cut := 0; ; cut++ {
			_, err := m.push(with(r, failFrom(cut)), nil)
			must(r.Prune(t.Context()))(t)
			got := clone(t, r, nil).contents()
			if maps.Equal(got, after) {
				require.Greater(t, cut, 5)
				return
			}
			require.ErrorIs(t, err, errInjected)
			require.Equal(t, before, got, "cut at %d", cut)
		}
	})
}

func failPublishing(verb, name string) error {
	if verb == "create" && strings.HasPrefix(name, statesFolder) {
		return errInjected
	}
	return nil
}

func TestAPushReusesThePacksOfOneThatFailed(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		m := trained(t)
		_, err := m.push(with(r, failPublishing), nil)
		require.ErrorIs(t, err, errInjected)
		require.Less(t, must(m.train(1).push(r, nil))(t).Bytes, 60<<10)
		requireHolds(t, r, m.contents())
	})
}

func TestAPullCutAtAnyRequestChangesNothing(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		source := trained(t).pushed(r)
		old, fresh := clone(t, r, nil), newMachine(t)
		before := old.contents()
		source.train(1).add("more", 300).pushed(r)
		for _, m := range []machine{old, fresh} {
			for cut := 0; ; cut++ {
				_, err := m.pull(with(r, failFrom(cut)), nil)
				if err == nil {
					break
				}
				require.ErrorIs(t, err, errInjected)
				if m == old {
					require.Equal(t, before, m.contents())
				} else {
					require.Empty(t, must(os.ReadDir(filepath.Dir(m.path)))(t))
				}
			}
			require.Equal(t, source.contents(), m.contents())
			require.Len(t, must(os.ReadDir(filepath.Dir(m.path)))(t), 1)
		}
	})
}

func TestCancelling(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		trained(t).pushed(r)
		ctx, cancel := context.WithCancel(t.Context())
		m := newMachine(t)
		_, err := r.Pull(ctx, m.path, &PullOptions{Progress: func(int64, int64) { cancel() }})
		require.ErrorIs(t, err, context.Canceled)
		require.NoFileExists(t, m.path)
	})
}

func TestOfTwoRacingPushersOneIsRefused(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		machines := []machine{newMachine(t), newMachine(t)}
		for round := range 5 { // the first is for an empty remote
			var bothReady sync.WaitGroup
			bothReady.Add(2)
			for i, m := range machines {
				m.add(fmt.Sprint("data", round, i), 2)
			}
			errs := together(2, func(i int) error {
				wait := at("create", statesFolder, func() { bothReady.Done(); bothReady.Wait() })
				_, err := machines[i].push(with(r, wait), &PushOptions{Force: round%2 == 1})
				return err
			})
			winner := slices.Index(errs, nil)
			require.NotEqual(t, -1, winner, errs)
			require.ErrorIs(t, errs[1-winner], ErrConflict)
			must(machines[1-winner].pull(r, &PullOptions{Force: true}))(t)
			require.Equal(t, machines[winner].contents(), machines[1-winner].contents())
		}
	})
}

func TestASlowPusherCannotTakeADeletedGeneration(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		fast := trained(t).pushed(r)
		_, err := clone(t, r, nil).train(1).push(with(r, at("create", statesFolder, func() {
			for range keptStates + 1 {
				fast.train(1).pushed(r)
			}
			assert.NotContains(t, must(r.objects.list(t.Context(), statesFolder))(t), stateName(2))
		})), nil)
		require.ErrorIs(t, err, ErrConflict)
		requireHolds(t, r, fast.contents())
	})
}

// doubled sends each write twice, as a client does when the first answer is lost.
type doubled struct{ backend }

func (d doubled) create(ctx context.Context, name string, data []byte) error {
	_ = d.backend.create(ctx, name, data)
	return d.backend.create(ctx, name, data)
}

func TestARetriedWriteIsNotALostRace(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		r.objects = doubled{r.objects}
		m := trained(t)
		require.True(t, must(m.push(r, nil))(t).Changed)
		requireHolds(t, r, m.contents())
	})
}

type overwriting struct{ backend }

func (o overwriting) create(ctx context.Context, name string, data []byte) error {
	return errors.Join(o.remove(ctx, name), o.backend.create(ctx, name, data))
}

func TestAServiceWithoutConditionalWritesIsRefused(t *testing.T) {
	r := newFolder(t)
	r.objects = overwriting{r.objects}
	_, err := trained(t).push(r, nil)
	require.ErrorContains(t, err, "If-None-Match")
}

func TestManyPushesDoNotSlowTheNext(t *testing.T) {
	r, m := newFolder(t), trained(t)
	requests := 0
	counted := with(r, func(string, string) error { requests++; return nil })
	var pushes, pulls, sizes []int
	m.edit(func(st *store.Store) {
		for step := range 120 {
			learn(t, st)
			checkpoint(t, st, step)
			requests = 0
			must(counted.Push(t.Context(), st, nil))(t)
			if pushes = append(pushes, requests); step%20 == 19 {
				requests = 0
				sizes = append(sizes, must(newMachine(t).pull(counted, nil))(t).Bytes)
				pulls = append(pulls, requests)
			}
		}
	})
	require.LessOrEqual(t, slices.Max(pushes[1:]), 13)
	require.LessOrEqual(t, slices.Max(pulls), 40)
	require.Less(t, slices.Max(sizes), sizes[0]*5/4)
}

func TestDamageIsFoundAndResendRepairsIt(t *testing.T) {
	onEach(t, func(t *testing.T, r *Remote) {
		ctx, m := t.Context(), newMachine(t).add("train", 300).pushed(r)
		for _, kind := range []string{".pack", ".index"} {
			for _, harm := range []func([]byte) []byte{
				func(data []byte) []byte { data[len(data)-30] ^= 1; return data },
				func(data []byte) []byte { return data[:len(data)-1] },
				func([]byte) []byte { return nil },
			} {
				must(r.Prune(ctx))(t)
				sizes := must(r.objects.list(ctx, dataFolder))(t)
				names := slices.DeleteFunc(slices.Collect(maps.Keys(sizes)), func(name string) bool { return !strings.HasSuffix(name, kind) })
				name := slices.MaxFunc(names, func(a, b string) int { return sizes[a] - sizes[b] })
				data := make([]byte, sizes[name])
				require.NoError(t, errors.Join(r.objects.read(ctx, name, 0, data), r.objects.remove(ctx, name)))
				if data = harm(data); data != nil {
					require.NoError(t, r.objects.create(ctx, name, data))
				} else {
					_, err := r.Prune(ctx)
					require.ErrorIs(t, err, store.ErrCorrupt)
				}

				fresh := newMachine(t)
				_, err := fresh.pull(r, nil)
				require.ErrorIs(t, err, store.ErrCorrupt)
				require.ErrorContains(t, err, name)
				require.NoFileExists(t, fresh.path)
				must(m.push(r, &PushOptions{Resend: true, Force: kind == ".index"}))(t)
				requireHolds(t, r, m.contents())
			}
		}
	})
}

func TestADamagedStoreIsNotPushedAndAForcedPullRepairsIt(t *testing.T) {
	r := newFolder(t)
	m := trained(t).pushed(r)
	want := m.contents()
	whole := must(os.ReadFile(m.path))(t)
	whole[strings.Index(string(whole), string(noise("test7", 1024)))] ^= 1
	require.NoError(t, os.WriteFile(m.path, whole, 0o600))

	_, err := m.push(newFolder(t), nil)
	require.ErrorIs(t, err, store.ErrCorrupt)

	salvaged := newMachine(t)
	must(store.Salvage(t.Context(), m.path, salvaged.path, nil))(t)
	_, err = salvaged.push(r, nil)
	require.ErrorIs(t, err, ErrConflict, "it has lost a row that the remote has")

	require.Equal(t, 1, must(m.pull(r, &PullOptions{Force: true}))(t).Blocks)
	require.Equal(t, want, m.contents())
}

func TestAStateOfANewerReleaseIsRefused(t *testing.T) {
	r := newFolder(t)
	block := must(blocks.EncodeManifest(published{Layout: layoutVersion, Format: migrations.Newest + 1, Generation: 1}))(t)
	require.NoError(t, r.objects.create(t.Context(), stateName(1), block))
	_, err := trained(t).push(r, &PushOptions{Force: true})
	require.ErrorIs(t, err, store.ErrVersion)
}

func FuzzIndex(f *testing.F) {
	p := &pack{Name: "data/push-0-0123456789abcdef.pack", Start: 50, Blocks: blocks.Refs{{Size: 30, Kind: 1}}}
	f.Add(must(blocks.EncodeManifest([]*pack{p}))(f)[24:], liveBitmap([]*pack{p}, maps.Collect(p.places())))
	f.Fuzz(func(t *testing.T, payload, live []byte) {
		var packs [1]*pack // msgpack trusts the length of a slice, which a checksum guards
		places := map[blocks.Ref]place{}
		if _, err := blocks.DecodeManifest(payload, &packs); err != nil || addPlaces(places, packs[:], live) != nil {
			return
		}
		for ref, at := range places {
			require.LessOrEqual(t, at.offset+int(ref.Size), at.pack.size())
			require.True(t, filepath.IsLocal(at.pack.Name))
		}
	})
}
