package index_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/index"
)

func TestPlacesFindEveryRow(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 100 {
		sizes := make([]uint32, rng.IntN(20))
		for i := range sizes {
			sizes[i] = 1 + rng.Uint32N(1<<rng.IntN(9))
		}
		places := index.NewPlaces(sizes)
		var want, got [][2]int
		for group, size := range sizes {
			for place := range int(size) {
				g, p := places.Find(len(want))
				want, got = append(want, [2]int{group, place}), append(got, [2]int{g, p})
			}
		}
		require.Equal(t, want, got)
		require.Len(t, want, places.Rows())
	}
}

func TestChunkBoundaries(t *testing.T) {
	cut := func(limit int, sizes ...int) (rows []int) {
		c := index.Chunker{Limit: limit}
		for _, size := range sizes {
			if closed, ok := c.Add(1, size); ok {
				rows = append(rows, closed.Rows)
			}
		}
		return append(rows, c.Open.Rows)
	}
	require.Equal(t, []int{1, 1}, cut(145, 66, 80))
	require.Equal(t, []int{2}, cut(146, 66, 80), "an exact fit stays")
	require.Equal(t, []int{1, 1, 2}, cut(10, 3, 50, 3, 3), "an oversized sequence is alone")
}

type storedRun struct {
	index.KeyRun
	pages [][]byte
}

func merge(t *testing.T, b *index.KeyBuffer, old ...storedRun) (run storedRun) {
	var sources []index.KeySource
	for _, r := range old {
		sources = append(sources, index.KeySource{KeyRun: r.KeyRun, Page: func(i int) ([]byte, error) { return r.pages[i], nil }})
	}
	seen := 0
	var err error
	run.KeyRun, err = b.Merge(sources,
		func(slots []index.KeySlot) error { seen += len(slots); return nil },
		func(page []byte) error { run.pages = append(run.pages, slices.Clone(page)); return nil })
	require.NoError(t, err)
	require.Equal(t, run.Keys, seen)
	require.Len(t, run.pages, run.Pages)
	return run
}

func (r storedRun) rows(h index.KeyHash) (rows []int) {
	page, offset := r.Home(h)
	for row, rest := index.Probe(r.pages[page][offset:], h); row >= 0; row, rest = index.Probe(rest, h) {
		rows = append(rows, row)
	}
	return rows
}

func TestMergedRunsFindEveryKey(t *testing.T) {
	for _, n := range []int{1, 2, 300, 60_000} {
		var b index.KeyBuffer
		var runs []storedRun
		for row := range n {
			if row > 0 && row%(n/3+1) == 0 {
				runs = append(runs, merge(t, &b))
			}
			b.Add(index.HashKey(strconv.Itoa(row)), row)
		}
		run := merge(t, &b, runs...)
		for row := range 2 * n {
			got := run.rows(index.HashKey(strconv.Itoa(row)))
			if row < n && !slices.Equal(got, []int{row}) || row >= n && got != nil {
				require.Failf(t, "wrong rows", "key %d of %d: %v", row, n, got)
			}
		}
	}
}

func TestCollidingHashesAndHugeRows(t *testing.T) {
	var b index.KeyBuffer
	rows := []int{0, 1<<32 - 1, 1 << 32, index.MaxRows - 1}
	for _, row := range rows {
		b.Add(0, row)
		b.Add(^index.KeyHash(0xff), row)
	}
	run := merge(t, &b)
	require.Equal(t, rows, run.rows(0))
	require.Equal(t, rows, run.rows(^index.KeyHash(0xff)))
}
