package main

// The wide-runs suite times runs of odd shapes: many objects, many checkpoints, many
// reservoirs, and very small and very large reservoirs, samples and blobs.
//
// Method. Each shape is built once at its size and once at a tenth of that, with synced commits. Then each
// job runs on both stores, from a warm cache. Opening the store is timed only in "open". A job that should
// not depend on the size is compared with its time on the smaller store, and any other with ten times that.
// The heap is the peak, garbage included, of the build and of all jobs at the full size.
//
// The rows with a peer save the same things after each change: to bbolt, in one transaction with
// a key for each sample and blob; or whole, as gob to a new file that is synced and renamed.

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/remote"
)

func init() { register("wide-runs", runWideRuns) }

// A runShape is a kind of store that has a size.
type runShape struct {
	name  string
	size  int
	build func(w *wideRun) error
	jobs  []runJob
	// bounded says that the store holds no more at a larger size.
	bounded bool
}

// A runJob is timed on an open store, or if it is whole on a closed one.
type runJob struct {
	name         string
	fixed, whole bool
	before, run  func(w *wideRun) error
}

func runWideRuns(r *Run) error {
	step := runJob{name: "add and checkpoint", fixed: true, before: (*wideRun).openReservoirs, run: func(w *wideRun) error { return w.step(1, "") }}
	open := runJob{name: "open and resume", whole: true, run: (*wideRun).resume}
	rollback := runJob{name: "rollback", before: (*wideRun).openReservoirs, run: (*wideRun).rollback}
	diff := runJob{name: "diff", run: (*wideRun).diff}
	verify := runJob{name: "verify", whole: true, run: (*wideRun).verify}
	compact := runJob{name: "compact", whole: true, run: (*wideRun).compact}
	push := runJob{name: "push", before: (*wideRun).clearRemote, run: (*wideRun).push}
	pushAgain := runJob{name: "push of one more checkpoint", fixed: true, before: (*wideRun).pushAndStep, run: (*wideRun).push}
	pull := runJob{name: "pull", before: (*wideRun).clearCopy, run: (*wideRun).pull}
	steps := func(name string) func(*wideRun) error {
		return func(w *wideRun) error {
			err := w.fill(1, 100_000, 128)
			for i := 0; err == nil && i < w.size; i++ {
				err = w.step(10, name)
			}
			return err
		}
	}
	filled := func(w *wideRun, reservoirs, slots, sampleSize int) error {
		return errors.Join(w.fill(reservoirs, slots, sampleSize), w.step(1, ""), w.step(1, ""))
	}
	fixedRollback, fixedDiff := rollback, diff
	fixedRollback.fixed, fixedDiff.fixed = true, true
	for _, shape := range []runShape{
		{"10,000 datasets", 10_000, (*wideRun).datasets, []runJob{
			{name: "add and remove one", fixed: true, run: (*wideRun).addAndRemove}, step, open, verify, compact, push, pull,
		}, false},
		{"10,000 named checkpoints", 10_000, steps("best"), []runJob{
			step, open, {name: "read each blob", run: (*wideRun).readBlobs}, fixedDiff, verify, compact, push, pushAgain, pull, fixedRollback,
		}, false},
		{"10,000 checkpoints, 5 kept", 10_000, steps(""), []runJob{step}, true},
		{"1,000 reservoirs", 1000, func(w *wideRun) error { return filled(w, w.size, 100, 128) }, []runJob{
			{name: step.name, before: step.before, run: step.run}, open, diff, rollback, verify,
		}, false},
		{"1,000 loaders", 1000, (*wideRun).loaders, []runJob{{name: step.name, before: step.before, run: step.run}, open, diff}, false},
		{"1,000 blobs", 1000, (*wideRun).blobs, []runJob{{name: "read each blob", run: (*wideRun).readBlobs}}, false},
		{"40 M slots of 8 B", 40_000_000, func(w *wideRun) error { return filled(w, 1, w.size, 8) }, []runJob{
			step, open, diff, rollback, verify, compact,
		}, false},
		{"40 slots of 16 MiB", 40, func(w *wideRun) error { return filled(w, 1, w.size, 16<<20) }, []runJob{step, verify, compact}, false},
	} {
		if err := shape.time(r); err != nil {
			return err
		}
	}
	return runsAgainstPeers(r)
}

