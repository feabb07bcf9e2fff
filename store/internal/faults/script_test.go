package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

// A job is a program that works on one store.
type job struct {
	path string
	st   *store.Store // nil while closed
}

// A step changes the saved state at most once.
type step struct {
	kind string
	do   func(*job, *rand.Rand) error
}

// A script is a seeded list of steps, which has every kind.
type script struct {
	seed  uint64
	steps []step
}

func newScript(seed uint64) script {
	middle := []step{
		{"import", (*job).appendRows}, {"import", (*job).importArray}, {"import", (*job).abandonImport},
		{"add", (*job).add}, {"checkpoint", (*job).checkpoint}, {"checkpoint", (*job).checkpoint},
		{"rollback", (*job).rollback}, {"rollback", (*job).resume},
		{"clean-up", (*job).remove}, {"clean-up", (*job).reopen}, {"compact", (*job).compact},
	}
	rand.New(rand.NewPCG(seed, 0)).Shuffle(len(middle), func(i, j int) { middle[i], middle[j] = middle[j], middle[i] })
	steps := []step{
		{"creation", (*job).open},
		{"import", importRows("train")}, {"import", importRows("scratch")},
		{"checkpoint", (*job).checkpoint}, {"add", (*job).add},
	}
	return script{seed, append(append(steps, middle...), step{"add", (*job).add}, step{"clean-up", (*job).close})}
}

func (s script) run(j *job, i int) error {
	return s.steps[i].do(j, rand.New(rand.NewPCG(s.seed, uint64(i+1))))
}

func randomBytes(r *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(r.Uint32())
	}
	return b
}

func (j *job) open(*rand.Rand) (err error) {
	j.st, err = store.Open(j.path, &store.Options{Keep: 2})
	return err
}

func (j *job) close(*rand.Rand) error {
	st := j.st
	if j.st = nil; st == nil {
		return nil
	}
	return errors.Join(st.Close(), st.Abort())
}

func (j *job) reopen(*rand.Rand) error {
	if err := j.close(nil); err != nil {
		return err
	}
	return j.open(nil)
}

func (j *job) compact(*rand.Rand) error {
	if err := j.close(nil); err != nil {
		return err
	}
	if err := store.Compact(context.Background(), j.path, nil); err != nil {
		return err
	}
	return j.open(nil)
}

func writeRows(w *store.DatasetWriter, r *rand.Rand, rows, size int) error {
	for range rows {
		seq := store.Sequence{Key: fmt.Sprint("key-", w.Len()), Data: randomBytes(r, r.IntN(size)), Label: fmt.Sprint(r.IntN(4))}
		if err := w.Append(seq); err != nil {
			return err
		}
	}
	return nil
}

func commitRows(w *store.DatasetWriter, r *rand.Rand) error {
	if err := writeRows(w, r, 40+r.IntN(40), 1200); err != nil {
		return err
	}
	return w.Commit()
}

func importRows(name string) func(*job, *rand.Rand) error {
	return func(j *job, r *rand.Rand) error {
		w, err := j.st.CreateDataset(name, &store.DatasetOptions{ChunkSize: 10_000})
		if err != nil {
			return err
		}
		return commitRows(w, r)
	}
}

func (j *job) appendRows(r *rand.Rand) error {
	w, err := j.st.AppendDataset("train")
	if err != nil {
		return err
	}
	return commitRows(w, r)
}

// abandonImport stages a block that nothing will list.
func (j *job) abandonImport(r *rand.Rand) error {
	w, err := j.st.CreateDataset("abandoned", nil)
	if err != nil {
		return err
	}
	first := w.Append(store.Sequence{Data: randomBytes(r, 33<<10)})
	return errors.Join(first, w.Append(store.Sequence{Data: make([]byte, 240<<10)}), w.Abort())
}

func (j *job) importArray(r *rand.Rand) error {
	w, err := j.st.CreateArray("numbers", nil)
	if err != nil {
		return err
	}
	if err := store.AppendArray(w, randomBytes(r, 2000)); err != nil {
		return err
	}
	return w.Commit()
}

func (j *job) remove(*rand.Rand) error { return j.st.Remove("scratch", nil) }

// train takes some batches and adds some samples, and saves nothing.
func (j *job) train(r *rand.Rand) error {
	d, err := j.st.Dataset("train")
	if err != nil {
		return err
	}
	subset, err := d.Subset(store.ByRange(5, 35))
	if err != nil {
		return err
	}
	l, err := j.st.Loader("main", subset, sampler.Spec{Order: sampler.Shuffle{}, Batch: 4, Seed: 7}, nil)
	if err != nil {
		return err
	}
	if err := l.Seek(l.Position().Step + 1 + r.IntN(9)); err != nil {
		return err
	}
	replay, err := store.OpenReservoir(j.st, "replay", codec.Bytes{}, store.ReservoirOptions{Capacity: 60, Seed: 7})
	for i := 0; i < 80 && err == nil; i++ {
		err = replay.Add(randomBytes(r, 1+r.IntN(300)))
	}
	return err
}

func (j *job) add(r *rand.Rand) error {
	if err := j.train(r); err != nil {
		return err
	}
	return j.st.Flush()
}

func (j *job) checkpoint(r *rand.Rand) error {
	if err := j.train(r); err != nil {
		return err
	}
	_, err := j.st.Checkpoint(store.CheckpointOptions{Step: r.IntN(1000), Blobs: map[string]io.Reader{
		"model": bytes.NewReader(randomBytes(r, 36<<10)), "optimiser": bytes.NewReader(randomBytes(r, 2000)),
	}})
	return err
}

func (j *job) rollback(*rand.Rand) error {
	_, err := j.st.Rollback(j.st.Checkpoints()[0].ID)
	return err
}

func (j *job) resume(*rand.Rand) error {
	_, err := resumeOrGoAhead(j.st)
	return err
}

// resumeOrGoAhead keeps the samples that a script has added after a reopening, on top of training.
func resumeOrGoAhead(st *store.Store) (*store.Checkpoint, error) {
	cp, err := st.Resume()
	if errors.Is(err, store.ErrMismatch) {
		return st.ResumeAhead()
	}
	return cp, err
}

// A reference is a script's run with no fault.
type reference struct {
	script
	states    []state // states[n] follows n steps; the first is that of no file
	durations []time.Duration
}

var references = map[uint64]*reference{}

func referenceOf(t *testing.T, seed uint64) *reference {
	if references[seed] == nil {
		ref := &reference{script: newScript(seed), states: []state{nil}}
		j := &job{path: filepath.Join(t.TempDir(), "run.db")}
		for i := range ref.steps {
			start := time.Now()
			require.NoError(t, ref.run(j, i))
			ref.durations, ref.states = append(ref.durations, time.Since(start)), append(ref.states, must(readState(j.path))(t))
		}
		references[seed] = ref
	}
	return references[seed]
}
