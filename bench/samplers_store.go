package main

// The samplers suite's rows that go through a store.
//
// "window, cold" evicts the file from the page cache, then times opening it and
// one epoch of the default window (32 chunks of 32 MiB) through a loader, with
// every record copied and checked. The dataset is 4 GiB of 4 KiB records, or 2 GiB
// of 128 B. The peer evicts the same file and reads it from start to end, 1 MiB a
// call, doing nothing with the bytes. Both figures count the file's bytes, and
// both sides may use all processors.
//
// The "loader" rows time a warm epoch of each kind of source and order over the
// small records, against a shuffle of the whole dataset.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

func samplersThroughStore(r *Run) error {
	path := filepath.Join(r.Dir, "data.db")
	for _, c := range []struct {
		name       string
		size, rows int
	}{{"4 KiB", 4096, 1 << 20}, {"128 B", 128, 16 << 20}} {
		row := "window, cold: " + c.name
		warm := c.size == 128 && r.Wants(samplersLoaderRows...)
		if !r.Wants(row) && !warm {
			continue
		}
		err := samplersWriteStore(path, max(r.Scaled(c.rows), 10_000), c.size)
		if err == nil {
			err = samplersColdWindow(r, row, path)
		}
		if err == nil && warm {
			err = samplersLoaders(r, path)
		}
		if err = errors.Join(err, os.Remove(path)); err != nil {
			return err
		}
	}
	return nil
}

func samplersWriteStore(path string, rows, size int) (err error) {
	st, err := store.Open(path, nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, st.Close()) }()
	w, err := st.CreateDataset("train", nil)
	if err != nil {
		return err
	}
	random, data := rand.NewChaCha8([32]byte{}), make([]byte, size)
	labels := make([]string, 1000)
	for i := range labels {
		labels[i] = strconv.Itoa(i)
	}
	for range rows {
		_, _ = random.Read(data[:32]) // it never fails
		if err := w.Append(store.Sequence{Data: data, Label: labels[random.Uint64()%1000]}); err != nil {
			return err
		}
	}
	return w.Commit()
}

// samplersEpoch reads one epoch, and returns its sequences.
func samplersEpoch(st *store.Store, source store.Source, order sampler.Order) (sequences int, _ error) {
	loader, err := st.Loader("", source, sampler.Spec{Order: order, Batch: samplersBatch, Seed: rand.Uint64(), Epochs: 1}, nil)
	if err != nil {
		return 0, err
	}
	for batch, err := range loader.Batches(context.Background()) {
		if err != nil {
			return 0, err
		}
		sequences += batch.Len()
	}
	return sequences, nil
}

// readThrough reads a file from start to end, and does nothing with the bytes.
func readThrough(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	for buf := make([]byte, 1<<20); err == nil; {
		_, err = file.Read(buf)
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func samplersColdWindow(r *Run, row, path string) error {
	size, err := fileBytes(path)
	if err != nil {
		return err
	}
	cold := func() error { return evict(path) }
	window := func() (int, error) {
		return size, withDataset(path, func(st *store.Store, ds *store.Dataset) error {
			n, err := samplersEpoch(st, ds, sampler.Window{})
			if err == nil && n != ds.Len() {
				err = fmt.Errorf("read %d sequences of %d", n, ds.Len())
			}
			return err
		})
	}
	plain := func() (int, error) { return size, readThrough(path) }
	return r.Compare(Comparison{
		Row: row, Unit: "bytes", Repeats: 3, Fills: size, Ours: Contestant{Before: cold, Run: window},
		Peers: []Contestant{{Name: "sequential read", Target: 0.7, Before: cold, Run: plain}},
	})
}

var samplersLoaderRows = []string{"loader: window", "loader: pk", "loader: training split", "loader: mixture of two splits"}

func samplersLoaders(r *Run, path string) error {
	return withDataset(path, func(st *store.Store, ds *store.Dataset) error {
		training, validation, err := ds.Split(0.1, 0)
		if err != nil {
			return err
		}
		mixture, err := store.Mix(store.Part{Source: training, Weight: 2}, store.Part{Source: validation, Weight: 1})
		if err != nil {
			return err
		}
		warm := func() error {
			_, err := recache(path)
			return err
		}
		epoch := func(source store.Source, order sampler.Order) Contestant {
			return Contestant{Name: "shuffle", Before: warm, Run: func() (int, error) { return samplersEpoch(st, source, order) }}
		}
		shuffle := epoch(ds, sampler.Shuffle{})
		if _, err := samplersEpoch(st, ds, sampler.Sequential{}); err != nil { // maps every page
			return err
		}
		for i, ours := range []Contestant{
			epoch(ds, sampler.Window{}), epoch(ds, samplersPK), epoch(training, sampler.Shuffle{}), epoch(mixture, sampler.Shuffle{}),
		} {
			if err := r.Compare(Comparison{Row: samplersLoaderRows[i], Unit: "sequences", Repeats: 1, Ours: ours, Peers: []Contestant{shuffle}}); err != nil {
				return err
			}
		}
		return nil
	})
}
