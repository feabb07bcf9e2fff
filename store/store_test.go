package store

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/state"
)

func TestOneWriterOrManyReaders(t *testing.T) {
	st := newStore(t)
	_, err := Open(st.path, nil)
	require.ErrorIs(t, err, ErrLocked)
	require.NoError(t, st.Close())

	readers := []*Store{openStore(t, st.path, &Options{ReadOnly: true}), openStore(t, st.path, &Options{ReadOnly: true})}
	_, err = Open(st.path, &Options{LockTimeout: time.Millisecond})
	require.ErrorIs(t, err, ErrLocked)
	_, err = readers[0].CreateDataset("d", nil)
	require.ErrorIs(t, err, ErrReadOnly)
}

func TestOnlyAWriterCreates(t *testing.T) {
	dir := t.TempDir()
	for _, o := range []Options{{ReadOnly: true}, {MustExist: true}} {
		_, err := Open(filepath.Join(dir, "missing.db"), &o)
		require.ErrorIs(t, err, ErrNotFound)
	}
	require.Empty(t, must(os.ReadDir(dir))(t))
}

func TestRacingCreatorsShareOneStore(t *testing.T) {
	path := filepath.Join(t.TempDir(), "race.db")
	var wg sync.WaitGroup
	for _, name := range []string{"a", "b", "c"} {
		wg.Go(func() {
			if st, err := Open(path, &Options{LockTimeout: time.Minute}); assert.NoError(t, err) {
				_, err = OpenReservoir(st, name, numberCodec{}, ReservoirOptions{Capacity: 1})
				assert.NoError(t, err)
				assert.NoError(t, st.Close())
			}
		})
	}
	wg.Wait()
	require.Len(t, list(t, openStore(t, path, nil)), 3)
	checkFile(t, path)
}

func TestBadNames(t *testing.T) {
	st := newStore(t)
	for _, name := range []string{"", "a\nb", "\xff", string(make([]byte, MaxNameSize+1))} {
		_, err := st.CreateDataset(name, nil)
		require.ErrorIs(t, err, ErrInvalid)
	}
}

func TestFailedRemovalKeepsTheReservoir(t *testing.T) {
	st := newStore(t)
	r := openNumbers(t, st, "r", ReservoirOptions{Capacity: 3})
	addRange(t, r, 0, 2)
	require.ErrorIs(t, removePart(st.run.reservoirs, "r", func() error { return os.ErrPermission }), os.ErrPermission)
	require.Equal(t, []int{0, 1}, numbersOf(t, r))
	require.Equal(t, []Object{{"r", KindReservoir}}, list(t, st))
}

func list(t *testing.T, st *Store) []Object {
	t.Helper()
	objects, err := st.List()
	require.NoError(t, err)
	return objects
}

func TestManyDatasets(t *testing.T) {
	const count = 2*state.EntriesPerPage + 5
	st := openStore(t, t.TempDir()+"/many.db", nil)
	for i := range count {
		before := st.keeper.Saved.CatalogPages
		createDataset(t, st, fmt.Sprint("d", i*37%count), sequences(i, i+1))
		written := slices.DeleteFunc(slices.Clone(st.keeper.Saved.CatalogPages), func(ref blocks.Ref) bool { return slices.Contains(before, ref) })
		require.LessOrEqual(t, len(written), 2)
	}
	st = reopen(t, st)
	require.Len(t, list(t, st), count)
	checkFile(t, st.path)

	lost := len(st.keeper.Saved.Objects[1:2].Flat())
	wreck(t, st, st.keeper.Saved.CatalogPages[1])
	out, _ := salvage(t, st.path)
	require.Len(t, list(t, out), count)
	require.Len(t, slices.DeleteFunc(list(t, out), func(o Object) bool { return o.Name[0] == 'd' }), lost)
}
