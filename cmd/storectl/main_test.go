package main

import (
	"context"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

func TestExitStatuses(t *testing.T) {
	path := storeWith(t, store.Sequence{Key: "a", Data: []byte("one")})
	require.Equal(t, "one\n", storectl.ok(t, "get", path, "train", "a"))

	require.Contains(t, storectl.fails(t, exitBadInput, "get", path, "train"), "KEY is missing")
	require.Contains(t, storectl.fails(t, exitBadInput, "ls", path, "more"), `unexpected argument "more"`)
	require.Contains(t, storectl.fails(t, exitBadInput, "ls", path, "--bogus"), "--bogus")
	require.Contains(t, storectl.fails(t, exitBadInput, "exprot"), "export")
	storectl.fails(t, exitBadInput, "sample", path, "train", "--batch", "-1")
	storectl.fails(t, exitNotFound, "get", path, "train", "b")
	storectl.fails(t, exitNotFound, "get", path, "test", "a")
	storectl.fails(t, exitDamaged, "ls", tempFile(t, "notes.txt", "not a store"))
	editStore(t, path, func(*store.Store) { storectl.fails(t, exitLocked, "rm", path, "train") })

	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	call{ctx: interrupted}.fails(t, exitInterrupted, "export", path, "train")
}

func TestOnlyCreatingCommandsMakeAFile(t *testing.T) {
	path := storePath(t)
	storectl.fails(t, exitNotFound, "ls", path)
	storectl.fails(t, exitNotFound, "rm", path, "train")
	require.ErrorIs(t, createStore(path, func(*store.Store) error { return os.ErrInvalid }), os.ErrInvalid)
	require.NoFileExists(t, path)
}
