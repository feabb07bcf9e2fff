package main

// The remote suite pushes to a folder, which is sent the same objects as S3 would be.
//
// Method. Samples are incompressible, and checksums and syncs are on.
//
//   - Bytes pushed: a full uniform reservoir is pushed once. Then, 200 times, it is offered
//     samples until 1% of its slots hold a new one, checkpointed with the default retention,
//     and pushed. The figure is all bytes written to the remote over the bytes of the changed
//     slots. The second hundred, by when the reservoir rewrites its old segments steadily, also
//     counts what a prune after every tenth push rewrites. A last pull is compared with the store.
//   - Whole push and pull: the full reservoir, to an empty folder and to a new store, against
//     copying the store's file and syncing the copy. The page cache is warm.
//   - Many pushes: a small store is checkpointed and pushed 1,000 times, and never pruned. The
//     next push and a whole pull are timed against a twin that was pushed 10 times.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/random"
	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/remote"
)

func init() { register("remote", runRemote) }

const (
	remoteSeed   = 7
	remoteRounds = 100
)

func runRemote(r *Run) error {
	if err := remoteBuffer(r, "128 B", r.Scaled(2_000_000), 128); err != nil {
		return err
	}
	if err := remoteBuffer(r, "4 KiB", r.Scaled(100_000), 4096); err != nil {
		return err
	}
	return remoteManyPushes(r)
}

// A remoteTrainer has a store with one reservoir, and a remote.
type remoteTrainer struct {
	dir    string
	st     *store.Store
	replay *store.Reservoir[[]byte]
	remote *remote.Remote
	noise  *rand.ChaCha8
	sample []byte
}

// withRemoteTrainer runs work on a trainer whose reservoir is full and checkpointed.
func withRemoteTrainer(r *Run, capacity, size int, work func(*remoteTrainer) error) (err error) {
	t := &remoteTrainer{noise: rand.NewChaCha8([32]byte{}), sample: make([]byte, size)}
	if t.dir, err = os.MkdirTemp(r.Dir, ""); err != nil {
		return err
	}
	defer os.RemoveAll(t.dir)
	if t.remote, err = remote.Open(filepath.Join(t.dir, "remote"), nil); err != nil {
		return err
	}
	if t.st, err = store.Open(filepath.Join(t.dir, "run.db"), nil); err != nil {
		return err
	}
	defer t.st.Close()
	t.replay, err = store.OpenReservoir(t.st, "replay", codec.Bytes{}, store.ReservoirOptions{Capacity: capacity, Seed: remoteSeed})
	if err == nil {
		err = t.change(capacity)
	}
	if err != nil {
		return err
	}
	return work(t)
}

// change offers samples until n slots hold a new one, and takes a checkpoint.
func (t *remoteTrainer) change(n int) error {
	slots, capacity := random.NewSlots(remoteSeed, 0), t.replay.Stats().Capacity
	changed := make([]bool, capacity)
	for seen := t.replay.Seen(); n > 0; seen++ {
		if _, slot := slots.NextKept(capacity, seen, seen+1); slot >= 0 {
			_, _ = t.noise.Read(t.sample)
			if !changed[slot] {
				changed[slot], n = true, n-1
			}
		}
		if err := t.replay.Add(t.sample); err != nil {
			return err
		}
	}
	_, err := t.st.Checkpoint(store.CheckpointOptions{Step: t.replay.Seen()})
	return err
}

func (t *remoteTrainer) push() (int, error) {
	sent, err := t.remote.Push(context.Background(), t.st, nil)
	return sent.Bytes, err
}

func (t *remoteTrainer) changeAndPush(n int) (int, error) {
	if err := t.change(n); err != nil {
		return 0, err
	}
	return t.push()
}

func (t *remoteTrainer) copyPath() string { return filepath.Join(t.dir, "copy.db") }

func (t *remoteTrainer) removeCopy() error { return os.RemoveAll(t.copyPath()) }

func (t *remoteTrainer) pull() (int, error) {
	_, err := t.remote.Pull(context.Background(), t.copyPath(), nil)
	return 1, err
}

func (t *remoteTrainer) copyFile() (int, error) {
	from, err := os.Open(t.st.Path())
	if err != nil {
		return 0, err
	}
	defer from.Close()
	to, err := os.Create(t.copyPath())
	if err != nil {
		return 0, err
	}
	_, err = io.Copy(to, from)
	return 1, errors.Join(err, to.Sync(), to.Close())
}

