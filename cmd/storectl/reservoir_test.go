package main

import (
	"context"
	"encoding/json"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/store"
)

// filledReservoir returns a new store whose reservoir "r" was offered these lines.
func filledReservoir(t *testing.T, lines string, flags ...string) string {
	t.Helper()
	path := storePath(t)
	call{stdin: lines}.ok(t, append([]string{"reservoir", "add", path, "r"}, flags...)...)
	return path
}

func heldAndSeen(t *testing.T, path, name string) []int {
	t.Helper()
	stats := jsonLine[store.ReservoirStats](t, "stat", path, name)
	return []int{stats.Held, stats.Seen}
}

func TestAddKeepsWhatTheLibraryKeeps(t *testing.T) {
	var want strings.Builder
	editStore(t, storePath(t), func(st *store.Store) {
		r, err := store.OpenReservoir(st, "r", codec.Bytes{}, store.ReservoirOptions{Capacity: 20, Seed: 7, Stream: 2})
		require.NoError(t, err)
		for _, line := range linesOf(numberedLines("x", 0, 1000)) {
			require.NoError(t, r.Add([]byte(line)))
		}
		for sample, err := range r.All() {
			require.NoError(t, err)
			want.WriteString(string(sample) + "\n")
		}
	})
	path := filledReservoir(t, numberedLines("x", 0, 300), "--capacity", "20", "--seed", "7", "--stream", "2")
	windows := tempFile(t, "a.csv", "\ufeff"+strings.ReplaceAll(numberedLines("x", 300, 600), "\n", "\r\n")+"\r\n")
	call{stdin: numberedLines("x", 600, 900)}.ok(t, "reservoir", "add", path, "r", windows, "-")
	call{stdin: strings.TrimSpace(numberedLines("x", 900, 1000))}.ok(t, "reservoir", "add", path, "r", "--capacity", "20")
	require.Equal(t, want.String(), storectl.ok(t, "export", path, "r"))
	require.Equal(t, []int{20, 1000}, heldAndSeen(t, path, "r"))

	newest := filledReservoir(t, "a\nb\nc\n", "--capacity", "2", "--policy", "newest")
	call{stdin: "d\n"}.ok(t, "reservoir", "add", newest, "r")
	require.Equal(t, "c\nd\n", storectl.ok(t, "export", newest, "r"))
}

func TestAFailedAddChangesNothing(t *testing.T) {
	good, bad := tempFile(t, "good.txt", "c\n"), tempFile(t, "bad.txt", "d\ncaf\xe9\n")
	path := filledReservoir(t, "a\nb\n", "--capacity", "9", "--seed", "1")
	for cause, args := range map[string][]string{
		"bad.txt, line 2": {good, bad},
		"gone.txt":        {good, filepath.Join(t.TempDir(), "gone.txt")},
		"resize":          {good, "--capacity", "8"},
		"seed 1, not 0":   {good, "--seed", "0"},
		"policy":          {good, "--policy", "newest"},
	} {
		require.Contains(t, storectl.fails(t, exitBadInput, append([]string{"reservoir", "add", path, "r"}, args...)...), cause)
		require.Equal(t, "a\nb\n", storectl.ok(t, "export", path, "r"))
	}
	storectl.ok(t, "reservoir", "add", path, "r", bad, "--encoding", "windows-1252")
	require.Equal(t, "café\n", storectl.ok(t, "get", path, "r", "3"))

	path = storePath(t)
	for _, args := range [][]string{{good}, {good, "--capacity", "0"}, {good, "--capacity", "1", "--policy", "best"}, {bad, "--capacity", "1"}} {
		storectl.fails(t, exitBadInput, append([]string{"reservoir", "add", path, "r"}, args...)...)
		require.NoFileExists(t, path)
	}
	storectl.fails(t, exitBadInput, "reservoir", "add", newRun(t), "train", good, "--capacity", "1")
}

func TestCtrlCWhileWaitingForInput(t *testing.T) {
	for _, args := range [][]string{{"add", "--capacity", "5"}, {"import"}} {
		path := storePath(t)
		ctx, interrupt := context.WithCancel(t.Context())
		stdin, keyboard := io.Pipe()
		go func() {
			_, _ = io.WriteString(keyboard, "sample")
			interrupt()
		}()
		require.Equal(t, exitInterrupted, run(ctx, slices.Concat([]string{"reservoir"}, args, []string{path, "r"}), stdin, io.Discard, io.Discard))
		require.NoFileExists(t, path)
		require.NoError(t, keyboard.Close())
	}
}

func TestResize(t *testing.T) {
	path := filledReservoir(t, numberedLines("x", 0, 100), "--capacity", "100")
	storectl.ok(t, "reservoir", "resize", path, "r", "--capacity", "200")
	all := linesOf(storectl.ok(t, "export", path, "r"))
	require.Equal(t, 10, jsonLine[store.ReservoirStats](t, "reservoir", "resize", path, "r", "--capacity", "10").Capacity)
	require.Subset(t, all, linesOf(storectl.ok(t, "export", path, "r")))

	require.Contains(t, storectl.fails(t, exitBadInput, "reservoir", "resize", path, "r", "--capacity", "11"), "dropped")
	storectl.fails(t, exitBadInput, "reservoir", "resize", path, "r")
	storectl.fails(t, exitNotFound, "reservoir", "resize", path, "other", "--capacity", "5")
	require.Equal(t, []int{10, 100}, heldAndSeen(t, path, "r"))
}

