package store

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/feed"
	"github.com/samplestore/samplestore/sampler"
)

// labelled returns classes of the given sizes, with the keys "class.number" and 10 bytes a sequence.
func labelled(sizes ...int) (seqs []Sequence) {
	for class, size := range sizes {
		for i := range size {
			seqs = append(seqs, Sequence{
				Key: fmt.Sprintf("%d.%d", class, i), Data: fmt.Appendf(nil, "<%08d>", len(seqs)),
				Samples: 1 + len(seqs)%7, Label: fmt.Sprint(class),
			})
		}
	}
	return seqs
}

// createChunked creates a dataset of labelled's sequences, with that many in a chunk.
func createChunked(t testing.TB, st *Store, name string, chunkRows int, seqs []Sequence) *Dataset {
	t.Helper()
	require.NoError(t, commitAll(t, must(st.CreateDataset(name, &DatasetOptions{ChunkSize: 10 * chunkRows}))(t), seqs))
	return must(st.Dataset(name))(t)
}

func wholeD(t testing.TB, st *Store) Source { return must(st.Dataset("d"))(t) }

// requireResumes saves a loader before each step, reads on, and resumes both in the same store and
// in a reopened one. It returns the uninterrupted run.
func requireResumes(t *testing.T, st *Store, source func(testing.TB, *Store) Source, spec sampler.Spec) [][]string {
	t.Helper()
	want := takeKeys(t, must(st.Loader("", source(t, st), spec, nil))(t), -1)
	for cut := range len(want) + 1 {
		l := must(st.Loader("main", source(t, st), spec, &LoaderOptions{Restart: true}))(t)
		require.Equal(t, want[:cut], takeKeys(t, l, cut))
		checkpointWith(t, st, cut, "model")
		takeKeys(t, l, 1)
		must(st.Resume())(t)
		require.Equal(t, want[cut:], takeKeys(t, l, -1), "the same loader, cut at %d", cut)

		st = reopen(t, st)
		must(st.Resume())(t)
		require.Equal(t, want[cut:], takeKeys(t, must(st.CopyLoader("main", nil, nil))(t), len(want)-cut), "a copy, cut at %d", cut)
		require.Equal(t, want[cut:], takeKeys(t, must(st.Loader("main", source(t, st), spec, nil))(t), -1), "reopened, cut at %d", cut)
	}
	return want
}

func distinctKeys(batches ...[]string) int {
	return len(slices.Compact(slices.Sorted(slices.Values(slices.Concat(batches...)))))
}

func TestResumeAtAnEpochsEnd(t *testing.T) {
	st := newStore(t)
	ds := createDataset(t, st, "d", labelled(4))
	require.Len(t, takeKeys(t, must(st.Loader("ended", ds, shuffled(2, 1), nil))(t), -1), 2) // and sees the end
	st = reopen(t, st)
	rest := takeKeys(t, must(st.Loader("ended", wholeD(t, st), shuffled(2, 3), nil))(t), -1)
	want := requireResumes(t, st, wholeD, shuffled(2, 3))
	require.Len(t, want, 6)
	require.Equal(t, want[2:], rest)
}

func TestResumeInsideAWindow(t *testing.T) {
	for _, c := range []struct {
		rows, chunkRows int
		window          sampler.Window
	}{{12, 3, sampler.Window{Chunks: 2}}, {10, 1, sampler.Window{Chunks: 5}}} {
		st := newStore(t)
		require.Equal(t, c.rows/c.chunkRows, createChunked(t, st, "d", c.chunkRows, labelled(c.rows)).Stats().Chunks)
		want := requireResumes(t, st, wholeD, sampler.Spec{Order: c.window, Batch: 1, Epochs: 1})
		require.Len(t, want, c.rows)
		require.Equal(t, c.rows, distinctKeys(want...))
	}
}

func TestWindowPositionNeedsTheSameChunks(t *testing.T) {
	st := newStore(t)
	threes, fours := createChunked(t, st, "threes", 3, labelled(12)), createChunked(t, st, "fours", 4, labelled(12))
	window := sampler.Spec{Order: sampler.Window{Chunks: 2}, Batch: 1}
	must(st.Loader("window", threes, window, nil))(t)
	_, err := st.Loader("window", fours, window, nil)
	require.ErrorIs(t, err, ErrMismatch)
	must(st.Loader("shuffle", threes, shuffled(1, 0), nil))(t)
	must(st.Loader("shuffle", fours, shuffled(1, 0), nil))(t)
}