func (shape runShape) time(r *Run) error {
	rows := []string{shape.name + ": build", shape.name + ": peak heap", shape.name + ": file size"}
	for _, job := range shape.jobs {
		rows = append(rows, shape.name+": "+job.name)
	}
	if !r.Wants(rows...) {
		return nil
	}
	dir := filepath.Join(r.Dir, "shape")
	defer os.RemoveAll(dir)
	small := r.Scaled(shape.size / 10)
	stores := map[int]*wideRun{}
	for _, size := range []int{small, 10 * small} {
		w := newWideRun(filepath.Join(dir, strconv.Itoa(size)), size)
		if err := os.MkdirAll(w.dir, 0o700); err != nil {
			return err
		}
		var err error
		if w.built, err = w.time(runJob{run: shape.build}); err != nil {
			return fmt.Errorf("%s: %w", rows[0], err)
		}
		if w.bytes, err = fileBytes(w.path); err != nil {
			return err
		}
		stores[size] = w
	}
	err := r.Growth(Growth{Row: rows[0], Size: shape.size, Time: func(size int) (time.Duration, error) { return stores[size].built, nil }})
	for i, job := range shape.jobs {
		err = errors.Join(err, r.Growth(Growth{Row: rows[3+i], Size: shape.size, Fixed: job.fixed, Time: func(size int) (time.Duration, error) {
			return stores[size].time(job)
		}}))
	}
	tenth, full := stores[small], stores[10*small]
	for i, sizes := range [][2]int{{full.heap, tenth.heap}, {full.bytes, tenth.bytes}} {
		line := Figures{Row: rows[1+i], Unit: "B", LowerIsBetter: true, Ours: float64(sizes[0])}
		r.Record(line.againstTenth(float64(sizes[1]), shape.bounded))
	}
	return err
}

// A wideRun is a store of some shape, at one size.
type wideRun struct {
	dir, path string
	size      int
	random    *rand.ChaCha8
	sample    []byte
	model     []byte
	steps     int

	st      *store.Store
	replays []*store.Reservoir[[]byte]

	built       time.Duration
	heap, bytes int
}

func newWideRun(dir string, size int) *wideRun {
	return &wideRun{
		dir: dir, path: filepath.Join(dir, "store.db"), size: size,
		random: rand.NewChaCha8([32]byte{}), sample: make([]byte, 128), model: make([]byte, 100),
	}
}

func (w *wideRun) open() (err error) {
	w.st, err = store.Open(w.path, nil)
	return err
}

func (w *wideRun) close() (err error) {
	if w.st != nil {
		err, w.st, w.replays = w.st.Close(), nil, nil
	}
	return err
}

func (w *wideRun) time(job runJob) (took time.Duration, err error) {
	heap, err := peakHeap(func() (err error) {
		if !job.whole {
			err = w.open()
		}
		if err == nil && job.before != nil {
			err = job.before(w)
		}
		if err == nil {
			took, err = timeOf(func() error { return job.run(w) })
		}
		return errors.Join(err, w.close())
	})
	w.heap = max(w.heap, heap)
	return took, err
}

func (w *wideRun) addDataset(name string) error {
	writer, err := w.st.CreateDataset(name, nil)
	if err != nil {
		return err
	}
	return errors.Join(writer.Append(store.Sequence{Data: w.nextSample()}), writer.Commit())
}

func (w *wideRun) datasets() error {
	err := w.fill(1, 10, 128)
	for i := 0; err == nil && i < w.size; i++ {
		err = w.addDataset(fmt.Sprintf("shard-%x", w.random.Uint64()))
	}
	return errors.Join(err, w.step(1, ""))
}

func (w *wideRun) addAndRemove() error {
	return errors.Join(w.addDataset("shard-8"), w.st.Remove("shard-8", nil))
}

func (w *wideRun) loaders() error {
	if err := errors.Join(w.fill(1, 10, 128), w.addDataset("d"), w.step(1, "")); err != nil {
		return err
	}
	d, err := w.st.Dataset("d")
	for i := 0; err == nil && i < w.size; i++ {
		_, err = w.st.Loader("loader-"+strconv.Itoa(i), d, sampler.Spec{Order: sampler.Shuffle{}, Batch: 1, Seed: uint64(i)}, nil)
	}
	return errors.Join(err, w.step(1, ""), w.step(1, ""))
}

