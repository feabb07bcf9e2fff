package main

// The datasets suite stores the same records in samplestore and in each peer,
// and reads them back. Package peers gives each peer's settings.
//
// Method. Records are incompressible. String keys are 16 random hexadecimal
// digits. Everyone reads batches of 256 and copies each record out, and what
// they read is compared with what was stored before any timing. samplestore
// checks a checksum for each record, and syncs as it does by default.
//
//   - Epoch: samplestore runs one loader, which computes the shuffle as it goes,
//     and asks for each record's data and label. Peers are handed their keys ready
//     shuffled, a batch at a time for each thread, and store no labels. With a warm
//     cache, a repeat lasts a quarter of a second and goes on where the last stopped.
//     Before it, a store that has lost pages from the cache is warmed again.
//   - Cold epoch: the store is closed and evicted from the page cache, and the
//     time covers opening it and one whole epoch. Pebble, Badger and bbolt first
//     read their files through, which beats fetching a page at a time. They are
//     stopped two seconds later, so a whole epoch would raise their rates.
//   - Get: Dataset.Get, which allocates its result; or Dataset.ReadKeys into a reused
//     batch, for one key or for 256. Peers reuse their buffer, and use one read
//     transaction for 256 keys, in all three rows.
//   - Import: from an empty folder to a closed, durable store, on one thread.
//     The heap's peak includes garbage.
//   - Resume: Open for writing, Resume, Loader and the first batch, from a
//     checkpoint at that point of the epoch, against a new rand.Perm of the rows.
//
// The thread count is GOMAXPROCS, and is the same for all.

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"time"

	"github.com/samplestore/samplestore/bench/internal/peers"
)

func init() { register("datasets", runDatasets) }

const (
	datasetsBatch     = 256
	datasetsTurn      = 250 * time.Millisecond
	datasetsColdLimit = 2 * time.Second
)

// A datasetsCase is one corpus, and the rows that are measured on it.
type datasetsCase struct {
	name     string
	shape    peers.Shape
	labelled bool
	measure  func(*datasetsField) error
}

func runDatasets(r *Run) error {
	small := peers.Shape{Records: r.Scaled(10_000_000), MinSize: 128, MaxSize: 128}
	large := peers.Shape{Records: r.Scaled(250_000), MinSize: 4096, MaxSize: 4096}
	varied := peers.Shape{Records: r.Scaled(1_000_000), MinSize: 16, MaxSize: 1024}
	keyed := func(s peers.Shape) peers.Shape { s.StringKeys = true; return s }

	for _, c := range []datasetsCase{
		{name: "128 B", shape: small, measure: func(f *datasetsField) error {
			return errors.Join(f.size(1.1), f.allocations(), f.epoch(10, 0.5), f.resume(50), f.coldEpoch(3, 1))
		}},
		{name: "4 KiB", shape: large, measure: func(f *datasetsField) error {
			return errors.Join(f.size(1.1), f.epoch(2, 0), f.coldEpoch(3, 3))
		}},
		{name: "128 B, string keys", shape: keyed(small), measure: func(f *datasetsField) error {
			return errors.Join(f.load(3, 1), f.get(2, 5))
		}},
		{name: "4 KiB, string keys", shape: keyed(large), measure: func(f *datasetsField) error {
			return errors.Join(f.load(3, 3), f.get(2, 5))
		}},
		{name: "16 to 1024 B, string keys, labels", shape: keyed(varied), labelled: true, measure: func(f *datasetsField) error {
			return errors.Join(f.load(0, 3), f.epoch(0, 0), f.get(0, 0))
		}},
	} {
		field := newDatasetsField(r, c)
		if err := errors.Join(c.measure(field), field.remove()); err != nil {
			return err
		}
	}
	return nil
}

func (f *datasetsField) row(what string) string { return f.name + ": " + what }

// eachThreadCount measures a row on one thread and on all.
func (f *datasetsField) eachThreadCount(what string, measure func(row string, threads int) error) error {
	for _, threads := range slices.Compact([]int{1, runtime.NumCPU()}) {
		row := f.row(fmt.Sprintf("%s, %d-thread", what, threads))
		if err := measure(row, threads); err != nil {
			return err
		}
	}
	return nil
}

func (f *datasetsField) epoch(lmdbTarget, flatTarget float64) error {
	return f.eachThreadCount("epoch", func(row string, threads int) error {
		return f.run.Compare(Comparison{
			Row: row, Unit: "records", Threads: threads,
			Ours:  Contestant{Before: f.ours.warm, Run: func() (int, error) { return f.ours.train(datasetsTurn) }},
			Peers: append(f.warmReaders(threads, lmdbTarget), f.flat.warmReader(threads, flatTarget)),
		})
	})
}

