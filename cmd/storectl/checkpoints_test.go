package main

import (
	"bytes"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/store"
)

type listedCheckpoint struct {
	store.Checkpoint
	Latest     bool
	Blobs      map[string]store.BlobStats
	Reservoirs map[string]store.ReservoirStats
	Loaders    map[string]store.LoaderState
}

func checkpointIDs(t *testing.T, path string) (ids []int) {
	t.Helper()
	for _, cp := range jsonLines[listedCheckpoint](t, "checkpoints", path) {
		ids = append(ids, cp.ID)
	}
	return ids
}

func TestCheckpointsAreListed(t *testing.T) {
	path := trainedRun(t, 9)
	require.Equal(t, []int{3, 6, 7, 8, 9, 10}, checkpointIDs(t, path))
	listed := jsonLines[listedCheckpoint](t, "checkpoints", path)
	early := listed[0]
	require.Equal(t, []any{"early", 2, false, true}, []any{early.Name, early.Step, early.Latest, listed[5].Latest})
	require.Equal(t, []int{8, 2, 9}, []int{early.Reservoirs["replay"].Seen, early.Loaders["main"].Position.Step, early.Blobs["model"].Size})

	table := linesOf(storectl.ok(t, "checkpoints", path))
	require.Regexp(t, `^3 +2 .* early +config, model \(13 B\)$`, table[1])
	require.Regexp(t, `^10 +9 .* latest$`, table[6])
	require.Empty(t, storectl.ok(t, "checkpoints", newRun(t)))
}

func TestCheckpointsAreNamedByIDOrName(t *testing.T) {
	path := trainedRun(t, 12)
	for ref, want := range map[string]string{"3": "weights 2", "early": "weights 2", "11": "weights 10", "latest": "weights 12"} {
		require.Equal(t, want, storectl.ok(t, "blob", path, "model", "--at", ref))
	}
	require.Contains(t, storectl.fails(t, exitNotFound, "stat", path, "--at", "8"), "the one at step 8 has id 9")
	storectl.fails(t, exitNotFound, "ls", path, "--at", "late")
	require.Contains(t, storectl.fails(t, exitBadInput, "export", path, "train", "--at", "3"), "leave out --at")
	require.Contains(t, storectl.fails(t, exitNotFound, "blob", path, "weights"), `"config", "model"`)
	require.Contains(t, storectl.fails(t, exitNotFound, "blob", newRun(t), "model"), "no checkpoints")
}

func TestRemovingACheckpoint(t *testing.T) {
	path := trainedRun(t, 3)
	storectl.ok(t, "checkpoints", "rm", path, "early")
	storectl.fails(t, exitNotFound, "checkpoints", "rm", path, "early")
	storectl.fails(t, exitBadInput, "checkpoints", "rm", path, "latest")
	require.Equal(t, []int{1, 2, 4}, checkpointIDs(t, path))
}