func TestResumeAFilteredDataset(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", labelled(10))
	even := func(t testing.TB, st *Store) Source {
		return must(must(st.Dataset("d"))(t).Subset(ByRows(8, 0, 2, 4, 6)))(t)
	}
	require.Equal(t, [][]string{{"0.0"}, {"0.2"}, {"0.4"}, {"0.6"}, {"0.8"}},
		requireResumes(t, st, even, sampler.Spec{Order: sampler.Sequential{}, Batch: 1, Epochs: 1}))
}

func TestResumeEveryKindOfOrderAndSource(t *testing.T) {
	weights := []float64{1, 2, 3, 0, 5, 6, 7, 8, 9, 0.5, 1, 1}
	mixture := func(t testing.TB, st *Store) Source {
		training, _, err := must(st.Dataset("e"))(t).Split(0.3, 1)
		require.NoError(t, err)
		return must(Mix(Part{wholeD(t, st), 2}, Part{training, 1}))(t)
	}
	for _, c := range []struct {
		spec   sampler.Spec
		source func(testing.TB, *Store) Source
	}{
		{sampler.Spec{Order: sampler.Weighted{Rows: weights}, Batch: 5}, wholeD},
		{sampler.Spec{Order: sampler.Weighted{Balanced: true, Distinct: true}, Batch: 5, Last: sampler.Pad}, wholeD},
		{sampler.Spec{Order: sampler.Chain{sampler.List{Rows: []int{1, 1, 2, 3, 5, 8, 9, 10, 11}}, sampler.Shuffle{}}, Batch: 4}, wholeD},
		{sampler.Spec{Order: sampler.Shuffle{}, MaxSamples: 20}, wholeD},
		{sampler.Spec{Order: sampler.Window{Chunks: 2}, Batch: 8}, mixture},
	} {
		st := newStore(t)
		createChunked(t, st, "d", 3, labelled(2, 4, 6))
		createDataset(t, st, "e", sequences(0, 9))
		c.spec.Epochs = 2
		requireResumes(t, st, c.source, c.spec)
	}
}

func TestSkippedStepsAreNotRead(t *testing.T) {
	st := newStore(t)
	seqs := labelled(120)
	l := must(st.Loader("main", createDataset(t, st, "d", seqs), sampler.Spec{Order: sampler.Sequential{}, Batch: 1}, nil))(t)
	takeKeys(t, l, 100)
	require.NoError(t, st.Close())
	intact := must(os.ReadFile(st.path))(t)
	for _, seq := range seqs[100:110] {
		damage(t, st.path, string(seq.Data))
	}
	st = openStore(t, st.path, &Options{ReadOnly: true})
	l = must(st.CopyLoader("main", nil, nil))(t)
	for _, err := range l.Batches(context.Background()) {
		require.ErrorIs(t, err, ErrCorrupt)
	}
	require.NoError(t, l.Seek(l.Position().Step+10))
	require.Equal(t, [][]string{{"0.110"}}, takeKeys(t, l, 1))
	require.NoError(t, l.Seek(120<<40-1))
	require.Equal(t, [][]string{{"0.119"}}, takeKeys(t, l, 1))
	require.Equal(t, 100, must(st.LoaderState("main"))(t).Position.Step)
	require.NoError(t, st.Close())
	require.NoError(t, os.WriteFile(st.path, intact, 0o600))
}

func TestEveryRankTakesEveryStep(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", labelled(11))
	st = reopen(t, st)
	for _, last := range []sampler.Last{sampler.Short, sampler.Pad} {
		var keys []string
		for rank := range 4 {
			spec := sampler.Spec{Order: sampler.Shuffle{}, Batch: 4, Epochs: 1, Last: last}
			var totals []int
			for b, err := range must(st.Loader("", wholeD(t, st), spec, &LoaderOptions{Rank: rank, World: 4}))(t).Batches(t.Context()) {
				require.NoError(t, err)
				totals = append(totals, b.Total)
				for i := range b.Len() - b.Padding {
					keys = append(keys, b.Key(i))
				}
			}
			require.Equal(t, []int{4, 4, 3}, totals)
		}
		require.Len(t, keys, 11)
		require.Equal(t, 11, distinctKeys(keys))
	}
}

