package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/sampler"
)

func requireContents(t *testing.T, ds *Dataset, want []Sequence) {
	t.Helper()
	var got []Sequence
	for seq, err := range ds.All() {
		require.NoError(t, err)
		got = append(got, seq)
	}
	require.Len(t, got, len(want))
	keys, counts, sizes, labels := make([]string, len(want)), make([]uint32, len(want)), make([]uint32, len(want)), make([]int32, len(want))
	require.NoError(t, ds.ReadSamples(counts, 0))
	require.NoError(t, ds.ReadSizes(sizes, 0))
	require.NoError(t, ds.ReadClasses(labels, 0))
	names := append([]string{""}, must(ds.Classes())(t)...)
	var all []byte
	for row, w := range want {
		if w.Key == "" {
			w.Key = strconv.Itoa(row)
		}
		g, samples := got[row], max(w.Samples, 1)
		if g.Key != w.Key || !bytes.Equal(g.Data, w.Data) || g.Samples != samples || g.Label != w.Label ||
			int(counts[row]) != samples || int(sizes[row]) != len(w.Data) || names[labels[row]+1] != w.Label {
			require.Failf(t, "wrong sequence", "row %d: %.200v", row, g)
		}
		keys[row], all = w.Key, append(all, w.Data...)
	}
	var b Batch
	require.NoError(t, ds.ReadKeys(&b, keys))
	require.True(t, bytes.Equal(all, b.Bytes()))
	require.Equal(t, len(all), ds.Stats().Bytes)
}

func TestAppendsMatchAPlainList(t *testing.T) {
	defer func(n int) { maxBufferedKeys = n }(maxBufferedKeys)
	maxBufferedKeys = 70
	rng := rand.New(rand.NewPCG(3, 4))
	st := newStore(t)
	createDataset(t, st, "d", nil)
	var want []Sequence
	for round := range 25 {
		more := sequences(len(want), len(want)+rng.IntN(1<<rng.IntN(9)))
		for i := range more {
			if round < 3 || rng.IntN(4) == 0 {
				more[i] = Sequence{Data: bytes.Repeat([]byte{byte(i)}, rng.IntN(1<<rng.IntN(20)))}
			}
		}
		require.NoError(t, commitAll(t, must(st.AppendDataset("d"))(t), more))
		if want = append(want, more...); round%6 == 0 {
			st = reopen(t, st)
			requireContents(t, must(st.Dataset("d"))(t), want)
		}
	}
	appended, whole := must(st.Dataset("d"))(t), createDataset(t, st, "whole", want)
	require.Equal(t, whole.m.Fingerprint, appended.m.Fingerprint)
	require.Equal(t, whole.m.Blocks, appended.m.Blocks, "appends fill the last block")
	require.Equal(t, whole.Stats(), appended.Stats())
	require.Less(t, len(appended.keys), 8)
}

func TestIndexesOfSeveralPages(t *testing.T) {
	st := newStore(t)
	want := sequences(0, column.PageLen+5000)
	for i := range want {
		want[i].Label = strconv.Itoa(i / 10)
	}
	createDataset(t, st, "d", want[:column.PageLen-1])
	require.NoError(t, commitAll(t, must(st.AppendDataset("d"))(t), want[column.PageLen-1:]))
	requireContents(t, must(reopen(t, st).Dataset("d"))(t), want)
}

func TestChunksAndLocations(t *testing.T) {
	st := newStore(t)
	sized := func(key string, size, samples int) Sequence {
		return Sequence{Key: key, Data: make([]byte, size), Samples: samples}
	}
	w := must(st.CreateDataset("d", &DatasetOptions{ChunkSize: 146}))(t)
	require.NoError(t, commitAll(t, w, []Sequence{sized("a", 66, 5)}))
	require.NoError(t, commitAll(t, must(st.AppendDataset("d"))(t), []Sequence{sized("b", 80, 5), sized("c", 500, 2), sized("d", 1, 1)}))
	ds := must(st.Dataset("d"))(t)
	require.Equal(t, []sampler.Chunk{
		{First: 0, Rows: 2, Samples: 10, Bytes: 146}, {First: 2, Rows: 1, Samples: 2, Bytes: 500}, {First: 3, Rows: 1, Samples: 1, Bytes: 1},
	}, must(ds.Chunks())(t))
	require.Equal(t, DatasetStats{Sequences: 4, Samples: 13, Chunks: 3, Bytes: 647, ChunkSize: 146}, ds.Stats())
	require.Equal(t, Location{Row: 1, Chunk: 0, Place: 1}, must(ds.Find("b"))(t))
	require.Equal(t, Location{Row: 3, Chunk: 2, Place: 0}, must(ds.Find("d"))(t))
}

