package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/store"
)

func init() { register("verify", runVerify) }

// runVerify times store.Verify against a plain read of the same file, on one thread into a 256 KiB buffer, from a
// warm and a cold page cache. Both are counted in bytes of the file, which is compacted first so that Verify skips
// no free space. Verify may use every core. The datasets have 1 GiB of random bytes. The run has a reservoir of
// 4 M x 128 B and 5 checkpoints, each after adds that replace about 1% of it, and with a model of 32 MiB.
// Backup is timed against a plain copy that ends with a sync.
func runVerify(r *Run) error {
	for _, c := range []struct {
		name string
		fill func(*store.Store) error
	}{
		{"128 B records", verifyDataset(r.Scaled(1<<23), 128, false)},
		{"128 B records with keys and labels", verifyDataset(r.Scaled(1<<23), 128, true)},
		{"4 KiB records", verifyDataset(r.Scaled(1<<18), 4096, false)},
		{"a run", verifyRun(r.Scaled(4_000_000), r.Scaled(32<<20))},
	} {
		if !r.Wants(c.name+", warm", c.name+", cold", c.name+", backup") {
			continue
		}
		path := filepath.Join(r.Dir, "store.db")
		st, err := store.Open(path, nil)
		if err != nil {
			return err
		}
		if err := errors.Join(c.fill(st), st.Close(), store.Compact(context.Background(), path, nil)); err != nil {
			return err
		}
		if err := errors.Join(verifyCompare(r, c.name, path), os.Remove(path)); err != nil {
			return err
		}
	}
	return nil
}

func verifyCompare(r *Run, name, path string) error {
	size, err := fileBytes(path)
	if err != nil {
		return err
	}
	ctx, out := context.Background(), path+".copy"
	counted := func(work func() error) func() (int, error) { return func() (int, error) { return size, work() } }
	verify := counted(func() error {
		_, err := store.Verify(ctx, path, nil)
		return err
	})
	read := counted(func() error { return verifyCopy(io.Discard, path) })
	backup := counted(func() error {
		st, err := store.Open(path, &store.Options{ReadOnly: true})
		if err != nil {
			return err
		}
		return errors.Join(st.Backup(ctx, out, nil), st.Close())
	})
	plainCopy := counted(func() error {
		f, err := os.Create(out)
		if err != nil {
			return err
		}
		return errors.Join(verifyCopy(f, path), f.Sync(), f.Close())
	})
	warm := func() error {
		_, err := recache(path)
		return err
	}
	cold, remove := func() error { return evict(path) }, func() error { return os.Remove(out) }
	return errors.Join(
		r.Compare(Comparison{
			Row: name + ", cold", Unit: "B", Repeats: 3, Fills: size,
			Ours:  Contestant{Before: cold, Run: verify},
			Peers: []Contestant{{Name: "plain read", Target: 0.5, Before: cold, Run: read}},
		}),
		r.Compare(Comparison{
			Row: name + ", warm", Unit: "B",
			Ours:  Contestant{Before: warm, Run: verify},
			Peers: []Contestant{{Name: "plain read", Target: 0.5, Before: warm, Run: read}},
		}),
		r.Compare(Comparison{
			Row: name + ", backup", Unit: "B", Repeats: 2, Fills: size,
			Ours:  Contestant{Before: warm, Run: backup, After: remove},
			Peers: []Contestant{{Name: "plain copy", Before: warm, Run: plainCopy, After: remove}},
		}))
}

func verifyCopy(to io.Writer, path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	// The wrappers keep the copy from choosing another buffer or system call.
	_, err = io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{f}, make([]byte, 256<<10))
	return err
}

func verifyDataset(rows, size int, keyed bool) func(*store.Store) error {
	return func(st *store.Store) error {
		w, err := st.CreateDataset("d", nil)
		if err != nil {
			return err
		}
		random, data := rand.NewPCG(1, 2), make([]byte, size)
		for row := range rows {
			for at := 0; at < size; at += 8 {
				binary.LittleEndian.PutUint64(data[at:], random.Uint64())
			}
			seq := store.Sequence{Data: data}
			if keyed {
				seq.Key, seq.Label = "sample-"+strconv.Itoa(row), strconv.Itoa(int(data[0]%100))
			}
			if err := w.Append(seq); err != nil {
				return err
			}
		}
		return w.Commit()
	}
}

func verifyRun(capacity, modelSize int) func(*store.Store) error {
	return func(st *store.Store) error {
		replay, err := store.OpenReservoir(st, "replay", codec.Bytes{}, store.ReservoirOptions{Capacity: capacity})
		random, sample, model := rand.NewChaCha8([32]byte{}), make([]byte, 128), make([]byte, modelSize)
		for step := 1; step <= 5 && err == nil; step++ {
			for n := replay.Seen(); n < capacity+step*capacity/100 && err == nil; n++ {
				binary.LittleEndian.PutUint64(sample, uint64(n))
				err = replay.Add(sample)
			}
			if err != nil {
				return fmt.Errorf("step %d: %w", step, err)
			}
			_, _ = random.Read(model)
			_, err = st.Checkpoint(store.CheckpointOptions{Step: step, Blobs: map[string]io.Reader{"model": bytes.NewReader(model)}})
		}
		return err
	}
}
