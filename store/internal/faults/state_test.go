package faults

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/store"
)

// A state has every fact that can be read from a store, by a name that starts with its object's.
type state map[string]string

// unreadable is the value of a fact, or of all facts whose names continue this one, that gave ErrCorrupt.
const unreadable = "damaged"

type stateReader struct {
	state
	err error // the first that is not ErrCorrupt
}

// ok notes an error under a name.
func (r *stateReader) ok(name string, err error) bool {
	if errors.Is(err, store.ErrCorrupt) {
		r.state[name] = unreadable
	} else if err != nil && r.err == nil {
		r.err = fmt.Errorf("%s: %w", name, err)
	}
	return err == nil
}

func (r *stateReader) note(name string, err error, values ...any) {
	if r.ok(name, err) {
		r.state[name] = fmt.Sprint(values...)
	}
}

// readState reads all that is saved at path. It is nil if there is no file.
func readState(path string) (state, error) {
	st, err := store.Open(path, &store.Options{ReadOnly: true, LockTimeout: time.Minute})
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	}
	r := stateReader{state: state{}}
	if !r.ok("", err) {
		return r.state, r.err
	}
	defer st.Close()
	objects, err := st.List()
	r.ok("head/", err)
	for _, o := range objects {
		switch o.Kind {
		case store.KindDataset:
			r.dataset(st, o.Name)
		case store.KindArray:
			r.array(st, o.Name)
		case store.KindReservoir:
			replay, err := store.OpenReservoir(st, o.Name, codec.Bytes{}, store.ReservoirOptions{})
			r.reservoir("head/"+o.Name+"/", replay, err)
		case store.KindLoader:
			loader, err := st.LoaderState(o.Name)
			r.note("head/"+o.Name+"/", err, loader)
		}
	}
	for _, cp := range st.Checkpoints() {
		r.checkpoint(fmt.Sprintf("checkpoint %d/", cp.ID), cp)
	}
	return r.state, r.err
}

func (r *stateReader) dataset(st *store.Store, name string) {
	d, err := st.Dataset(name)
	if name += "/"; !r.ok(name, err) {
		return
	}
	labels := make([]int32, d.Len())
	r.note(name+"totals", d.ReadClasses(labels, 0), d.Stats(), labels)
	for row := range d.Len() {
		seq, err := d.At(row)
		if !r.ok(fmt.Sprint(name, "row ", row, "/"), err) {
			r.ok(fmt.Sprint(name, "key-", row, "/"), err)
			continue
		}
		r.note(fmt.Sprint(name, "row ", row, "/"), nil, seq.Key)
		seq, err = d.Get(seq.Key)
		r.note(name+r.state[fmt.Sprint(name, "row ", row, "/")]+"/", err, xxh3.Hash(seq.Data), " ", seq.Label)
	}
}

func (r *stateReader) array(st *store.Store, name string) {
	if a, err := st.Array(name); r.ok(name+"/", err) {
		values, err := store.DecodeArrayRange[byte](nil, a, 0, a.Len())
		r.note(name+"/", err, xxh3.Hash(values))
	}
}

func (r *stateReader) reservoir(name string, replay *store.Reservoir[[]byte], err error) {
	if !r.ok(name, err) {
		return
	}
	r.note(name+"totals", nil, replay.Stats())
	for slot := range replay.Len() {
		sample, err := replay.At(slot)
		r.note(fmt.Sprint(name, "slot ", slot, "/"), err, xxh3.Hash(sample))
	}
}

func (r *stateReader) checkpoint(name string, cp *store.Checkpoint) {
	r.note(name+"entry", nil, cp.Step, cp.Origin, cp.From, cp.Abandoned)
	loaders, err := cp.Loaders()
	r.note(name+"loaders", err, loaders)
	if held, err := cp.Reservoirs(); r.ok(name+"reservoir ", err) {
		for reservoir := range held {
			replay, err := store.OpenReservoirAt(cp, reservoir, codec.Bytes{})
			r.reservoir(name+"reservoir "+reservoir+"/", replay, err)
		}
	}
	if blobs, err := cp.Blobs(); r.ok(name+"blob ", err) {
		for blob := range blobs {
			sum := xxh3.New()
			reader, err := cp.Blob(blob)
			if err == nil {
				_, err = io.Copy(sum, reader)
			}
			r.note(name+"blob "+blob, err, sum.Sum64())
		}
	}
}

// survived says what is wrong with the store at path after a fault that followed acked steps, if
// anything is. It must hold those steps or one more, verify, lose its garbage and take a checkpoint.
func (ref *reference) survived(t *testing.T, path string, acked int) (ahead bool, problem error) {
	got, err := readState(path)
	if err != nil {
		return false, err
	}
	same := func(want state) bool { return (got == nil) == (want == nil) && maps.Equal(got, want) }
	if ahead = !same(ref.states[acked]); ahead && !same(ref.states[min(acked+1, len(ref.steps))]) {
		return false, fmt.Errorf("the state is neither that after %d steps nor the next: %v", acked, differences(ref.states[acked], got))
	}

	j := &job{path: path}
	require.NoError(t, j.open(nil))
	require.NoError(t, j.close(nil))
	report := must(store.Verify(t.Context(), path, nil))(t)
	require.False(t, hasGarbage(t, path), "staged blocks must be deleted")
	require.Len(t, must(os.ReadDir(filepath.Dir(path)))(t), 1, "partial files must be removed")

	require.NoError(t, j.open(nil))
	if resumed := must(resumeOrGoAhead(j.st))(t); report.Checkpoint != 0 {
		requireResumedAt(t, report.Checkpoint, resumed)
	}
	must(j.st.Checkpoint(store.CheckpointOptions{}))(t)
	require.NoError(t, j.close(nil))
	return ahead, nil
}

// requireResumedAt allows for the amendment that keeps what a script has prepared since the checkpoint.
func requireResumedAt(t *testing.T, id int, resumed *store.Checkpoint) {
	if resumed.ID != id {
		require.Equal(t, store.OriginAmend, resumed.Origin)
		require.Equal(t, id, resumed.From)
	}
}

// differences names a few facts that differ.
func differences(want, got state) (names []string) {
	all := state{}
	maps.Copy(all, want)
	maps.Copy(all, got)
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if want[name] != got[name] && len(names) < 5 {
			names = append(names, fmt.Sprintf("%q is %.60q, not %.60q", name, got[name], want[name]))
		}
	}
	return names
}
