package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"
	"unsafe"

	"github.com/samplestore/samplestore/bench/internal/peers"
	"github.com/samplestore/samplestore/pool"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

// datasetsOurs is samplestore as a contestant, through its public API and with
// its default options.
type datasetsOurs struct {
	*datasetsEntrant
	st     *store.Store
	ds     *store.Dataset
	loader *store.Loader
	warmed bool
}

func newDatasetsOurs(f *datasetsField) *datasetsOurs {
	o := &datasetsOurs{}
	o.datasetsEntrant = f.enter(o.importCorpus, func() (err error) {
		if o.st != nil {
			err, o.st, o.warmed = o.st.Close(), nil, false
		}
		return err
	})
	return o
}

func (o *datasetsOurs) path() string { return filepath.Join(o.dir, "store.db") }

// aliasString gives samplestore the corpus's own keys, as the peers get them.
func aliasString(b []byte) string { return unsafe.String(&b[0], len(b)) }

func (o *datasetsOurs) importCorpus() (err error) {
	st, err := store.Open(o.path(), nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, st.Close()) }()
	w, err := st.CreateDataset("train", nil)
	if err != nil {
		return err
	}
	var labels [256]string
	for class := range labels {
		labels[class] = "class-" + strconv.Itoa(class)
	}
	for row := range o.corpus.Len() {
		seq := store.Sequence{Data: o.corpus.Record(row)}
		if o.shape.StringKeys {
			seq.Key = aliasString(o.corpus.Key(row))
		}
		if o.labelled {
			seq.Label = labels[seq.Data[0]]
		}
		if err := w.Append(seq); err != nil {
			return errors.Join(err, w.Abort())
		}
	}
	return w.Commit()
}

// open does what a training program does when it starts.
func (o *datasetsOurs) open(options *store.Options) (err error) {
	if o.st, err = store.Open(o.path(), options); err != nil {
		return err
	}
	if _, err = o.st.Resume(); err != nil {
		return err
	}
	if o.ds, err = o.st.Dataset("train"); err != nil {
		return err
	}
	o.loader, err = o.st.Loader("main", o.ds, sampler.Spec{Order: sampler.Shuffle{}, Batch: o.batch(), Seed: 7}, nil)
	return err
}

// warm leaves the store open, cached and checked.
func (o *datasetsOurs) warm() error {
	if err := o.ensureBuilt(); err != nil {
		return err
	}
	if wasCold, err := recache(o.dir); err != nil || o.warmed && !wasCold {
		return err
	}
	if err := o.close(); err != nil {
		return err
	}
	if _, err := o.openAndTrain(); err != nil {
		return err
	}
	o.warmed = true
	if !o.shape.StringKeys {
		return o.checkLoader()
	}
	if _, err := o.readShuffled(1, datasetsTurn, o.batchReader); err != nil { // the key index
		return err
	}
	return errors.Join(o.checkLoader(), o.checkKeys())
}

func (o *datasetsOurs) checkLoader() error {
	return o.eachBatch(func(batch *store.Batch) (bool, error) {
		for i := range batch.Len() {
			if row := batch.Row(i); string(batch.Data(i)) != string(o.corpus.Record(row)) {
				return false, fmt.Errorf("row %d differs from what was stored", row)
			}
		}
		return false, nil
	})
}

func (o *datasetsOurs) checkKeys() error {
	var batch store.Batch
	q := o.corpus.Shuffled(0, o.batch())
	if err := o.ds.ReadKeys(&batch, queryKeys(nil, q)); err != nil {
		return err
	}
	return o.corpus.Check(q, batch.Bytes())
}

func queryKeys(keys []string, q peers.Query) []string {
	for i := range q.Len() {
		keys = append(keys, aliasString(q.Key(i)))
	}
	return keys
}

