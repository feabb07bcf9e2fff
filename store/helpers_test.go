package store

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/sampler"
)

// newStore returns an empty store, which is checked when the test ends.
func newStore(t testing.TB) *Store {
	t.Helper()
	path := filepath.Join(t.TempDir(), "test.db")
	t.Cleanup(func() { checkFile(t, path) })
	return openStore(t, path, nil)
}

// checkFile verifies a store, but not the files of its datasets in place, which tests change.
func checkFile(t testing.TB, path string) {
	report, err := Verify(context.Background(), path, nil)
	require.NotNil(t, report, err)
	require.Empty(t, slices.DeleteFunc(report.Damage, func(d Damage) bool { return d.Invariant == invariantSources }))
}

func openStore(t testing.TB, path string, options *Options) *Store {
	t.Helper()
	st, err := Open(path, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, st.Close()) })
	return st
}

func reopen(t testing.TB, st *Store) *Store {
	t.Helper()
	require.NoError(t, st.Close())
	return openStore(t, st.path, nil)
}

// crash reopens a store without saving its run state, as after a kill.
func crash(t testing.TB, st *Store) *Store {
	t.Helper()
	require.NoError(t, st.Abort())
	return openStore(t, st.path, nil)
}

// must unwraps a result: must(st.Dataset("d"))(t).
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func sequences(from, to int) (seqs []Sequence) {
	for i := from; i < to; i++ {
		seqs = append(seqs, Sequence{
			Key: fmt.Sprintf("key-%d", i), Data: fmt.Appendf(nil, "data of %d", i),
			Samples: 1 + i%5, Label: fmt.Sprintf("class-%d", i%3),
		})
	}
	return seqs
}

func commitAll(t testing.TB, w *DatasetWriter, seqs []Sequence) error {
	t.Helper()
	for _, seq := range seqs {
		if err := w.Append(seq); err != nil {
			require.NoError(t, err)
		}
	}
	return w.Commit()
}

func createDataset(t testing.TB, st *Store, name string, seqs []Sequence) *Dataset {
	t.Helper()
	require.NoError(t, commitAll(t, must(st.CreateDataset(name, nil))(t), seqs))
	return must(st.Dataset(name))(t)
}

// takeKeys returns the keys of the loader's next n batches, or of all if n is negative.
func takeKeys(t testing.TB, l *Loader, n int) [][]string {
	t.Helper()
	batches := [][]string{}
	if n == 0 {
		return batches
	}
	for b, err := range l.Batches(context.Background()) {
		require.NoError(t, err)
		keys := []string{}
		for i := range b.Len() {
			keys = append(keys, b.Key(i))
		}
		if batches = append(batches, keys); len(batches) == n {
			break
		}
	}
	return batches
}

func shuffled(batch, epochs int) sampler.Spec {
	return sampler.Spec{Order: sampler.Shuffle{}, Batch: batch, Seed: 7, Epochs: epochs}
}

func checkpointWith(t testing.TB, st *Store, step int, model string) *Checkpoint {
	t.Helper()
	blobs := map[string]io.Reader{"model": bytes.NewReader([]byte(model))}
	return must(st.Checkpoint(CheckpointOptions{Step: step, Blobs: blobs}))(t)
}

func modelOf(t testing.TB, cp *Checkpoint) string {
	t.Helper()
	return string(must(io.ReadAll(must(cp.Blob("model"))(t)))(t))
}

func fileSize(t testing.TB, st *Store) int {
	t.Helper()
	return int(must(os.Stat(st.path))(t).Size())
}

// closedSize closes the store first, since an open one has room to grow: on Windows, up to its size again.
func closedSize(t testing.TB, st *Store) int {
	t.Helper()
	require.NoError(t, st.Close())
	return fileSize(t, st)
}

// damage flips a bit in each copy of some bytes in the file.
func damage(t testing.TB, path, text string) {
	t.Helper()
	whole := must(os.ReadFile(path))(t)
	require.Contains(t, string(whole), text)
	flipped := []byte(text)
	flipped[0] ^= 1
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(whole, []byte(text), flipped), 0o600))
}
