package pool

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func get[T any](t *testing.T, p *Pool, shape ...int) Buffer[T] {
	t.Helper()
	buf, err := Get[T](p, shape...)
	require.NoError(t, err)
	return buf
}

func address[T any](b Buffer[T]) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b.Data()))) }

func TestClassesAreTightAndOrdered(t *testing.T) {
	for bytes, want := 1, 0; bytes <= maxBytes; want++ {
		index, size := classFor(bytes)
		require.Equal(t, want, index)
		require.Less(t, index+reach, classCount)
		require.Zero(t, size%alignment)
		require.GreaterOrEqual(t, size, bytes)
		require.LessOrEqual(t, size, bytes+max(bytes/8, alignment))
		last, _ := classFor(size)
		require.Equal(t, index, last)
		bytes = size + 1
	}
}

func TestShapes(t *testing.T) {
	type pixel struct {
		RGB  [3]uint8
		Seen bool
	}
	p := New(1 << 20)
	for length, shape := range map[int][]int{1: {}, 0: {3, 0, 2}, 7: {7}, 24: {2, 3, 4}, 1024: slices.Repeat([]int{2}, 10)} {
		buf := get[pixel](t, p, shape...)
		assert.Equal(t, shape, buf.Shape())
		assert.Len(t, buf.Data(), length)
		assert.Equal(t, length, cap(buf.Data()), "an append must not reach the spare memory")
		require.NoError(t, buf.Release())
	}
	for _, shape := range [][]int{{-1}, {0, -1}, {1 << 32, 1 << 32}, {math.MaxInt, 2}, {1 << 45}} {
		_, err := Get[float64](NewElastic(0), shape...)
		require.ErrorIs(t, err, ErrShape, "%v", shape)
	}
	for _, shape := range [][]int{{}, {4, 0}, {4, -1}} {
		_, err := GetSpectrum[complex64](p, shape...)
		require.ErrorIs(t, err, ErrShape, "%v", shape)
	}
	_, err := Get[struct{ Names [2]string }](p, 1)
	require.ErrorIs(t, err, ErrElement)
}

func TestReuseIsZeroedUnlessDirty(t *testing.T) {
	p := New(1 << 20)
	buf := get[int64](t, p, 10, 13)
	at := address(buf)
	buf.Data()[5] = 7
	require.NoError(t, buf.Release())

	buf, err := GetDirty[int64](p, 120) // one class down
	require.NoError(t, err)
	assert.Equal(t, at, address(buf))
	assert.Equal(t, int64(7), buf.Data()[5])
	require.NoError(t, buf.Release())

	buf = get[int64](t, p, 2, 5, 13)
	assert.Equal(t, at, address(buf))
	assert.Equal(t, make([]int64, 130), buf.Data())
}

func TestDoubleRelease(t *testing.T) {
	p := New(1 << 20)
	first := get[byte](t, p, 100)
	require.NoError(t, first.Release())
	require.ErrorIs(t, first.Release(), ErrReleased)

	second := get[byte](t, p, 100)
	require.ErrorIs(t, first.Release(), ErrReleased)
	assert.Nil(t, first.Data())
	assert.Len(t, second.Data(), 100)
	assert.Equal(t, Stats{Bytes: 128, Buffers: 1, Hits: 1, Misses: 1}, p.Stats())

	_, err := first.Share()
	require.ErrorIs(t, err, ErrReleased)
	_, err = GetLike[bool](p, first)
	require.ErrorIs(t, err, ErrReleased)
	require.NoError(t, Buffer[byte]{}.Release())
}

func TestLastShareEndsTheLoan(t *testing.T) {
	p := New(1 << 20)
	a := get[byte](t, p, 64)
	b, err := a.Share()
	require.NoError(t, err)
	require.NoError(t, a.Release())
	require.ErrorIs(t, a.Release(), ErrReleased)
	assert.Zero(t, p.Stats().IdleBuffers)
	assert.Len(t, b.Data(), 64)
	require.NoError(t, b.Release())
	assert.Equal(t, 1, p.Stats().IdleBuffers)
}

func TestBudgetDropsColdestThenRefuses(t *testing.T) {
	p := New(3072)
	cold, warm := get[int32](t, p, 256), get[byte](t, p, 1024)
	get[bool](t, p, 1024)
	require.NoError(t, cold.Release())
	require.NoError(t, warm.Release())

	_, err := Get[byte](p, 2049)
	require.ErrorIs(t, err, ErrBudget)
	assert.Equal(t, 2, p.Stats().IdleBuffers, "a refusal drops nothing")

	get[float64](t, p, 128)
	get[byte](t, p, 1024)
	assert.Equal(t, Stats{Bytes: 3072, Buffers: 3, Hits: 1, Misses: 4}, p.Stats())
}

