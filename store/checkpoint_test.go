package store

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
	st := newStore(t)
	addRange(t, openNumbers(t, st, "r", ReservoirOptions{Capacity: 9}), 0, 3)
	cp := must(st.Resume())(t)
	require.Equal(t, "c0", historyOf(st))
	_, err := cp.Blob("model")
	require.ErrorIs(t, err, ErrNotFound)
	require.Equal(t, 3, must(cp.Reservoirs())(t)["r"].Held)
}

func TestResumeNeverLeavesTheBufferAhead(t *testing.T) {
	for name, restart := range map[string]func(testing.TB, *Store) *Store{"close": reopen, "crash": crash} {
		st := newStore(t)
		r := openNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
		addRange(t, r, 0, 5)
		checkpointWith(t, st, 5, "five")
		addRange(t, r, 5, 8)
		addRange(t, openNumbers(t, st, "later", ReservoirOptions{Capacity: 100}), 0, 1)

		st = restart(t, st)
		r, later := openNumbers(t, st, "r", ReservoirOptions{}), openNumbers(t, st, "later", ReservoirOptions{Capacity: 100})
		require.Equal(t, "five", modelOf(t, must(st.Resume())(t)))
		addRange(t, r, 5, 8)
		require.Equal(t, []int{0, 1, 2, 3, 4, 5, 6, 7}, numbersOf(t, r), name)
		require.Equal(t, []int{8, 0}, []int{r.Seen(), later.Seen()})
	}
}

func TestRetention(t *testing.T) {
	st := newStore(t)
	must(st.Checkpoint(CheckpointOptions{Step: 0, Name: "first"}))(t)
	steps := func(from, to int) {
		for step := from; step <= to; step++ {
			checkpointWith(t, st, step, fmt.Sprint("model ", step))
		}
	}
	steps(1, 7)
	require.Equal(t, "c0 c3 c4 c5 c6 c7", historyOf(st))
	dropped := st.Checkpoints()[4]
	reader := must(dropped.Blob("model"))(t)

	require.Equal(t, "model 5", modelOf(t, must(st.Rollback(st.Checkpoints()[3].ID))(t)))
	require.Equal(t, "c0 c3 c4 c5 c6! c7! r5", historyOf(st))
	st2 := must(st.Resume())(t)
	require.Equal(t, OriginRollback, st2.Origin)
	steps(16, 17)
	require.Equal(t, "c0 c3 c4 c5 r5 c16 c17", historyOf(st))
	steps(18, 20)
	require.Equal(t, "c0 c16 c17 c18 c19 c20", historyOf(st))

	require.Equal(t, "model 6", string(must(io.ReadAll(reader))(t)))
	_, err := dropped.Blob("model")
	require.ErrorIs(t, err, ErrNotFound)
	for range 9 {
		must(st.Amend(func() error { return nil }))(t)
	}
	require.NoError(t, st.RemoveCheckpoint(1))
	require.Equal(t, "c16 c17 c18 c19 c20 m20 m20 m20 m20 m20", historyOf(reopen(t, st)))
}

func TestRollingForwardRestoresTheAbandoned(t *testing.T) {
	st := newStore(t)
	for step := 1; step <= 5; step++ {
		checkpointWith(t, st, step, "model")
	}
	back := must(st.Rollback(2))(t)
	require.NoError(t, st.RemoveCheckpoint(4))
	other := checkpointWith(t, st, 13, "model")
	require.NoError(t, st.RemoveCheckpoint(back.ID))
	require.Equal(t, "c1 c2 c3! c5! c13", historyOf(st))
	must(st.Rollback(5))(t)
	require.Equal(t, "c1 c2 c3 c5 c13! r5", historyOf(st))
	must(st.Rollback(other.ID))(t)
	require.Equal(t, "c1 c2 c3! c5! c13 r5! r13", historyOf(st))
}

func TestTheAutomaticCheckpointExpires(t *testing.T) {
	st := newStore(t)
	checkpointWith(t, st, 0, "model")
	addRange(t, openNumbers(t, st, "r", ReservoirOptions{Capacity: 3}), 0, 3)
	must(st.Resume())(t)
	for step := 1; step <= 4; step++ {
		checkpointWith(t, st, step, "model")
	}
	require.Equal(t, OriginAutomatic, st.Checkpoints()[1].Origin)
	checkpointWith(t, st, 5, "model")
	require.Equal(t, "c1 c2 c3 c4 c5", historyOf(st))
}

