package dataset_test

import (
	"bytes"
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
	"github.com/samplestore/samplestore/internal/dataset"
	. "github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/sampler"
	. "github.com/samplestore/samplestore/store"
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
	names := append([]string{""}, Must(ds.Classes())(t)...)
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
	defer func(n int) { *dataset.MaxBufferedKeys = n }(*dataset.MaxBufferedKeys)
	*dataset.MaxBufferedKeys = 70
	rng := rand.New(rand.NewPCG(3, 4))
	st := NewStore(t)
	CreateDataset(t, st, "d", nil)
	var want []Sequence
	for round := range 25 {
		more := Sequences(len(want), len(want)+rng.IntN(1<<rng.IntN(9)))
		for i := range more {
			if round < 3 || rng.IntN(4) == 0 {
				more[i] = Sequence{Data: bytes.Repeat([]byte{byte(i)}, rng.IntN(1<<rng.IntN(20)))}
			}
		}
		require.NoError(t, CommitAll(t, Must(st.AppendDataset("d"))(t), more))
		if want = append(want, more...); round%6 == 0 {
			st = Reopen(t, st)
			requireContents(t, Must(st.Dataset("d"))(t), want)
		}
	}
	appended, whole := Must(st.Dataset("d"))(t), CreateDataset(t, st, "whole", want)
	require.Equal(t, whole.Manifest().Fingerprint, appended.Manifest().Fingerprint)
	require.Equal(t, whole.Manifest().Blocks, appended.Manifest().Blocks, "appends fill the last block")
	require.Equal(t, whole.Stats(), appended.Stats())
	require.Less(t, len(appended.Manifest().Keys), 8)
}

func TestIndexesOfSeveralPages(t *testing.T) {
	st := NewStore(t)
	want := Sequences(0, column.PageLen+5000)
	for i := range want {
		want[i].Label = strconv.Itoa(i / 10)
	}
	CreateDataset(t, st, "d", want[:column.PageLen-1])
	require.NoError(t, CommitAll(t, Must(st.AppendDataset("d"))(t), want[column.PageLen-1:]))
	requireContents(t, Must(Reopen(t, st).Dataset("d"))(t), want)
}

func TestChunksAndLocations(t *testing.T) {
	st := NewStore(t)
	sized := func(key string, size, samples int) Sequence {
		return Sequence{Key: key, Data: make([]byte, size), Samples: samples}
	}
	w := Must(st.CreateDataset("d", &DatasetOptions{ChunkSize: 146}))(t)
	require.NoError(t, CommitAll(t, w, []Sequence{sized("a", 66, 5)}))
	require.NoError(t, CommitAll(t, Must(st.AppendDataset("d"))(t), []Sequence{sized("b", 80, 5), sized("c", 500, 2), sized("d", 1, 1)}))
	ds := Must(st.Dataset("d"))(t)
	require.Equal(t, []sampler.Chunk{
		{First: 0, Rows: 2, Samples: 10, Bytes: 146}, {First: 2, Rows: 1, Samples: 2, Bytes: 500}, {First: 3, Rows: 1, Samples: 1, Bytes: 1},
	}, Must(ds.Chunks())(t))
	require.Equal(t, DatasetStats{Sequences: 4, Samples: 13, Chunks: 3, Bytes: 647, ChunkSize: 146}, ds.Stats())
	require.Equal(t, Location{Row: 1, Chunk: 0, Place: 1}, Must(ds.Find("b"))(t))
	require.Equal(t, Location{Row: 3, Chunk: 2, Place: 0}, Must(ds.Find("d"))(t))
}