func TestElasticBoundsOnlyIdleMemory(t *testing.T) {
	p := NewElastic(2048)
	bufs := []Buffer[byte]{get[byte](t, p, 1024), get[byte](t, p, 1024), get[byte](t, p, 1024), get[byte](t, p, 1<<20)}
	for _, buf := range bufs {
		require.NoError(t, buf.Release())
	}
	assert.Equal(t, Stats{Bytes: 2048, IdleBytes: 2048, Buffers: 2, IdleBuffers: 2, Misses: 4}, p.Stats())
}

func TestTrimAndClear(t *testing.T) {
	p := New(1 << 20)
	bufs := []Buffer[int16]{get[int16](t, p, 512), get[int16](t, p, 512), get[int16](t, p, 512)}
	warmest, held := address(bufs[2]), get[byte](t, p, 64)
	for _, buf := range bufs {
		require.NoError(t, buf.Release())
	}
	class, err := ClassOf[int16](p, 2, 256)
	require.NoError(t, err)
	assert.Equal(t, 2048, class.Trim(1))
	p.Trim(1024)
	assert.Equal(t, Stats{Bytes: 1024, IdleBytes: 1024, Buffers: 1, IdleBuffers: 1, Misses: 3}, class.Stats())

	kept := get[int16](t, p, 512)
	assert.Equal(t, warmest, address(kept))
	require.NoError(t, kept.Release())

	p.Clear()
	assert.Equal(t, Stats{Bytes: 64, Buffers: 1, Hits: 1, Misses: 4}, p.Stats())
	assert.Len(t, held.Data(), 64)
	require.Len(t, p.Classes(), 1)
	assert.Equal(t, "uint8", p.Classes()[0].Elem().String())
}

func TestHitAllocatesNothing(t *testing.T) {
	p := New(1 << 20)
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		volume, _ := Get[float32](p, 4, 5, 6)
		mask, _ := GetLike[bool](p, volume)
		spectrum, _ := GetSpectrum[complex64](p, 4, 5, 6)
		shared, _ := volume.Share()
		volume.Release()
		mask.Release()
		spectrum.Release()
		shared.Release()
	}))
	assert.Equal(t, 300, p.Stats().Hits)
}

func TestConcurrentLoansNeverOverlap(t *testing.T) {
	const limit = 1 << 16
	for name, p := range map[string]*Pool{"budget": New(limit), "elastic": NewElastic(limit)} {
		t.Run(name, func(t *testing.T) {
			var workers sync.WaitGroup
			for id := range 4 {
				workers.Go(func() { churn(t, p, uint32(id+1)) })
			}
			workers.Wait()
			stats := p.Stats()
			assert.Equal(t, stats.Bytes, stats.IdleBytes)
			assert.LessOrEqual(t, stats.Bytes, limit)
			assert.Positive(t, stats.Hits)
			p.Clear()
			assert.Zero(t, p.Stats().Bytes)
			assert.Zero(t, p.bytes)
		})
	}
}

// churn borrows and releases at random, and marks what it holds with its id.
func churn(t *testing.T, p *Pool, id uint32) {
	random := rand.New(rand.NewPCG(uint64(id), 0))
	var held [6]Buffer[uint32]
	for range 2000 {
		slot := &held[random.IntN(len(held))]
		assert.False(t, slices.ContainsFunc(slot.Data(), func(v uint32) bool { return v != id }))
		assert.NoError(t, slot.Release())
		var err error
		if *slot, err = Get[uint32](p, random.IntN(40), random.IntN(80)); err != nil {
			assert.ErrorIs(t, err, ErrBudget)
		}
		assert.Zero(t, address(*slot)%alignment)
		assert.False(t, slices.ContainsFunc(slot.Data(), func(v uint32) bool { return v != 0 }))
		assert.LessOrEqual(t, p.Stats().Bytes, p.budget)
		for i, data := 0, slot.Data(); i < len(data); i++ {
			data[i] = id
		}
	}
	for _, buf := range held {
		assert.NoError(t, buf.Release())
	}
}

func BenchmarkHit(b *testing.B) {
	p := New(1 << 20)
	b.ReportAllocs()
	for b.Loop() {
		buf, _ := GetDirty[float32](p, 256, 32)
		buf.Release()
	}
}