func (t *remoteTrainer) verify() error {
	if _, err := t.pull(); err != nil {
		return err
	}
	st, err := store.Open(t.copyPath(), &store.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	defer st.Close()
	pulled, err := store.OpenReservoir(st, "replay", codec.Bytes{}, store.ReservoirOptions{})
	for slot := 0; err == nil && slot < t.replay.Len(); slot++ {
		want, wantErr := t.replay.At(slot)
		got, gotErr := pulled.At(slot)
		if err = errors.Join(wantErr, gotErr); err == nil && !bytes.Equal(want, got) {
			err = fmt.Errorf("the pulled slot %d differs", slot)
		}
	}
	return err
}

func remoteBuffer(r *Run, name string, capacity, size int) error {
	pushRow, pullRow := name+": whole push", name+": whole pull"
	byteRows := []string{name + ": bytes pushed, checkpoints 1-100", name + ": bytes pushed, checkpoints 101-200 with prunes"}
	if !r.Wants(append(byteRows, pushRow, pullRow)...) {
		return nil
	}
	return withRemoteTrainer(r, capacity, size, func(t *remoteTrainer) error {
		warm := func() error {
			_, err := recache(t.dir)
			return err
		}
		peers := []Contestant{{Name: "file copy", Before: warm, Run: t.copyFile, After: t.removeCopy}}
		err := r.Compare(Comparison{Row: pushRow, Repeats: 3, Peers: peers, Ours: Contestant{
			Before: func() error { return errors.Join(os.RemoveAll(t.remote.String()), warm()) },
			Run: func() (int, error) {
				_, err := t.push()
				return 1, err
			},
		}})
		if _, pushErr := t.push(); err != nil || pushErr != nil {
			return errors.Join(err, pushErr)
		}
		err = r.Compare(Comparison{Row: pullRow, Repeats: 3, Peers: peers, Ours: Contestant{Before: warm, Run: t.pull, After: t.removeCopy}})
		if err != nil || !r.Wants(byteRows...) {
			return err
		}
		changed := max(capacity/100, 1)
		for i, row := range byteRows {
			written, err := t.rounds(changed, i == 1)
			if err != nil {
				return err
			}
			r.AtMost(row, "x the changed bytes", float64(written)/float64(remoteRounds*changed*size), 3)
		}
		return t.verify()
	})
}

// rounds returns the bytes written to the remote over remoteRounds checkpoints.
func (t *remoteTrainer) rounds(changed int, prune bool) (written int, err error) {
	for round := 1; round <= remoteRounds; round++ {
		var pruned remote.Pruned
		sent, err := t.changeAndPush(changed)
		if err == nil && prune && round%10 == 0 {
			pruned, err = t.remote.Prune(context.Background())
		}
		if err != nil {
			return 0, err
		}
		written += sent + pruned.WrittenBytes
	}
	return written, nil
}

func remoteManyPushes(r *Run) error {
	const pushRow, pullRow, capacity, changed = "after many pushes: next push", "after many pushes: whole pull", 20_000, 200
	if !r.Wants(pushRow, pullRow) {
		return nil
	}
	after := func(pushes int, work func(*remoteTrainer) error) error {
		return withRemoteTrainer(r, capacity, 128, func(t *remoteTrainer) error {
			for range pushes {
				if _, err := t.changeAndPush(changed); err != nil {
					return err
				}
			}
			return work(t)
		})
	}
	step := func(name string, t *remoteTrainer) Contestant {
		return Contestant{Name: name, Before: func() error { return t.change(changed) }, Run: func() (int, error) {
			_, err := t.push()
			return 1, err
		}}
	}
	return after(r.Scaled(1000), func(old *remoteTrainer) error {
		return after(10, func(young *remoteTrainer) error {
			const peer = "after 10 pushes"
			return errors.Join(
				r.Compare(Comparison{Row: pushRow, Repeats: 15, Ours: step("", old), Peers: []Contestant{step(peer, young)}}),
				r.Compare(Comparison{
					Row: pullRow, Ours: Contestant{Run: old.pull, After: old.removeCopy},
					Peers: []Contestant{{Name: peer, Run: young.pull, After: young.removeCopy}},
				}))
		})
	})
}
