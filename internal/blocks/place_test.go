package blocks

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/errs"
)

func tryCommit(f *File) error {
	stage := f.Stage()
	defer stage.Release()
	root, err := stage.PutManifest("more")
	if err != nil {
		return err
	}
	return stage.Commit(root)
}

func skipWhereOpenFilesStay(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("an open file cannot be removed or renamed")
	}
}

func TestNothingIsSavedToAFileThatThePathNoLongerNames(t *testing.T) {
	skipWhereOpenFilesStay(t)
	source, other := newWriter(t)
	commit(t, source, 100, "other")
	require.NoError(t, source.Close())
	contents := must(os.ReadFile(other))(t)
	overwrite := func(path string) error { return os.WriteFile(path, contents, 0o600) }
	for fate, harm := range map[string]func(path string) error{
		"removed":          os.Remove,
		"removed or moved": func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
		"overwritten":      overwrite,
		"replaced": func(path string) error {
			require.NoError(t, overwrite(path+".new"))
			return os.Rename(path+".new", path)
		},
	} {
		f, path := newWriter(t)
		commit(t, f, 100, "first")
		commit(t, f, 100, "second")
		require.NoError(t, harm(path))
		for _, err := range []error{tryCommit(f), f.CheckPlace()} {
			require.ErrorIs(t, err, errs.ErrChanged)
			require.ErrorContains(t, err, path+" was "+fate)
		}
		require.True(t, f.Failed())
		require.NoError(t, f.Close())
		if now, err := os.ReadFile(path); err == nil {
			require.Equal(t, contents, now, "what took its place is unharmed")
		}
	}
}

func TestAFileThatWasMovedCanBePutBack(t *testing.T) {
	skipWhereOpenFilesStay(t)
	f, path := newWriter(t)
	require.NoError(t, os.Rename(path, path+".moved"))
	require.ErrorIs(t, tryCommit(f), errs.ErrChanged)
	require.True(t, f.Root().IsZero())
	require.NoError(t, os.Rename(path+".moved", path))
	require.NoError(t, tryCommit(f))
}

func TestARelativePathKeepsItsMeaning(t *testing.T) {
	skipWhereOpenFilesStay(t)
	dir := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "work", "a", "b"), 0o700))
	t.Chdir(filepath.Join(dir, "work"))
	require.NoError(t, os.Symlink(filepath.Join("a", "b"), "link"))
	f := open(t, "link/../test.db", Options{Create: true})

	require.NoError(t, os.Rename(filepath.Join(dir, "work"), filepath.Join(dir, "renamed")))
	require.NoError(t, tryCommit(f))
	require.NoError(t, os.Rename(filepath.Join(dir, "renamed"), filepath.Join(dir, "work")))
	t.Chdir(dir)
	require.NoError(t, tryCommit(f))
}
