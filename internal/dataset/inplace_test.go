package dataset_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/dataset"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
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
	require.NoError(t, dataset.UseFile(w, path))
	var offset int64
	for i, seq := range seqs {
		extents := []dataset.Extent{{Offset: offset, Size: len(seq.Data)}}
		if half := len(seq.Data) / 2; i%3 == 2 {
			extents = []dataset.Extent{{Offset: offset, At: 0, Size: half}, {Offset: offset + int64(half) + 1, At: half + 1, Size: len(seq.Data) - half - 1}}
		}
		require.NoError(t, dataset.AppendInPlace(w, seq, extents))
		offset += int64(len(seq.Data)) + 1
	}
}

func createInPlace(t testing.TB, st *Store, name, path string, seqs []Sequence) *Dataset {
	t.Helper()
	w := Must(st.CreateDataset(name, nil))(t)
	indexInPlace(t, w, path, seqs)
	require.NoError(t, w.Commit())
	return Must(st.Dataset(name))(t)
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
	st, dir := NewStore(t), t.TempDir()
	seqs := Sequences(0, 30_000)
	seqs[7].Data = bytes.Repeat([]byte("large"), 2<<20)
	copied := CreateDataset(t, st, "copy", seqs)
	createInPlace(t, st, "index", filepath.Join(dir, "a"), seqs[:20_000])
	w := Must(st.AppendDataset("index"))(t)
	indexInPlace(t, w, filepath.Join(dir, "b"), seqs[20_000:29_999])
	require.NoError(t, CommitAll(t, w, seqs[29_999:]))
	indexed := Must(st.Dataset("index"))(t)

	require.Equal(t, seqs, Must(readInPlace(indexed))(t))
	require.Equal(t, copied.Stats(), indexed.Stats())
	require.Equal(t, copied.Manifest().Fingerprint, indexed.Manifest().Fingerprint, "a saved position fits both")
	require.Equal(t, seqs[25_001], Must(indexed.Get("key-25001"))(t))
	require.Len(t, indexed.Files(), 2)

	var want Batch
	for b, err := range Must(st.Loader("l", indexed, Shuffled(512, 1), nil))(t).Batches(t.Context()) {
		require.NoError(t, err)
		require.NoError(t, copied.Join(&want, b))
		require.True(t, bytes.Equal(want.Bytes(), b.Bytes()))
	}
}

func TestInPlaceNeverGivesChangedBytes(t *testing.T) {
	st, path, seqs := NewStore(t), filepath.Join(t.TempDir(), "data"), Sequences(0, 6)
	ds := createInPlace(t, st, "d", path, seqs)
	text, info := Must(os.ReadFile(path))(t), Must(os.Stat(path))(t)
	failures := 0
	for i := range text {
		changed := bytes.Clone(text)
		changed[i] ^= 4
		for _, contents := range [][]byte{changed, text[:i]} {
			require.NoError(t, os.WriteFile(path, contents, 0o600))
			require.NoError(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
			for _, ds := range []*Dataset{ds, Must(st.Dataset("d"))(t)} {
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
	root, seqs := t.TempDir(), Sequences(0, 100)
	in := func(parts ...string) string { return filepath.Join(root, filepath.Join(parts...)) }
	require.NoError(t, os.Mkdir(in("old"), 0o700))
	st := OpenStore(t, in("old", "s.db"), nil)
	ds := createInPlace(t, st, "d", in("old", "data", "a.txt"), seqs)
	first := TakeKeys(t, Must(st.Loader("l", ds, Shuffled(10, 1), nil))(t), 3)
	require.NoError(t, st.Close())

	require.NoError(t, os.Rename(in("old"), in("new")))
	st = OpenStore(t, in("new", "s.db"), nil)
	require.Equal(t, seqs, Must(readInPlace(Must(st.Dataset("d"))(t)))(t))
	st = Reopen(t, st)

	require.NoError(t, os.Rename(in("new", "data"), in("elsewhere")))
	_, err := Must(st.Dataset("d"))(t).At(0)
	require.ErrorIs(t, err, ErrCorrupt)
	other := bytes.ToUpper(Must(os.ReadFile(in("elsewhere", "a.txt")))(t))
	require.NoError(t, os.WriteFile(in("other.txt"), other, 0o600))
	require.ErrorIs(t, st.Relink(t.Context(), "d", in("other.txt")), ErrCorrupt)
	require.ErrorIs(t, st.Relink(t.Context(), "d", in("new")), ErrNotFound)
	require.NoError(t, st.Relink(t.Context(), "d", in("elsewhere")))

	st = Reopen(t, st)
	ds = Must(st.Dataset("d"))(t)
	require.Equal(t, seqs, Must(readInPlace(ds))(t))
	require.Len(t, append(first, TakeKeys(t, Must(st.Loader("l", ds, Shuffled(10, 1), nil))(t), -1)...), 10)
}

func TestInPlaceRefusesBadCalls(t *testing.T) {
	st, path := NewStore(t), filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.WriteFile(path, []byte("abcdef"), 0o600))
	plain := Must(st.CreateDataset("plain", nil))(t)
	require.NoError(t, plain.Append(Sequence{}))
	require.ErrorIs(t, dataset.UseFile(plain, path), ErrInvalid)
	require.NoError(t, plain.Commit())
	require.ErrorIs(t, st.Relink(t.Context(), "plain", path), ErrInvalid)

	w, seq := Must(st.CreateDataset("d", nil))(t), Sequence{Key: "k", Data: []byte("abc")}
	require.ErrorIs(t, dataset.AppendInPlace(w, seq, nil), ErrInvalid)
	require.NoError(t, dataset.UseFile(w, path))
	for _, extents := range [][]dataset.Extent{{{Offset: 4, At: 0, Size: 3}}, {{Offset: 0, At: 1, Size: 3}}, {{Offset: -1, At: 0, Size: 3}}, {{Offset: 0, At: 1, Size: 1}, {Offset: 0, At: 0, Size: 1}}} {
		require.ErrorIs(t, dataset.AppendInPlace(w, seq, extents), ErrInvalid)
	}
	for range 2 {
		require.NoError(t, dataset.AppendInPlace(w, seq, []dataset.Extent{{Offset: 0, At: 0, Size: 3}}))
	}
	require.ErrorIs(t, w.Commit(), ErrExists)
}
