package main

// The wide-datasets suite times datasets on odd inputs, through the library.
//
//   - Shapes: the datasets suite's rows and peers, on one thread for 40 ms a repeat (0.3 s at 16 MiB), with 10 records,
//     8 B and 16 MiB records, and long keys, which share all but their last 16 bytes. LMDB
//     takes no key that long. "open" covers opening the store and reading one key.
//   - Growth: each job on records of 8 B, against itself on a tenth of them, once, with a warm cache. A job
//     opens the store first. An order's job seeks to 90% of an epoch and takes 100 batches of 256. The peak
//     heap includes garbage. The rows "10 M, string keys" have 100 M records at -scale 10.
//   - Appends: see wide_datasets_appends.go. Limited memory: see wide_datasets_memory.go.

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/samplestore/samplestore/bench/internal/peers"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

func init() {
	register("wide-datasets", func(r *Run) error {
		return errors.Join(wideShapes(r), wideGrowth(r), wideAppends(r), wideMemory(r))
	})
}

func wideShapes(r *Run) (failures error) {
	shape := func(records, size, keySize int) peers.Shape {
		return peers.Shape{Records: records, MinSize: size, MaxSize: size, StringKeys: true, KeySize: keySize}
	}
	for _, c := range []datasetsCase{
		{name: "10 records", shape: shape(10, 128, 0)},
		{name: "8 B", shape: shape(r.Scaled(1_000_000), 8, 0)},
		{name: "16 MiB", shape: shape(r.Scaled(16), 16<<20, 0)},
		{name: "1 KiB keys", shape: shape(r.Scaled(100_000), 128, 1<<10)},
		{name: "32 KiB keys", shape: shape(r.Scaled(2_000), 128, store.MaxKeySize)},
	} {
		f := newDatasetsField(r, c)
		peer := f.lmdb
		if c.shape.KeySize > 0 {
			peer = f.peer(peers.Bolt)
		}
		failures = errors.Join(failures, f.wideRows(peer), f.remove())
	}
	return failures
}

func (f *datasetsField) wideRows(peer *datasetsPeer) error {
	o, turn := f.ours, 40*time.Millisecond+time.Duration(16*f.shape.MaxSize)
	compare := func(what, unit string, ours Contestant, theirs ...Contestant) error {
		return f.run.Compare(Comparison{Row: f.row(what), Unit: unit, Threads: 1, Repeats: 3, Ours: ours, Peers: theirs})
	}
	reading := func(p *datasetsPeer) Contestant {
		read := p.reader()
		return Contestant{Name: p.engine.Name, Before: p.warm, Run: func() (int, error) {
			return p.readShuffled(1, turn, func() queryReader { return read })
		}}
	}
	getting := func(reader func() queryReader) Contestant {
		read := reader()
		return Contestant{Before: o.warm, Run: func() (int, error) {
			return o.readShuffled(1, turn, func() queryReader { return read })
		}}
	}
	closed := func(e *datasetsEntrant) func() error {
		return func() error { return errors.Join(e.ensureBuilt(), e.close()) }
	}
	out, epochPeers := make([]byte, f.shape.MaxSize), []Contestant{reading(peer)}
	if f.shape.KeySize == 0 { // the flat file has no keys
		epochPeers = append(epochPeers, reading(f.flat))
	}
	return errors.Join(
		compare("import", "records", Contestant{Before: o.reset, Run: func() (int, error) { return f.shape.Records, o.build() }},
			peer.loader(0, false)),
		compare("open", "", Contestant{Before: closed(o.datasetsEntrant), Run: func() (int, error) {
			return 1, withDataset(o.path(), func(_ *store.Store, ds *store.Dataset) error {
				_, err := ds.Get(aliasString(f.corpus.Key(0)))
				return err
			})
		}}, Contestant{Name: peer.engine.Name, Before: closed(peer.datasetsEntrant), Run: func() (int, error) {
			if err := peer.open(); err != nil {
				return 0, err
			}
			_, err := peer.db.Read(f.corpus.Shuffled(0, 1), out)
			return 1, errors.Join(err, peer.close())
		}}),
		compare("get, single", "records", getting(o.singleReader), reading(peer)),
		compare("get, batched", "records", getting(o.batchReader), reading(peer)),
		compare("epoch", "records", Contestant{Before: o.warm, Run: func() (int, error) { return o.train(turn) }},
			epochPeers...))
}

// withDataset opens the dataset "train" for reading.
func withDataset(path string, work func(*store.Store, *store.Dataset) error) error {
	st, err := store.Open(path, &store.Options{ReadOnly: true})
	if err != nil {
		return err
	}
	ds, err := st.Dataset("train")
	if err == nil {
		err = work(st, ds)
	}
	return errors.Join(err, st.Close())
}

