package loader_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/sampler"
	. "github.com/samplestore/samplestore/store"
)

func wholeD(t testing.TB, st *Store) Source { return Must(st.Dataset("d"))(t) }

// requireResumes saves a loader before each step, reads on, and resumes both in the same store and
// in a reopened one. It returns the uninterrupted run.
func requireResumes(t *testing.T, st *Store, source func(testing.TB, *Store) Source, spec sampler.Spec) [][]string {
	t.Helper()
	want := TakeKeys(t, Must(st.Loader("", source(t, st), spec, nil))(t), -1)
	for cut := range len(want) + 1 {
		l := Must(st.Loader("main", source(t, st), spec, &LoaderOptions{Restart: true}))(t)
		require.Equal(t, want[:cut], TakeKeys(t, l, cut))
		CheckpointWith(t, st, cut, "model")
		TakeKeys(t, l, 1)
		Must(st.Resume())(t)
		require.Equal(t, want[cut:], TakeKeys(t, l, -1), "the same loader, cut at %d", cut)

		st = Reopen(t, st)
		Must(st.Resume())(t)
		require.Equal(t, want[cut:], TakeKeys(t, Must(st.CopyLoader("main", nil, nil))(t), len(want)-cut), "a copy, cut at %d", cut)
		require.Equal(t, want[cut:], TakeKeys(t, Must(st.Loader("main", source(t, st), spec, nil))(t), -1), "reopened, cut at %d", cut)
	}
	return want
}

func TestResumeAtAnEpochsEnd(t *testing.T) {
	st := NewStore(t)
	ds := CreateDataset(t, st, "d", Labelled(4))
	require.Len(t, TakeKeys(t, Must(st.Loader("ended", ds, Shuffled(2, 1), nil))(t), -1), 2) // and sees the end
	st = Reopen(t, st)
	rest := TakeKeys(t, Must(st.Loader("ended", wholeD(t, st), Shuffled(2, 3), nil))(t), -1)
	want := requireResumes(t, st, wholeD, Shuffled(2, 3))
	require.Len(t, want, 6)
	require.Equal(t, want[2:], rest)
}

func TestResumeInsideAWindow(t *testing.T) {
	for _, c := range []struct {
		rows, chunkRows int
		window          sampler.Window
	}{{12, 3, sampler.Window{Chunks: 2}}, {10, 1, sampler.Window{Chunks: 5}}} {
		st := NewStore(t)
		require.Equal(t, c.rows/c.chunkRows, CreateChunked(t, st, "d", c.chunkRows, Labelled(c.rows)).Stats().Chunks)
		want := requireResumes(t, st, wholeD, sampler.Spec{Order: c.window, Batch: 1, Epochs: 1})
		require.Len(t, want, c.rows)
		require.Equal(t, c.rows, DistinctKeys(want...))
	}
}

func TestWindowPositionNeedsTheSameChunks(t *testing.T) {
	st := NewStore(t)
	threes, fours := CreateChunked(t, st, "threes", 3, Labelled(12)), CreateChunked(t, st, "fours", 4, Labelled(12))
	window := sampler.Spec{Order: sampler.Window{Chunks: 2}, Batch: 1}
	Must(st.Loader("window", threes, window, nil))(t)
	_, err := st.Loader("window", fours, window, nil)
	require.ErrorIs(t, err, ErrMismatch)
	Must(st.Loader("shuffle", threes, Shuffled(1, 0), nil))(t)
	Must(st.Loader("shuffle", fours, Shuffled(1, 0), nil))(t)
}

func TestResumeAFilteredDataset(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Labelled(10))
	even := func(t testing.TB, st *Store) Source {
		return Must(Must(st.Dataset("d"))(t).Subset(ByRows(8, 0, 2, 4, 6)))(t)
	}
	require.Equal(t, [][]string{{"0.0"}, {"0.2"}, {"0.4"}, {"0.6"}, {"0.8"}},
		requireResumes(t, st, even, sampler.Spec{Order: sampler.Sequential{}, Batch: 1, Epochs: 1}))
}