func TestALoneCopyOfTheFileServesAnotherRank(t *testing.T) {
	st := newStore(t)
	ds := createDataset(t, st, "d", labelled(4, 4, 4))
	spec := sampler.Spec{Order: sampler.PK{P: 2, K: 2}, Epochs: 2}
	l := must(st.Loader("main", ds, spec, nil))(t)
	want := takeKeys(t, l, -1)
	require.NoError(t, l.Seek(1))
	require.NoError(t, st.Close())

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "copy.db"), must(os.ReadFile(st.path))(t), 0o400))
	require.NoError(t, os.Chmod(dir, 0o500))
	defer func() { require.NoError(t, os.Chmod(dir, 0o700)) }()
	st = openStore(t, filepath.Join(dir, "copy.db"), &Options{ReadOnly: true})
	got := takeKeys(t, must(st.Loader("main", wholeD(t, st), spec, &LoaderOptions{Rank: 1, World: 2}))(t), -1)
	require.Len(t, got, len(want)-1)
	for i, keys := range got {
		require.Equal(t, want[1+i][2:], keys)
	}
	require.Len(t, must(os.ReadDir(dir))(t), 1)
}

func TestShuffleKeepsTheHeapSmall(t *testing.T) {
	const rows, size = 400_000, 100
	st := newStore(t)
	w, data := must(st.CreateDataset("d", nil))(t), make([]byte, size)
	for row := range rows {
		if err := w.Append(Sequence{Data: fmt.Append(data[:0], row)[:size]}); err != nil {
			require.NoError(t, err)
		}
	}
	require.NoError(t, w.Commit())
	st = reopen(t, st)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	read := 0
	for b, err := range must(st.Loader("main", wholeD(t, st), shuffled(256, 1), nil))(t).Batches(t.Context()) {
		if read += b.Len(); err != nil {
			require.NoError(t, err)
		}
	}
	runtime.ReadMemStats(&after)
	require.Equal(t, rows, read)
	require.Less(t, int(after.TotalAlloc-before.TotalAlloc), 2*rows, "less than any table of the rows")
}

func classesIn(keys []string) (classes []string) {
	for _, key := range keys {
		classes = append(classes, key[:1])
	}
	return classes
}

func TestPKCoversAllRows(t *testing.T) {
	st := newStore(t)
	createDataset(t, st, "d", labelled(4, 4, 4, 4, 4, 4))
	want := requireResumes(t, st, wholeD, sampler.Spec{Order: sampler.PK{P: 2, K: 2}, Epochs: 1})
	require.Len(t, want, 6)
	require.Equal(t, 24, distinctKeys(want...))
}

func TestPKAcrossAReshuffleWithAClassOfOne(t *testing.T) {
	st := newStore(t)
	_, err := st.Loader("main", createDataset(t, st, "d", labelled(1, 3, 3, 3, 3)), sampler.Spec{Order: sampler.PK{P: 6, K: 2}}, nil)
	require.ErrorIs(t, err, ErrInvalid)
	for _, keys := range requireResumes(t, st, wholeD, sampler.Spec{Order: sampler.PK{P: 2, K: 2}, Epochs: 3}) {
		require.Equal(t, 2, distinctKeys(classesIn(keys)))
		for group := range slices.Chunk(keys, 2) {
			require.Equal(t, 1, distinctKeys(classesIn(group)))
			require.Equal(t, group[0] == "0.0", group[0] == group[1])
		}
	}
}

func TestPKOnTwoRanksResumesOnOne(t *testing.T) {
	st := newStore(t)
	ds := createDataset(t, st, "d", labelled(3, 3, 3, 3, 3, 3, 3, 3))
	spec := sampler.Spec{Order: sampler.PK{P: 4, K: 2}, Epochs: 2}
	want := takeKeys(t, must(st.Loader("", ds, spec, nil))(t), -1)
	for rank, name := range []string{"main", ""} {
		for step, keys := range takeKeys(t, must(st.Loader(name, ds, spec, &LoaderOptions{Rank: rank, World: 2}))(t), 2) {
			require.Equal(t, want[step][4*rank:][:4], keys)
			require.Equal(t, 2, distinctKeys(classesIn(keys)))
		}
	}
	st = reopen(t, st)
	require.Equal(t, want[2:], takeKeys(t, must(st.Loader("main", wholeD(t, st), spec, nil))(t), -1))
}

