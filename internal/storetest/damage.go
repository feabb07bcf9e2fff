package storetest

import (
	"bytes"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/state"
	"github.com/samplestore/samplestore/store"
)

// FlipBit flips a bit in each copy of some bytes in the file.
func FlipBit(t testing.TB, path, text string) {
	t.Helper()
	whole := Must(os.ReadFile(path))(t)
	require.Contains(t, string(whole), text)
	flipped := []byte(text)
	flipped[0] ^= 1
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(whole, []byte(text), flipped), 0o600))
}

// Wreck closes a store, and flips a bit in the middle of some of its blocks.
func Wreck(t *testing.T, st *store.Store, refs ...blocks.Ref) {
	var whole []string
	for _, ref := range refs {
		whole = append(whole, string(Must(state.KeeperOf(st).File.Read(nil, ref))(t)))
	}
	require.NoError(t, st.Close())
	for _, block := range whole {
		FlipBit(t, st.Path(), block[1:])
	}
}

// Salvaged salvages a store, and opens the result.
func Salvaged(t *testing.T, path string) (*store.Store, *store.Report) {
	t.Helper()
	before := Must(os.ReadFile(path))(t)
	report := Must(store.Salvage(t.Context(), path, path+".out", nil))(t)
	require.Equal(t, before, Must(os.ReadFile(path))(t))
	CheckFile(t, path+".out")
	return OpenStore(t, path+".out", nil), report
}

// Losses spells what a salvage lost.
func Losses(report *store.Report) (lost []string) {
	for _, d := range report.Damage {
		if d.Lost {
			lost = append(lost, fmt.Sprint(d.Kind, " ", d.Name, " ", d.Rows, " ", d.Checkpoints))
		}
	}
	return lost
}

// ManifestOf decodes a manifest of a store.
func ManifestOf[M any](t *testing.T, st *store.Store, ref blocks.Ref) (m M) {
	require.NoError(t, state.KeeperOf(st).File.Manifest(ref, &m))
	return m
}

// HeadOf returns the saved run state.
func HeadOf(t *testing.T, st *store.Store) state.Head {
	return ManifestOf[state.Head](t, st, state.KeeperOf(st).Saved.Head)
}

// ObjectOf returns the manifest of a dataset or array.
func ObjectOf[M any](t *testing.T, st *store.Store, name string) M {
	return ManifestOf[M](t, st, state.KeeperOf(st).Saved.Objects.Get(name).Manifest)
}

// EditObject commits a dataset or array again, with a changed manifest.
func EditObject[M any](t *testing.T, st *store.Store, name string, change func(*M)) {
	keeper, m := state.KeeperOf(st), ObjectOf[M](t, st, name)
	change(&m)
	stage := keeper.File.Stage()
	defer stage.Release()
	o := keeper.Saved.Objects.Get(name)
	require.NoError(t, keeper.CommitObject(stage, o.Kind, name, &m, o.Manifest))
}