func TestMissingKeysAndRows(t *testing.T) {
	st := NewStore(t)
	for name, seqs := range map[string][]Sequence{"keyed": Sequences(0, 3), "numbered": make([]Sequence, 3), "empty": nil} {
		ds := CreateDataset(t, st, name, seqs)
		for _, key := range []string{"", "3", "01", "+1", "-0", "key-3", "99999999999999999999"} {
			_, err := ds.Get(key)
			require.ErrorIs(t, err, ErrNotFound, "%s %q", name, key)
		}
		for _, row := range []int{-1, 3} {
			_, err := ds.At(row)
			require.ErrorIs(t, err, ErrNotFound)
		}
	}
	require.Nil(t, Must(st.Dataset("numbered"))(t).Manifest().Keys)
	_, err := st.Dataset("other")
	require.ErrorIs(t, err, ErrNotFound)
}

func TestDuplicateKeysChangeNothing(t *testing.T) {
	for name, c := range map[string]struct {
		old, more []Sequence
		want      DuplicateKeyError
	}{
		"among the new":         {nil, append(Sequences(0, 50), Sequences(7, 8)...), DuplicateKeyError{"key-7", [2]int{7, 50}}},
		"in a merged run":       {Sequences(0, 2), Sequences(1, 9), DuplicateKeyError{"key-1", [2]int{1, 2}}},
		"in a run that is kept": {Sequences(0, 90), Sequences(5, 6), DuplicateKeyError{"key-5", [2]int{5, 90}}},
		"an earlier row number": {make([]Sequence, 3), []Sequence{{Key: "1"}}, DuplicateKeyError{"1", [2]int{1, 3}}},
		"a later row number":    {[]Sequence{{Key: "1"}}, []Sequence{{}}, DuplicateKeyError{"1", [2]int{0, 1}}},
	} {
		t.Run(name, func(t *testing.T) {
			st := NewStore(t)
			CreateDataset(t, st, "d", c.old)
			err := CommitAll(t, Must(st.AppendDataset("d"))(t), c.more)
			var got *DuplicateKeyError
			require.ErrorAs(t, err, &got)
			require.ErrorIs(t, err, ErrExists)
			require.Equal(t, c.want, *got)
			requireContents(t, Must(st.Dataset("d"))(t), c.old)
		})
	}
}

func TestBadSequencesAreRefused(t *testing.T) {
	w := Must(NewStore(t).CreateDataset("d", nil))(t)
	long := strings.Repeat("k", MaxKeySize+1)
	for _, seq := range []Sequence{{Key: long}, {Label: long}, {Key: "\xff"}, {Label: "\xff"}, {Samples: -1}, {Samples: 1 << 32}} {
		require.ErrorIs(t, w.Append(seq), ErrInvalid)
	}
	require.NoError(t, CommitAll(t, w, []Sequence{{Key: long[1:], Label: long[1:], Samples: 1<<32 - 1}}))
	require.ErrorIs(t, w.Append(Sequence{}), ErrClosed)
}

func TestRacingWriters(t *testing.T) {
	st := NewStore(t)
	first, second := Must(st.CreateDataset("d", nil))(t), Must(st.CreateDataset("d", nil))(t)
	require.NoError(t, CommitAll(t, first, Sequences(0, 2)))
	require.ErrorIs(t, CommitAll(t, second, Sequences(0, 3)), ErrExists)
	first, second = Must(st.AppendDataset("d"))(t), Must(st.AppendDataset("d"))(t)
	require.NoError(t, CommitAll(t, first, Sequences(2, 4)))
	require.ErrorIs(t, CommitAll(t, second, Sequences(4, 6)), ErrMismatch)
	requireContents(t, Must(st.Dataset("d"))(t), Sequences(0, 4))
}

func TestAbortedAndRemovedSpaceIsReused(t *testing.T) {
	st := NewStore(t)
	for round := range 6 {
		w := Must(st.CreateDataset("d", nil))(t)
		for _, seq := range Bulky(round, 20) {
			require.NoError(t, w.Append(seq))
		}
		switch round % 3 {
		case 0:
			require.NoError(t, w.Abort())
		case 1:
			require.NoError(t, w.Commit())
			require.NoError(t, st.Remove("d", nil))
		case 2:
			require.NoError(t, w.Flush())
			st = Crash(t, st)
		}
		require.Empty(t, ObjectsOf(t, st))
	}
	if runtime.GOOS != "windows" { // there an open file is as large as its mapping
		require.Less(t, FileSize(t, st), 45<<20)
	}
	require.Less(t, ClosedSize(t, st), 45<<20)
}

