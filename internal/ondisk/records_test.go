package ondisk

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/errs"
)

type record struct{ meta, data []byte }

func randomRecord(rng *rand.ChaCha8, meta, data int) record {
	r := record{make([]byte, meta), make([]byte, data)}
	_, _ = rng.Read(r.meta)
	_, _ = rng.Read(r.data)
	return r
}

func build(t testing.TB, records []record) []byte {
	var b Builder
	b.Reset(make([]byte, 2<<20))
	for _, r := range records {
		require.True(t, b.Fits(len(r.meta), len(r.data)))
		b.Append(r.meta, r.data)
	}
	return b.Finish(KindSequences)
}

func readOne(view *Records, place int) (r record, ok bool) {
	unchecked, ok := view.Record(place)
	if !ok {
		return r, false
	}
	r.meta, r.data = unchecked.Parts()
	return r, unchecked.Matches(r.meta, r.data)
}

// readAll reads every record alone and with both kernels, and requires them to agree.
func readAll(t testing.TB, block []byte, layout Layout) ([]record, error) {
	view, err := ViewRecords(block, layout)
	if err != nil {
		return nil, err
	}
	sums, sizes := make([]uint32, view.Len()), make([]uint32, view.Len())
	_, checked := view.Check(sums, sizes)
	var g Gather
	for place := range view.Len() {
		g.Add(&view, place)
	}
	size, err := g.Locate()
	if err != nil {
		require.ErrorIs(t, checked, errs.ErrCorrupt)
		return nil, err
	}
	fenced := bytes.Repeat([]byte{0xaa}, size+64)
	err = g.Copy(fenced[32:])
	require.Equal(t, fenced[:32], fenced[32+size:])
	require.Equal(t, bytes.Repeat([]byte{0xaa}, 32), fenced[:32])

	twin := Gather{buf: make([]byte, size), ends: make([]end, g.Len()+1)}
	twin.ends[0] = end{0, size}
	if good := copyRecordsPortable(g.jobs, twin.buf, twin.ends); good < g.Len() {
		require.Equal(t, &RecordError{good}, err)
		require.ErrorIs(t, checked, errs.ErrCorrupt)
		_, ok := readOne(&view, good)
		require.False(t, ok)
		return nil, err
	}
	require.NoError(t, err)
	if checked != nil { // it alone refuses a block with no records, or with a gap before the first
		return nil, checked
	}
	var records []record
	for i := range g.Len() {
		require.True(t, RecordSum(g.Meta(i), g.Data(i, i+1)) == sums[i] && len(g.Data(i, i+1)) == int(sizes[i]))
		records = append(records, record{g.Meta(i), g.Data(i, i+1)})
		one, ok := readOne(&view, i)
		require.True(t, ok && bytes.Equal(one.meta, g.Meta(i)) && bytes.Equal(one.data, g.Data(i, i+1)))
		require.True(t, bytes.Equal(g.Meta(i), twin.Meta(i)) && bytes.Equal(g.Data(i, i+1), twin.Data(i, i+1)))
	}
	return records, nil
}

func TestRecordsOfEverySizeRoundTrip(t *testing.T) {
	rng := rand.NewChaCha8([32]byte{1})
	var want []record
	for size := range 1200 {
		want = append(want, randomRecord(rng, size%19, size))
	}
	want = append(want, randomRecord(rng, MaxMetaSize, 0), randomRecord(rng, 0, 100_003), randomRecord(rng, 0, 0))
	block := build(t, want)
	_, err := Open(KindSequences, block)
	require.NoError(t, err)
	got, err := readAll(t, block, LayoutOf(block))
	require.NoError(t, err)
	require.Equal(t, want, got)

	block = build(t, want[:500]) // short records have a kernel of their own
	got, err = readAll(t, block, LayoutOf(block))
	require.NoError(t, err)
	require.Equal(t, want[:500], got)
}

func TestNoFlippedBitYieldsAWrongRecord(t *testing.T) {
	rng := rand.NewChaCha8([32]byte{2})
	for name, want := range map[string][]record{
		"one size":   {randomRecord(rng, 2, 9), randomRecord(rng, 2, 9), randomRecord(rng, 3, 8)},
		"many sizes": {randomRecord(rng, 0, 3), randomRecord(rng, 11, 400), randomRecord(rng, 1, 0)},
	} {
		block := build(t, want)
		layout := LayoutOf(block)
		require.Equal(t, name == "one size", layout.Stride != 0)
		for bit := range 8 * len(block) {
			block[bit/8] ^= 1 << (bit % 8)
			_, err := Open(KindSequences, block)
			require.ErrorIs(t, err, errs.ErrCorrupt)
			if got, err := readAll(t, block, layout); err == nil {
				require.Equal(t, want, got, "%s, bit %d", name, bit)
			} else {
				require.ErrorIs(t, err, errs.ErrCorrupt)
			}
			block[bit/8] ^= 1 << (bit % 8)
		}
	}
}

func TestRecordsAreBoundToTheirPlace(t *testing.T) {
	a, b, c := record{nil, []byte("aa")}, record{nil, []byte("bb")}, record{nil, []byte("cc")}
	block := build(t, []record{a, b})
	_, err := readAll(t, build(t, []record{a, c}), LayoutOf(block))
	require.Equal(t, &RecordError{0}, err, "the same record in another block")

	copy(block[firstRecord:], block[firstRecord+8:firstRecord+16])
	_, err = readAll(t, block, LayoutOf(block))
	require.Equal(t, &RecordError{0}, err, "its neighbour")
}

func TestBuilderStaysInItsBuffer(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for size := BlockSize(0, 8); size < 400; size++ {
		buf := make([]byte, size)
		var b Builder
		b.Reset(buf)
		for n := 8; b.Fits(0, n); n = 8 - rng.IntN(10)/9 {
			b.Append(nil, make([]byte, n))
		}
		require.Positive(t, b.Len())
		require.Same(t, &buf[0], &b.Finish(KindSequences)[0])
	}
}

func TestEnvelopeOfAnotherKindIsRefused(t *testing.T) {
	envelope := Wrap(KindBlob, []byte("payload"))
	payload, err := Open(KindBlob, envelope)
	require.NoError(t, err)
	require.Equal(t, "payload", string(payload))
	_, err = Open(KindIndex, envelope)
	require.ErrorIs(t, err, errs.ErrCorrupt)
}

func FuzzRecords(f *testing.F) {
	f.Add(build(f, []record{{[]byte("k"), []byte("data")}, {nil, make([]byte, 500)}}))
	f.Add(build(f, []record{{nil, []byte("a")}, {nil, []byte("b")}}))
	f.Fuzz(func(t *testing.T, block []byte) {
		if _, err := Open(KindSequences, block); err != nil {
			require.ErrorIs(t, err, errs.ErrCorrupt)
		}
		if len(block) < firstRecord {
			return
		}
		if _, err := readAll(t, block, LayoutOf(block)); err != nil {
			require.ErrorIs(t, err, errs.ErrCorrupt)
		}
	})
}
