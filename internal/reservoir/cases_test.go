package reservoir_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/random"
	"github.com/samplestore/samplestore/internal/reservoir"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

// finishes runs work, and ends the tests if it hangs, since the store could then not be closed.
func finishes(t testing.TB, work func() error) {
	t.Helper()
	defer time.AfterFunc(time.Minute, func() { panic(t.Name() + " hangs") }).Stop()
	require.NoError(t, work())
}

// A segment of tiny samples is full by its count while it is still small in bytes.
func TestTinySamplesAreSaved(t *testing.T) {
	const count = 1<<14 + 12_000
	st := NewStore(t)
	r := Must(OpenReservoir(st, "r", codec.Numbers[float64]{}, ReservoirOptions{Capacity: count}))(t)
	for n := range count {
		require.NoError(t, r.Add([]float64{float64(n)}))
	}
	finishes(t, st.Flush)
	r = Must(OpenReservoir(Crash(t, st), "r", codec.Numbers[float64]{}, ReservoirOptions{}))(t)
	for slot := 0; slot < count; slot += 100 {
		require.Equal(t, []float64{float64(slot)}, Must(r.At(slot))(t))
	}
}

func TestTinySamplesKeepTheBufferBounded(t *testing.T) {
	const count = 20 << 14 // a buffer of 1 MiB for each 1<<14
	onLoan := func() int { stats := blocks.Buffers.Stats(); return stats.Bytes - stats.IdleBytes }
	r := Must(OpenReservoir(NewStore(t), "r", codec.Bytes{}, ReservoirOptions{Capacity: count}))(t)
	before := onLoan()
	require.NoError(t, r.AddBatch(make([][]byte, count)))
	require.Eventually(t, func() bool { return onLoan()-before <= 17<<20 }, time.Minute, time.Millisecond)
}

// Deep into a stream, a reservoir looks ahead over long runs of dropped offers. Where a run starts must not matter.
func TestRestartFarBeforeAKeptOffer(t *testing.T) {
	options, choices := ReservoirOptions{Capacity: 1, Seed: 1}, random.NewSlots(1, 0)
	last, kept := 0, 0
	for kept-last < reservoir.LookAhead+3 {
		last = kept
		kept, _ = choices.NextKept(1, last+1, 1<<40)
	}
	for distance := reservoir.LookAhead - 1; distance <= reservoir.LookAhead+1; distance++ {
		st := NewStore(t)
		AddRange(t, OpenNumbers(t, st, "r", options), 0, kept-distance)
		r := OpenNumbers(t, Reopen(t, st), "r", options)
		AddRange(t, r, kept-distance, kept+1)
		require.Equal(t, []int{kept}, NumbersOf(t, r), "restart %d offers before", distance)
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestExportHoldsNothingUp(t *testing.T) {
	st := NewStore(t)
	r := Must(OpenReservoir(st, "r", NumberCodec{Padding: 100_000}, ReservoirOptions{Capacity: 40, Policy: Newest}))(t)
	AddRange(t, r, 0, 25)
	require.NoError(t, st.Flush())
	AddRange(t, r, 25, 50)
	want := NumbersOf(t, r)
	var stream bytes.Buffer
	finishes(t, func() error {
		return r.Export(writerFunc(func(p []byte) (int, error) {
			AddRange(t, r, r.Seen(), r.Seen()+45)
			stream.Write(p)
			return len(p), st.Flush()
		}))
	})
	imported := Must(ImportReservoir(st, "copy", NumberCodec{}, &stream))(t)
	require.Equal(t, want, NumbersOf(t, imported))
	require.Equal(t, 50, imported.Seen())
}

func TestRefusedOpenLeavesNoHandle(t *testing.T) {
	st := NewStore(t)
	CheckpointWith(t, st, 1, "model")
	OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 5})
	st = Reopen(t, st)
	_, err := OpenReservoir(st, "r", codec.Bytes{}, ReservoirOptions{Capacity: 9})
	require.ErrorIs(t, err, ErrMismatch)
	Must(st.Resume())(t)
	Must(OpenReservoir(st, "r", codec.Bytes{}, ReservoirOptions{Capacity: 9}))(t)
}