func TestLongHistory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "long.db")
	t.Cleanup(func() { checkFile(t, path) })
	st := openStore(t, path, &Options{Keep: -1})
	for step := range 2*state.EntriesPerPage + 3 {
		checkpointWith(t, st, step, fmt.Sprint(step))
	}
	must(st.Rollback(10))(t)
	st = reopen(t, st)
	list := st.Checkpoints()
	require.Len(t, list, 2*state.EntriesPerPage+4)
	for i, cp := range list[:len(list)-1] {
		require.Equal(t, fmt.Sprint(i), modelOf(t, cp))
		require.Equal(t, i > 9, cp.Abandoned)
	}
	require.ErrorIs(t, st.RemoveCheckpoint(list[len(list)-1].ID), ErrInUse)
}

func TestLargeBlobsAreStoredOnce(t *testing.T) {
	st := newStore(t)
	model := make([]byte, 20<<20+5)
	_, _ = rand.NewChaCha8([32]byte{}).Read(model)
	for step := range 4 {
		model[step<<22]++
		must(st.Checkpoint(CheckpointOptions{Blobs: map[string]io.Reader{"model": iotest.HalfReader(bytes.NewReader(model))}}))(t)
	}
	if runtime.GOOS != "windows" { // there an open file is as large as its mapping
		require.Less(t, fileSize(t, st), 26<<20)
	}
	st = crash(t, st)
	require.Less(t, closedSize(t, st), 26<<20)
	cp := must(openStore(t, st.path, nil).Resume())(t)
	require.True(t, string(model) == modelOf(t, cp))
	require.Equal(t, len(model), must(cp.Blobs())(t)["model"].Size)
}

func TestBadBlobMakesNoCheckpoint(t *testing.T) {
	st := newStore(t)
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
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 3))
	openLoader(t, st, shuffled(1, 0), nil)
	checkpointWith(t, st, 1, "model")
	require.ErrorIs(t, st.Remove("d", nil), ErrInUse)
	require.NoError(t, st.Remove("d", &RemoveOptions{Force: true}))
	require.Equal(t, []Object{{"main", KindLoader}}, list(t, st))
}

func TestReadOnlyResumeWritesNothing(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", sequences(0, 9))
	l := openLoader(t, st, shuffled(1, 0), nil)
	takeKeys(t, l, 2)
	checkpointWith(t, st, 2, "model")
	takeKeys(t, l, 3)
	require.NoError(t, st.Close())
	before := must(os.ReadFile(st.path))(t)

	st = openStore(t, st.path, &Options{ReadOnly: true})
	l = openLoader(t, st, shuffled(1, 0), nil)
	require.Equal(t, 5, l.Position().Step)
	require.Equal(t, "model", modelOf(t, must(st.Resume())(t)))
	require.Equal(t, 2, l.Position().Step)
	takeKeys(t, l, 1)
	_, err := st.Checkpoint(CheckpointOptions{})
	require.ErrorIs(t, err, ErrReadOnly)
	require.NoError(t, st.Close())
	require.True(t, bytes.Equal(before, must(os.ReadFile(st.path))(t)))
}

func TestAmend(t *testing.T) {
	st := newStore(t)
	r := openNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
	addRange(t, r, 0, 2)
	checkpointWith(t, st, 2, "model")
	addRange(t, r, 2, 4)

	failure := errors.New("bad input")
	_, err := st.Amend(func() error {
		addRange(t, r, 50, 51)
		addRange(t, openNumbers(t, st, "new", ReservoirOptions{Capacity: 1}), 0, 1)
		return errors.Join(st.Flush(), failure)
	})
	require.ErrorIs(t, err, failure)
	require.Equal(t, []int{0, 1, 2, 3}, numbersOf(t, r))
	require.Equal(t, []Object{{"r", KindReservoir}}, list(t, st))

	must(st.Amend(func() error { return r.Add(9) }))(t)
	st = crash(t, st)
	require.Equal(t, "c2 a2 m2", historyOf(st))
	require.Equal(t, "model", modelOf(t, must(st.Resume())(t)))
	require.Equal(t, []int{0, 1, 9}, numbersOf(t, openNumbers(t, st, "r", ReservoirOptions{})))
}

