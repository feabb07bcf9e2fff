package store_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/state"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

// historyOf spells each checkpoint as its origin's initial and its step, with "!" if it is abandoned.
func historyOf(st *Store) string {
	var words []string
	for _, cp := range st.Checkpoints() {
		initial := map[Origin]string{OriginCheckpoint: "c", OriginRollback: "r", OriginAmend: "m", OriginAutomatic: "a"}
		words = append(words, fmt.Sprint(initial[cp.Origin], cp.Step, map[bool]string{true: "!"}[cp.Abandoned]))
	}
	return strings.Join(words, " ")
}

func TestFirstResumeKeepsThePresentState(t *testing.T) {
	st := NewStore(t)
	AddRange(t, OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 9}), 0, 3)
	cp := Must(st.Resume())(t)
	require.Equal(t, "c0", historyOf(st))
	_, err := cp.Blob("model")
	require.ErrorIs(t, err, ErrNotFound)
	require.Equal(t, 3, Must(cp.Reservoirs())(t)["r"].Held)
}

func TestResumeNeverLeavesTheBufferAhead(t *testing.T) {
	for name, restart := range map[string]func(testing.TB, *Store) *Store{"close": Reopen, "crash": Crash} {
		st := NewStore(t)
		r := OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
		AddRange(t, r, 0, 5)
		CheckpointWith(t, st, 5, "five")
		AddRange(t, r, 5, 8)
		AddRange(t, OpenNumbers(t, st, "later", ReservoirOptions{Capacity: 100}), 0, 1)

		st = restart(t, st)
		r, later := OpenNumbers(t, st, "r", ReservoirOptions{}), OpenNumbers(t, st, "later", ReservoirOptions{Capacity: 100})
		require.Equal(t, "five", ModelOf(t, Must(st.Resume())(t)))
		AddRange(t, r, 5, 8)
		require.Equal(t, []int{0, 1, 2, 3, 4, 5, 6, 7}, NumbersOf(t, r), name)
		require.Equal(t, []int{8, 0}, []int{r.Seen(), later.Seen()})
	}
}

func TestRetention(t *testing.T) {
	st := NewStore(t)
	Must(st.Checkpoint(CheckpointOptions{Step: 0, Name: "first"}))(t)
	steps := func(from, to int) {
		for step := from; step <= to; step++ {
			CheckpointWith(t, st, step, fmt.Sprint("model ", step))
		}
	}
	steps(1, 7)
	require.Equal(t, "c0 c3 c4 c5 c6 c7", historyOf(st))
	dropped := st.Checkpoints()[4]
	reader := Must(dropped.Blob("model"))(t)

	require.Equal(t, "model 5", ModelOf(t, Must(st.Rollback(st.Checkpoints()[3].ID))(t)))
	require.Equal(t, "c0 c3 c4 c5 c6! c7! r5", historyOf(st))
	st2 := Must(st.Resume())(t)
	require.Equal(t, OriginRollback, st2.Origin)
	steps(16, 17)
	require.Equal(t, "c0 c3 c4 c5 r5 c16 c17", historyOf(st))
	steps(18, 20)
	require.Equal(t, "c0 c16 c17 c18 c19 c20", historyOf(st))

	require.Equal(t, "model 6", string(Must(io.ReadAll(reader))(t)))
	_, err := dropped.Blob("model")
	require.ErrorIs(t, err, ErrNotFound)
	for range 9 {
		Must(st.Amend(func() error { return nil }))(t)
	}
	require.NoError(t, st.RemoveCheckpoint(1))
	require.Equal(t, "c16 c17 c18 c19 c20 m20 m20 m20 m20 m20", historyOf(Reopen(t, st)))
}

func TestRollingForwardRestoresTheAbandoned(t *testing.T) {
	st := NewStore(t)
	for step := 1; step <= 5; step++ {
		CheckpointWith(t, st, step, "model")
	}
	back := Must(st.Rollback(2))(t)
	require.NoError(t, st.RemoveCheckpoint(4))
	other := CheckpointWith(t, st, 13, "model")
	require.NoError(t, st.RemoveCheckpoint(back.ID))
	require.Equal(t, "c1 c2 c3! c5! c13", historyOf(st))
	Must(st.Rollback(5))(t)
	require.Equal(t, "c1 c2 c3 c5 c13! r5", historyOf(st))
	Must(st.Rollback(other.ID))(t)
	require.Equal(t, "c1 c2 c3! c5! c13 r5! r13", historyOf(st))
}

func TestTheAutomaticCheckpointExpires(t *testing.T) {
	st := NewStore(t)
	CheckpointWith(t, st, 0, "model")
	AddRange(t, OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 3}), 0, 3)
	Must(st.Resume())(t)
	for step := 1; step <= 4; step++ {
		CheckpointWith(t, st, step, "model")
	}
	require.Equal(t, OriginAutomatic, st.Checkpoints()[1].Origin)
	CheckpointWith(t, st, 5, "model")
	require.Equal(t, "c1 c2 c3 c4 c5", historyOf(st))
}