func TestRemovedReservoirSaysSo(t *testing.T) {
	st := NewStore(t)
	r := OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 5})
	AddRange(t, r, 0, 3)
	require.NoError(t, st.Remove("r", nil))
	_, atErr := r.At(0)
	_, mergeErr := MergeReservoirs(t.Context(), st, "merged", ReservoirOptions{}, r)
	for _, err := range []error{atErr, mergeErr, r.Add(1), r.Sample(make([]int, 1)), r.Resize(t.Context(), 2), r.Export(io.Discard)} {
		require.ErrorIs(t, err, ErrClosed)
	}
}

// All samples but those to be drawn are damaged, so reading any other would fail.
func TestOnlyTheSamplesDrawnAreRead(t *testing.T) {
	const capacity = 50_000
	drawn := make([]int, 8)
	random.NewSlots(0, 0).Draw(drawn, 0, capacity)
	samples, want := make([][]byte, capacity), make([][]byte, len(drawn))
	for i := range samples {
		samples[i] = []byte("never drawn")
	}
	for i, slot := range drawn {
		samples[slot] = fmt.Appendf(nil, "slot %d", slot)
		want[i] = samples[slot]
	}
	st := OpenStore(t, filepath.Join(t.TempDir(), "damaged.db"), nil)
	require.NoError(t, Must(OpenReservoir(st, "r", codec.Bytes{}, ReservoirOptions{Capacity: capacity}))(t).AddBatch(samples))
	require.NoError(t, st.Close())
	FlipBit(t, st.Path(), "never drawn")

	r := Must(OpenReservoir(OpenStore(t, st.Path(), nil), "r", codec.Bytes{}, ReservoirOptions{}))(t)
	got := make([][]byte, len(drawn))
	require.NoError(t, r.Sample(got))
	require.Equal(t, want, got)
	require.ErrorIs(t, r.Sample(got), ErrCorrupt)
}

func TestHistoryMovesBesideAddsDrawsAndResizes(t *testing.T) {
	st := NewStore(t)
	r := Must(OpenReservoir(st, "r", NumberCodec{Padding: 2000}, ReservoirOptions{Capacity: 3000, Policy: Newest}))(t)
	AddRange(t, r, 0, 4000)
	first := Must(st.Checkpoint(CheckpointOptions{Name: "first"}))(t)
	var stop atomic.Bool
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop.Store(true)
	for _, work := range []func() error{
		func() error { return r.AddBatch(make([]int, 50)) },
		func() error { return r.Sample(make([]int, 50)) },
		func() error { return r.Export(io.Discard) },
		func() error {
			if err := r.Resize(t.Context(), r.Stats().Capacity-1); !errors.Is(err, ErrInvalid) { // a rollback may make it a growth
				return err
			}
			return nil
		},
	} {
		wg.Go(func() {
			for !stop.Load() && assert.NoError(t, work()) {
				time.Sleep(time.Millisecond)
			}
		})
	}
	for step := range 5 {
		cp := CheckpointWith(t, st, step, "model")
		Must(st.Resume())(t)
		require.Len(t, NumbersOf(t, Must(OpenReservoirAt(cp, "r", NumberCodec{}))(t)), Must(cp.Reservoirs())(t)["r"].Held)
		Must(st.Rollback(first.ID))(t)
	}
	stop.Store(true)
	wg.Wait()
	Must(st.Resume())(t)
	require.Equal(t, NumbersOf(t, Must(OpenReservoirAt(first, "r", NumberCodec{}))(t)), NumbersOf(t, r))
}

func TestNilArgumentsAreRefused(t *testing.T) {
	st := NewStore(t)
	r := Must(OpenReservoir(st, "r", NumberCodec{}, ReservoirOptions{Capacity: 2}))(t)
	cp := CheckpointWith(t, st, 1, "model")
	for _, c := range []codec.Codec[int]{nil, (*NumberCodec)(nil)} {
		_, openErr := OpenReservoir(st, "r", c, ReservoirOptions{})
		_, atErr := OpenReservoirAt(cp, "r", c)
		_, importErr := ImportReservoir(st, "copy", c, new(bytes.Buffer))
		for _, err := range []error{openErr, atErr, importErr} {
			require.ErrorIs(t, err, ErrInvalid)
			require.ErrorContains(t, err, "codec is nil")
		}
	}
	_, err := MergeReservoirs(t.Context(), st, "merged", ReservoirOptions{}, r, nil)
	require.ErrorIs(t, err, ErrInvalid)
	for _, reader := range []io.Reader{nil, (*bytes.Buffer)(nil)} {
		_, err = st.Checkpoint(CheckpointOptions{Blobs: map[string]io.Reader{"model": reader}})
		require.ErrorIs(t, err, ErrInvalid)
		require.ErrorContains(t, err, `blob "model" is nil`)
	}
}

