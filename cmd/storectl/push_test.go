package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/remote"
)

func TestPushPullAndPrune(t *testing.T) {
	here, there, url := storeWith(t, store.Sequence{Key: "a", Data: []byte("first")}), storePath(t), t.TempDir()
	storectl.fails(t, exitNotFound, "pull", url, there)
	storectl.fails(t, exitNotFound, "push", there, url)
	storectl.fails(t, exitNotFound, "prune", url)
	require.NoFileExists(t, there)

	require.Contains(t, storectl.ok(t, "push", here, url), "Pushed")
	require.Equal(t, remote.Transfer{}, jsonLine[remote.Transfer](t, "push", here, url))
	require.Contains(t, storectl.fails(t, exitBadInput, "pull", url, there, "--only", "trian"), "train")
	storectl.fails(t, exitBadInput, "pull", url, there, "--checkpoint", "best")
	storectl.fails(t, exitBadInput, "pull", filepath.Join(url, "not", "mounted"), there)
	require.True(t, jsonLine[remote.Transfer](t, "pull", url, there, "--datasets").Changed)
	require.Equal(t, storectl.ok(t, "get", here, "train", "a"), storectl.ok(t, "get", there, "train", "a"))
	require.Contains(t, storectl.ok(t, "pull", url, there), "up to date")

	storectl.ok(t, "import", there, "extra", tempFile(t, "extra.txt", "line\n"))
	require.Contains(t, storectl.ok(t, "pull", url, there), "ahead")
	storectl.ok(t, "rm", here, "train")
	require.NotZero(t, jsonLines[remote.Pruned](t, "push", here, url, "--prune")[1].Deleted)
	storectl.fails(t, exitFailure, "pull", url, there)
	storectl.fails(t, exitFailure, "push", there, url)
	storectl.ok(t, "push", there, url, "--force")
	storectl.ok(t, "pull", url, here, "--force")
	require.Equal(t, storectl.ok(t, "ls", there), storectl.ok(t, "ls", here))

	require.NoError(t, os.RemoveAll(filepath.Join(url, "data")))
	storectl.fails(t, exitDamaged, "pull", url, storePath(t))
	storectl.ok(t, "push", here, url, "--resend", "--force")
	storectl.ok(t, "pull", url, storePath(t))
}

func TestPushBesideATrainer(t *testing.T) {
	here, there, url := storeWith(t, store.Sequence{Data: []byte("first")}), storePath(t), t.TempDir()
	editStore(t, here, func(st *store.Store) {
		_, err := st.Checkpoint(store.CheckpointOptions{Step: 7})
		require.NoError(t, err)
		storectl.ok(t, "push", here, url)
	})
	storectl.ok(t, "pull", url, there)
	editStore(t, there, func(st *store.Store) { require.Equal(t, 7, st.Checkpoints()[0].Step) })
}

func TestPushAndPullSayThatSourceFilesStayBehind(t *testing.T) {
	here, url := storePath(t), t.TempDir()
	storectl.ok(t, "import", here, "big", tempFile(t, "big.txt", "one\ntwo\n"), "--in-place")
	for _, args := range [][]string{{"push", here, url}, {"pull", url, storePath(t)}} {
		got := storectl.run(t, args...)
		require.Equal(t, exitDone, got.status)
		require.Contains(t, got.stderr, `"big" is in place`)
	}
}

func TestPushAndPullRefuseSwappedArguments(t *testing.T) {
	here, url := storeWith(t, store.Sequence{Data: []byte("first")}), t.TempDir()
	storectl.ok(t, "push", here, url)
	storectl.fails(t, exitBadInput, "push", "file://"+url, here)
	storectl.fails(t, exitBadInput, "pull", here, "file://"+url)
	storectl.fails(t, exitBadInput, "pull", here, storePath(t))
	notes := tempFile(t, "notes.txt", "not a store")
	storectl.fails(t, exitDamaged, "pull", url, notes, "--force")
	kept, err := os.ReadFile(notes)
	require.NoError(t, err)
	require.Equal(t, "not a store", string(kept))
}
