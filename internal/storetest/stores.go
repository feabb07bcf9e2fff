package storetest

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

// NewStore returns an empty store, which is checked when the test ends.
func NewStore(t testing.TB) *store.Store {
	t.Helper()
	path := filepath.Join(t.TempDir(), "test.db")
	t.Cleanup(func() { CheckFile(t, path) })
	return OpenStore(t, path, nil)
}

// OpenStore opens a store, which is closed when the test ends.
func OpenStore(t testing.TB, path string, options *store.Options) *store.Store {
	t.Helper()
	st, err := store.Open(path, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, st.Close()) })
	return st
}

// Reopen closes a store and opens it again.
func Reopen(t testing.TB, st *store.Store) *store.Store {
	t.Helper()
	require.NoError(t, st.Close())
	return OpenStore(t, st.Path(), nil)
}

// Crash reopens a store without saving its run state, as after a kill.
func Crash(t testing.TB, st *store.Store) *store.Store {
	t.Helper()
	require.NoError(t, st.Abort())
	return OpenStore(t, st.Path(), nil)
}

// Must unwraps a result: Must(st.Dataset("d"))(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

// CheckpointWith takes a checkpoint with one blob.
func CheckpointWith(t testing.TB, st *store.Store, step int, model string) *store.Checkpoint {
	t.Helper()
	blobs := map[string]io.Reader{"model": bytes.NewReader([]byte(model))}
	return Must(st.Checkpoint(store.CheckpointOptions{Step: step, Blobs: blobs}))(t)
}

// ModelOf reads the blob that CheckpointWith saved.
func ModelOf(t testing.TB, cp *store.Checkpoint) string {
	t.Helper()
	return string(Must(io.ReadAll(Must(cp.Blob("model"))(t)))(t))
}

// FileSize returns the size of a store's file.
func FileSize(t testing.TB, st *store.Store) int {
	t.Helper()
	return int(Must(os.Stat(st.Path()))(t).Size())
}

// ClosedSize closes the store first, since an open one has room to grow: on Windows, up to its size again.
func ClosedSize(t testing.TB, st *store.Store) int {
	t.Helper()
	require.NoError(t, st.Close())
	return FileSize(t, st)
}

// ObjectsOf lists a store.
func ObjectsOf(t *testing.T, st *store.Store) []store.Object {
	t.Helper()
	objects, err := st.List()
	require.NoError(t, err)
	return objects
}
