package reservoir_test

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/random"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

// plainReservoir is the in-memory model of a reservoir.
type plainReservoir struct {
	options     ReservoirOptions
	held        []int
	seen, draws int
}

func (m *plainReservoir) add(n int) {
	slot := m.seen % m.options.Capacity
	if m.options.Policy != Newest {
		_, slot = random.NewSlots(m.options.Seed, m.options.Stream).NextKept(m.options.Capacity, m.seen, m.seen+1)
	}
	if m.seen++; slot == len(m.held) {
		m.held = append(m.held, n)
	} else if slot >= 0 {
		m.held[slot] = n
	}
}

func (m *plainReservoir) sample(n int) []int {
	drawn := make([]int, n)
	random.NewSlots(m.options.Seed, m.options.Stream).Draw(drawn, m.draws, len(m.held))
	m.draws += n
	for i, slot := range drawn {
		drawn[i] = m.held[slot]
	}
	return drawn
}

type plainRun map[string]plainReservoir

func (run plainRun) clone() plainRun {
	clone := plainRun{}
	for name, m := range run {
		m.held = slices.Clone(m.held)
		clone[name] = m
	}
	return clone
}

func TestRandomOperationsMatchTheModel(t *testing.T) {
	for seed := range uint64(6) {
		rng := rand.New(rand.NewPCG(seed, 0))
		st := NewStore(t)
		run := plainRun{
			"a":    {options: ReservoirOptions{Capacity: 1 + rng.IntN(300), Seed: seed}},
			"b":    {options: ReservoirOptions{Capacity: 1 + rng.IntN(300), Seed: seed, Stream: 1}},
			"ring": {options: ReservoirOptions{Capacity: 1 + rng.IntN(300), Policy: Newest}},
		}
		handles := map[string]*Reservoir[int]{}
		open := func() {
			for name, m := range run {
				handles[name] = Must(OpenReservoir(st, name, NumberCodec{Padding: int(seed%3) * 1500}, m.options))(t)
			}
		}
		open()
		newest, next := Must(st.Resume())(t).ID, 0
		head, kept := run.clone(), map[int]plainRun{newest: run.clone()}
		for op := range 120 {
			name := slices.Sorted(maps.Keys(run))[rng.IntN(len(run))]
			m, r := run[name], handles[name]
			switch choice := rng.IntN(16); choice {
			default:
				batch := make([]int, rng.IntN(1<<rng.IntN(10)))
				for i := range batch {
					batch[i], next = next, next+1
					m.add(batch[i])
				}
				if choice%2 == 0 {
					require.NoError(t, r.AddBatch(batch))
				} else {
					AddRange(t, r, next-len(batch), next)
				}
				run[name] = m
			case 0, 1, 2:
				newest = CheckpointWith(t, st, op, "model").ID
				head, kept[newest] = run.clone(), run.clone()
			case 3:
				st, head = Reopen(t, st), run.clone()
				open()
			case 4:
				st, run = Crash(t, st), head.clone()
				open()
			case 5:
				copied := Must(st.Rollback(newest))(t) // Resume has a model test of its own
				newest, kept[copied.ID] = copied.ID, kept[newest]
				run, head = kept[newest].clone(), kept[newest]
			case 6:
				if cp := st.Checkpoints()[rng.IntN(len(st.Checkpoints()))]; cp.Origin != OriginAutomatic {
					require.Equal(t, append([]int{}, kept[cp.ID][name].held...), NumbersOf(t, Must(OpenReservoirAt(cp, name, NumberCodec{}))(t)))
					newest = Must(st.Rollback(cp.ID))(t).ID
					run, head, kept[newest] = kept[cp.ID].clone(), kept[cp.ID], kept[cp.ID]
				}
			case 7:
				if got := make([]int, 20); m.seen > 0 {
					require.NoError(t, r.Sample(got))
					require.Equal(t, m.sample(20), got)
					run[name] = m
				}
			case 8:
				merged := Must(MergeReservoirs(t.Context(), st, "merged", ReservoirOptions{}, handles["a"], handles["b"]))(t)
				a, b, got := run["a"], run["b"], NumbersOf(t, merged)
				require.Equal(t, a.seen+b.seen, merged.Seen())
				require.Len(t, slices.Compact(slices.Sorted(slices.Values(got))), min(a.seen+b.seen, a.options.Capacity, b.options.Capacity))
				inputs := slices.Concat(a.held, b.held)
				require.Empty(t, slices.DeleteFunc(got, func(n int) bool { return slices.Contains(inputs, n) }))
				require.NoError(t, st.Remove("merged", nil))
				head = run.clone()
			}
			for name, m := range run {
				require.Equal(t, append([]int{}, m.held...), NumbersOf(t, handles[name]), "seed %d, operation %d", seed, op)
				require.Equal(t, m.seen, handles[name].Seen())
			}
		}
	}
}