func TestResumeEveryKindOfOrderAndSource(t *testing.T) {
	weights := []float64{1, 2, 3, 0, 5, 6, 7, 8, 9, 0.5, 1, 1}
	mixture := func(t testing.TB, st *Store) Source {
		training, _, err := Must(st.Dataset("e"))(t).Split(0.3, 1)
		require.NoError(t, err)
		return Must(Mix(Part{Source: wholeD(t, st), Weight: 2}, Part{Source: training, Weight: 1}))(t)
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
		st := NewStore(t)
		CreateChunked(t, st, "d", 3, Labelled(2, 4, 6))
		CreateDataset(t, st, "e", Sequences(0, 9))
		c.spec.Epochs = 2
		requireResumes(t, st, c.source, c.spec)
	}
}

func TestSkippedStepsAreNotRead(t *testing.T) {
	st := NewStore(t)
	seqs := Labelled(120)
	l := Must(st.Loader("main", CreateDataset(t, st, "d", seqs), sampler.Spec{Order: sampler.Sequential{}, Batch: 1}, nil))(t)
	TakeKeys(t, l, 100)
	require.NoError(t, st.Close())
	intact := Must(os.ReadFile(st.Path()))(t)
	for _, seq := range seqs[100:110] {
		FlipBit(t, st.Path(), string(seq.Data))
	}
	st = OpenStore(t, st.Path(), &Options{ReadOnly: true})
	l = Must(st.CopyLoader("main", nil, nil))(t)
	for _, err := range l.Batches(context.Background()) {
		require.ErrorIs(t, err, ErrCorrupt)
	}
	require.NoError(t, l.Seek(l.Position().Step+10))
	require.Equal(t, [][]string{{"0.110"}}, TakeKeys(t, l, 1))
	require.NoError(t, l.Seek(120<<40-1))
	require.Equal(t, [][]string{{"0.119"}}, TakeKeys(t, l, 1))
	require.Equal(t, 100, Must(st.LoaderState("main"))(t).Position.Step)
	require.NoError(t, st.Close())
	require.NoError(t, os.WriteFile(st.Path(), intact, 0o600))
}

func TestEveryRankTakesEveryStep(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "d", Labelled(11))
	st = Reopen(t, st)
	for _, last := range []sampler.Last{sampler.Short, sampler.Pad} {
		var keys []string
		for rank := range 4 {
			spec := sampler.Spec{Order: sampler.Shuffle{}, Batch: 4, Epochs: 1, Last: last}
			var totals []int
			for b, err := range Must(st.Loader("", wholeD(t, st), spec, &LoaderOptions{Rank: rank, World: 4}))(t).Batches(t.Context()) {
				require.NoError(t, err)
				totals = append(totals, b.Total)
				for i := range b.Len() - b.Padding {
					keys = append(keys, b.Key(i))
				}
			}
			require.Equal(t, []int{4, 4, 3}, totals)
		}
		require.Len(t, keys, 11)
		require.Equal(t, 11, DistinctKeys(keys))
	}
}

func TestALoneCopyOfTheFileServesAnotherRank(t *testing.T) {
	st := NewStore(t)
	ds := CreateDataset(t, st, "d", Labelled(4, 4, 4))
	spec := sampler.Spec{Order: sampler.PK{P: 2, K: 2}, Epochs: 2}
	l := Must(st.Loader("main", ds, spec, nil))(t)
	want := TakeKeys(t, l, -1)
	require.NoError(t, l.Seek(1))
	require.NoError(t, st.Close())

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "copy.db"), Must(os.ReadFile(st.Path()))(t), 0o400))
	require.NoError(t, os.Chmod(dir, 0o500))
	defer func() { require.NoError(t, os.Chmod(dir, 0o700)) }()
	st = OpenStore(t, filepath.Join(dir, "copy.db"), &Options{ReadOnly: true})
	got := TakeKeys(t, Must(st.Loader("main", wholeD(t, st), spec, &LoaderOptions{Rank: 1, World: 2}))(t), -1)
	require.Len(t, got, len(want)-1)
	for i, keys := range got {
		require.Equal(t, want[1+i][2:], keys)
	}
	require.Len(t, Must(os.ReadDir(dir))(t), 1)
}

