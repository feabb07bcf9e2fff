package remote

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/store"
)

func TestGoldenRemotes(t *testing.T) {
	rootOf := func(path string) blocks.Ref {
		file := must(blocks.Open(path, blocks.Options{ReadOnly: true}))(t)
		defer file.Close()
		return file.Root()
	}
	folders := must(filepath.Glob("../../testdata/format-*"))(t)
	require.NotEmpty(t, folders)
	for _, folder := range folders {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(folder)))
		r, pulled := openRemote(t, filepath.Join(dir, "remote")), machine{t, filepath.Join(dir, "pulled.db")}
		format := formatOf(t, r)
		must(pulled.pull(r, nil))(t)
		must(store.Verify(t.Context(), pulled.path, nil))(t)
		require.Equal(t, rootOf(filepath.Join(dir, "store.db")), rootOf(pulled.path))

		st := storetest.OpenStore(t, pulled.path, nil)
		storetest.CreateDataset(t, st, "more", storetest.Sequences(0, 3))
		require.True(t, must(r.Push(t.Context(), st, nil))(t).Changed)
		require.Equal(t, format, formatOf(t, r), "nothing new was used")
	}
}

func formatOf(t *testing.T, r *Remote) int {
	return must((&session{Remote: r}).newest(t.Context()))(t).Format
}