func TestMissingKeysAndRows(t *testing.T) {
	st := newStore(t)
	for name, seqs := range map[string][]Sequence{"keyed": sequences(0, 3), "numbered": make([]Sequence, 3), "empty": nil} {
		ds := createDataset(t, st, name, seqs)
		for _, key := range []string{"", "3", "01", "+1", "-0", "key-3", "99999999999999999999"} {
			_, err := ds.Get(key)
			require.ErrorIs(t, err, ErrNotFound, "%s %q", name, key)
		}
		for _, row := range []int{-1, 3} {
			_, err := ds.At(row)
			require.ErrorIs(t, err, ErrNotFound)
		}
	}
	require.Nil(t, must(st.Dataset("numbered"))(t).keys)
	_, err := st.Dataset("other")
	require.ErrorIs(t, err, ErrNotFound)
}

func TestDuplicateKeysChangeNothing(t *testing.T) {
	for name, c := range map[string]struct {
		old, more []Sequence
		want      DuplicateKeyError
	}{
		"among the new":         {nil, append(sequences(0, 50), sequences(7, 8)...), DuplicateKeyError{"key-7", [2]int{7, 50}}},
		"in a merged run":       {sequences(0, 2), sequences(1, 9), DuplicateKeyError{"key-1", [2]int{1, 2}}},
		"in a run that is kept": {sequences(0, 90), sequences(5, 6), DuplicateKeyError{"key-5", [2]int{5, 90}}},
		"an earlier row number": {make([]Sequence, 3), []Sequence{{Key: "1"}}, DuplicateKeyError{"1", [2]int{1, 3}}},
		"a later row number":    {[]Sequence{{Key: "1"}}, []Sequence{{}}, DuplicateKeyError{"1", [2]int{0, 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			st := newStore(t)
			createDataset(t, st, "d", c.old)
			err := commitAll(t, must(st.AppendDataset("d"))(t), c.more)
			var got *DuplicateKeyError
			require.ErrorAs(t, err, &got)
			require.ErrorIs(t, err, ErrExists)
			require.Equal(t, c.want, *got)
			requireContents(t, must(st.Dataset("d"))(t), c.old)
		})
	}
}

func TestBadSequencesAreRefused(t *testing.T) {
	w := must(newStore(t).CreateDataset("d", nil))(t)
	long := strings.Repeat("k", MaxKeySize+1)
	for _, seq := range []Sequence{{Key: long}, {Label: long}, {Key: "\xff"}, {Label: "\xff"}, {Samples: -1}, {Samples: 1 << 32}} {
		require.ErrorIs(t, w.Append(seq), ErrInvalid)
	}
	require.NoError(t, commitAll(t, w, []Sequence{{Key: long[1:], Label: long[1:], Samples: 1<<32 - 1}}))
	require.ErrorIs(t, w.Append(Sequence{}), ErrClosed)
}

func TestRacingWriters(t *testing.T) {
	st := newStore(t)
	first, second := must(st.CreateDataset("d", nil))(t), must(st.CreateDataset("d", nil))(t)
	require.NoError(t, commitAll(t, first, sequences(0, 2)))
	require.ErrorIs(t, commitAll(t, second, sequences(0, 3)), ErrExists)
	first, second = must(st.AppendDataset("d"))(t), must(st.AppendDataset("d"))(t)
	require.NoError(t, commitAll(t, first, sequences(2, 4)))
	require.ErrorIs(t, commitAll(t, second, sequences(4, 6)), ErrMismatch)
	requireContents(t, must(st.Dataset("d"))(t), sequences(0, 4))
}

func bulky(round, megabytes int) (seqs []Sequence) {
	for i := range megabytes * 8 {
		seqs = append(seqs, Sequence{Data: bytes.Repeat(fmt.Appendf(nil, "%3d %4d", round, i), 16<<10-8)})
	}
	return seqs
}

func TestAbortedAndRemovedSpaceIsReused(t *testing.T) {
	st := newStore(t)
	for round := range 6 {
		w := must(st.CreateDataset("d", nil))(t)
		for _, seq := range bulky(round, 20) {
			require.NoError(t, w.Append(seq))
		}
		switch round % 3 {
		case 0:
			require.NoError(t, w.Abort())
		case 1:
			require.NoError(t, w.Commit())
			require.NoError(t, st.Remove("d", nil))
		case 2:
			require.NoError(t, w.stage.Flush())
			st = crash(t, st)
		}
		require.Empty(t, list(t, st))
	}
	if runtime.GOOS != "windows" { // there an open file is as large as its mapping
		require.Less(t, fileSize(t, st), 45<<20)
	}
	require.Less(t, closedSize(t, st), 45<<20)
}

func TestHandleOutlivesRemoval(t *testing.T) {
	st := newStore(t)
	ds := createDataset(t, st, "d", bulky(0, 1))
	for round := 1; round < 4; round++ {
		require.NoError(t, st.Remove("d", nil))
		require.NoError(t, commitAll(t, must(st.CreateDataset("d", nil))(t), bulky(round, 1)))
		runtime.GC()
	}
	requireContents(t, ds, bulky(0, 1))
	require.NoError(t, st.Close())
	_, err := ds.At(0)
	require.ErrorIs(t, err, ErrClosed)
}

func TestReadsGoOnWhileTheFileGrows(t *testing.T) {
	st := newStore(t)
	want := sequences(0, 500)
	ds := createDataset(t, st, "d", want)
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for i := range 2000 {
				got, err := ds.Get(want[i%500].Key)
				assert.NoError(t, err)
				assert.Equal(t, want[i%500], got)
			}
		})
	}
	for round := range 5 {
		requireContents(t, createDataset(t, st, strconv.Itoa(round), bulky(round, 2)), bulky(round, 2))
	}
	wg.Wait()
}

