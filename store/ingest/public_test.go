package ingest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

// publicFile returns the path of a file in the folder of public data, or skips the test.
func publicFile(t *testing.T, name string) string {
	t.Helper()
	dir := os.Getenv("SAMPLESTORE_DATA")
	if dir == "" {
		t.Skip("SAMPLESTORE_DATA is not set")
	}
	return filepath.Join(dir, name)
}

func TestPublicFilesGiveTheirKnownCounts(t *testing.T) {
	w := newWorkspace(t)
	for _, c := range []struct {
		name                        string
		opts                        Options
		sequences, samples, classes int
	}{
		{"csv/adult.csv", Options{Label: "native-country"}, 32561, 32561, 42},
		{"csv/banking77_train.csv", Options{Label: "category"}, 10003, 10003, 77},
		{"csv/clinc_val.tsv", Options{Label: "label"}, 3100, 3100, 151},
		{"jsonl/clinc_imbalanced_train.jsonl", Options{Label: "label", Data: "text"}, 10625, 10625, 151},
		{"jsonl/slurp_test.jsonl", Options{Key: "slurp_id", Label: "intent", Samples: "tokens", InPlace: true}, 2974, 20392, 77},
		{"ctf/cmudict/cmudict-0.7b.train-dev-1-21.ctf", Options{}, 5447, 51820, 0},
		{"ctf/cmudict/cmudict-0.7b.train-dev-1-21.ctf", Options{Samples: "S1", InPlace: true}, 5447, 45526, 0},
		{"ctf/unit/100x1_dense.txt", Options{InPlace: true}, 100, 100, 0},
		{"ctf/unit/50x20_jagged_sequences_dense.txt", Options{}, 50, 508, 0},
		{"ctf/unit/Simple_dense.txt", Options{Label: "L"}, 10000, 10000, 2},
		{"ctf/unit/ref_data_with_escape_sequences.txt", Options{}, 3, 9, 0},
		{"npy/bw_text_skeleton.npy", Options{}, 333, 333, 0},
		{"tar/sample.tar", Options{InPlace: true}, 90, 90, 10},
		{"tar/sample.tgz", Options{Data: "png"}, 90, 90, 10},
		{"tar/compressed.tar", Options{}, 3, 3, 0},
	} {
		ds := w.load(c.opts, publicFile(t, c.name))
		stats := ds.Stats()
		require.Equal(t, []int{c.sequences, c.samples, c.classes}, []int{stats.Sequences, stats.Samples, stats.Classes}, c.name)
		require.Equal(t, w.all(ds), w.all(w.load(Options{}, w.write("export", w.export(ds, ExportOptions{JSON: true})))), c.name)
	}
	require.Equal(t, 26, w.load(Options{ChunkSize: 64 << 10}, publicFile(t, "ctf/cmudict/cmudict-0.7b.train-dev-1-21.ctf")).Stats().Chunks)
	require.Equal(t, "[0,2,4]\n[1,3,5]\n", w.export(w.load(Options{}, publicFile(t, "npy/data_float64_2x3_forder.npy")), ExportOptions{}))
	require.Equal(t, 1, w.refuse(Options{}, publicFile(t, "ctf/unit/duplicate_inputs.txt")).Line)
	require.Equal(t, 5, w.refuse(Options{}, publicFile(t, "ctf/unit/invalid_inputs.txt")).Line)
}

func TestCNTKsJoinedFilesReadLikeTheirUnion(t *testing.T) {
	w := newWorkspace(t)
	load := func(name string) *store.Dataset { return w.load(Options{}, publicFile(t, "ctf/unit/"+name+".txt")) }
	var features, labels, union store.Batch
	require.NoError(t, load("5x10_jagged").ReadRows(&features, []int{0, 1, 2, 3, 4}))
	require.NoError(t, load("5x5_jagged").Join(&labels, &features))
	require.NoError(t, load("5x10_and_5x5_jagged").Join(&union, &features))
	for stream, batch := range map[CTFStream]*store.Batch{{Name: "F0", Dim: 10}: &features, {Name: "F1", Dim: 5}: &labels} {
		for i := range batch.Len() {
			var got, want CTFValues[float64]
			require.NoError(t, ParseCTF(&got, batch.Data(i), stream))
			require.NoError(t, ParseCTF(&want, union.Data(i), stream))
			require.Equal(t, want, got)
		}
	}
}
