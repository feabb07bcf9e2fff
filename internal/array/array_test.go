package array_test

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/array"
	"github.com/samplestore/samplestore/internal/column"
	. "github.com/samplestore/samplestore/internal/storetest"
	. "github.com/samplestore/samplestore/store"
)

func createArray[T intarray.Integer](t testing.TB, st *Store, name string, values []T) *Array {
	t.Helper()
	w := Must(st.CreateArray(name, nil))(t)
	for part := range slices.Chunk(values, 50_001) {
		require.NoError(t, AppendArray(w, part))
	}
	require.Equal(t, len(values), w.Len())
	require.NoError(t, w.Commit())
	return Must(st.Array(name))(t)
}

func createBinned(t testing.TB, st *Store, name string, options *BinOptions, values []float64) *Array {
	t.Helper()
	w := Must(st.CreateBinnedArray(name, options))(t)
	require.NoError(t, w.Append(values...))
	require.NoError(t, w.Commit())
	return Must(st.Array(name))(t)
}

// countValues returns how often each value below limit occurs.
func countValues(t testing.TB, a *Array, limit int) []int {
	t.Helper()
	counts := make([]int, limit)
	for page, err := range a.Pages() {
		require.NoError(t, err)
		for _, v := range Must(intarray.All[int](page))(t) {
			counts[v]++
		}
	}
	return counts
}

func TestArrayRoundTrip(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for _, n := range []int{1, column.PageLen, 2*column.PageLen + 7} {
		want := make([]int32, n)
		for i := range want {
			want[i] = r.Int32N(1000) - int32(i/column.PageLen*2000)
		}
		st := NewStore(t)
		createArray(t, st, "a", want)
		a := Must(Reopen(t, st).Array("a"))(t)

		require.True(t, Must(a.Load())(t).Equal(intarray.Encode(want)))
		got := Must(DecodeArrayRange([]int32{9}, a, n/3, n))(t)
		require.True(t, slices.Equal(append([]int32{9}, want[n/3:]...), got))
		rows := []int{n - 1, 0, n / 2, n - 1}
		require.Equal(t, []int32{9, want[n-1], want[0], want[n/2], want[n-1]}, Must(GatherArray([]int32{9}, a, rows))(t))

		stats := a.Stats()
		require.EqualValues(t, slices.Min(want), stats.Min)
		require.EqualValues(t, slices.Max(want), stats.Max)
		require.InDelta(t, n*10/8, stats.StoredBytes, 300)
		require.Nil(t, a.Edges())

		for _, bad := range [][2]int{{n, n + 1}, {-1, 1}, {1, 0}, {0, math.MaxInt}} {
			_, err := DecodeArrayRange(got, a, bad[0], bad[1])
			require.ErrorIs(t, err, ErrNotFound)
		}
		_, err := GatherArray[int](nil, a, []int{0, n})
		require.ErrorIs(t, err, ErrNotFound)
	}
}

func TestEmptyArray(t *testing.T) {
	a := createArray[int](t, NewStore(t), "a", nil)
	require.Equal(t, ArrayStats{Form: "dense"}, a.Stats())
	require.Zero(t, Must(a.Load())(t).Len())
	require.Empty(t, Must(DecodeArrayRange[int](nil, a, 0, 0))(t))
}

func TestArrayOfExtremes(t *testing.T) {
	st := NewStore(t)
	want := append(make([]uint64, column.PageLen+1), math.MaxUint64)
	a := createArray(t, st, "a", want)
	require.True(t, Must(a.Load())(t).Equal(intarray.Encode(want)))
	require.Equal(t, uint64(math.MaxUint64), a.Stats().Max)
	_, err := GatherArray[int64](nil, a, []int{column.PageLen + 1})
	require.ErrorIs(t, err, intarray.ErrOverflow)

	w := Must(st.CreateArray("b", &ArrayOptions{Form: intarray.Sparse}))(t)
	require.NoError(t, AppendArray(w, []int64{math.MinInt64, math.MaxInt64}))
	require.ErrorIs(t, AppendArray(w, []uint64{1, 1 << 63}), ErrInvalid)
	require.NoError(t, w.Commit())
	b := Must(st.Array("b"))(t)
	require.Equal(t, []int64{math.MinInt64, math.MaxInt64}, Must(intarray.Decode[int64](nil, Must(b.Load())(t)))(t))
	require.Equal(t, "sparse", b.Stats().Form)
}

func TestArrayAppearsOnlyOnCommit(t *testing.T) {
	st := NewStore(t)
	aborted, killed := Must(st.CreateArray("a", nil))(t), Must(st.CreateArray("b", nil))(t)
	for _, w := range []*ArrayWriter{aborted, killed} {
		require.NoError(t, AppendArray(w, rand.Perm(3*column.PageLen)))
		require.NoError(t, w.Flush())
	}
	require.NoError(t, aborted.Abort())
	require.ErrorIs(t, AppendArray(aborted, []int{1}), ErrClosed)
	require.ErrorIs(t, aborted.Commit(), ErrClosed)
	st = Crash(t, st)
	require.Empty(t, ObjectsOf(t, st))

	a := createArray(t, st, "a", []int{5})
	_, err := st.CreateArray("a", nil)
	require.ErrorIs(t, err, ErrExists)
	require.NoError(t, st.Remove("a", nil))
	require.Equal(t, []int{5}, Must(GatherArray[int](nil, a, []int{0}))(t), "a handle outlives the name")
}

