package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestArrayCommands(t *testing.T) {
	db := storePath(t)
	call{stdin: "7, -2\n7 9223372036854775807"}.ok(t, "array", "import", db, "a", "-")
	stats := jsonLine[map[string]any](t, "stat", db, "a")
	require.Subset(t, stats, map[string]any{"kind": "array", "length": 4.0, "min": -2.0})
	require.Positive(t, stats["stored_bytes"])

	require.Equal(t, "9223372036854775807\n-2\n", storectl.ok(t, "get", db, "a", "3", "1"))
	require.Equal(t, "7\n-2\n7\n9223372036854775807\n", storectl.ok(t, "export", db, "a"))
	require.Equal(t, jsonLines[map[string]int64](t, "get", db, "a", "0", "1", "2", "3"), jsonLines[map[string]int64](t, "export", db, "a"))
	require.Equal(t, []map[string]int64{{"value": -2, "count": 1}, {"value": 7, "count": 2}, {"value": 1<<63 - 1, "count": 1}},
		jsonLines[map[string]int64](t, "array", "hist", db, "a"))

	npy := filepath.Join(t.TempDir(), "a.npy")
	storectl.ok(t, "export", db, "a", "--output", npy)
	storectl.ok(t, "array", "import", db, "b", npy, "--form", "delta")
	require.Equal(t, storectl.ok(t, "export", db, "a"), storectl.ok(t, "export", db, "b"))
	require.Equal(t, "delta", jsonLine[map[string]any](t, "stat", db, "b")["form"])

	storectl.fails(t, exitNotFound, "get", db, "a", "4")
	storectl.fails(t, exitBadInput, "get", db, "a", "first")
	storectl.fails(t, exitBadInput, "array", "import", db, "a", npy)
	storectl.fails(t, exitNotFound, "array", "hist", db, "c")
}

func TestBinnedArrayCommands(t *testing.T) {
	db, table := storePath(t), tempFile(t, "t.csv", "age,rich\n20,0\n30,1\n?,1\n50,1\n60,1\n")
	storectl.ok(t, "array", "import", db, "age", table, "--column", "age", "--bins", "2")
	storectl.ok(t, "array", "import", db, "rich", table, "--column", "rich")
	require.Equal(t, ""+
		"BIN  RANGE       COUNT  TARGET\n"+
		"0    [-Inf, 40]  2      1\n"+
		"1    (40, +Inf]  2      2\n"+
		"2    missing     1      1\n",
		storectl.ok(t, "array", "hist", db, "age", "--target", "rich", "--bins", "2"))
	require.Equal(t, map[string]any{"value": 1.0, "count": 2.0, "above": 40.0, "up_to": nil},
		jsonLines[map[string]any](t, "array", "hist", db, "age")[1])
	require.Equal(t, []any{40.0, nil}, jsonLine[map[string]any](t, "stat", db, "age")["edges"])

	require.Regexp(t, `2  missing +1  █`, call{terminal: true}.ok(t, "array", "hist", db, "age"))

	call{stdin: "1 2 41"}.ok(t, "array", "import", db, "held-out", "-", "--edges-of", "age")
	require.Equal(t, "0\n0\n1\n", storectl.ok(t, "export", db, "held-out"))

	for _, args := range [][]string{
		{"hist", db, "age", "--bins", "255"},
		{"hist", db, "rich", "--target", "age"},
		{"hist", db, "held-out", "--target", "rich"},
		{"import", db, "x", table, "--column", "age"},
		{"import", db, "x", table, "--column", "age", "--bins", "0"},
		{"import", db, "x", table, "--column", "age", "--edges-of", "rich"},
		{"import", db, "x", table, "--column", "age", "--edges-of", "age", "--bins", "2"},
		{"import", db, "x", table, "--column", "rich", "--form", "small"},
	} {
		storectl.fails(t, exitBadInput, append([]string{"array"}, args...)...)
	}
}

func TestFailedArrayImportLeavesNoStore(t *testing.T) {
	db := storePath(t)
	require.Contains(t, call{stdin: "1\n2\nx"}.fails(t, exitBadInput, "array", "import", db, "a", "-"), "line 3")
	require.NoFileExists(t, db)
}
