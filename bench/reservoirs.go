package main

// The reservoirs suite compares a reservoir with one that is held in memory and
// saved whole (wholeReservoir), and with Pebble holding a key a slot.
//
// Method. Samples are incompressible, and the store has its default options.
//
//   - Fill: from an empty folder to a closed, durable store, on one thread.
//   - Random batches: 256 slots, copied out, from a warm cache, on one thread.
//   - Checkpoints: 500 in a row, each after enough offers to change 1% of the slots.
//     Only Checkpoint is timed, clean-up included. Bytes written are all that the
//     process passed to write calls meanwhile, as Linux counts them.
//   - Open: Open, Resume, OpenReservoir and one random batch, on the store that those
//     500 checkpoints left, against reading and decoding the whole save. Both are cached.
//   - Offers: Add on that store, which has by then seen over 100 times its capacity.
//   - Heap: the peak, garbage included, while 40 M slots of 128 B are filled
//     and as many samples again are offered, with no checkpoint.

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/samplestore/samplestore/bench/internal/peers"
	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/store"
)

func init() { register("reservoirs", runReservoirs) }

const reservoirsCheckpoints = 500

func runReservoirs(r *Run) error {
	for _, c := range []datasetsCase{
		{name: "128 B", shape: peers.Shape{Records: r.Scaled(4_000_000), MinSize: 128, MaxSize: 128}},
		{name: "20 to 400 B", shape: peers.Shape{Records: r.Scaled(4_000_000), MinSize: 20, MaxSize: 400}},
	} {
		f := &reservoirsField{datasetsField: newDatasetsField(r, c)}
		f.entrant, f.pebble = f.enter(f.fill, f.close), f.peer(peers.Pebble)
		err := f.againstPebble()
		if err == nil && r.Wants(f.row("checkpoint"), f.row("open and first batch"), f.row("offers")) {
			err = f.againstWholeSaves()
		}
		if err := errors.Join(err, f.remove()); err != nil {
			return err
		}
	}
	return reservoirsHeap(r)
}

// countingBytes is codec.Bytes, and counts the bytes that the reservoir keeps.
type countingBytes struct {
	codec.Bytes
	kept *int
}

func (c countingBytes) Encode(dst, sample []byte) ([]byte, error) {
	*c.kept += len(sample)
	return c.Bytes.Encode(dst, sample)
}

type reservoirsField struct {
	*datasetsField
	entrant *datasetsEntrant
	pebble  *datasetsPeer
	st      *store.Store
	replay  *store.Reservoir[[]byte]
	batch   store.Batch
}

func (f *reservoirsField) path() string { return filepath.Join(f.entrant.dir, "store.db") }

func (f *reservoirsField) open() (err error) {
	if f.st, err = store.Open(f.path(), nil); err != nil {
		return err
	}
	if _, err = f.st.Resume(); err != nil {
		return err
	}
	f.replay, err = store.OpenReservoir(f.st, "replay", codec.Bytes{}, store.ReservoirOptions{Capacity: f.shape.Records, Seed: 7})
	return err
}

func (f *reservoirsField) close() (err error) {
	if f.st != nil {
		err, f.st = f.st.Close(), nil
	}
	return err
}

func (f *reservoirsField) fill() error {
	err := f.open()
	for row := 0; err == nil && row < f.corpus.Len(); row++ {
		err = f.replay.Add(f.corpus.Record(row))
	}
	if err == nil {
		_, err = f.st.Checkpoint(store.CheckpointOptions{})
	}
	return errors.Join(err, f.close())
}

