package store_test

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

// stalledCheckpoint starts a checkpoint whose model arrives when finish is called.
func stalledCheckpoint(t *testing.T, st *Store, step int) (finish func() *Checkpoint) {
	r, w := io.Pipe()
	t.Cleanup(func() { _ = w.Close() })
	p := Must(st.BackgroundCheckpoint(CheckpointOptions{Step: step, Blobs: map[string]io.Reader{"model": r}}))(t)
	return func() *Checkpoint {
		Must(io.WriteString(w, "late"))(t)
		require.NoError(t, w.Close())
		return Must(p.Result())(t)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func TestCheckpointIsTheInstantOfTheCall(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 9))
	l, r := OpenLoader(t, st, Shuffled(1, 0), nil), OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
	TakeKeys(t, l, 2)
	AddRange(t, r, 0, 2)
	trainOn := readerFunc(func([]byte) (int, error) {
		TakeKeys(t, l, 3)
		AddRange(t, r, 2, 5)
		return 0, io.EOF
	})
	Must(st.Checkpoint(CheckpointOptions{Blobs: map[string]io.Reader{"model": io.MultiReader(strings.NewReader("m"), trainOn)}}))(t)
	require.Equal(t, 5, r.Len())
	Must(st.Resume())(t)
	require.Equal(t, []int{2, 2}, []int{l.Position().Step, r.Len()})
}

func TestPendingCutOutlivesItsSegments(t *testing.T) {
	const capacity, size = 300, 20_000
	for name, disturb := range map[string]func(r *Reservoir[[]byte]) error{
		"nothing": func(*Reservoir[[]byte]) error { return nil },
		"resize":  func(r *Reservoir[[]byte]) error { return r.Resize(t.Context(), 7) },
		"adds past the write buffer": func(r *Reservoir[[]byte]) (err error) {
			for i := 0; i < 64<<20/size && err == nil; i++ {
				err = r.Add(bytes.Repeat([]byte{byte(i), byte(i >> 8)}, size/2))
			}
			return err
		},
	} {
		st := NewStore(t)
		r := Must(OpenReservoir(st, "r", codec.Bytes{}, ReservoirOptions{Capacity: capacity, Policy: Newest}))(t)
		for i := range capacity {
			require.NoError(t, r.Add(bytes.Repeat([]byte{byte(i)}, size)))
			if i == capacity/2 {
				require.NoError(t, st.Flush())
			}
		}
		finish := stalledCheckpoint(t, st, 1)
		require.NoError(t, disturb(r), name)
		CreateDataset(t, st, "d", Sequences(0, 3)) // a commit collects what nothing holds
		stats, first := r.Stats(), Must(r.At(0))(t)
		require.Equal(t, "late", ModelOf(t, finish()))

		st = Reopen(t, st)
		r = Must(OpenReservoir(st, "r", codec.Bytes{}, ReservoirOptions{}))(t)
		require.Equal(t, stats, r.Stats(), name)
		require.Equal(t, first, Must(r.At(0))(t), name)
		Must(st.Resume())(t)
		for i := range capacity {
			require.True(t, bytes.Equal(bytes.Repeat([]byte{byte(i)}, size), Must(r.At(i))(t)), "%s: slot %d", name, i)
		}
	}
}

func TestSavesWaitForAPendingCheckpoint(t *testing.T) {
	st := NewStore(t)
	r := OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
	finish := stalledCheckpoint(t, st, 1)
	AddRange(t, r, 0, 4)
	second := make(chan error)
	go func() {
		_, err := st.Checkpoint(CheckpointOptions{Step: 2})
		second <- err
	}()
	require.Zero(t, Must(finish().Reservoirs())(t)["r"].Seen)
	require.NoError(t, <-second)
	require.Equal(t, "c1 c2", historyOf(st))
	require.Equal(t, 4, Must(Crash(t, st).ReservoirStats("r"))(t).Seen)
}

func TestBackgroundFailureIsReportedOnce(t *testing.T) {
	failure := errors.New("the device was lost")
	fail := func(st *Store) *PendingCheckpoint {
		return Must(st.BackgroundCheckpoint(CheckpointOptions{Blobs: map[string]io.Reader{"model": iotest.ErrReader(failure)}}))(t)
	}
	errorOf := func(_ any, err error) error { return err }
	for name, call := range map[string]func(*Store) error{
		"Checkpoint":           func(st *Store) error { return errorOf(st.Checkpoint(CheckpointOptions{})) },
		"BackgroundCheckpoint": func(st *Store) error { return errorOf(st.BackgroundCheckpoint(CheckpointOptions{})) },
		"Resume":               func(st *Store) error { return errorOf(st.Resume()) },
		"Rollback":             func(st *Store) error { return errorOf(st.Rollback(1)) },
		"Amend":                func(st *Store) error { return errorOf(st.Amend(func() error { return nil })) },
		"Flush":                (*Store).Flush,
		"Close":                (*Store).Close,
	} {
		st := NewStore(t)
		CheckpointWith(t, st, 1, "model")
		_, err := fail(st).Result()
		require.ErrorIs(t, err, failure)
		fail(st) // which the collected failure does not stop
		require.ErrorIs(t, call(st), failure, name)
		require.Equal(t, "c1", historyOf(st), name)
		require.NoError(t, call(st), name)
	}
}