func TestMerge(t *testing.T) {
	small := filledReservoir(t, numberedLines("s", 0, 1000), "--capacity", "400", "--stream", "1")
	large := filledReservoir(t, numberedLines("l", 0, 3000), "--capacity", "400", "--stream", "2")
	path := storePath(t)
	storectl.ok(t, "reservoir", "merge", path, "all", small, large+":r")
	require.Equal(t, []int{400, 4000}, heldAndSeen(t, path, "all"))
	require.InDelta(t, 100, strings.Count(storectl.ok(t, "export", path, "all"), "s"), 30)

	call{stdin: "late\n"}.ok(t, "reservoir", "add", path, "own", "--capacity", "5", "--stream", "3")
	storectl.ok(t, "reservoir", "merge", path, "more", "all", path+":own", "--capacity", "50")
	require.Equal(t, []int{50, 4001}, heldAndSeen(t, path, "more"))

	require.Contains(t, storectl.fails(t, exitBadInput, "reservoir", "merge", path, "x", small, small), "stream id")
	require.Contains(t, storectl.fails(t, exitBadInput, "reservoir", "merge", path, "x", small, large, "--capacity", "401"), "at most")
	storectl.fails(t, exitBadInput, "reservoir", "merge", path, "all", small, large)
	storectl.fails(t, exitNotFound, "reservoir", "merge", path, "x", small, "nowhere")
	storectl.fails(t, exitNotFound, "reservoir", "merge", path, "x", small, large+":other")
	storectl.fails(t, exitNotFound, "stat", path, "x")
}

// typedReservoir returns a new store whose reservoir "r" holds these samples.
func typedReservoir[T any](t *testing.T, c codec.Codec[T], samples ...T) string {
	t.Helper()
	path := storePath(t)
	editStore(t, path, func(st *store.Store) {
		r, err := store.OpenReservoir(st, "r", c, store.ReservoirOptions{Capacity: 100, Seed: 3})
		require.NoError(t, err)
		require.NoError(t, r.AddBatch(samples))
	})
	return path
}

func TestAStreamCopiesAReservoirOfAnyCodec(t *testing.T) {
	var samples [][]int16
	for i := range int16(500) {
		samples = append(samples, []int16{i, -i})
	}
	original := typedReservoir(t, codec.Numbers[int16]{}, samples...)
	stream, copied := storectl.ok(t, "export", original, "r", "--format", "stream"), storePath(t)
	for _, damaged := range []string{"", "text\n", stream[:len(stream)-1], stream[:300] + "!" + stream[301:], stream + stream} {
		call{stdin: damaged}.fails(t, exitBadInput, "reservoir", "import", copied, "r")
		require.NoFileExists(t, copied)
	}
	call{stdin: stream}.ok(t, "reservoir", "import", copied, "r")
	for _, args := range [][]string{{"stat"}, {"export"}, {"sample", "--batch=7"}} {
		require.Equal(t, storectl.ok(t, append(args, original, "r")...), storectl.ok(t, append(args, copied, "r")...))
	}
	call{stdin: stream}.fails(t, exitBadInput, "reservoir", "import", copied, "r")
	call{terminal: true}.fails(t, exitBadInput, "export", original, "r", "--format", "stream")
	require.Equal(t, storectl.ok(t, "export", original, "r", "--json"), storectl.ok(t, "export", original, "r", "--format", "jsonl"))
	storectl.fails(t, exitBadInput, "export", original, "r", "--format", "npy")
	require.Contains(t, call{stdin: "1\n"}.fails(t, exitBadInput, "reservoir", "add", copied, "r"), "int16")
}