func TestLongHistory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "long.db")
	t.Cleanup(func() { CheckFile(t, path) })
	st := OpenStore(t, path, &Options{Keep: -1})
	for step := range 2*state.EntriesPerPage + 3 {
		CheckpointWith(t, st, step, fmt.Sprint(step))
	}
	Must(st.Rollback(10))(t)
	st = Reopen(t, st)
	list := st.Checkpoints()
	require.Len(t, list, 2*state.EntriesPerPage+4)
	for i, cp := range list[:len(list)-1] {
		require.Equal(t, fmt.Sprint(i), ModelOf(t, cp))
		require.Equal(t, i > 9, cp.Abandoned)
	}
	require.ErrorIs(t, st.RemoveCheckpoint(list[len(list)-1].ID), ErrInUse)
}

func TestLargeBlobsAreStoredOnce(t *testing.T) {
	st := NewStore(t)
	model := make([]byte, 20<<20+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(model)
	for step := range 4 {
		model[step<<22]++
		Must(st.Checkpoint(CheckpointOptions{Blobs: map[string]io.Reader{"model": iotest.HalfReader(bytes.NewReader(model))}}))(t)
	}
	if runtime.GOOS != "windows" { // there an open file is as large as its mapping
		require.Less(t, FileSize(t, st), 26<<20)
	}
	st = Crash(t, st)
	require.Less(t, ClosedSize(t, st), 26<<20)
	cp := Must(OpenStore(t, st.Path(), nil).Resume())(t)
	require.True(t, string(model) == ModelOf(t, cp))
	require.Equal(t, len(model), Must(cp.Blobs())(t)["model"].Size)
}

func TestBadBlobMakesNoCheckpoint(t *testing.T) {
	st := NewStore(t)
	hungUp := fmt.Errorf("the server hung up: %w", io.EOF)
	for want, blob := range map[error]io.Reader{
		hungUp:              io.MultiReader(strings.NewReader("half"), iotest.ErrReader(hungUp)),
		ErrInvalid:          strings.NewReader(""),
		io.ErrUnexpectedEOF: io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF)),
	} {
		_, err := st.Checkpoint(CheckpointOptions{Blobs: map[string]io.Reader{"a": strings.NewReader("fine"), "b": blob}})
		require.ErrorIs(t, err, want)
	}
	require.Empty(t, st.Checkpoints())
}

func TestCheckpointPinsItsDatasets(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 3))
	OpenLoader(t, st, Shuffled(1, 0), nil)
	CheckpointWith(t, st, 1, "model")
	require.ErrorIs(t, st.Remove("d", nil), ErrInUse)
	require.NoError(t, st.Remove("d", &RemoveOptions{Force: true}))
	require.Equal(t, []Object{{"main", KindLoader}}, ObjectsOf(t, st))
}

func TestReadOnlyResumeWritesNothing(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Sequences(0, 9))
	l := OpenLoader(t, st, Shuffled(1, 0), nil)
	TakeKeys(t, l, 2)
	CheckpointWith(t, st, 2, "model")
	TakeKeys(t, l, 3)
	require.NoError(t, st.Close())
	before := Must(os.ReadFile(st.Path()))(t)

	st = OpenStore(t, st.Path(), &Options{ReadOnly: true})
	l = OpenLoader(t, st, Shuffled(1, 0), nil)
	require.Equal(t, 5, l.Position().Step)
	require.Equal(t, "model", ModelOf(t, Must(st.Resume())(t)))
	require.Equal(t, 2, l.Position().Step)
	TakeKeys(t, l, 1)
	_, err := st.Checkpoint(CheckpointOptions{})
	require.ErrorIs(t, err, ErrReadOnly)
	require.NoError(t, st.Close())
	require.True(t, bytes.Equal(before, Must(os.ReadFile(st.Path()))(t)))
}

func TestAmend(t *testing.T) {
	st := NewStore(t)
	r := OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
	AddRange(t, r, 0, 2)
	CheckpointWith(t, st, 2, "model")
	AddRange(t, r, 2, 4)

	failure := errors.New("bad input")
	_, err := st.Amend(func() error {
		AddRange(t, r, 50, 51)
		AddRange(t, OpenNumbers(t, st, "new", ReservoirOptions{Capacity: 1}), 0, 1)
		return errors.Join(st.Flush(), failure)
	})
	require.ErrorIs(t, err, failure)
	require.Equal(t, []int{0, 1, 2, 3}, NumbersOf(t, r))
	require.Equal(t, []Object{{"r", KindReservoir}}, ObjectsOf(t, st))

	Must(st.Amend(func() error { return r.Add(9) }))(t)
	st = Crash(t, st)
	require.Equal(t, "c2 a2 m2", historyOf(st))
	require.Equal(t, "model", ModelOf(t, Must(st.Resume())(t)))
	require.Equal(t, []int{0, 1, 9}, NumbersOf(t, OpenNumbers(t, st, "r", ReservoirOptions{})))
}

