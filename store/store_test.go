package store_test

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
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

func TestOneWriterOrManyReaders(t *testing.T) {
	st := NewStore(t)
	_, err := Open(st.Path(), nil)
	require.ErrorIs(t, err, ErrLocked)
	require.NoError(t, st.Close())

	readers := []*Store{OpenStore(t, st.Path(), &Options{ReadOnly: true}), OpenStore(t, st.Path(), &Options{ReadOnly: true})}
	_, err = Open(st.Path(), &Options{LockTimeout: time.Millisecond})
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
	require.Empty(t, Must(os.ReadDir(dir))(t))
}

func TestRacingCreatorsShareOneStore(t *testing.T) {
	path := filepath.Join(t.TempDir(), "race.db")
	var wg sync.WaitGroup
	for _, name := range []string{"a", "b", "c"} {
		wg.Go(func() {
			if st, err := Open(path, &Options{LockTimeout: time.Minute}); assert.NoError(t, err) {
				_, err = OpenReservoir(st, name, NumberCodec{}, ReservoirOptions{Capacity: 1})
				assert.NoError(t, err)
				assert.NoError(t, st.Close())
			}
		})
	}
	wg.Wait()
	require.Len(t, ObjectsOf(t, OpenStore(t, path, nil)), 3)
	CheckFile(t, path)
}

func TestBadNames(t *testing.T) {
	st := NewStore(t)
	for _, name := range []string{"", "a\nb", "\xff", string(make([]byte, MaxNameSize+1))} {
		_, err := st.CreateDataset(name, nil)
		require.ErrorIs(t, err, ErrInvalid)
	}
}

func TestManyDatasets(t *testing.T) {
	const count = 2*state.EntriesPerPage + 5
	st := OpenStore(t, t.TempDir()+"/many.db", nil)
	for i := range count {
		before := state.KeeperOf(st).Saved.CatalogPages
		CreateDataset(t, st, fmt.Sprint("d", i*37%count), Sequences(i, i+1))
		written := slices.DeleteFunc(slices.Clone(state.KeeperOf(st).Saved.CatalogPages), func(ref blocks.Ref) bool { return slices.Contains(before, ref) })
		require.LessOrEqual(t, len(written), 2)
	}
	st = Reopen(t, st)
	require.Len(t, ObjectsOf(t, st), count)
	CheckFile(t, st.Path())

	lost := len(state.KeeperOf(st).Saved.Objects[1:2].Flat())
	Wreck(t, st, state.KeeperOf(st).Saved.CatalogPages[1])
	out, _ := Salvaged(t, st.Path())
	require.Len(t, ObjectsOf(t, out), count)
	require.Len(t, slices.DeleteFunc(ObjectsOf(t, out), func(o Object) bool { return o.Name[0] == 'd' }), lost)
}
