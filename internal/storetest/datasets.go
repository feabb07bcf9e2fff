package storetest

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

// Sequences returns those numbered from to to-1, with keys, three labels and sample counts.
func Sequences(from, to int) (seqs []store.Sequence) {
	for i := from; i < to; i++ {
		seqs = append(seqs, store.Sequence{
			Key: fmt.Sprintf("key-%d", i), Data: fmt.Appendf(nil, "data of %d", i),
			Samples: 1 + i%5, Label: fmt.Sprintf("class-%d", i%3),
		})
	}
	return seqs
}

// CommitAll appends sequences and commits.
func CommitAll(t testing.TB, w *store.DatasetWriter, seqs []store.Sequence) error {
	t.Helper()
	for _, seq := range seqs {
		if err := w.Append(seq); err != nil {
			require.NoError(t, err)
		}
	}
	return w.Commit()
}

// CreateDataset writes a dataset and opens it.
func CreateDataset(t testing.TB, st *store.Store, name string, seqs []store.Sequence) *store.Dataset {
	t.Helper()
	require.NoError(t, CommitAll(t, Must(st.CreateDataset(name, nil))(t), seqs))
	return Must(st.Dataset(name))(t)
}

// TakeKeys returns the keys of the loader's next n batches, or of all if n is negative.
func TakeKeys(t testing.TB, l *store.Loader, n int) [][]string {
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
		batches = append(batches, keys)
		if len(batches) == n {
			break
		}
	}
	return batches
}

// Shuffled returns a spec with a fixed seed.
func Shuffled(batch, epochs int) sampler.Spec {
	return sampler.Spec{Order: sampler.Shuffle{}, Batch: batch, Seed: 7, Epochs: epochs}
}

// Labelled returns classes of the given sizes, with the keys "class.number" and 10 bytes a sequence.
func Labelled(sizes ...int) (seqs []store.Sequence) {
	for class, size := range sizes {
		for i := range size {
			seqs = append(seqs, store.Sequence{
				Key: fmt.Sprintf("%d.%d", class, i), Data: fmt.Appendf(nil, "<%08d>", len(seqs)),
				Samples: 1 + len(seqs)%7, Label: fmt.Sprint(class),
			})
		}
	}
	return seqs
}

// CreateChunked creates a dataset of Labelled's sequences, with that many in a chunk.
func CreateChunked(t testing.TB, st *store.Store, name string, chunkRows int, seqs []store.Sequence) *store.Dataset {
	t.Helper()
	require.NoError(t, CommitAll(t, Must(st.CreateDataset(name, &store.DatasetOptions{ChunkSize: 10 * chunkRows}))(t), seqs))
	return Must(st.Dataset(name))(t)
}

// DistinctKeys counts the different keys of some batches.
func DistinctKeys(batches ...[]string) int {
	return len(slices.Compact(slices.Sorted(slices.Values(slices.Concat(batches...)))))
}

// Bulky returns sequences that differ from round to round.
func Bulky(round, megabytes int) (seqs []store.Sequence) {
	for i := range megabytes * 8 {
		seqs = append(seqs, store.Sequence{Data: bytes.Repeat(fmt.Appendf(nil, "%3d %4d", round, i), 16<<10-8)})
	}
	return seqs
}

// KeysOf returns the keys of a source, sorted.
func KeysOf(t testing.TB, source store.Source) (keys []string) {
	t.Helper()
	for _, seq := range SequencesOf(t, source) {
		keys = append(keys, seq.Key)
	}
	slices.Sort(keys)
	return keys
}

// RowsOf reads a whole dataset.
func RowsOf(t *testing.T, st *store.Store, name string) (seqs []store.Sequence) {
	for seq, err := range Must(st.Dataset(name))(t).All() {
		require.NoError(t, err)
		seqs = append(seqs, seq)
	}
	return seqs
}

// OpenLoader opens loader "main" of dataset "d".
func OpenLoader(t testing.TB, st *store.Store, spec sampler.Spec, options *store.LoaderOptions) *store.Loader {
	t.Helper()
	return Must(st.Loader("main", Must(st.Dataset("d"))(t), spec, options))(t)
}

// SequencesOf reads a whole source.
func SequencesOf(t testing.TB, source store.Source) (seqs []store.Sequence) {
	t.Helper()
	var b store.Batch
	rows := make([]int, source.Len())
	for i := range rows {
		rows[i] = i
	}
	require.NoError(t, source.ReadIndexes(&b, rows))
	for i := range b.Len() {
		seqs = append(seqs, b.Sequence(i))
	}
	return seqs
}