func TestWeightsAreStoredOnceAndCompared(t *testing.T) {
	const rows = 150_000
	st := newStore(t)
	weights := make([]float64, rows)
	for i := range weights {
		weights[i] = float64(i)
	}
	ds := createDataset(t, st, "d", slices.Repeat([]Sequence{{Data: []byte("x")}}, rows))
	spec := sampler.Spec{Order: sampler.Weighted{Rows: weights}, Batch: 3}
	l := must(st.Loader("main", ds, spec, nil))(t)
	require.Less(t, len(l.State().Spec), 100)
	must(st.Loader("twin", ds, spec, nil))(t)
	require.Equal(t, st.run.cursors["main"].recipe, st.run.cursors["twin"].recipe)
	checkpointWith(t, st, 0, "model")
	want := takeKeys(t, l, 2)

	st = crash(t, st)
	copied := must(st.CopyLoader("main", nil, nil))(t)
	require.Equal(t, spec, copied.Spec())
	require.Equal(t, want, takeKeys(t, copied, 2))
	weights[rows/2]++
	_, err := st.Loader("main", wholeD(t, st), spec, nil)
	require.ErrorIs(t, err, ErrMismatch)
}

func TestWindowPreloadsOnlyItselfAndTheNext(t *testing.T) {
	st := newStore(t)
	w := must(st.CreateDataset("d", &DatasetOptions{ChunkSize: 1 << 20}))(t)
	for row := range 8 * 16 {
		require.NoError(t, w.Append(Sequence{Data: slices.Repeat([]byte{byte(row)}, 64<<10)}))
	}
	require.NoError(t, w.Commit())
	ds := must(st.Dataset("d"))(t)
	defer func() { fitsMemory = blocks.FitsMemory }()
	for memory, readsAhead := range map[int]bool{3 << 20: true, 2 << 20: false} {
		fitsMemory = func(size int) bool { return size <= memory }
		l := must(st.Loader("", ds, sampler.Spec{Order: sampler.Window{Chunks: 1}, Batch: 1}, nil))(t)
		plan := newPlanner(t.Context(), l, feed.Steps{})
		require.True(t, must(plan.Next(new(feed.Step)))(t))
		plan.Close()
		p := plan.chunks
		require.Len(t, p.ahead.Now, 1)
		require.Len(t, p.ahead.Soon, 1)
		first, _ := ds.places.Find(p.ahead.Soon[0].First)
		last, _ := ds.places.Find(p.ahead.Soon[0].First + p.ahead.Soon[0].Rows - 1)
		require.Equal(t, []loadRun{{ds.file, ds.m.Blocks[first : last+1]}}, p.next.runs)
		require.Equal(t, readsAhead, p.started)
	}
}

func TestLargeBatchesAreReadLessFarAhead(t *testing.T) {
	st := newStore(t)
	l := must(st.Loader("", createDataset(t, st, "d", bulky(0, 4)), shuffled(1, 1), nil))(t)
	l.prefetchSize = 100 << 10 // under one batch
	p := newPrefetcher(l)
	defer p.close()
	var at sampler.Position
	for range 32 {
		f := p.take(t.Context(), at)
		require.True(t, f.ok)
		at = f.Next
		time.Sleep(time.Millisecond) // for the workers to run ahead
	}
	p.stop()
	used := 0
	for i := range p.slots {
		used += min(batch.Of(&p.slots[i].batch).Memory(), 1)
	}
	require.LessOrEqual(t, used, 2)
}

func TestMaxSamplesNeedsSampleCounts(t *testing.T) {
	st := newStore(t)
	_, err := st.Loader("", createDataset(t, st, "d", make([]Sequence, 3)), sampler.Spec{Order: sampler.Shuffle{}, MaxSamples: 2}, nil)
	require.ErrorIs(t, err, ErrInvalid)
}
