package store

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// indexInPlace writes the sequences' data to a file, a line each, and indexes it. Every
// third record has its middle byte stored, so that both kinds of locator are in use.
func indexInPlace(t testing.TB, w *DatasetWriter, path string, seqs []Sequence) {
	t.Helper()
	var text []byte
	for _, seq := range seqs {
		text = append(append(text, seq.Data...), '\n')
	}
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, text, 0o600))
	require.NoError(t, w.useFile(path))
	var offset int64
	for i, seq := range seqs {
		extents := []extent{{Offset: offset, Size: len(seq.Data)}}
		if half := len(seq.Data) / 2; i%3 == 2 {
			extents = []extent{{Offset: offset, At: 0, Size: half}, {Offset: offset + int64(half) + 1, At: half + 1, Size: len(seq.Data) - half - 1}}
		}
		require.NoError(t, w.appendInPlace(seq, extents))
		offset += int64(len(seq.Data)) + 1
	}
}

func createInPlace(t testing.TB, st *Store, name, path string, seqs []Sequence) *Dataset {
	t.Helper()
	w := must(st.CreateDataset(name, nil))(t)
	indexInPlace(t, w, path, seqs)
	require.NoError(t, w.Commit())
	return must(st.Dataset(name))(t)
}

func readInPlace(ds *Dataset) (seqs []Sequence, err error) {
	for seq, err := range ds.All() {
		if err != nil {
			return nil, err
		}
		seqs = append(seqs, seq)
	}
	return seqs, nil
}

func TestInPlaceIsTheSameDatasetAsACopy(t *testing.T) {
	st, dir := newStore(t), t.TempDir()
	seqs := sequences(0, 30_000)
	seqs[7].Data = bytes.Repeat([]byte("large"), 2<<20)
	copied := createDataset(t, st, "copy", seqs)
	createInPlace(t, st, "index", filepath.Join(dir, "a"), seqs[:20_000])
	w := must(st.AppendDataset("index"))(t)
	indexInPlace(t, w, filepath.Join(dir, "b"), seqs[20_000:29_999])
	require.NoError(t, commitAll(t, w, seqs[29_999:]))
	indexed := must(st.Dataset("index"))(t)

	require.Equal(t, seqs, must(readInPlace(indexed))(t))
	require.Equal(t, copied.Stats(), indexed.Stats())
	require.Equal(t, copied.m.Fingerprint, indexed.m.Fingerprint, "a saved position fits both")
	require.Equal(t, seqs[25_001], must(indexed.Get("key-25001"))(t))
	require.Len(t, indexed.Files(), 2)

	var want Batch
	for b, err := range must(st.Loader("l", indexed, shuffled(512, 1), nil))(t).Batches(t.Context()) {
		require.NoError(t, err)
		require.NoError(t, copied.Join(&want, b))
		require.True(t, bytes.Equal(want.Bytes(), b.Bytes()))
	}
}

func TestInPlaceNeverGivesChangedBytes(t *testing.T) {
	st, path, seqs := newStore(t), filepath.Join(t.TempDir(), "data"), sequences(0, 6)
	ds := createInPlace(t, st, "d", path, seqs)
	text, info := must(os.ReadFile(path))(t), must(os.Stat(path))(t)
	failures := 0
	for i := range text {
		changed := bytes.Clone(text)
		changed[i] ^= 4
		for _, contents := range [][]byte{changed, text[:i]} {
			require.NoError(t, os.WriteFile(path, contents, 0o600))
			require.NoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
			for _, ds := range []*Dataset{ds, must(st.Dataset("d"))(t)} {
				if got, err := readInPlace(ds); err != nil {
					require.ErrorIs(t, err, ErrCorrupt)
					require.ErrorContains(t, err, path)
					failures++
				} else {
					require.Equal(t, seqs, got)
				}
			}
		}
	}
	require.Greater(t, failures, 3*len(text))
}