func TestRawWithoutANameOpensAnyReservoirAndCreatesNone(t *testing.T) {
	st := NewStore(t)
	_, err := OpenReservoir(st, "r", NumberCodec{}, ReservoirOptions{})
	require.ErrorIs(t, err, ErrNotFound)
	require.ErrorContains(t, err, "give a capacity")
	_, err = OpenReservoir(st, "r", codec.Raw{}, ReservoirOptions{Capacity: 2})
	require.ErrorIs(t, err, ErrInvalid)
	require.NoError(t, Must(OpenReservoir(st, "r", NumberCodec{}, ReservoirOptions{Capacity: 2}))(t).Add(7))

	raw := Must(OpenReservoir(st, "r", codec.Raw{}, ReservoirOptions{}))(t)
	var stream bytes.Buffer
	require.NoError(t, raw.Export(&stream))
	Must(ImportReservoir(st, "imported", codec.Raw{}, &stream))(t)
	Must(MergeReservoirs(t.Context(), st, "merged", ReservoirOptions{}, raw))(t)
	for _, name := range []string{"imported", "merged"} {
		require.Equal(t, []int{7}, NumbersOf(t, Must(OpenReservoir(st, name, NumberCodec{}, ReservoirOptions{}))(t)))
	}
}

func TestCancelledResizeAndMergeChangeNothing(t *testing.T) {
	st := NewStore(t)
	r := Must(OpenReservoir(st, "r", NumberCodec{}, ReservoirOptions{Capacity: 3}))(t)
	require.NoError(t, r.AddBatch([]int{1, 2, 3}))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, r.Resize(ctx, 2), context.Canceled)
	_, err := MergeReservoirs(ctx, st, "merged", ReservoirOptions{}, r)
	require.ErrorIs(t, err, context.Canceled)
	require.Equal(t, []int{1, 2, 3}, NumbersOf(t, r))
	require.Len(t, Must(st.List())(t), 1)
}

type refusingCodec struct{ NumberCodec }

func (c refusingCodec) Encode(dst []byte, n int) ([]byte, error) {
	if n < 0 {
		return append(dst, "half"...), io.ErrShortWrite
	}
	return c.NumberCodec.Encode(dst, n)
}

func TestAddBatchIsAddInALoop(t *testing.T) {
	st := NewStore(t)
	for _, policy := range []Policy{Uniform, Newest} {
		options := ReservoirOptions{Capacity: 1500, Policy: policy}
		single := OpenNumbers(t, st, "single "+string(policy), options)
		batched := Must(OpenReservoir(st, "batched "+string(policy), refusingCodec{}, options))(t)
		require.ErrorIs(t, batched.AddBatch([]int{0, 1, 2, -1, 4}), io.ErrShortWrite)
		require.Zero(t, batched.Seen())
		for size := 0; batched.Seen() < 10_000; size = 2*size + 1 {
			require.NoError(t, batched.AddBatch(batch.Span(nil, batched.Seen(), batched.Seen()+size)))
		}
		for n := range batched.Seen() {
			require.NoError(t, single.Add(n))
		}
		require.Equal(t, NumbersOf(t, single), NumbersOf(t, batched))
	}
}

func TestFailedRemovalKeepsTheReservoir(t *testing.T) {
	st := NewStore(t)
	r := OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 3})
	AddRange(t, r, 0, 2)
	require.ErrorIs(t, reservoir.GroupOf(st).Remove("r", func() error { return os.ErrPermission }), os.ErrPermission)
	require.Equal(t, []int{0, 1}, NumbersOf(t, r))
	require.Equal(t, []Object{{Name: "r", Kind: KindReservoir}}, ObjectsOf(t, st))
}
