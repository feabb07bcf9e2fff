package intarray

import (
	"encoding/hex"
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func requireSame[T comparable](t *testing.T, want, got []T, what string) {
	t.Helper()
	if !slices.Equal(want, got) {
		require.Equal(t, want, got, what)
	}
}

func mustDecode[T Integer](t *testing.T, a Array) []T {
	t.Helper()
	values, err := Decode[T](nil, a)
	require.NoError(t, err)
	return values
}

func TestAgainstSlice(t *testing.T) {
	testAgainstSlice[int8](t)
	testAgainstSlice[uint8](t)
	testAgainstSlice[int16](t)
	testAgainstSlice[uint16](t)
	testAgainstSlice[int32](t)
	testAgainstSlice[uint32](t)
	testAgainstSlice[int64](t)
	testAgainstSlice[uint64](t)
	testAgainstSlice[int](t)
	testAgainstSlice[uintptr](t)
}

func testAgainstSlice[T Integer](t *testing.T) {
	t.Run(fmt.Sprintf("%T", T(0)), func(t *testing.T) {
		for seed := range uint64(seeds) {
			r := seeded(seed<<8 + uint64(sizeOf[T]()))
			want := randomColumn[T](r, randomLength(r))
			for _, form := range allForms {
				checkReads(t, want, form, seed)
			}
		}
	})
}

const seeds = 40

func checkReads[T Integer](t *testing.T, want []T, form Form, seed uint64) {
	what := fmt.Sprintf("seed %d, %s", seed, form)
	input := slices.Clone(want)
	a, err := Parse(EncodeAs(input, form).Bytes())
	require.NoError(t, err, what)
	requireSame(t, want, input, "the input is left alone")
	require.Equal(t, len(want), a.Len())
	requireSame(t, want, mustDecode[T](t, a), what)
	if len(want) == 0 {
		return
	}
	if form != Auto {
		require.Equal(t, form, a.Form())
	}
	least, greatest, err := Bounds[T](a)
	require.NoError(t, err)
	require.Equal(t, [2]T{slices.Min(want), slices.Max(want)}, [2]T{least, greatest})

	r := seeded(seed)
	for range 4 {
		from := r.IntN(len(want))
		to := from + r.IntN(min(len(want)-from, 1<<r.IntN(15))+1)
		// The spare capacity shows a write past the end.
		buf := slices.Repeat([]T{99}, to-from+40)
		got, err := DecodeRange(buf[:1], a, from, to)
		require.NoError(t, err)
		requireSame(t, slices.Concat([]T{99}, want[from:to], slices.Repeat([]T{99}, 39)), got[:len(buf)], what)
	}

	scattered := append(generate(100, func(int) int { return r.IntN(len(want)) }), 0, len(want)-1)
	ascending := randomRows(r, len(want), r.Float64()/8)
	rows := slices.Concat(scattered, ascending)
	got, err := Gather[T](nil, a, rows)
	require.NoError(t, err)
	requireSame(t, pick(want, rows), got, what)

	cursor, err := NewCursor[T](a)
	require.NoError(t, err)
	read := func(rows []int, at func(int) (T, error)) []T {
		return generate(len(rows), func(i int) T {
			v, err := at(rows[i])
			if err != nil {
				require.NoError(t, err)
			}
			return v
		})
	}
	requireSame(t, pick(want, ascending), read(ascending, cursor.At), what)
	requireSame(t, pick(want, scattered), read(scattered, func(i int) (T, error) { return At[T](a, i) }), what)
}

func TestEveryDenseWidth(t *testing.T) {
	r := seeded(1)
	for width := range uint8(65) {
		want := append(generate(1001, func(int) uint64 { return r.Uint64() & lowMask(width) }), 0, lowMask(width))
		checkReads(t, want, Dense, 1)
		require.InDelta(t, packedSize(len(want), width), EncodeAs(want, Dense).Size(), 40)
	}
}

// Reads of a large array prefetch.
func TestLargeArray(t *testing.T) {
	r := seeded(1)
	want := generate(cachedBytes/6, func(int) uint64 { return r.Uint64() >> r.IntN(3) })
	for _, form := range allForms {
		checkReads(t, want, form, 1)
	}
}

func TestExtremes(t *testing.T) {
	for _, form := range allForms {
		checkReads(t, []int64{math.MinInt64, math.MaxInt64, -1, 0, math.MaxInt64, math.MinInt64}, form, 1)
		checkReads(t, []uint64{math.MaxUint64, 0, math.MaxUint64, 1 << 63}, form, 1)
		checkReads(t, []int32{math.MaxInt32, math.MinInt32, math.MaxInt32}, form, 1)
	}
}

func TestBytesDoNotDependOnType(t *testing.T) {
	narrow := randomColumn[int8](seeded(3), 40_000)
	wide := generate(len(narrow), func(i int) int64 { return int64(narrow[i]) })
	require.Equal(t, Encode(narrow).Bytes(), Encode(wide).Bytes())
}

func TestNarrowTypeIsAnError(t *testing.T) {
	for _, form := range allForms {
		a := EncodeAs([]int{1, 2, 300, -1}, form)
		kept, err := Decode([]uint8{7}, a)
		require.ErrorIs(t, err, ErrOverflow)
		require.Equal(t, []uint8{7}, kept)
		_, err = Decode[uint64](nil, a)
		require.ErrorIs(t, err, ErrOverflow)
		_, err = At[int8](a, 2)
		require.ErrorIs(t, err, ErrOverflow)
		_, err = Gather[uint16](nil, a, []int{0, 3})
		require.ErrorIs(t, err, ErrOverflow)
		_, err = All[int8](a)
		require.ErrorIs(t, err, ErrOverflow)
		_, err = NewCursor[uint](a)
		require.ErrorIs(t, err, ErrOverflow)

		part, err := DecodeRange[uint8](nil, a, 0, 2)
		require.NoError(t, err)
		require.Equal(t, []uint8{1, 2}, part)
	}
	_, err := Decode[int64](nil, Encode([]uint64{1 << 63}))
	require.ErrorIs(t, err, ErrOverflow)
}

func TestRowsOutOfRange(t *testing.T) {
	for _, a := range []Array{{}, Encode([]int{1, 2, 3})} {
		for _, row := range []int{-1, a.Len(), math.MaxInt, math.MinInt} {
			_, err := At[int](a, row)
			require.ErrorIs(t, err, ErrRange)
			_, err = Gather[int](nil, a, []int{row})
			require.ErrorIs(t, err, ErrRange)
			_, err = DecodeRange[int](nil, a, row, a.Len()+1)
			require.ErrorIs(t, err, ErrRange)
			cursor, err := NewCursor[int](a)
			require.NoError(t, err)
			_, err = cursor.At(row)
			require.ErrorIs(t, err, ErrRange)
		}
	}
}

func TestCursorRefusesAStepBack(t *testing.T) {
	cursor, err := NewCursor[int](Encode([]int{5, 6, 7}))
	require.NoError(t, err)
	for range 2 {
		v, err := cursor.At(1)
		require.NoError(t, err)
		require.Equal(t, 6, v)
	}
	_, err = cursor.At(0)
	require.ErrorIs(t, err, ErrRange)
}

func TestAll(t *testing.T) {
	want := randomColumn[int16](seeded(1), 20_000)
	all, err := All[int16](Encode(want))
	require.NoError(t, err)
	got := make([]int16, len(want)-1)
	for row, v := range all {
		if row == len(got) {
			break
		}
		got[row] = v
	}
	requireSame(t, want[:len(got)], got, "")
}

func TestReadsDoNotAllocate(t *testing.T) {
	r := seeded(1)
	values := randomColumn[int](r, 40_000)
	rows := append(randomRows(r, 2000, 0.5), 39_000, 7, 20_001)
	dst := make([]int, 0, len(values))
	for _, form := range allForms {
		a := EncodeAs(values, form)
		require.Zero(t, testing.AllocsPerRun(2, func() {
			_, _ = Gather(dst, a, rows)
			_, _ = Decode(dst, a)
			_, _ = At[int](a, 77)
		}), form)
	}
}

func TestTransforms(t *testing.T) {
	testTransforms[int64](t)
	testTransforms[uint64](t)
}

func testTransforms[T Integer](t *testing.T) {
	for seed := range uint64(len(allForms)) {
		r := seeded(seed)
		want := randomColumn[T](r, randomLength(r))
		a := Encode(want)
		form := allForms[seed]
		converted := Convert(a, form)
		require.Equal(t, EncodeAs(want, form).Bytes(), converted.Bytes())
		require.True(t, a.Equal(converted))
		require.Equal(t, a.Hash(), converted.Hash())

		assignment := generate(len(want), func(int) uint8 { return uint8(r.IntN(2)) })
		var dealt [3][]T
		for i, part := range assignment {
			dealt[part] = append(dealt[part], want[i])
		}
		parts, err := Split(a, assignment, len(dealt))
		require.NoError(t, err)
		for i := range dealt {
			requireSame(t, dealt[i], mustDecode[T](t, parts[i]), "Split")
		}
		joined, err := Concat(parts...)
		require.NoError(t, err)
		requireSame(t, slices.Concat(dealt[:]...), mustDecode[T](t, joined), "Concat")
	}
}

func TestConcatKeepsWholeBlocks(t *testing.T) {
	r := seeded(1)
	parts := [][]int{randomColumn[int](r, 2*blockRows), nil, make([]int, 2*blockRows), randomColumn[int](r, 100)}
	for _, form := range allForms {
		joined, err := Concat(generate(len(parts), func(i int) Array { return EncodeAs(parts[i], form) })...)
		require.NoError(t, err)
		requireSame(t, slices.Concat(parts...), mustDecode[int](t, joined), form.String())
		require.True(t, form == Auto || form == joined.Form())
	}
}

func TestTransformsRefuse(t *testing.T) {
	a := Encode([]int{-1, 2})
	for _, assignment := range [][]int{{0}, {0, 2}, {-1, 0}} {
		_, err := Split(a, assignment, 2)
		require.ErrorIs(t, err, ErrRange)
	}
	_, err := Concat(a, Encode([]uint64{1 << 63}))
	require.ErrorIs(t, err, ErrOverflow)
}

func TestDifferentArraysDiffer(t *testing.T) {
	arrays := []Array{
		{}, Encode([]int{0}), Encode([]int{0, 0}), Encode([]int{1, 2}), Encode([]int{2, 1}), Encode([]int{1, 2, 7, 7}),
		Encode([]int{-1}), Encode([]uint64{math.MaxUint64}),
	}
	for i, a := range arrays {
		for j, b := range arrays {
			require.Equal(t, i == j, a.Equal(b))
			require.Equal(t, i == j, a.Hash() == b.Hash())
		}
	}
}

// These bytes are version 1 of the format. Add to them; never change them.
func TestStoredBytes(t *testing.T) {
	want := generate(70, func(i int) int { return i/20 - 1 })
	want[66] = 1000
	for form, stored := range map[Form]string{
		Dense: "494101010a01000000000000000000000000000000000000000000000000000104104000010410400001041040000104" +
			"104000010410400002082080000208208000020820800002082080000208208000030c30c000030c90fe00030c004600" +
			"000000000000ffffffffffffffffe803000000000000010000008cba7216",
		Sparse: "494101020a01000232ffffffffff0000f03f000000000000000000000000000000000000000000000000000104104000" +
			"0104104000010410400001041040000104104000030c30c000030c90fe00030c004600000000000000ffffffffffffff" +
			"ffe80300000000000001000000819b52e9",
		RunLength: "494101030a0105241afb22000420c000e90f004600000000000000ffffffffffffffffe80300000000000001000000c1" +
			"ca2e2a",
		Segmented: "494101040a0106000002000c0000000000005555555555aaaaaaaaaaff030c90fe00030c004600000000000000ffffff" +
			"ffffffffffe803000000000000010000008ab335db",
		Patched: "494101050a010300000100e90300000000000000902449922449922492244992244992b46ddbb7014600000000000000" +
			"ffffffffffffffffe80300000000000001000000c06854f6",
		Delta: "494101060a01020bcb0f00e60705241afb22e73bdff9980f0000004600000000000000ffffffffffffffffe803000000" +
			"00000001000000f88a6031",
		Padded: "494101070a010102000000002800140046003200030a0004a4017b0d00083040fa03004600000000000000ffffffffff" +
			"ffffffe8030000000000000100000059c8c7aa",
	} {
		data, err := hex.DecodeString(stored)
		require.NoError(t, err)
		a, err := Parse(data)
		require.NoError(t, err)
		require.Equal(t, form, a.Form())
		require.Equal(t, want, mustDecode[int](t, a))
		require.Equal(t, uint64(0xf34620b183fbe2a6), a.Hash())
	}
}

func TestLargeArraysAreCopiedOnce(t *testing.T) {
	r := seeded(1)
	values := generate(6*pieceSize, func(int) uint32 { return r.Uint32() })
	allocated := func(f func()) int {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		f()
		runtime.ReadMemStats(&after)
		return int(after.TotalAlloc - before.TotalAlloc)
	}
	var a, twice Array
	bytes := allocated(func() { a = Encode(values) })
	require.Less(t, bytes, 3*a.Size())
	requireSame(t, values, mustDecode[uint32](t, a), "Encode")
	bytes = allocated(func() { twice, _ = Concat(a, a) })
	require.Less(t, bytes, twice.Size()*11/10)
	requireSame(t, slices.Concat(values, values), mustDecode[uint32](t, twice), "Concat")
}
