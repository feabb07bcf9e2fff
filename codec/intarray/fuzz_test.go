package intarray

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func seedArrays() (arrays []Array) {
	for seed := range uint64(4) {
		for _, form := range allForms {
			arrays = append(arrays,
				EncodeAs(randomColumn[int64](seeded(seed), 130), form),
				EncodeAs(generate(700, func(i int) uint64 { return uint64(i*i%97/90*i) % (3 << (2 * seed)) }), form))
		}
	}
	return append(arrays, Encode(generate(3000, func(i int) int { return i*i%16 + i%999/998<<20 })),
		Encode(generate(3000, func(i int) int { return 300*i + i*i%29 + i*i%43/41*250 })),
		Encode(generate(blockRows+9, func(i int) int { return i % 1000 / 999 })))
}

// readEveryWay must not panic, whatever the bytes.
func readEveryWay(t *testing.T, data []byte) {
	a, err := parse(slices.Clip(data), false)
	if err != nil {
		return
	}
	require.LessOrEqual(t, a.Len(), len(data)*blockRows)
	n := min(a.Len(), 2*blockRows)
	rows := generate(min(n, 40), func(i int) int { return i * 37 % n })
	_, _ = DecodeRange[int64](nil, a, 0, n)
	_, _ = DecodeRange[uint32](nil, a, n/3, n)
	_, _ = DecodeRange[uint8](nil, a, n/2, n)
	_, _ = Gather[uint64](nil, a, rows)
	_, _ = Gather[int64](nil, a, rows)
	if n < a.Len() {
		return
	}
	_, _ = Concat(Encode(make([]int8, n%2*blockRows)), a)
	_ = a.Equal(Convert(a, Form(n%9)))
	all, err := NewGradients(make([]float64, n), nil)
	require.NoError(t, err)
	half, err := NewGradientsAt(generate(n/2, func(i int) int { return 2 * i }), make([]float64, n/2), nil)
	require.NoError(t, err)
	hist := make([]Sums, 300)
	_, _ = Sumup(hist, a, all), Sumup(hist, a, half)
}

func FuzzParse(f *testing.F) {
	for _, a := range seedArrays() {
		f.Add(a.Bytes())
	}
	f.Fuzz(readEveryWay)
}

func FuzzRoundTrip(f *testing.F) {
	f.Add(uint64(1), uint16(300))
	f.Fuzz(func(t *testing.T, seed uint64, n uint16) {
		form := allForms[seed%uint64(len(allForms))]
		checkReads(t, randomColumn[int64](seeded(seed), int(n)), form, seed)
		checkReads(t, randomColumn[uint32](seeded(seed), int(n)), form, seed)
	})
}

func TestDamageIsRefused(t *testing.T) {
	r := seeded(1)
	for _, a := range seedArrays() {
		for range 60 {
			data := slices.Clone(a.Bytes())
			data[r.IntN(len(data))] ^= 1 << r.IntN(8)
			_, err := Parse(data)
			require.Error(t, err)
			readEveryWay(t, data)

			_, err = Parse(a.Bytes()[:1+r.IntN(a.Size()-1)])
			require.ErrorIs(t, err, ErrCorrupt)
		}
	}
}

func TestLengthNeedsBlocks(t *testing.T) {
	data := seal([]byte{magic[0], magic[1], version, tagRepeat}, 1<<30, bounds{})
	_, err := Parse(data)
	require.ErrorIs(t, err, ErrCorrupt)
}

func TestUnknownVersion(t *testing.T) {
	data := slices.Clone(Encode([]int{1}).Bytes())
	data[len(magic)]++
	_, err := Parse(data)
	require.ErrorIs(t, err, ErrVersion)
}

func TestWrongChecksumAllocatesNoBlocks(t *testing.T) {
	const blocks = 1 << 16
	data := seal(append([]byte{magic[0], magic[1], version}, make([]byte, blocks)...), blocks*blockRows, bounds{})
	data[len(data)-1]++
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Parse(data)
	runtime.ReadMemStats(&after)
	require.ErrorIs(t, err, ErrCorrupt)
	require.Less(t, int(after.TotalAlloc-before.TotalAlloc), len(data))
}