func TestDamagedCheckpointNamesAnIntactOne(t *testing.T) {
	st := openStore(t, filepath.Join(t.TempDir(), "damaged.db"), nil)
	checkpointWith(t, st, 10, "older model")
	must(OpenReservoir(st, "newest reservoir", codec.Bytes{}, ReservoirOptions{Capacity: 1}))(t)
	checkpointWith(t, st, 20, "newest model")
	require.NoError(t, st.Close())
	for _, text := range []string{"newest model", "newest reservoir"} {
		damage(t, st.path, text)
		st = openStore(t, st.path, nil)
		_, err := st.Resume()
		require.ErrorIs(t, err, ErrCorrupt)
		require.ErrorContains(t, err, "checkpoint 1, at step 10")
		require.NoError(t, st.Close())
	}
	st = openStore(t, st.path, nil)
	must(st.Rollback(1))(t)
	require.Equal(t, "older model", modelOf(t, must(reopen(t, st).Resume())(t)))
}

func TestPanicInAmendIsUndone(t *testing.T) {
	st := newStore(t)
	r := openNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
	require.Panics(t, func() {
		_, _ = st.Amend(func() error {
			addRange(t, r, 50, 51)
			panic("the caller's own fault")
		})
	})
	addRange(t, r, 0, 2)
	require.Equal(t, []int{0, 1}, numbersOf(t, openNumbers(t, reopen(t, st), "r", ReservoirOptions{})))
}

func TestNothingSavesHalfAnAmendment(t *testing.T) {
	st := newStore(t)
	r := openNumbers(t, st, "r", ReservoirOptions{Capacity: 100})
	cp := checkpointWith(t, st, 1, "model")
	addRange(t, r, 0, 2)
	_, err := st.Amend(func() error {
		addRange(t, r, 50, 51)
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
	st = reopen(t, st)
	require.Equal(t, "c1", historyOf(st))
	require.Equal(t, []int{0, 1}, numbersOf(t, openNumbers(t, st, "r", ReservoirOptions{})))
}

func TestLargeWritesAfterCloseSaySo(t *testing.T) {
	st := newStore(t)
	w := must(st.CreateDataset("d", nil))(t)
	require.NoError(t, st.Close())
	_, err := st.Checkpoint(CheckpointOptions{Blobs: map[string]io.Reader{"model": io.LimitReader(rand.NewChaCha8([32]byte{}), 40<<20)}})
	require.ErrorIs(t, err, ErrClosed)
	for i := 1; i < 4; i++ {
		_ = w.Append(Sequence{Data: make([]byte, 16<<20+i)})
	}
	require.ErrorIs(t, w.Commit(), ErrClosed)
}

func TestRollbackToTheAutomaticCheckpoint(t *testing.T) {
	st := newStore(t)
	checkpointWith(t, st, 1, "model")
	createDataset(t, st, "d", sequences(0, 3))
	l := openLoader(t, st, shuffled(1, 0), nil)
	takeKeys(t, l, 2)
	must(st.Resume())(t)
	must(st.Rollback(st.Checkpoints()[1].ID))(t)
	require.Equal(t, "model", modelOf(t, must(st.Resume())(t)))
	require.Equal(t, 2, l.Position().Step)
	require.ErrorIs(t, st.Remove("d", nil), ErrInUse)
}

func TestACheckpointIsFoundByTheNameThatItWasGiven(t *testing.T) {
	st := newStore(t)
	for _, name := range []string{"latest", "2", "007"} {
		_, err := st.Checkpoint(CheckpointOptions{Name: name})
		require.ErrorIs(t, err, ErrInvalid)
		require.ErrorContains(t, err, name)
	}
	require.Empty(t, st.Checkpoints())
	names := []string{"step-2", "-1", "2.0", "+1", "Latest"}
	for _, name := range names {
		must(st.Checkpoint(CheckpointOptions{Name: name}))(t)
	}
	for _, name := range names {
		require.Equal(t, name, must(st.FindCheckpoint(name))(t).Name)
	}
}