func TestInPlaceMovesAndRelinks(t *testing.T) {
	root, seqs := t.TempDir(), sequences(0, 100)
	in := func(parts ...string) string { return filepath.Join(root, filepath.Join(parts...)) }
	require.NoError(t, os.Mkdir(in("old"), 0o700))
	st := openStore(t, in("old", "s.db"), nil)
	ds := createInPlace(t, st, "d", in("old", "data", "a.txt"), seqs)
	first := takeKeys(t, must(st.Loader("l", ds, shuffled(10, 1), nil))(t), 3)
	require.NoError(t, st.Close())

	require.NoError(t, os.Rename(in("old"), in("new")))
	st = openStore(t, in("new", "s.db"), nil)
	require.Equal(t, seqs, must(readInPlace(must(st.Dataset("d"))(t)))(t))
	st = reopen(t, st)

	require.NoError(t, os.Rename(in("new", "data"), in("elsewhere")))
	_, err := must(st.Dataset("d"))(t).At(0)
	require.ErrorIs(t, err, ErrCorrupt)
	other := bytes.ToUpper(must(os.ReadFile(in("elsewhere", "a.txt")))(t))
	require.NoError(t, os.WriteFile(in("other.txt"), other, 0o600))
	require.ErrorIs(t, st.Relink(t.Context(), "d", in("other.txt")), ErrCorrupt)
	require.ErrorIs(t, st.Relink(t.Context(), "d", in("new")), ErrNotFound)
	require.NoError(t, st.Relink(t.Context(), "d", in("elsewhere")))

	st = reopen(t, st)
	ds = must(st.Dataset("d"))(t)
	require.Equal(t, seqs, must(readInPlace(ds))(t))
	require.Len(t, append(first, takeKeys(t, must(st.Loader("l", ds, shuffled(10, 1), nil))(t), -1)...), 10)
}

func TestInPlaceRefusesBadCalls(t *testing.T) {
	st, path := newStore(t), filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.WriteFile(path, []byte("abcdef"), 0o600))
	plain := must(st.CreateDataset("plain", nil))(t)
	require.NoError(t, plain.Append(Sequence{}))
	require.ErrorIs(t, plain.useFile(path), ErrInvalid)
	require.NoError(t, plain.Commit())
	require.ErrorIs(t, st.Relink(t.Context(), "plain", path), ErrInvalid)

	w, seq := must(st.CreateDataset("d", nil))(t), Sequence{Key: "k", Data: []byte("abc")}
	require.ErrorIs(t, w.appendInPlace(seq, nil), ErrInvalid)
	require.NoError(t, w.useFile(path))
	for _, extents := range [][]extent{{{Offset: 4, At: 0, Size: 3}}, {{Offset: 0, At: 1, Size: 3}}, {{Offset: -1, At: 0, Size: 3}}, {{Offset: 0, At: 1, Size: 1}, {Offset: 0, At: 0, Size: 1}}} {
		require.ErrorIs(t, w.appendInPlace(seq, extents), ErrInvalid)
	}
	for range 2 {
		require.NoError(t, w.appendInPlace(seq, []extent{{Offset: 0, At: 0, Size: 3}}))
	}
	require.ErrorIs(t, w.Commit(), ErrExists)
}

func FuzzLocator(f *testing.F) {
	var l locatorWriter
	whole, _ := l.next(0, nil, []byte("abc"), []extent{{Offset: 5, At: 0, Size: 3}})
	f.Add(bytes.Clone(whole))
	pieced, _ := l.next(0, nil, []byte("abc"), []extent{{Offset: 5, At: 1, Size: 1}})
	f.Add(pieced)
	f.Fuzz(func(t *testing.T, stored []byte) {
		var r sourceReader
		l := parseLocator(stored)
		if l.size > 1<<16 || r.plan(&sourceSet{sources: make([]openSource, 2)}, l, make([]byte, l.size), 0) != nil {
			return
		}
		planned := 0
		for _, read := range r.reads {
			require.GreaterOrEqual(t, read.offset, int64(0))
			planned += len(read.dst)
		}
		require.LessOrEqual(t, planned, l.size)
	})
}
