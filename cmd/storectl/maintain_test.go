package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

func twoRows(t *testing.T) string {
	return storeWith(t, store.Sequence{Key: "cat", Data: []byte("purrs")}, store.Sequence{Key: "dog\x1b", Data: []byte("barks")})
}

func TestVerifyAndSalvageNameTheDamage(t *testing.T) {
	path := damageableCopy(t, twoRows(t))
	require.Contains(t, storectl.ok(t, "verify", path), "No damage")
	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.ReplaceAll(whole, []byte("barks"), []byte("Barks")), 0o600))

	got := storectl.run(t, "verify", path)
	require.Equal(t, exitDamaged, got.status)
	require.Contains(t, got.stdout, `dataset "train": records fail their checksums (invariant 6); row 1; key "dog\x1b"`)
	require.Contains(t, storectl.run(t, "verify", path, "--json").stdout, `"keys":["dog\u001b"]`)

	out := storePath(t)
	storectl.fails(t, exitDamaged, "backup", path, out)
	storectl.fails(t, exitDamaged, "compact", path)
	require.NoFileExists(t, out)
	got = storectl.run(t, "salvage", path, out, "--json")
	require.Equal(t, exitDamaged, got.status)
	var lost store.Damage
	require.NoError(t, json.NewDecoder(strings.NewReader(got.stdout)).Decode(&lost))
	require.Contains(t, storectl.ok(t, "salvage", out, storePath(t)), "nothing was lost")
	require.Equal(t, []any{true, []string{"dog\x1b"}}, []any{lost.Lost, lost.Keys})
	require.Equal(t, "purrs\n", storectl.ok(t, "export", out, "train"))
	storectl.fails(t, exitBadInput, "salvage", path, out)
}

func TestMaintenanceRefusesWhatIsNoStore(t *testing.T) {
	for _, args := range [][]string{{"verify"}, {"compact"}, {"migrate"}, {"backup", storePath(t)}, {"salvage", storePath(t)}} {
		for path, status := range map[string]int{
			storePath(t): exitNotFound, t.TempDir(): exitBadInput,
			tempFile(t, "empty", ""): exitDamaged, tempFile(t, "text", "a,b\n"): exitDamaged,
		} {
			require.Contains(t, storectl.fails(t, status, append([]string{args[0], path}, args[1:]...)...), path)
		}
	}
	require.Contains(t, storectl.fails(t, exitFailure, "backup", twoRows(t), filepath.Join(t.TempDir(), "no", "out")), "creating a file in")
}

func TestMaintenanceTakesNoStreams(t *testing.T) {
	path := twoRows(t)
	t.Chdir(t.TempDir())
	for _, args := range [][]string{
		{"backup", path, "-"}, {"salvage", path, "-"}, {"salvage", "-", "out"}, {"verify", "-"}, {"compact", "-"}, {"migrate", "-"},
	} {
		require.Contains(t, storectl.fails(t, exitBadInput, args...), "a store is a file")
	}
	require.NoFileExists(t, "-")
	require.Contains(t, storectl.fails(t, exitBadInput, "backup", path, ""), "is empty")
}

func TestCompactAndMigrate(t *testing.T) {
	path := storeWith(t, store.Sequence{Data: make([]byte, 1<<20)})
	storectl.ok(t, "rm", path, "train")
	sizes := jsonLine[map[string]int](t, "compact", path)
	require.Less(t, sizes["bytes"], sizes["bytes_before"]/10)
	require.Equal(t, map[string]int{"from": 1, "format": 1}, jsonLine[map[string]int](t, "migrate", path))
}

func TestReadingCommandsWorkBesideATrainer(t *testing.T) {
	path := trainedRun(t, 4)
	commands := [][]string{
		{"ls"}, {"stat"}, {"stat", "replay"}, {"get", "train", "1"}, {"export", "replay"}, {"checkpoints"},
		{"sample", "train", "--batch", "2"}, {"sample", "replay", "--batch", "2"}, {"diff", "1", "2"}, {"verify"},
	}
	output := func() (all []string) {
		for _, args := range commands {
			all = append(all, storectl.ok(t, append([]string{args[0], path}, args[1:]...)...))
		}
		return all
	}
	idle := output()
	editStore(t, path, func(*store.Store) {
		require.Equal(t, idle, output())
		storectl.ok(t, "backup", path, storePath(t))
		storectl.fails(t, exitLocked, "compact", path)
	})
}