func TestReservoirSpillsAndReusesSpace(t *testing.T) {
	const size, capacity = 4000, 6000
	st := NewStore(t)
	m := plainReservoir{options: ReservoirOptions{Capacity: capacity, Seed: 1}}
	r := Must(OpenReservoir(st, "r", NumberCodec{Padding: size}, m.options))(t)
	for n := range 60 * capacity {
		m.add(n)
	}
	AddRange(t, r, 0, 2*capacity)
	require.Eventually(t, func() bool { return FileSize(t, st) > 16<<20 }, time.Minute, time.Millisecond, "it spills with no checkpoint")
	for n := 2 * capacity; n < 60*capacity; n += capacity {
		AddRange(t, r, n, n+capacity)
		require.NoError(t, st.Flush())
	}
	require.Less(t, FileSize(t, st), 3*size*capacity)
	require.Equal(t, m.held, NumbersOf(t, OpenNumbers(t, Crash(t, st), "r", m.options)))
}

func TestSmallCheckpointsLeaveFewSegments(t *testing.T) {
	st := NewStore(t)
	r := OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 1 << 20})
	for n := range 200 {
		AddRange(t, r, 10*n, 10*n+10)
		require.NoError(t, st.Flush())
	}
	st = Reopen(t, st)
	var m reservoir.Manifest
	require.NoError(t, state.KeeperOf(st).File.Manifest(HeadOf(t, st).Reservoir("r"), &m))
	require.Less(t, len(Must(m.Segments.List(state.KeeperOf(st).File))(t).Entries), 10)
}

// Each adder offers a number to one reservoir and then to the other, so
// in a consistent cut the first leads by no more than the number of adders.
func TestCheckpointIsAConsistentCut(t *testing.T) {
	const adders = 3
	st := NewStore(t)
	first, second := OpenNumbers(t, st, "first", ReservoirOptions{Capacity: 50}), OpenNumbers(t, st, "second", ReservoirOptions{Capacity: 50})
	ring := OpenNumbers(t, st, "ring", ReservoirOptions{Capacity: 500, Policy: Newest})
	alone := OpenNumbers(t, st, "alone", ReservoirOptions{Capacity: 50, Seed: 3})
	var stop atomic.Bool
	var total atomic.Int64
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop.Store(true)
	for adder := range adders {
		wg.Go(func() {
			for n := 0; !stop.Load(); n++ {
				assert.NoError(t, errors.Join(first.Add(n), second.Add(n)))
				if total.Add(1); adder == 0 {
					assert.NoError(t, errors.Join(ring.Add(n), alone.Add(n), ring.Sample(make([]int, 2))))
				}
			}
		})
	}
	m := plainReservoir{options: ReservoirOptions{Capacity: 50, Seed: 3}, held: []int{}}
	for step := range 15 {
		cp := CheckpointWith(t, st, step, "model")
		stats := Must(cp.Reservoirs())(t)
		lead := stats["first"].Seen - stats["second"].Seen
		require.True(t, lead >= 0 && lead <= adders, "the first leads by %d", lead)
		for m.seen < stats["alone"].Seen {
			m.add(m.seen)
		}
		require.Equal(t, m.held, NumbersOf(t, Must(OpenReservoirAt(cp, "alone", NumberCodec{}))(t)))
		for slot, n := range NumbersOf(t, Must(OpenReservoirAt(cp, "ring", NumberCodec{}))(t)) {
			require.Equal(t, slot+(stats["ring"].Seen-1-slot)/500*500, n)
		}
	}
	stop.Store(true)
	wg.Wait()
	require.EqualValues(t, total.Load(), first.Seen())
}

func TestReopeningChecksTheOptions(t *testing.T) {
	st := NewStore(t)
	r := OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 5, Seed: 1})
	require.Error(t, r.Add(-1))
	require.Zero(t, r.Seen())
	require.ErrorIs(t, r.Sample(make([]int, 1)), ErrNotFound)
	AddRange(t, r, 0, 1000)
	st = Reopen(t, st)
	for range 1000 {
		require.ErrorIs(t, r.Add(1), ErrClosed)
	}
	for _, o := range []ReservoirOptions{{Capacity: 6, Seed: 1}, {Capacity: 5}, {Capacity: 5, Seed: 1, Stream: 1}, {Capacity: 5, Seed: 1, Policy: Newest}} {
		_, err := OpenReservoir(st, "r", NumberCodec{}, o)
		require.ErrorIs(t, err, ErrMismatch)
	}
	_, err := OpenReservoir(st, "r", codec.Bytes{}, ReservoirOptions{})
	require.ErrorIs(t, err, ErrMismatch)
	_, err = OpenReservoir(st, "other", codec.Bytes{}, ReservoirOptions{})
	require.ErrorIs(t, err, ErrNotFound)
	_, err = OpenReservoir(st, "other", codec.Bytes{}, ReservoirOptions{Capacity: -1})
	require.ErrorIs(t, err, ErrInvalid)
	_, err = OpenNumbers(t, st, "r", ReservoirOptions{}).At(5)
	require.ErrorIs(t, err, ErrNotFound)
	_, err = st.CreateDataset("r", nil)
	require.ErrorIs(t, err, ErrExists)
}