func TestDamagedArray(t *testing.T) {
	st := NewStore(t)
	const text = "\x00these bytes are packed as they are\xff"
	w := Must(st.CreateArray("a", &ArrayOptions{Form: intarray.Dense}))(t)
	require.NoError(t, AppendArray(w, []byte(text)))
	require.NoError(t, w.Commit())
	require.NoError(t, st.Close())
	path := filepath.Join(t.TempDir(), "damaged.db")
	require.NoError(t, os.WriteFile(path, Must(os.ReadFile(st.Path()))(t), 0o600))
	FlipBit(t, path, text)
	_, err := Must(OpenStore(t, path, &Options{ReadOnly: true}).Array("a"))(t).Load()
	require.ErrorIs(t, err, ErrCorrupt)
}

func TestArrayStreamsInBoundedMemory(t *testing.T) {
	st := NewStore(t)
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	const pages = 200 // 100 MiB as int64
	before, page := heap(), make([]int64, column.PageLen)
	w := Must(st.CreateArray("a", nil))(t)
	for i := range pages {
		page[i] = 1
		require.NoError(t, AppendArray(w, page))
	}
	require.Less(t, heap()-before, 20<<20)
	require.NoError(t, w.Commit())
	require.Equal(t, pages*(pages+1)/2, countValues(t, Must(st.Array("a"))(t), 2)[1])
}

// LightGBM reused a column that was saved with 15 bins when it was asked for 255.
func TestBinsAreStoredWithTheColumn(t *testing.T) {
	values := make([]float64, 300)
	for i := range values {
		values[i] = float64(i)
	}
	st := NewStore(t)
	createBinned(t, st, "age", &BinOptions{MaxBins: 15}, append(values, math.NaN()))
	createArray(t, st, "plain", []int{1})
	st = Reopen(t, st)

	for _, name := range []string{"age", "plain"} {
		_, err := st.BinnedArray(name, 255)
		require.ErrorIs(t, err, ErrMismatch)
	}
	a := Must(st.BinnedArray("age", 15))(t)
	require.Equal(t, Must(intarray.FindEdges(values, 15))(t), a.Edges())
	require.Equal(t, []int{0, 14, 15}, Must(GatherArray[int](nil, a, []int{0, 299, 300}))(t))

	heldOut := createBinned(t, st, "held-out", &BinOptions{Edges: a.Edges()}, []float64{1e9, 20, math.NaN()})
	require.Equal(t, a.Edges(), heldOut.Edges())
	require.Equal(t, []int{14, 1, 15}, Must(GatherArray[int](nil, heldOut, []int{0, 1, 2}))(t))
}

func TestBinningBeyondMemory(t *testing.T) {
	st := NewStore(t)
	rising, rare := make([]float64, 2*array.BinSample+5), make([]float64, 2*array.BinSample+5)
	for i := range rising {
		rising[i] = float64(i)
	}
	for i := range 20 {
		rare[i*100_000] = float64(i)
	}
	a := createBinned(t, st, "rising", &BinOptions{MaxBins: 4}, rising)
	require.True(t, Must(a.Load())(t).Equal(a.Edges().Encode(rising)))
	for _, count := range countValues(t, a, 4) {
		require.InEpsilon(t, len(rising)/4, count, 0.01)
	}
	require.Len(t, createBinned(t, st, "rare", nil, rare).Edges(), 20)
	require.Len(t, Must(os.ReadDir(filepath.Dir(st.Path())))(t), 1, "no temporary file is left")
}

func TestBadArrayOptions(t *testing.T) {
	st := NewStore(t)
	for _, o := range []BinOptions{{MaxBins: -1}, {MaxBins: 1 << 16}, {Edges: intarray.Edges{1}}, {MaxBins: 1, Edges: intarray.Edges{0, math.Inf(1)}}} {
		_, err := st.CreateBinnedArray("a", &o)
		require.ErrorIs(t, err, ErrInvalid)
	}
	for _, edges := range []intarray.Edges{{}, {2, 1, math.Inf(1)}, {1, 1, math.Inf(1)}, {math.NaN(), math.Inf(1)}} {
		_, err := st.CreateBinnedArray("a", &BinOptions{Edges: edges})
		require.ErrorIs(t, err, ErrInvalid)
	}
	_, err := st.CreateArray("a", &ArrayOptions{Form: intarray.Mixed})
	require.ErrorIs(t, err, ErrInvalid)
}

func TestGatherArrayInPlace(t *testing.T) {
	a := createArray(t, NewStore(t), "a", []int{10, 11, 12})
	rows := []int{2, 0, 1}
	require.Equal(t, []int{12, 10, 11}, Must(GatherArray(rows[:0], a, rows))(t))
}

func TestArrayThatMisstatesItsLength(t *testing.T) {
	st := NewStore(t)
	a := createArray(t, st, "a", []int{10, 11, 12})
	a.Manifest().Values.Len--
	_, err := GatherArray[int](nil, a, []int{0})
	require.ErrorIs(t, err, ErrCorrupt)
	_, err = a.Load()
	require.ErrorIs(t, err, ErrCorrupt)
}

func TestArrayKeepsPagesThatAreReadAgain(t *testing.T) {
	want := rand.New(rand.NewPCG(1, 2)).Perm(4 * column.PageLen)
	a := createArray(t, NewStore(t), "a", want)
	for from := 0; from < len(want); from += 4096 {
		require.True(t, slices.Equal(want[from:from+4096], Must(DecodeArrayRange[int](nil, a, from, from+4096))(t)))
	}
	require.Empty(t, a.Kept(), "a scan keeps nothing")

	a.SetRoom(a.Stats().StoredBytes * 5 / 8)
	rows := want[:1000]
	for range 3 {
		for i, v := range Must(GatherArray[int](nil, a, rows))(t) {
			require.Equal(t, want[rows[i]], v)
		}
		require.Len(t, a.Kept(), 2)
	}
}