func TestShuffleKeepsTheHeapSmall(t *testing.T) {
	const rows, size = 400_000, 100
	st := NewStore(t)
	w, data := Must(st.CreateDataset("d", nil))(t), make([]byte, size)
	for row := range rows {
		if err := w.Append(Sequence{Data: fmt.Append(data[:0], row)[:size]}); err != nil {
			require.NoError(t, err)
		}
	}
	require.NoError(t, w.Commit())
	st = Reopen(t, st)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	read := 0
	for b, err := range Must(st.Loader("main", wholeD(t, st), Shuffled(256, 1), nil))(t).Batches(t.Context()) {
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
	st := NewStore(t)
	CreateDataset(t, st, "d", Labelled(4, 4, 4, 4, 4, 4))
	want := requireResumes(t, st, wholeD, sampler.Spec{Order: sampler.PK{P: 2, K: 2}, Epochs: 1})
	require.Len(t, want, 6)
	require.Equal(t, 24, DistinctKeys(want...))
}

func TestPKAcrossAReshuffleWithAClassOfOne(t *testing.T) {
	st := NewStore(t)
	_, err := st.Loader("main", CreateDataset(t, st, "d", Labelled(1, 3, 3, 3, 3)), sampler.Spec{Order: sampler.PK{P: 6, K: 2}}, nil)
	require.ErrorIs(t, err, ErrInvalid)
	for _, keys := range requireResumes(t, st, wholeD, sampler.Spec{Order: sampler.PK{P: 2, K: 2}, Epochs: 3}) {
		require.Equal(t, 2, DistinctKeys(classesIn(keys)))
		for group := range slices.Chunk(keys, 2) {
			require.Equal(t, 1, DistinctKeys(classesIn(group)))
			require.Equal(t, group[0] == "0.0", group[0] == group[1])
		}
	}
}

func TestPKOnTwoRanksResumesOnOne(t *testing.T) {
	st := NewStore(t)
	ds := CreateDataset(t, st, "d", Labelled(3, 3, 3, 3, 3, 3, 3, 3))
	spec := sampler.Spec{Order: sampler.PK{P: 4, K: 2}, Epochs: 2}
	want := TakeKeys(t, Must(st.Loader("", ds, spec, nil))(t), -1)
	for rank, name := range []string{"main", ""} {
		for step, keys := range TakeKeys(t, Must(st.Loader(name, ds, spec, &LoaderOptions{Rank: rank, World: 2}))(t), 2) {
			require.Equal(t, want[step][4*rank:][:4], keys)
			require.Equal(t, 2, DistinctKeys(classesIn(keys)))
		}
	}
	st = Reopen(t, st)
	require.Equal(t, want[2:], TakeKeys(t, Must(st.Loader("main", wholeD(t, st), spec, nil))(t), -1))
}

func TestWeightsAreStoredOnceAndCompared(t *testing.T) {
	const rows = 150_000
	st := NewStore(t)
	weights := make([]float64, rows)
	for i := range weights {
		weights[i] = float64(i)
	}
	ds := CreateDataset(t, st, "d", slices.Repeat([]Sequence{{Data: []byte("x")}}, rows))
	spec := sampler.Spec{Order: sampler.Weighted{Rows: weights}, Batch: 3}
	l := Must(st.Loader("main", ds, spec, nil))(t)
	require.Less(t, len(l.State().Spec), 100)
	Must(st.Loader("twin", ds, spec, nil))(t)
	CheckpointWith(t, st, 0, "model")
	head := HeadOf(t, st)
	require.NotZero(t, head.Loader("main").Recipe)
	require.Equal(t, head.Loader("main").Recipe, head.Loader("twin").Recipe)
	want := TakeKeys(t, l, 2)

	st = Crash(t, st)
	copied := Must(st.CopyLoader("main", nil, nil))(t)
	require.Equal(t, spec, copied.Spec())
	require.Equal(t, want, TakeKeys(t, copied, 2))
	weights[rows/2]++
	_, err := st.Loader("main", wholeD(t, st), spec, nil)
	require.ErrorIs(t, err, ErrMismatch)
}

func TestMaxSamplesNeedsSampleCounts(t *testing.T) {
	st := NewStore(t)
	_, err := st.Loader("", CreateDataset(t, st, "d", make([]Sequence, 3)), sampler.Spec{Order: sampler.Shuffle{}, MaxSamples: 2}, nil)
	require.ErrorIs(t, err, ErrInvalid)
}