// wideRecords describes records of 8 B.
type wideRecords struct {
	stringKeys   bool
	rowsPerClass int // 0 for no labels
}

func (k wideRecords) appendKey(dst []byte, row int) []byte {
	if !k.stringKeys {
		return strconv.AppendInt(dst, int64(row), 10)
	}
	return strconv.AppendUint(append(dst, 'k'), uint64(row)*0x9e3779b97f4a7c15, 16)
}

// add commits the rows from to to-1 of a dataset that is to have total rows.
func (k wideRecords) add(st *store.Store, from, to, total int) error {
	open := st.AppendDataset
	if from == 0 {
		open = func(name string) (*store.DatasetWriter, error) { return st.CreateDataset(name, nil) }
	}
	w, err := open("train")
	if err != nil {
		return err
	}
	var key, label []byte
	seq := store.Sequence{Data: make([]byte, 8)}
	for row := from; row < to; row++ {
		mixed := uint64(row) * 0x9e3779b97f4a7c15
		binary.LittleEndian.PutUint64(seq.Data, mixed)
		if k.stringKeys {
			key = k.appendKey(key[:0], row)
			seq.Key = aliasString(key)
		}
		if k.rowsPerClass > 0 {
			label = strconv.AppendUint(label[:0], mixed>>8%uint64(max(total/k.rowsPerClass, 64)), 10)
			seq.Label, seq.Samples = aliasString(label), 1+int(mixed>>57)
		}
		if err := w.Append(seq); err != nil {
			return errors.Join(err, w.Abort())
		}
	}
	return w.Commit()
}

func (k wideRecords) write(path string, rows int) error {
	st, err := store.Open(path, nil)
	if err != nil {
		return err
	}
	return errors.Join(k.add(st, 0, rows, rows), st.Close())
}

// A wideJob is some use of an open dataset.
type wideJob struct {
	name  string
	fixed bool // its work does not depend on the dataset's size
	run   func(*store.Store, *store.Dataset) error
}

func scanJob(_ *store.Store, ds *store.Dataset) error {
	for _, err := range ds.Scan() {
		if err != nil {
			return err
		}
	}
	return nil
}

func (k wideRecords) getJob(_ *store.Store, ds *store.Dataset) error {
	var key []byte
	for i := range uint64(200_000) {
		key = k.appendKey(key[:0], int(i*0xd1342543de82ef95>>8%uint64(ds.Len())))
		if _, err := ds.Get(aliasString(key)); err != nil {
			return err
		}
	}
	return nil
}

// resumeLate takes 100 batches from 90% of an epoch on, and shows each to visit.
func resumeLate(st *store.Store, source store.Source, spec sampler.Spec, visit func(*store.Batch) error) error {
	l, err := st.Loader("", source, spec, nil)
	if err != nil {
		return err
	}
	first := cmp.Or(l.StepsPerEpoch(), source.Len()/datasetsBatch) * 9 / 10
	if err := l.Seek(first); err != nil {
		return err
	}
	for batch, err := range l.Batches(context.Background()) {
		if err == nil && visit != nil {
			err = visit(batch)
		}
		if err != nil || batch.Step == first+99 {
			return err
		}
	}
	return errors.New("the loader ran out")
}

func batchesOf(order sampler.Order) sampler.Spec {
	return sampler.Spec{Order: order, Batch: datasetsBatch}
}

func orderJob(name string, fixed bool, spec sampler.Spec) wideJob {
	return wideJob{name, fixed, func(st *store.Store, ds *store.Dataset) error { return resumeLate(st, ds, spec, nil) }}
}

func sourceJob(name string, fixed bool, order sampler.Order, of func(*store.Dataset) (store.Source, error)) wideJob {
	return wideJob{name, fixed, func(st *store.Store, ds *store.Dataset) error {
		source, err := of(ds)
		if err != nil {
			return err
		}
		return resumeLate(st, source, batchesOf(order), nil)
	}}
}

func mixOfSplits(ds *store.Dataset) (store.Source, error) {
	training, validation, err := ds.Split(0.1, 0)
	if err != nil {
		return nil, err
	}
	return store.Mix(store.Part{Source: training, Weight: 2}, store.Part{Source: validation, Weight: 1})
}