func TestResize(t *testing.T) {
	st := NewStore(t)
	r := OpenNumbers(t, st, "r", ReservoirOptions{Capacity: 4})
	AddRange(t, r, 0, 4)
	require.NoError(t, r.Resize(t.Context(), 10))
	AddRange(t, r, 4, 10)
	all := NumbersOf(t, r)
	require.Equal(t, []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, all)
	require.NoError(t, r.Resize(t.Context(), 3))
	require.Subset(t, all, NumbersOf(t, r))
	require.Equal(t, []int{3, 10}, []int{r.Len(), r.Seen()})
	require.ErrorIs(t, r.Resize(t.Context(), 4), ErrInvalid)

	ring := OpenNumbers(t, st, "ring", ReservoirOptions{Capacity: 7, Policy: Newest})
	AddRange(t, ring, 0, 23)
	require.NoError(t, ring.Resize(t.Context(), 3))
	AddRange(t, ring, 23, 24)
	require.Equal(t, []int{21, 22, 23}, NumbersOf(t, OpenNumbers(t, Reopen(t, st), "ring", ReservoirOptions{Capacity: 3, Policy: Newest})))
}

func TestBiasedMergesAreRefused(t *testing.T) {
	st := NewStore(t)
	worker := func(name string, o ReservoirOptions, seen int) *Reservoir[int] {
		r := OpenNumbers(t, st, name, o)
		AddRange(t, r, 0, seen)
		return r
	}
	full, roomy := worker("full", ReservoirOptions{Capacity: 4}, 9), worker("roomy", ReservoirOptions{Capacity: 2, Stream: 1}, 2)
	both := Must(MergeReservoirs(t.Context(), st, "both", ReservoirOptions{Capacity: 4}, full, roomy))(t)
	for name, inputs := range map[string][]*Reservoir[int]{
		"no input":       nil,
		"itself":         {full, full},
		"one stream id":  {full, worker("twin", ReservoirOptions{Capacity: 4}, 9)},
		"merged already": {both, roomy},
		"a ring":         {full, worker("ring", ReservoirOptions{Capacity: 4, Stream: 2, Policy: Newest}, 9)},
		"a small input":  {full, worker("small", ReservoirOptions{Capacity: 3, Stream: 3}, 9)},
	} {
		_, err := MergeReservoirs(t.Context(), st, "bad", ReservoirOptions{Capacity: 4}, inputs...)
		require.ErrorIs(t, err, ErrInvalid, name)
	}
}

func exported(t testing.TB, padding, seen int) (*Reservoir[int], []byte) {
	r := Must(OpenReservoir(NewStore(t), "r", NumberCodec{Padding: padding}, ReservoirOptions{Capacity: 30, Seed: 5}))(t)
	AddRange(t, r, 0, seen)
	var stream bytes.Buffer
	require.NoError(t, r.Export(&stream))
	return r, stream.Bytes()
}

func TestImportedReservoirContinuesTheSame(t *testing.T) {
	for _, seen := range []int{0, 10, 100} {
		r, stream := exported(t, 100_000, seen)
		imported := Must(ImportReservoir(NewStore(t), "copy", NumberCodec{}, bytes.NewReader(stream)))(t)
		AddRange(t, r, seen, 200)
		AddRange(t, imported, seen, 200)
		require.Equal(t, NumbersOf(t, r), NumbersOf(t, imported))
		require.Equal(t, r.Stats(), imported.Stats())
	}
}

func TestBadStreamAddsNothing(t *testing.T) {
	_, stream := exported(t, 0, 100)
	st := NewStore(t)
	for at := range stream {
		flipped := slices.Clone(stream)
		flipped[at] ^= 4
		for _, bad := range [][]byte{stream[:at], flipped} {
			_, err := ImportReservoir(st, "copy", NumberCodec{}, bytes.NewReader(bad))
			require.ErrorIs(t, err, ErrInvalid, "byte %d", at)
		}
	}
	require.Empty(t, ObjectsOf(t, st))
}