func TestABlobComesOutWhole(t *testing.T) {
	model := make([]byte, 2<<20+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(model)
	path := storePath(t)
	editStore(t, path, func(st *store.Store) {
		_, err := st.Checkpoint(store.CheckpointOptions{Blobs: map[string]io.Reader{"model": bytes.NewReader(model)}})
		require.NoError(t, err)
	})
	require.True(t, string(model) == storectl.ok(t, "blob", path, "model"))
	require.True(t, bytes.Equal(model, jsonLine[struct{ Base64 []byte }](t, "blob", path, "model").Base64))
	require.Contains(t, call{terminal: true}.fails(t, exitBadInput, "blob", path, "model"), "file or a pipe")
}

func TestRollbackRepeatsTheRun(t *testing.T) {
	reference := trainTo(t, newRun(t), 6)
	path := trainedRun(t, 5)
	made := jsonLine[store.Checkpoint](t, "rollback", path, "early")
	require.Equal(t, []int{7, 2, 3}, []int{made.ID, made.Step, made.From})
	require.Equal(t, storectl.ok(t, "export", path, "replay", "--at", "early"), storectl.ok(t, "export", path, "replay"))
	require.Regexp(t, `(?s)abandoned.*rollback to 3, latest`, storectl.ok(t, "checkpoints", path))
	require.Equal(t, reference[2*3:], trainTo(t, path, 6))
	storectl.fails(t, exitNotFound, "rollback", path, "99")
}

// Reverb's issue 124 asks to look into a checkpoint without disturbing the training.
func TestReadingAnOldCheckpointChangesNoDraw(t *testing.T) {
	reference := trainTo(t, newRun(t), 8)
	atStep3 := storectl.ok(t, "export", trainedRun(t, 3), "replay")
	path := trainedRun(t, 5)
	before, err := os.ReadFile(path)
	require.NoError(t, err)

	stats := jsonLine[store.ReservoirStats](t, "stat", path, "replay", "--at", "4")
	require.Equal(t, []int{10, 12, 9}, []int{stats.Held, stats.Seen, stats.Draws})
	require.Equal(t, atStep3, storectl.ok(t, "export", path, "replay", "--at", "4"))
	require.NotEqual(t, atStep3, storectl.ok(t, "export", path, "replay"))
	require.Equal(t, linesOf(atStep3)[7]+"\n", storectl.ok(t, "get", path, "replay", "7", "--at", "4"))
	require.Len(t, linesOf(storectl.ok(t, "sample", path, "replay", "--batch", "3", "--steps", "2", "--at", "4")), 6)
	storectl.ok(t, "sample", path, "replay", "--batch", "3")
	storectl.ok(t, "diff", path, "4")

	after, err := os.ReadFile(path)
	require.NoError(t, err)
	require.True(t, bytes.Equal(before, after), "the file changed")
	require.Equal(t, reference[5*3:], trainTo(t, path, 8))
}

func TestDiff(t *testing.T) {
	path := trainedRun(t, 6)
	was, is := linesOf(storectl.ok(t, "export", path, "replay", "--at", "early")), linesOf(storectl.ok(t, "export", path, "replay"))
	changed := 0
	for slot := range is {
		if slot >= len(was) || was[slot] != is[slot] {
			changed++
		}
	}
	require.True(t, len(is)-len(was) < changed && changed < len(is))

	d := jsonLine[store.Diff](t, "diff", path, "early", "7")
	require.Equal(t, changed, d.Reservoirs[0].Slots)
	require.Equal(t, changed, jsonLine[store.Diff](t, "diff", path, "7", "early").Reservoirs[0].Slots)
	require.Equal(t, []int{2, 6}, []int{d.Loaders[0].From.Position.Step, d.Loaders[0].To.Position.Step})
	require.Equal(t, []string{
		"main    loader     step 2 -> 6",
		"replay  reservoir  held 8 -> 10, seen 8 -> 24, drawn 6 -> 18, " + counted(changed, "slot") + " changed",
		"model   blob       other contents",
	}, linesOf(storectl.ok(t, "diff", path, "early"))[1:])
	require.Contains(t, storectl.ok(t, "diff", path, "7"), "are the same")

	path = trainedRun(t, 1)
	require.Contains(t, storectl.ok(t, "diff", path, "1", "2"), "added: 4 held of 4 seen")
	require.Contains(t, storectl.ok(t, "diff", path, "2", "1"), "removed: step 1")
	storectl.fails(t, exitNotFound, "diff", path, "1", "9")
}

func TestDiffComparesBytesAndNotPlaces(t *testing.T) {
	path := storePath(t)
	editStore(t, path, func(st *store.Store) {
		r, err := store.OpenReservoir(st, "r", codec.Bytes{}, store.ReservoirOptions{Capacity: 4, Policy: store.Newest})
		require.NoError(t, err)
		for _, samples := range []string{"a b c d", "a X c"} {
			require.NoError(t, r.AddBatch(bytes.Fields([]byte(samples))))
			_, err = st.Checkpoint(store.CheckpointOptions{})
			require.NoError(t, err)
		}
	})
	require.Equal(t, 1, jsonLine[store.Diff](t, "diff", path, "1", "2").Reservoirs[0].Slots)
}

func TestChangesNeedTheCheckpointFlag(t *testing.T) {
	path := trainedRun(t, 9)
	trainers := checkpointIDs(t, path)
	stream := tempFile(t, "replay.stream", storectl.ok(t, "export", path, "replay", "--format", "stream"))
	lines := tempFile(t, "lines.txt", "one\ntwo\n")
	for _, args := range [][]string{
		{"reservoir", "add", path, "replay", lines},
		{"reservoir", "add", path, "extra", lines, "--capacity", "5"},
		{"reservoir", "resize", path, "extra", "--capacity", "1"},
		{"reservoir", "merge", path, "both", "replay", "extra"},
		{"reservoir", "import", path, "copy", stream},
		{"rm", path, "extra"},
		{"rm", path, "main"},
	} {
		before := storectl.ok(t, "ls", path, "--json")
		require.Contains(t, storectl.fails(t, exitBadInput, args...), "--checkpoint")
		require.Equal(t, before, storectl.ok(t, "ls", path, "--json"))

		made := jsonLine[struct{ Checkpoint int }](t, append(args, "--checkpoint")...)
		newest := jsonLine[listedCheckpoint](t, "stat", path, "--at", "latest")
		require.Equal(t, []int{made.Checkpoint, 9}, []int{newest.ID, newest.Step})
		require.NotEqual(t, before, storectl.ok(t, "ls", path, "--json"))
	}
	require.Subset(t, checkpointIDs(t, path), trainers, "no command pushes a trainer's checkpoint out")
	require.Equal(t, "weights 9", storectl.ok(t, "blob", path, "model"))
	editStore(t, path, func(st *store.Store) {
		_, err := st.Resume()
		require.NoError(t, err)
		stats, err := st.ReservoirStats("replay")
		require.NoError(t, err)
		require.Equal(t, 9*4+2, stats.Seen)
	})
}

func TestRemove(t *testing.T) {
	path := trainedRun(t, 1)
	require.Contains(t, storectl.fails(t, exitBadInput, "rm", path, "train"), "--force")
	storectl.ok(t, "rm", path, "train", "--force")
	require.NotContains(t, storectl.ok(t, "ls", path), "dataset")
	storectl.fails(t, exitNotFound, "rm", path, "train")

	// One reservoir has the loader's name, and is newer than the checkpoint.
	editStore(t, path, func(st *store.Store) {
		_, err := st.Resume()
		require.NoError(t, err)
		r, err := store.OpenReservoir(st, "main", codec.Bytes{}, store.ReservoirOptions{Capacity: 1})
		require.NoError(t, err)
		require.NoError(t, r.Add([]byte("trained")))
	})
	require.True(t, strings.HasPrefix(storectl.ok(t, "stat", path, "main", "--loader"), "loader"))
	require.Regexp(t, `reservoir "main", as checkpoint 4 \(set aside as checkpoint 3: 1 sample of reservoir "main"\)`, storectl.ok(t, "rm", path, "main", "--checkpoint"))
	require.Equal(t, store.KindReservoir, jsonLine[identity](t, "stat", path, "main", "--at", "3").Kind)
	require.Equal(t, store.KindLoader, jsonLine[identity](t, "stat", path, "main").Kind)

	storectl.ok(t, "reservoir", "add", path, "main", "--capacity", "1", "--checkpoint")
	require.Equal(t, store.KindLoader, jsonLine[identity](t, "rm", path, "main", "--loader", "--checkpoint").Kind)
	require.Equal(t, []identity{{"main", store.KindReservoir}, {"replay", store.KindReservoir}}, jsonLines[identity](t, "ls", path))
}

func TestLookingIntoARunningTrainerChangesNoDraw(t *testing.T) {
	draw := func(path string, between func()) (drawn [][]byte) {
		editStore(t, path, func(st *store.Store) {
			r, err := store.OpenReservoir(st, "replay", codec.Bytes{}, store.ReservoirOptions{})
			require.NoError(t, err)
			between()
			drawn = make([][]byte, 20)
			require.NoError(t, r.Sample(drawn))
		})
		return drawn
	}
	path := trainedRun(t, 4)
	looks := func() (seen string) {
		for _, args := range [][]string{
			{"stat", path, "replay"}, {"export", path, "replay"}, {"sample", path, "replay", "--batch", "5"},
			{"export", path, "replay", "--at", "early"}, {"checkpoints", path}, {"diff", path, "early"}, {"blob", path, "model"},
		} {
			seen += storectl.ok(t, args...)
		}
		return seen
	}
	atRest := looks()
	require.Equal(t, draw(trainedRun(t, 4), func() {}), draw(path, func() { require.Equal(t, atRest, looks()) }))
}