func (w *wideRun) blobs() error {
	blobs := map[string]io.Reader{}
	for i := range w.size {
		blobs["layer-"+strconv.Itoa(i)] = io.LimitReader(w.random, 1000)
	}
	_, err := w.st.Checkpoint(store.CheckpointOptions{Blobs: blobs})
	return err
}

// nextSample returns a sample that is unlike all before it, until the next call.
func (w *wideRun) nextSample() []byte {
	_, _ = w.random.Read(w.sample[:8])
	return w.sample
}

// fill makes full circular buffers, which keep every sample that a step adds.
func (w *wideRun) fill(reservoirs, slots, sampleSize int) error {
	w.sample = make([]byte, sampleSize)
	_, _ = w.random.Read(w.sample)
	for i := range reservoirs {
		replay, err := store.OpenReservoir(w.st, "replay-"+strconv.Itoa(i), codec.Bytes{}, store.ReservoirOptions{Capacity: slots, Policy: store.Newest})
		for n := 0; err == nil && n < slots; n++ {
			err = replay.Add(w.nextSample())
		}
		if err != nil {
			return err
		}
		w.replays = append(w.replays, replay)
	}
	return nil
}

func (w *wideRun) openReservoirs() error {
	for {
		replay, err := store.OpenReservoir(w.st, "replay-"+strconv.Itoa(len(w.replays)), codec.Bytes{}, store.ReservoirOptions{})
		if errors.Is(err, store.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		w.replays = append(w.replays, replay)
	}
}

// step adds to one reservoir, and makes a checkpoint with a new model.
func (w *wideRun) step(adds int, name string) error {
	if len(w.replays) == 0 {
		return errors.New("no reservoir is open")
	}
	w.steps++
	for range adds {
		if err := w.replays[w.steps%len(w.replays)].Add(w.nextSample()); err != nil {
			return err
		}
	}
	_, _ = w.random.Read(w.model[:min(len(w.model), 100)])
	_, err := w.st.Checkpoint(store.CheckpointOptions{Step: w.steps, Name: name, Blobs: map[string]io.Reader{"model": bytes.NewReader(w.model)}})
	return err
}

func (w *wideRun) resume() error {
	if err := w.open(); err != nil {
		return err
	}
	_, err := w.st.Resume()
	return errors.Join(err, w.openReservoirs())
}

func (w *wideRun) rollback() error {
	list := w.st.Checkpoints()
	_, err := w.st.Rollback(list[len(list)-2].ID)
	return err
}

func (w *wideRun) diff() error {
	list := w.st.Checkpoints()
	_, err := list[len(list)-2].Diff(context.Background(), list[len(list)-1])
	return err
}

func (w *wideRun) readBlobs() error {
	for _, cp := range w.st.Checkpoints() {
		blobs, err := cp.Blobs()
		if err != nil {
			return err
		}
		for name := range blobs {
			blob, err := cp.Blob(name)
			if err == nil {
				_, err = io.Copy(io.Discard, blob)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *wideRun) verify() error {
	_, err := store.Verify(context.Background(), w.path, nil)
	return err
}

func (w *wideRun) compact() error { return store.Compact(context.Background(), w.path, nil) }

func (w *wideRun) clearRemote() error { return os.RemoveAll(filepath.Join(w.dir, "remote")) }

func (w *wideRun) push() error {
	to, err := remote.Open(filepath.Join(w.dir, "remote"), nil)
	if err == nil {
		_, err = to.Push(context.Background(), w.st, nil)
	}
	return err
}

func (w *wideRun) pushAndStep() error {
	return errors.Join(w.push(), w.openReservoirs(), w.step(10, ""))
}

func (w *wideRun) clearCopy() error { return errors.Join(w.push(), os.RemoveAll(w.path+".copy")) }

func (w *wideRun) pull() error {
	from, err := remote.Open(filepath.Join(w.dir, "remote"), nil)
	if err == nil {
		_, err = from.Pull(context.Background(), w.path+".copy", nil)
	}
	return err
}
