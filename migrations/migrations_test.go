package migrations

import (
	"errors"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

var errInterrupted = errors.New("interrupted")

// fakeStore fails its operations once its budget is spent.
type fakeStore struct {
	values map[string]string
	budget int
}

func (s *fakeStore) CreateBucket(name string) error { return s.Put(name, "", nil) }

func (s *fakeStore) Put(bucket, key string, value []byte) error {
	if s.budget--; s.budget < 0 {
		return errInterrupted
	}
	s.values[bucket+"/"+key] = string(value)
	return nil
}

func (s *fakeStore) update(fn func(Tx) error) error {
	before := maps.Clone(s.values)
	err := fn(s)
	if err != nil {
		s.values = before
	}
	return err
}

func (s *fakeStore) version() int {
	version, _ := Version([]byte(s.values["meta/format"]))
	return version
}

func TestInterruptionAtEveryOperation(t *testing.T) {
	three := []step{
		createBuckets,
		func(tx Tx) error { return tx.Put("meta", "x", []byte("second")) },
		func(tx Tx) error { return tx.Put("meta", "x", []byte("third")) },
	}
	want := &fakeStore{map[string]string{}, 100}
	require.NoError(t, apply(three, 0, want.update))
	require.Equal(t, 3, want.version())

	for cut := range 100 - want.budget {
		got := &fakeStore{map[string]string{}, cut}
		require.ErrorIs(t, apply(three, 0, got.update), errInterrupted)
		require.Less(t, got.version(), 3)
		got.budget = 100
		require.NoError(t, apply(three, got.version(), got.update))
		require.Equal(t, want.values, got.values, "cut at %d", cut)
	}
}

func TestNewerVersionIsToldFromDamage(t *testing.T) {
	value := ondisk.Wrap(ondisk.KindFormat, []byte{Current + 1, 0, 0, 0})
	_, err := Version(value)
	require.ErrorIs(t, err, errs.ErrVersion)
	value[ondisk.HeaderSize]++
	_, err = Version(value)
	require.ErrorIs(t, err, errs.ErrCorrupt)
}