func TestSamplesOfAnyCodecAreShown(t *testing.T) {
	type move struct {
		State  string
		Values []float32
		Visits map[int]uint64
	}
	record := codec.Raw{Stored: "numpy ([('s', '|u1', (2,)), ('done', '|b1')], ())"}
	for _, c := range []struct{ path, text, json string }{
		{typedReservoir(t, codec.Bytes{}, []byte("a <b>")), "a <b>", `"data":"a <b>"`},
		{typedReservoir(t, codec.Bytes{}, []byte("a\nb")), `"a\nb"`, `"data":"a\nb"`},
		{typedReservoir(t, codec.Numbers[float32]{}, []float32{0.1, -2}), "[0.1,-2]", `"data":[0.1,-2]`},
		{typedReservoir(t, codec.Numbers[uint64]{}, []uint64{}), "[]", `"data":[]`},
		{typedReservoir(t, codec.Raw{Stored: "the user's own"}, []byte{0, 255}), "AP8=", `"base64":"AP8="`},
		{typedReservoir(t, codec.Raw{Stored: "numpy ('<i2', (2, 1))"}, []byte{1, 0, 254, 255}), "[[1],[-2]]", `"data":[[1],[-2]]`},
		{typedReservoir(t, codec.Raw{Stored: "numpy ('|u1', ())"}, []byte{65}), "65", `"data":65`},
		{typedReservoir(t, record, []byte{1, 2, 1}), `{"s":[1,2],"done":true}`, `"data":{"s":[1,2],"done":true}`},
		{typedReservoir(t, record, []byte{0, 255}), "AP8=", `"base64":"AP8="`},
		{typedReservoir(t, codec.Raw{Stored: "numpy ([('a', [('b', '<i2')])], ())"}, []byte{0, 255}), "AP8=", `"base64":"AP8="`},
		{typedReservoir(t, codec.Raw{Stored: "msgpack"}, []byte{0xdd, 255, 255, 255, 255}), "3f////8=", `"base64":"3f////8="`},
		{
			typedReservoir(t, codec.Msgpack[move]{}, move{"K<", []float32{0.1, float32(math.NaN())}, map[int]uint64{3: math.MaxUint64}}),
			`{"State":"K<","Values":[0.1,"NaN"],"Visits":{"3":18446744073709551615}}`, `"data":{"State":"K<",`,
		},
	} {
		require.Equal(t, c.text+"\n", storectl.ok(t, "export", c.path, "r"))
		require.Equal(t, c.text+"\n", storectl.ok(t, "get", c.path, "r", "0"))
		require.Equal(t, "0\t0\t"+c.text+"\n", storectl.ok(t, "sample", c.path, "r", "--batch", "1"))
		require.Equal(t, "0", jsonLine[struct{ Key string }](t, "get", c.path, "r", "0").Key)
		require.Contains(t, storectl.ok(t, "export", c.path, "r", "--json"), c.json)
		require.Contains(t, storectl.ok(t, "sample", c.path, "r", "--batch", "1", "--json"), c.json)
	}
}

func TestGetBySlot(t *testing.T) {
	path := filledReservoir(t, "a\nb\n", "--capacity", "5")
	require.Equal(t, "b\na\n", storectl.ok(t, "get", path, "r", "1", "0"))
	require.Equal(t, "ba", storectl.ok(t, "get", path, "r", "1", "0", "--raw"))
	missing := storectl.run(t, "get", path, "r", "0", "2")
	require.Equal(t, []any{exitNotFound, ""}, []any{missing.status, missing.stdout})
	storectl.fails(t, exitBadInput, "get", path, "r", "first")
	storectl.fails(t, exitBadInput, "get", path, "r", "0", "--raw", "--json")
}

type drawnBatch struct {
	Step, Epoch int
	Keys        []string
}

func TestSampleShowsTheNextDraws(t *testing.T) {
	path := trainedRun(t, 4)
	shown := jsonLines[drawnBatch](t, "sample", path, "replay", "--batch", "4")
	require.Len(t, shown, 3, "an epoch covers the 10 held")
	editStore(t, path, func(st *store.Store) {
		r, err := store.OpenReservoir(st, "replay", codec.Bytes{}, store.ReservoirOptions{})
		require.NoError(t, err)
		var batch store.Batch
		for step, got := range shown {
			require.NoError(t, r.ReadRandom(&batch, 4))
			want := drawnBatch{Step: step}
			for i := range batch.Len() {
				want.Keys = append(want.Keys, strconv.Itoa(batch.Row(i)))
			}
			require.Equal(t, want, got)
		}
	})
	require.Equal(t, shown, jsonLines[drawnBatch](t, "sample", path, "replay", "--batch", "4", "--at", "latest"))
	require.Equal(t, 1, jsonLines[drawnBatch](t, "sample", path, "replay", "--batch", "4", "--steps", "4")[3].Epoch)
	seeded := jsonLines[drawnBatch](t, "sample", path, "replay", "--batch", "4", "--seed", "1", "--epochs", "2")
	require.Len(t, seeded, 6)
	require.NotEqual(t, seeded, jsonLines[drawnBatch](t, "sample", path, "replay", "--batch", "4", "--seed", "2", "--epochs", "2"))
	require.Equal(t, seeded[2:4], jsonLines[drawnBatch](t, "sample", path, "replay", "--batch", "4", "--seed", "1", "--from-step", "2", "--steps", "2"))
	storectl.fails(t, exitBadInput, "sample", path, "replay")
	storectl.fails(t, exitNotFound, "sample", filledReservoir(t, "", "--capacity", "1"), "r", "--batch", "1")
}

func FuzzMsgpackJSON(f *testing.F) {
	for _, seed := range []string{
		"\x82\xa1a\x92\x01\xc0\x91\x02\xc4\x01x", "\xc6\xff\xff\xff\xff", "\xd6\xff\x00\x00\x00\x01",
		strings.Repeat("\x91", 1000) + "\x00", strings.Repeat("\x81", 100) + strings.Repeat("\xa1\"", 101),
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := appendMsgpackJSON(nil, data); err == nil {
			require.True(t, json.Valid(text), "%s", text)
			require.Less(t, len(text), 100*(len(data)+1))
		}
	})
}
