package main

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	bolt "go.etcd.io/bbolt"
)

// A savedRun is a buffer of some samples and a model, which are saved after each add.
type savedRun struct {
	name                           string
	slots, sampleSize, model, adds int
}

// runsAgainstPeers has the rows of the wide-runs suite that have a peer.
func runsAgainstPeers(r *Run) error {
	for _, c := range []savedRun{
		{"10 slots of 8 B, a model of 100 B", 10, 8, 100, 100},
		{"100,000 slots of 128 B, a model of 100 B", 100_000, 128, 100, 20},
		{"10 slots of 16 MiB, a model of 100 B", 10, 16 << 20, 100, 2},
		{"10 slots of 8 B, a model of 256 MiB", 10, 8, r.Scaled(256 << 20), 1},
	} {
		if row := c.name + ": add and checkpoint"; r.Wants(row) {
			if err := c.compare(r, row); err != nil {
				return err
			}
		}
	}
	return nil
}

func (c savedRun) compare(r *Run, row string) error {
	dir, err := os.MkdirTemp(r.Dir, "")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	w := newWideRun(dir, c.slots)
	if err := w.open(); err != nil {
		return err
	}
	defer w.close()
	db, err := bolt.Open(filepath.Join(dir, "bolt.db"), 0o600, &bolt.Options{NoFreelistSync: true, FreelistType: bolt.FreelistMapType})
	if err != nil {
		return err
	}
	defer db.Close()
	w.model = make([]byte, c.model)
	if err := errors.Join(w.fill(1, c.slots, c.sampleSize), w.step(1, "")); err != nil {
		return err
	}
	slots, next := append(slices.Repeat([][]byte{w.sample}, c.slots), w.model), 0
	toBolt := func(changed ...int) error {
		return db.Update(func(tx *bolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte("run"))
			for i := 0; err == nil && i < len(changed); i++ {
				err = bucket.Put(binary.BigEndian.AppendUint32(nil, uint32(changed[i])), slots[changed[i]])
			}
			return err
		})
	}
	all := make([]int, len(slots))
	for i := range all {
		all[i] = i
	}
	if err := toBolt(all...); err != nil {
		return err
	}
	var buf bytes.Buffer
	saver := func(name string, save func() error) Contestant {
		newModel := func() error { // so that no piece of it is already stored
			for at := 0; at < len(w.model); at += 4096 {
				_, _ = io.ReadFull(w.random, w.model[at:min(at+8, len(w.model))])
			}
			return nil
		}
		return Contestant{Name: name, Before: newModel, Run: func() (n int, err error) {
			for ; err == nil && n < c.adds; n++ {
				err = save()
			}
			return n, err
		}}
	}
	return r.Compare(Comparison{
		Row: row, Repeats: 3,
		Ours: saver("", func() error { return w.step(1, "") }),
		Peers: []Contestant{
			saver("bbolt", func() error {
				next = (next + 1) % c.slots
				return toBolt(next, c.slots)
			}),
			saver("whole save", func() error {
				path := filepath.Join(dir, "whole.gob")
				return errors.Join((&wholeReservoir{slots: slots}).save(path+".new", &buf), os.Rename(path+".new", path))
			}),
		},
	})
}