func TestHandleOutlivesRemoval(t *testing.T) {
	st := NewStore(t)
	ds := CreateDataset(t, st, "d", Bulky(0, 1))
	for round := 1; round < 4; round++ {
		require.NoError(t, st.Remove("d", nil))
		require.NoError(t, CommitAll(t, Must(st.CreateDataset("d", nil))(t), Bulky(round, 1)))
		runtime.GC()
	}
	requireContents(t, ds, Bulky(0, 1))
	require.NoError(t, st.Close())
	_, err := ds.At(0)
	require.ErrorIs(t, err, ErrClosed)
}

func TestReadsGoOnWhileTheFileGrows(t *testing.T) {
	st := NewStore(t)
	want := Sequences(0, 500)
	ds := CreateDataset(t, st, "d", want)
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
		requireContents(t, CreateDataset(t, st, strconv.Itoa(round), Bulky(round, 2)), Bulky(round, 2))
	}
	wg.Wait()
}

func TestDamagedRecordIsNamedAndAlone(t *testing.T) {
	st := OpenStore(t, filepath.Join(t.TempDir(), "damaged.db"), nil)
	CreateDataset(t, st, "d", Sequences(0, 9))
	require.NoError(t, st.Close())
	FlipBit(t, st.Path(), "data of 4")
	ds := Must(OpenStore(t, st.Path(), nil).Dataset("d"))(t)
	_, err := ds.Get("key-4")
	require.ErrorIs(t, err, ErrCorrupt)
	require.ErrorContains(t, err, "key-4")
	require.Equal(t, "data of 5", string(Must(ds.Get("key-5"))(t).Data))
}

func TestAppendsShareNoStaleClasses(t *testing.T) {
	st := NewStore(t)
	want := make([]Sequence, dataset.ClassesPerPage+10)
	for i := range want {
		want[i].Label = strconv.Itoa(i)
	}
	CreateDataset(t, st, "d", want)
	CreateDataset(t, st, "twin", want)
	add := func(name, label string) {
		require.NoError(t, CommitAll(t, Must(st.AppendDataset(name))(t), []Sequence{{Label: label}, {Label: "7"}}))
	}
	add("d", "3")
	aborted := Must(st.AppendDataset("d"))(t)
	require.NoError(t, aborted.Append(Sequence{Label: "aborted"}))
	require.NoError(t, aborted.Abort())
	add("d", "3")
	add("twin", "twin")
	add("d", "new")
	add("d", "newer")
	require.Equal(t, []string{"new", "newer"}, Must(Must(st.Dataset("d"))(t).StoredClasses())(t)[len(want):])
	requireContents(t, Must(st.Dataset("twin"))(t), append(want, Sequence{Label: "twin"}, Sequence{Label: "7"}))
}

func TestAppendLeavesADamagedLastBlockAsItIs(t *testing.T) {
	st := OpenStore(t, filepath.Join(t.TempDir(), "damaged.db"), nil)
	CreateDataset(t, st, "d", Sequences(0, 9))
	require.NoError(t, st.Close())
	FlipBit(t, st.Path(), "data of 4")
	st = OpenStore(t, st.Path(), nil)
	require.NoError(t, CommitAll(t, Must(st.AppendDataset("d"))(t), Sequences(9, 11)))
	ds := Must(st.Dataset("d"))(t)
	_, err := ds.At(4)
	require.ErrorIs(t, err, ErrCorrupt)
	require.Equal(t, Sequences(10, 11)[0], Must(ds.At(10))(t))
}
