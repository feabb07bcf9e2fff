package ingest

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/store"
)

// A workspace is a store, and a folder for the files that go into it.
type workspace struct {
	*testing.T
	dir      string
	store    *store.Store
	datasets int
}

func newWorkspace(t *testing.T) *workspace {
	t.Helper()
	w := &workspace{T: t, dir: t.TempDir()}
	storetest.VerifyAtEnd(t, filepath.Join(w.dir, "test.db"))
	var err error
	w.store, err = store.Open(filepath.Join(w.dir, "test.db"), nil)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, w.store.Close()) })
	return w
}

func (w *workspace) write(name, contents string) string {
	w.Helper()
	path := filepath.Join(w.dir, name)
	require.NoError(w, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(w, os.WriteFile(path, []byte(contents), 0o600))
	return path
}

// load imports files into a new dataset.
func (w *workspace) load(opts Options, paths ...string) *store.Dataset {
	w.Helper()
	w.datasets++
	name := strconv.Itoa(w.datasets)
	result, err := Import(w.Context(), w.store, name, paths, &opts)
	require.NoError(w, err)
	ds, err := w.store.Dataset(name)
	require.NoError(w, err)
	require.Equal(w, ds.Len(), result.Added)
	return ds
}

// read imports one file, and returns its sequences.
func (w *workspace) read(name, contents string, opts Options) []store.Sequence {
	w.Helper()
	return w.all(w.load(opts, w.write(filepath.Join(strconv.Itoa(w.datasets), name), contents)))
}

func (w *workspace) all(ds *store.Dataset) (seqs []store.Sequence) {
	w.Helper()
	for seq, err := range ds.All() {
		require.NoError(w, err)
		seqs = append(seqs, seq)
	}
	return seqs
}

func (w *workspace) objects() []store.Object {
	w.Helper()
	objects, err := w.store.List()
	require.NoError(w, err)
	return objects
}

// refuse checks that an import fails as bad input and leaves the store alone.
func (w *workspace) refuse(opts Options, paths ...string) InputError {
	w.Helper()
	before := w.objects()
	_, err := Import(w.Context(), w.store, "refused", paths, &opts)
	require.ErrorIs(w, err, store.ErrInvalid)
	require.Equal(w, before, w.objects())
	var bad *InputError
	require.ErrorAs(w, err, &bad)
	return *bad
}

func (w *workspace) export(ds *store.Dataset, opts ExportOptions) string {
	w.Helper()
	var out bytes.Buffer
	require.NoError(w, Export(w.Context(), &out, ds, &opts))
	return out.String()
}

func seq(key, label string, samples int, data string) store.Sequence {
	return store.Sequence{Key: key, Label: label, Samples: samples, Data: []byte(data)}
}

func npyFile(descr string, fortran bool, shape, data string) string {
	header := "{'descr': '" + descr + "', 'fortran_order': " + map[bool]string{true: "True", false: "False"}[fortran] + ", 'shape': " + shape + ", }\n"
	return npyMagic + "\x01\x00" + string([]byte{byte(len(header)), 0}) + header + data
}

// tarFile returns an archive of names and contents, which alternate.
func tarFile(t testing.TB, files ...string) string {
	t.Helper()
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for i := 0; i < len(files); i += 2 {
		require.NoError(t, archive.WriteHeader(&tar.Header{Name: files[i], Size: int64(len(files[i+1]))}))
		_, err := archive.Write([]byte(files[i+1]))
		require.NoError(t, err)
	}
	require.NoError(t, archive.Close())
	return out.String()
}
