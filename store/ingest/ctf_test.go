package ingest

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/store"
)

func TestCTFSequences(t *testing.T) {
	w := newWorkspace(t)
	const text = "|# about\n5|a 1|b 1\n5 |# only a remark\n\t|a 2\nx7 |b 3 |#|a 4\n2 |b 5\n"
	first, second := "5|a 1|b 1\n5 |# only a remark\n\t|a 2\n", "x7 |b 3 |#|a 4\n"
	require.Equal(t, []store.Sequence{seq("5", "", 2, first), seq("x7", "", 1, second), seq("2", "", 1, "2 |b 5\n")},
		w.read("a.txt", text, Options{}))
	require.Equal(t, []store.Sequence{seq("5", "", 2, first), seq("x7", "", 1, second)}, w.read("a.txt", text, Options{Samples: "a"}))
	require.Len(t, w.read("a.txt", text, Options{SkipIDs: true}), 4)
	require.Equal(t, []store.Sequence{seq("0", "", 1, "|a 1\n"), seq("1", "", 1, "9 |a 2\n"), seq("2", "", 1, "9 |a 3\n")},
		w.read("a.txt", "|a 1\n9 |a 2\n9 |a 3", Options{}))
}

func TestCTFLinesKeepTheirNumbersPastThoseLeftOut(t *testing.T) {
	const repeats = blockSize / 5 // three blocks of text
	got := newWorkspace(t).read("a.ctf", strings.Repeat("|a 1\n|b 2\n|a 3\n", repeats), Options{Samples: "a"})
	require.Len(t, got, 2*repeats)
	for _, i := range []int{0, 1, 2, 3, repeats, 2*repeats - 1} {
		require.Equal(t, strconv.Itoa(i/2*3+i%2*2), got[i].Key)
	}
}

func TestParseCTF(t *testing.T) {
	data := []byte("1 |d 7. -007 |s 4:1e2 0:+.5\n")
	var got CTFValues[float32]
	require.NoError(t, ParseCTF(&got, append(data, "1 |d\n"...), CTFStream{Name: "d", Dim: 3}))
	require.Equal(t, CTFValues[float32]{Samples: 2, Values: []float32{7, -7, 0, 0, 0, 0}}, got)
	require.NoError(t, ParseCTF(&got, []byte("|s 4:1e2 0:+0.5\n|s\n|s 1:1"), CTFStream{Name: "s", Dim: 5, Sparse: true}))
	require.Equal(t, CTFValues[float32]{3, []float32{100, 0.5, 1}, []int{4, 0, 1}, []int{0, 2, 2, 3}}, got)

	for _, bad := range []string{"|a .5", "|a 7.e2", "|a nan", "|a 0x1", "|a 1-2", "|a 1 2 3", "|a 1:1", "|a 1e99", "| a 1", "|b 1", "|a 1|a 1"} {
		require.ErrorIs(t, ParseCTF(&got, []byte(bad), CTFStream{Name: "a", Dim: 2}), store.ErrInvalid, bad)
	}
	for _, bad := range []string{"|a 1", "|a 2:1", "|a -1:1", "|a 1::1", "|a 1: 1", "|a 1.0:1"} {
		require.ErrorIs(t, ParseCTF(&got, []byte(bad), CTFStream{Name: "a", Dim: 2, Sparse: true}), store.ErrInvalid, bad)
	}
}

func FuzzParseCTF(f *testing.F) {
	f.Add([]byte("1 |a 1 2.5e3 |# c |b 3:1\n|a 0:-1\n"), true)
	f.Add([]byte("1 |a 1 2.5e3 |# c |b 3:1\n|a\n"), false)
	f.Fuzz(func(t *testing.T, data []byte, sparse bool) {
		var v CTFValues[float64]
		switch err := ParseCTF(&v, data, CTFStream{Name: "a", Dim: 4, Sparse: sparse}); {
		case err != nil:
			require.ErrorIs(t, err, store.ErrInvalid)
		case sparse:
			require.Len(t, v.Indices, len(v.Values))
			require.Equal(t, len(v.Values), v.Offsets[v.Samples])
		default:
			require.Len(t, v.Values, 4*v.Samples)
		}
	})
}