func FuzzImportReservoir(f *testing.F) {
	f.Add([]byte(`{"codec":"bytes","policy":"uniform","capacity":2,"seen":5}`), []byte("\x00\x01a\x02bc"))
	st := NewStore(f)
	f.Fuzz(func(t *testing.T, header, frame []byte) {
		stream := slices.Concat([]byte(reservoir.StreamMagic), ondisk.Wrap(ondisk.KindStream, header), ondisk.Wrap(ondisk.KindStream, frame))
		r, err := ImportReservoir(st, "r", codec.Bytes{}, bytes.NewReader(stream))
		if err != nil {
			require.True(t, errors.Is(err, ErrInvalid) || errors.Is(err, ErrMismatch), err)
			return
		}
		require.NoError(t, errors.Join(r.Add(nil), r.Sample(make([][]byte, 3)), st.Remove("r", nil)))
	})
}

// chiSquareScore measures how far the sets that hold returns are from uniform samples of
// count of the numbers below n, over single numbers and over pairs, in standard deviations.
func chiSquareScore(n, count int, hold func(seed uint64) []int) (score float64) {
	const trials = 1500
	singles, pairs := map[string]float64{}, map[string]float64{}
	for seed := range uint64(trials) {
		held := slices.Sorted(slices.Values(hold(seed)))
		// One number and one pair a trial, so that the cells are multinomial.
		order := rand.New(rand.NewPCG(seed, 9)).Perm(count)
		singles[fmt.Sprint(held[order[0]])]++
		pairs[fmt.Sprint(held[min(order[0], order[1])], held[max(order[0], order[1])])]++
	}
	for cells, counts := range map[int]map[string]float64{n: singles, n * (n - 1) / 2: pairs} {
		expected := trials / float64(cells)
		sum := float64(cells-len(counts)) * expected
		for _, c := range counts {
			sum += (c - expected) * (c - expected) / expected
		}
		score = max(score, (sum-float64(cells-1))/math.Sqrt(2*float64(cells-1)))
	}
	return score
}

func TestUniformity(t *testing.T) {
	st := NewStore(t)
	filled := func(name string, capacity int, seed, stream uint64, from, to int) *Reservoir[int] {
		r := OpenNumbers(t, st, name, ReservoirOptions{Capacity: capacity, Seed: seed, Stream: stream})
		AddRange(t, r, from, to)
		return r
	}
	finish := func(r *Reservoir[int], from int) []int {
		AddRange(t, r, from, 12)
		held := NumbersOf(t, r)
		for _, name := range reservoir.GroupOf(st).Names() {
			require.NoError(t, reservoir.GroupOf(st).Remove(name, func() error { return nil })) // Remove without its commit
		}
		return held
	}
	merged := func(seed uint64, split, end int) *Reservoir[int] {
		return Must(MergeReservoirs(t.Context(), st, "m", ReservoirOptions{Seed: seed}, filled("a", 3, seed, 0, 0, split), filled("b", 3, seed, 1, split, end)))(t)
	}
	shrunk := func(seed uint64, end int) *Reservoir[int] {
		r := filled("a", 6, seed, 0, 0, end)
		require.NoError(t, r.Resize(t.Context(), 3))
		return r
	}
	for name, hold := range map[string]func(uint64) []int{
		"adds":              func(seed uint64) []int { return finish(filled("a", 3, seed, 0, 0, 0), 0) },
		"streams":           func(seed uint64) []int { return finish(filled("a", 3, 1, seed, 0, 0), 0) },
		"merge":             func(seed uint64) []int { return finish(merged(seed, 8, 12), 12) },
		"merge, then adds":  func(seed uint64) []int { return finish(merged(seed, 7, 9), 9) },
		"shrink":            func(seed uint64) []int { return finish(shrunk(seed, 12), 12) },
		"shrink, then adds": func(seed uint64) []int { return finish(shrunk(seed, 8), 8) },
	} {
		require.Less(t, chiSquareScore(12, 3, hold), 4.0, name)
	}

	held := func(seed, stream uint64, capacity, from, to int) []int {
		m := plainReservoir{options: ReservoirOptions{Capacity: capacity, Seed: seed, Stream: stream}}
		for n := from; n < to; n++ {
			m.add(n)
		}
		return m.held
	}
	pick := func(seed uint64, from []int) []int {
		rand.New(rand.NewPCG(seed, 1)).Shuffle(len(from), func(i, j int) { from[i], from[j] = from[j], from[i] })
		return from[:3]
	}
	for name, hold := range map[string]func(uint64) []int{
		"shrinking to the first slots": func(seed uint64) []int { return held(seed, 0, 6, 0, 12)[:3] },
		"merging with equal weights": func(seed uint64) []int {
			return pick(seed, slices.Concat(held(seed, 0, 3, 0, 8), held(seed, 1, 3, 8, 12)))
		},
		"merging one stream id": func(seed uint64) []int {
			return pick(seed, slices.Concat(held(seed, 0, 3, 0, 6), held(seed, 0, 3, 6, 12)))
		},
	} {
		require.Greater(t, chiSquareScore(12, 3, hold), 4.0, name)
	}
}