func (o *datasetsOurs) eachBatch(visit func(*store.Batch) (more bool, err error)) error {
	for batch, err := range o.loader.Batches(context.Background()) {
		if err != nil {
			return err
		}
		if more, err := visit(batch); !more {
			return err
		}
	}
	return errors.New("the loader ran out")
}

// train takes batches until the time is up. With no limit it takes the rest of the epoch.
func (o *datasetsOurs) train(limit time.Duration) (records int, err error) {
	start, bytes := time.Now(), 0
	err = o.eachBatch(func(batch *store.Batch) (bool, error) {
		for i := range batch.Len() {
			bytes += len(batch.Data(i)) + len(batch.Label(i))
		}
		records += batch.Len()
		return time.Since(start) < limit || limit == 0 && !batch.EndsEpoch, nil
	})
	if err == nil && bytes < records*o.shape.MinSize {
		err = fmt.Errorf("%d records came to only %d bytes", records, bytes)
	}
	return records, err
}

func (o *datasetsOurs) openAndTrain() (int, error) {
	if err := o.open(&store.Options{ReadOnly: true}); err != nil {
		return 0, err
	}
	if err := o.loader.Seek(0); err != nil { // the resume rows leave a position
		return 0, err
	}
	return o.train(0)
}

func (o *datasetsOurs) singleReader() queryReader {
	return func(q peers.Query) error {
		for i := range q.Len() {
			if _, err := o.ds.Get(aliasString(q.Key(i))); err != nil {
				return err
			}
		}
		return nil
	}
}

func (o *datasetsOurs) reusingReader() queryReader {
	var batch store.Batch
	return func(q peers.Query) error {
		for i := range q.Len() {
			if err := o.ds.ReadKeys(&batch, []string{aliasString(q.Key(i))}); err != nil {
				return err
			}
		}
		return nil
	}
}

func (o *datasetsOurs) batchReader() queryReader {
	var batch store.Batch
	var keys []string
	return func(q peers.Query) error {
		keys = queryKeys(keys[:0], q)
		return o.ds.ReadKeys(&batch, keys)
	}
}

// checkpointAt leaves the store closed, with its newest checkpoint at a step.
func (o *datasetsOurs) checkpointAt(step int) error {
	if err := errors.Join(o.ensureBuilt(), o.close()); err != nil {
		return err
	}
	if _, err := recache(o.dir); err != nil {
		return err
	}
	if err := o.open(nil); err != nil {
		return err
	}
	if err := o.loader.Seek(step); err != nil {
		return err
	}
	_, err := o.st.Checkpoint(store.CheckpointOptions{Step: step})
	return errors.Join(err, o.close())
}

func (o *datasetsOurs) resumeAt(step int) error {
	if err := o.open(nil); err != nil {
		return err
	}
	return o.eachBatch(func(batch *store.Batch) (bool, error) {
		if batch.Step != step {
			return false, fmt.Errorf("resumed at step %d, not %d", batch.Step, step)
		}
		return false, nil
	})
}

// allocationsPerBatch is the whole process's mean over a running loader's
// batches, to two decimal places.
func (o *datasetsOurs) allocationsPerBatch() (float64, error) {
	if err := o.warm(); err != nil {
		return 0, err
	}
	const settling, counted = 100, 5000
	var before, after runtime.MemStats
	taken := 0
	err := o.eachBatch(func(*store.Batch) (bool, error) {
		switch taken++; taken {
		case settling:
			runtime.ReadMemStats(&before)
		case settling + counted:
			runtime.ReadMemStats(&after)
		}
		return taken < settling+counted, nil
	})
	return math.Round(100*float64(after.Mallocs-before.Mallocs)/counted) / 100, err
}

func allocationsPerPoolHit() (allocations float64, err error) {
	p := pool.New(1 << 20)
	allocations = testing.AllocsPerRun(1000, func() {
		buf, getErr := pool.Get[float32](p, datasetsBatch, 32)
		err = errors.Join(err, getErr, buf.Release())
	})
	return allocations, err
}