func (k wideRecords) jobs() []wideJob {
	shuffle := batchesOf(sampler.Shuffle{})
	jobs := []wideJob{
		{"200,000 gets", true, k.getJob},
		{"scan", false, scanJob},
		orderJob("shuffle", true, shuffle),
		sourceJob("mixture of a split's sides", false, sampler.Shuffle{}, mixOfSplits),
		{"join", true, func(st *store.Store, ds *store.Dataset) error {
			var joined store.Batch
			return resumeLate(st, ds, shuffle, func(by *store.Batch) error { return ds.Join(&joined, by) })
		}},
	}
	if k == (wideRecords{stringKeys: true}) {
		return jobs
	}
	if k.rowsPerClass == 0 {
		return append(jobs,
			orderJob("sequential", true, batchesOf(sampler.Sequential{})),
			orderJob("random", true, batchesOf(sampler.Random{})),
			orderJob("window", true, batchesOf(sampler.Window{})),
			sourceJob("range", true, sampler.Shuffle{}, func(ds *store.Dataset) (store.Source, error) {
				return ds.Subset(store.ByRange(1, ds.Len()-1))
			}))
	}
	return append(jobs,
		orderJob("pk", false, batchesOf(samplersPK)),
		orderJob("per-class", false, batchesOf(sampler.PerClass{K: 4})),
		orderJob("balanced", false, batchesOf(sampler.Weighted{Balanced: true})),
		orderJob("balanced, distinct", false, batchesOf(sampler.Weighted{Balanced: true, Distinct: true})),
		orderJob("chain", false, batchesOf(sampler.Chain{sampler.Shuffle{}, samplersPK})),
		orderJob("budget", false, sampler.Spec{Order: sampler.Shuffle{}, MaxSamples: 64 * datasetsBatch, GroupByLength: true}),
		wideJob{"weighted rows", false, func(st *store.Store, ds *store.Dataset) error {
			return resumeLate(st, ds, batchesOf(sampler.Weighted{Rows: slices.Repeat([]float64{1}, ds.Len())}), nil)
		}},
		sourceJob("pk over a mixture", false, samplersPK, mixOfSplits),
		sourceJob("window over half of the labels", false, sampler.Window{}, func(ds *store.Dataset) (store.Source, error) {
			labels, err := ds.Classes()
			if err != nil {
				return nil, err
			}
			return ds.Subset(store.ByLabel(labels[:len(labels)/2]...))
		}))
}

func wideGrowth(r *Run) (failures error) {
	for _, c := range []struct {
		name    string
		rows    int
		records wideRecords
	}{
		{"100 M, row keys", 100_000_000, wideRecords{}},
		{"10 M, string keys", 10_000_000, wideRecords{stringKeys: true}},
		{"10 M, string keys, 1 M classes", 10_000_000, wideRecords{stringKeys: true, rowsPerClass: 10}},
	} {
		paths := map[int]string{}
		pathOf := func(rows int) string { return filepath.Join(r.Dir, fmt.Sprint(rows, ".db")) }
		write := func(rows int) error {
			paths[rows] = pathOf(rows)
			return c.records.write(paths[rows], rows)
		}
		failures = errors.Join(failures, r.growthWithHeap(c.name+": import", c.rows, false,
			func(rows int) error { return os.RemoveAll(pathOf(rows)) }, write))
		for _, job := range c.records.jobs() {
			failures = errors.Join(failures, r.growthWithHeap(c.name+": "+job.name, c.rows, job.fixed, func(rows int) (err error) {
				if paths[rows] == "" {
					err = write(rows)
				}
				if err == nil {
					_, err = recache(paths[rows])
				}
				return err
			}, func(rows int) error { return withDataset(paths[rows], job.run) }))
		}
		for _, path := range paths {
			failures = errors.Join(failures, os.Remove(path))
		}
	}
	return failures
}

// growthWithHeap adds a line for the time, and one for the peak heap if that is worth telling.
func (r *Run) growthWithHeap(row string, size int, fixed bool, before, run func(size int) error) error {
	heaps := map[int]int{}
	err := r.Growth(Growth{Row: row, Size: size, Fixed: fixed, Repeats: 1, Time: func(size int) (took time.Duration, err error) {
		if err := before(size); err != nil {
			return 0, err
		}
		heaps[size], err = peakHeap(func() (err error) {
			took, err = timeOf(func() error { return run(size) })
			return err
		})
		return took, err
	}})
	if small := r.Scaled(size / 10); err == nil && heaps[10*small] > 16<<20 {
		line := Figures{Row: row + ", peak heap", Unit: "B", LowerIsBetter: true, Ours: float64(heaps[10*small])}
		r.Record(line.againstTenth(float64(heaps[small]), false))
	}
	return err
}