// warm leaves the store open, with every slot read once.
func (f *reservoirsField) warm() error {
	if err := f.entrant.ensureBuilt(); err != nil {
		return err
	}
	if wasCold, err := recache(f.entrant.dir); err != nil || f.st != nil && !wasCold {
		return err
	}
	if err := f.close(); err != nil {
		return err
	}
	if err := f.open(); err != nil {
		return err
	}
	for _, err := range f.replay.All() {
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *reservoirsField) againstPebble() error {
	err := f.run.Compare(Comparison{
		Row: f.row("fill"), Unit: "samples", Threads: 1, Repeats: 3, Fills: f.bytes(),
		Ours:  Contestant{Before: f.entrant.reset, Run: func() (int, error) { return f.shape.Records, f.entrant.build() }},
		Peers: []Contestant{f.pebble.loader(3, false)},
	})
	if err != nil {
		return err
	}
	draw := func(peers.Query) error { return f.replay.ReadRandom(&f.batch, datasetsBatch) }
	err = f.run.Compare(Comparison{
		Row: f.row("random batches"), Unit: "samples", Threads: 1,
		Ours: Contestant{Before: f.warm, Run: func() (int, error) {
			return f.entrant.readShuffled(1, datasetsTurn, func() queryReader { return draw })
		}},
		Peers: []Contestant{f.pebble.warmReader(1, 5)},
	})
	return errors.Join(err, f.pebble.close())
}

func (f *reservoirsField) againstWholeSaves() error {
	if err := f.warm(); err != nil {
		return err
	}
	samples := make([][]byte, f.corpus.Len())
	for row := range samples {
		samples[row] = f.corpus.Record(row)
	}
	savePath := filepath.Join(f.run.Dir, "whole.gob")
	if err := f.checkpoints(samples, savePath); err != nil {
		return err
	}
	whole := newWholeReservoir(slices.Clone(samples), f.replay.Seen())
	for _, threads := range []int{1, 2} {
		offer := func(add func([]byte) error) func() (int, error) {
			return func() (int, error) {
				return inParallel(threads, func(int) (n int, err error) {
					for ; n < len(samples) && err == nil; n++ {
						err = add(samples[n])
					}
					return n, err
				})
			}
		}
		err := f.run.Compare(Comparison{
			Row: f.row(fmt.Sprintf("offers, %d-goroutine", threads)), Unit: "offers", Threads: threads,
			Ours:  Contestant{Run: offer(f.replay.Add)},
			Peers: []Contestant{{Name: "in memory, locked generators", Target: 2, Run: offer(whole.Add)}},
		})
		if err != nil {
			return err
		}
	}
	if err := errors.Join(f.close(), f.open()); err != nil { // back to the last checkpoint
		return err
	}
	return f.run.Compare(Comparison{
		Row: f.row("open and first batch"), Repeats: 3,
		Ours: Contestant{Before: f.close, Run: func() (int, error) {
			if err := f.open(); err != nil {
				return 0, err
			}
			return 1, f.replay.ReadRandom(&f.batch, datasetsBatch)
		}},
		Peers: []Contestant{{Name: "whole load", Target: 20, Run: func() (int, error) {
			_, err := loadWholeReservoir(savePath)
			return 1, err
		}}},
	})
}

func (f *reservoirsField) checkpoints(samples [][]byte, savePath string) error {
	var changed, written int
	counted, err := store.OpenReservoir(f.st, "replay", countingBytes{kept: &changed}, store.ReservoirOptions{})
	if err != nil {
		return err
	}
	var ours, theirs []float64
	var buf bytes.Buffer
	whole := newWholeReservoir(samples, len(samples))
	if err := touchFreeMemory(2 * f.bytes()); err != nil { // the first checkpoints double the file
		return err
	}
	for step := range reservoirsCheckpoints {
		before, err := bytesWritten()
		for left := int(float64(counted.Seen()) * math.Expm1(0.01)); left > 0 && err == nil; left -= len(samples) {
			err = counted.AddBatch(samples[:min(left, len(samples))])
		}
		if err != nil {
			return err
		}
		start := time.Now()
		if _, err := f.st.Checkpoint(store.CheckpointOptions{Step: step}); err != nil {
			return err
		}
		ours = append(ours, time.Since(start).Seconds())
		after, err := bytesWritten()
		if err != nil {
			return err
		}
		written += after - before
	}
	// These come after, so that their garbage and their writes are not in our slowest times.
	for range 3 {
		if err := errors.Join(os.RemoveAll(savePath), touchFreeMemory(4*f.bytes())); err != nil { // for its buffer too
			return err
		}
		start := time.Now()
		if err := whole.save(savePath, &buf); err != nil {
			return err
		}
		theirs = append(theirs, time.Since(start).Seconds())
	}
	size, err := fileBytes(f.path())
	slices.Sort(ours)
	f.run.Record(Figures{
		Row: f.row("checkpoint after 1% changed, median"), Unit: "s", LowerIsBetter: true,
		Ours: median(ours), Peer: "whole save", Theirs: median(theirs), Target: 50,
	})
	f.run.AtMost(f.row("checkpoint time, 99th percentile over median"), "x", ours[len(ours)*99/100]/median(ours), 5)
	f.run.AtMost(f.row("checkpoints, bytes written over changed"), "x", float64(written)/float64(changed), 3)
	f.run.AtMost(f.row("checkpoints, file size over live bytes"), "x", float64(size)/float64(f.corpus.Bytes), 2.5)
	return err
}

// bytesWritten returns how much the process has passed to write calls. It needs Linux.
func bytesWritten() (n int, err error) {
	counts, err := os.ReadFile("/proc/self/io")
	if err == nil {
		_, line, _ := strings.Cut(string(counts), "wchar:")
		_, err = fmt.Sscan(line, &n)
	}
	return n, err
}

func reservoirsHeap(r *Run) error {
	const row = "40 M slots: peak heap"
	if !r.Wants(row) {
		return nil
	}
	slots := r.Scaled(40_000_000)
	st, err := store.Open(filepath.Join(r.Dir, "large.db"), nil)
	if err != nil {
		return err
	}
	peak, err := peakHeap(func() error {
		replay, err := store.OpenReservoir(st, "replay", codec.Numbers[int64]{}, store.ReservoirOptions{Capacity: slots})
		sample := make([]int64, 16)
		for ; err == nil && sample[0] < int64(2*slots); sample[0]++ {
			err = replay.Add(sample)
		}
		return err
	})
	r.AtMost(row, "B", float64(peak), float64(12*slots+128<<20))
	return errors.Join(err, st.Close())
}