func (f *datasetsField) get(singleTarget, batchedTarget float64) error {
	compare := func(what string, target float64, reader func() queryReader) error {
		return f.eachThreadCount(what, func(row string, threads int) error {
			return f.run.Compare(Comparison{
				Row: row, Unit: "records", Threads: threads, Repeats: 3,
				Ours: Contestant{Before: f.ours.warm, Run: func() (int, error) {
					return f.ours.readShuffled(threads, datasetsTurn, reader)
				}},
				Peers: f.warmReaders(threads, target),
			})
		})
	}
	return errors.Join(
		compare("get, single", singleTarget, f.ours.singleReader),
		compare("get, single, reused buffer", singleTarget, f.ours.reusingReader),
		compare("get, batched", batchedTarget, f.ours.batchReader))
}

func (f *datasetsField) warmReaders(threads int, lmdbTarget float64) []Contestant {
	readers := []Contestant{f.lmdb.warmReader(threads, lmdbTarget)}
	for _, peer := range f.others {
		readers = append(readers, peer.warmReader(threads, 0))
	}
	return readers
}

func (f *datasetsField) coldEpoch(target float64, repeats int) error {
	c := Comparison{
		Row: f.row("cold epoch, 1-thread"), Unit: "records", Threads: 1, Repeats: repeats, Fills: f.bytes(),
		Ours:  Contestant{Before: f.ours.chill, Run: f.ours.openAndTrain},
		Peers: []Contestant{f.lmdb.coldReader(target, 0), f.flat.coldReader(0, 0)},
	}
	for _, peer := range f.others {
		c.Peers = append(c.Peers, peer.coldReader(0, datasetsColdLimit))
	}
	return f.run.Compare(c)
}

func (f *datasetsField) load(target float64, repeats int) error {
	importRow, heapRow := f.row("import"), f.row("import, peak heap")
	heap := 0
	c := Comparison{
		Row: importRow, Unit: "records", Threads: 1, Repeats: repeats, Fills: f.bytes(),
		Ours: Contestant{Before: f.ours.reset, Run: func() (int, error) {
			peak, err := peakHeap(f.ours.build)
			heap = max(heap, peak)
			return f.shape.Records, err
		}},
		Peers: []Contestant{f.lmdb.loader(target, false), f.sortedLMDB.loader(0, true), f.flat.loader(0, false)},
	}
	for _, peer := range f.others {
		c.Peers = append(c.Peers, peer.loader(0, true))
	}
	if err := f.run.Compare(c); err != nil || !f.run.Wants(importRow) {
		return err
	}
	f.run.AtMost(heapRow, "B", float64(heap), 512<<20)
	return nil
}

func (f *datasetsField) size(limit float64) error {
	row := f.row("file size over payload")
	if !f.run.Wants(row) {
		return nil
	}
	if err := f.ours.ensureBuilt(); err != nil {
		return err
	}
	bytes, err := fileBytes(f.ours.dir)
	if err == nil {
		f.run.AtMost(row, "x", float64(bytes)/float64(f.corpus.Bytes), limit)
	}
	return err
}

func (f *datasetsField) allocations() error {
	batchRow, poolRow := f.row("allocations for a batch"), "allocations for a pool hit"
	if f.run.Wants(batchRow) {
		allocations, err := f.ours.allocationsPerBatch()
		if err != nil {
			return err
		}
		f.run.AtMost(batchRow, "", allocations, 0)
	}
	allocations, err := allocationsPerPoolHit()
	if err == nil {
		f.run.AtMost(poolRow, "", allocations, 0)
	}
	return err
}

func (f *datasetsField) resume(target float64) error {
	lastStep := (f.shape.Records - 1) / datasetsBatch
	for _, percent := range []int{0, 50, 100} {
		step := lastStep * percent / 100
		err := f.run.Compare(Comparison{
			Row: f.row(fmt.Sprintf("resume at %d%% of the epoch", percent)), Threads: 1,
			Ours: Contestant{
				Before: func() error { return f.ours.checkpointAt(step) },
				Run:    func() (int, error) { return 1, f.ours.resumeAt(step) },
				After:  f.ours.close,
			},
			Peers: []Contestant{{Name: "rand.Perm", Target: target, Run: func() (int, error) {
				runtime.KeepAlive(rand.New(rand.NewPCG(7, 0)).Perm(f.shape.Records))
				return 1, nil
			}}},
		})
		if err != nil {
			return err
		}
	}
	return nil
}