func TestDamagedRecordIsNamedAndAlone(t *testing.T) {
	st := openStore(t, filepath.Join(t.TempDir(), "damaged.db"), nil)
	createDataset(t, st, "d", sequences(0, 9))
	require.NoError(t, st.Close())
	damage(t, st.path, "data of 4")
	ds := must(openStore(t, st.path, nil).Dataset("d"))(t)
	_, err := ds.Get("key-4")
	require.ErrorIs(t, err, ErrCorrupt)
	require.ErrorContains(t, err, "key-4")
	require.Equal(t, "data of 5", string(must(ds.Get("key-5"))(t).Data))
}

func TestAppendsShareNoStaleClasses(t *testing.T) {
	st := newStore(t)
	want := make([]Sequence, classesPerPage+10)
	for i := range want {
		want[i].Label = strconv.Itoa(i)
	}
	createDataset(t, st, "d", want)
	createDataset(t, st, "twin", want)
	add := func(name, label string) {
		require.NoError(t, commitAll(t, must(st.AppendDataset(name))(t), []Sequence{{Label: label}, {Label: "7"}}))
	}
	add("d", "3")
	aborted := must(st.AppendDataset("d"))(t)
	require.NoError(t, aborted.Append(Sequence{Label: "aborted"}))
	require.NoError(t, aborted.Abort())
	add("d", "3")
	add("twin", "twin")
	add("d", "new")
	add("d", "newer")
	require.Equal(t, []string{"new", "newer"}, must(must(st.Dataset("d"))(t).classNames())(t)[len(want):])
	requireContents(t, must(st.Dataset("twin"))(t), append(want, Sequence{Label: "twin"}, Sequence{Label: "7"}))
}

func TestAppendLeavesADamagedLastBlockAsItIs(t *testing.T) {
	st := openStore(t, filepath.Join(t.TempDir(), "damaged.db"), nil)
	createDataset(t, st, "d", sequences(0, 9))
	require.NoError(t, st.Close())
	damage(t, st.path, "data of 4")
	st = openStore(t, st.path, nil)
	require.NoError(t, commitAll(t, must(st.AppendDataset("d"))(t), sequences(9, 11)))
	ds := must(st.Dataset("d"))(t)
	_, err := ds.At(4)
	require.ErrorIs(t, err, ErrCorrupt)
	require.Equal(t, sequences(10, 11)[0], must(ds.At(10))(t))
}
