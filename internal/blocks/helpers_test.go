package blocks

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/ondisk"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func open(t testing.TB, path string, o Options) *File {
	t.Helper()
	f := must(Open(path, o))(t)
	t.Cleanup(func() { require.NoError(t, f.Close()) })
	return f
}

func newWriter(t testing.TB) (*File, string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "test.db")
	return open(t, path, Options{Create: true, Live: true}), path
}

// commit makes the root a list of one block for each text, repeated to size bytes.
func commit(t testing.TB, f *File, size int, texts ...string) (refs Refs) {
	t.Helper()
	stage := f.Stage()
	defer stage.Release()
	for _, text := range texts {
		refs = append(refs, must(stage.PutPayload(ondisk.KindBlob, bytes.Repeat([]byte(text), size/len(text))))(t))
	}
	require.NoError(t, stage.Commit(must(stage.PutManifest(refs))(t)))
	return refs
}

func sizeOf(t testing.TB, path string) int { return int(must(os.Stat(path))(t).Size()) }

// flip changes a bit of a file in place.
func flip(t testing.TB, path string, at int) {
	t.Helper()
	file := must(os.OpenFile(path, os.O_RDWR, 0))(t)
	defer file.Close()
	b := make([]byte, 1)
	must(file.ReadAt(b, int64(at)))(t)
	must(file.WriteAt([]byte{b[0] ^ 1}, int64(at)))(t)
}

func offsetOf(f *File, ref Ref) int {
	a, _ := f.locate(ref)
	return a.offset()
}

// set changes a variable until the test ends.
func set[T any](t *testing.T, variable *T, value T) {
	old := *variable
	*variable = value
	t.Cleanup(func() { *variable = old })
}

var readOnly, liveReader = Options{ReadOnly: true}, Options{ReadOnly: true, Live: true, LockTimeout: time.Minute}