func TestDamagedCheckpointNamesAnIntactOne(t *testing.T) {
	st := OpenStore(t, filepath.Join(t.TempDir(), "damaged.db"), nil)
	CheckpointWith(t, st, 10, "older model")
	Must(OpenReservoir(st, "newest reservoir", codec.Bytes{}, ReservoirOptions{Capacity: 1}))(t)
	CheckpointWith(t, st, 20, "newest model")
	require.NoError(t, st.Close())
	for _, text := range []string{"newest model", "newest reservoir"} {
		FlipBit(t, st.Path(), text)
		st = OpenStore(t, st.Path(), nil)
		_, err := st.Resume()
		require.ErrorIs(t, err, ErrCorrupt)
		require.ErrorContains(t, err, "checkpoint 1, at step 10")
		require.NoError(t, st.Close())
	}
	st = OpenStore(t, st.Path(), nil)
	Must(st.Rollback(1))(t)
	require.Equal(t, "older model", ModelOf(t, Must(Reopen(t, st).Resume())(t)))
}

func TestPanicInAmendIsUndone(t *testing.T) {
	st := NewStore(t)
	r := OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
	require.Panics(t, func() {
		_, _ = st.Amend(func() error {
			AddRange(t, r, 50, 51)
			panic("the caller's own fault")
		})
	})
	AddRange(t, r, 0, 2)
	require.Equal(t, []int{0, 1}, NumbersOf(t, OpenNumbers(t, Reopen(t, st), "r", ReservoirOptions{})))
}

func TestNothingSavesHalfAnAmendment(t *testing.T) {
	st := NewStore(t)
	r := OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
	cp := CheckpointWith(t, st, 1, "model")
	AddRange(t, r, 0, 2)
	_, err := st.Amend(func() error {
		AddRange(t, r, 50, 51)
		for name, call := range map[string]func() (*Checkpoint, error){
			"Checkpoint": func() (*Checkpoint, error) { return st.Checkpoint(CheckpointOptions{}) },
			"Resume":     st.Resume,
			"Rollback":   func() (*Checkpoint, error) { return st.Rollback(cp.ID) },
			"Amend":      func() (*Checkpoint, error) { return st.Amend(func() error { return nil }) },
		} {
			_, err := call()
			require.ErrorIs(t, err, ErrInUse, name)
		}
		return st.Close()
	})
	require.ErrorIs(t, err, ErrClosed)
	st = Reopen(t, st)
	require.Equal(t, "c1", historyOf(st))
	require.Equal(t, []int{0, 1}, NumbersOf(t, OpenNumbers(t, st, "r", ReservoirOptions{})))
}

func TestLargeWritesAfterCloseSaySo(t *testing.T) {
	st := NewStore(t)
	w := Must(st.CreateDataset("d", nil))(t)
	require.NoError(t, st.Close())
	_, err := st.Checkpoint(CheckpointOptions{Blobs: map[string]io.Reader{"model": io.LimitReader(rand.NewChaCha8([32]byte{}), 40<<20)}})
	require.ErrorIs(t, err, ErrClosed)
	for i := 1; i < 4; i++ {
		_ = w.Append(Sequence{Data: make([]byte, 16<<20+i)})
	}
	require.ErrorIs(t, w.Commit(), ErrClosed)
}

func TestRollbackToTheAutomaticCheckpoint(t *testing.T) {
	st := NewStore(t)
	CheckpointWith(t, st, 1, "model")
	CreateDataset(t, st, "d", Sequences(0, 3))
	l := OpenLoader(t, st, Shuffled(1, 0), nil)
	TakeKeys(t, l, 2)
	Must(st.Resume())(t)
	Must(st.Rollback(st.Checkpoints()[1].ID))(t)
	require.Equal(t, "model", ModelOf(t, Must(st.Resume())(t)))
	require.Equal(t, 2, l.Position().Step)
	require.ErrorIs(t, st.Remove("d", nil), ErrInUse)
}

func TestACheckpointIsFoundByTheNameThatItWasGiven(t *testing.T) {
	st := NewStore(t)
	for _, name := range []string{"latest", "2", "007"} {
		_, err := st.Checkpoint(CheckpointOptions{Name: name})
		require.ErrorIs(t, err, ErrInvalid)
		require.ErrorContains(t, err, name)
	}
	require.Empty(t, st.Checkpoints())
	names := []string{"step-2", "-1", "2.0", "+1", "Latest"}
	for _, name := range names {
		Must(st.Checkpoint(CheckpointOptions{Name: name}))(t)
	}
	for _, name := range names {
		require.Equal(t, name, Must(st.FindCheckpoint(name))(t).Name)
	}
}
