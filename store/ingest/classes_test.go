package ingest

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

func (w *workspace) classes(ds *store.Dataset) []string {
	w.Helper()
	classes, err := ds.Classes()
	require.NoError(w, err)
	return classes
}

func TestGivenClasses(t *testing.T) {
	w := newWorkspace(t)
	path := w.write("pets.jsonl", `{"is":"owl"}`+"\n"+`{"is":null}`+"\n"+`{"is":"cat"}`+"\n")
	for _, inPlace := range []bool{false, true} {
		ds := w.load(Options{Label: "is", Classes: []string{"cat", "dog", "owl"}, InPlace: inPlace}, path)
		ids := make([]int32, 3)
		require.NoError(t, ds.ReadClasses(ids, 0))
		require.Equal(t, []int32{2, -1, 0}, ids)

		bad := w.refuse(Options{Label: "is", Classes: []string{"owl"}, InPlace: inPlace}, path)
		require.Equal(t, path, bad.File)
		require.Equal(t, 3, bad.Line)
	}
	w.refuse(Options{Label: "is", Classes: []string{"cat", "owl"}, Append: true}, path)
}

func TestAnExportKeepsClassIDs(t *testing.T) {
	for _, count := range []int{3, 100_000} {
		classes := make([]string, count)
		for id := range classes {
			classes[id] = fmt.Sprintf("espèce %d", id)
		}
		w := newWorkspace(t)
		ds := w.load(Options{Label: "is", Classes: classes}, w.write("one.jsonl", `{"is":"espèce 2"}`))
		for name, options := range map[string]ExportOptions{"out.jsonl": {JSON: true}, "out.tar": {Format: Tar}} {
			other := newWorkspace(t)
			path := other.write(name, w.export(ds, options))
			restored := other.load(Options{}, path)
			require.Equal(t, classes, other.classes(restored))
			require.Equal(t, ds.Schema(), restored.Schema())
			require.Equal(t, w.all(ds), other.all(restored))
			require.Equal(t, classes[2:3], other.classes(other.load(Options{Classes: classes[2:3]}, path)))
		}
	}
}

func TestAnExportWithClassIDsCanBeAppended(t *testing.T) {
	w := newWorkspace(t)
	options := Options{Key: "is", Label: "is"}
	first := w.load(options, w.write("a.jsonl", `{"is":"cat"}`))
	options.Classes = []string{"owl", "cat"}
	export := w.export(w.load(options, w.write("b.jsonl", `{"is":"owl"}`)), ExportOptions{JSON: true})
	_, err := Import(t.Context(), w.store, first.Name(), []string{w.write("out.jsonl", export)}, &Options{Append: true})
	require.NoError(t, err)
	grown, err := w.store.Dataset(first.Name())
	require.NoError(t, err)
	require.Equal(t, []string{"cat", "owl"}, w.classes(grown))
}
