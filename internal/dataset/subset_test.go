package dataset_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/dataset"
	. "github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/sampler"
	. "github.com/samplestore/samplestore/store"
)

// requireDescribes checks what a source tells a sampler against the sequences that it reads.
func requireDescribes(t *testing.T, source Source, want []Sequence) {
	t.Helper()
	require.Equal(t, want, SequencesOf(t, source))
	from := len(want) / 3
	classes, samples, labels := make([]int32, len(want)-from), make([]uint32, len(want)-from), Must(source.Classes())(t)
	require.NoError(t, source.ReadClasses(classes, from))
	require.NoError(t, source.ReadSamples(samples, from))
	for i, seq := range want[from:] {
		if labels[classes[i]] != seq.Label || int(samples[i]) != seq.Samples {
			t.Fatalf("row %d has class %d and %d samples, and is %v", from+i, classes[i], samples[i], seq)
		}
	}
	first := 0
	for _, chunk := range Must(source.Chunks())(t) {
		sum := sampler.Chunk{First: first, Rows: chunk.Rows}
		for _, seq := range want[first:][:chunk.Rows] {
			sum.Samples, sum.Bytes = sum.Samples+seq.Samples, sum.Bytes+len(seq.Data)
		}
		require.Equal(t, sum, chunk)
		first += chunk.Rows
	}
	require.Equal(t, len(want), first)
	require.Error(t, source.ReadClasses(classes, from+1))
	require.ErrorIs(t, source.ReadIndexes(new(Batch), []int{len(want)}), ErrNotFound)
}

func TestSubsetsMatchAPlainFilter(t *testing.T) {
	seqs := Labelled(30_000, 5, 40_000)
	ds := CreateChunked(t, NewStore(t), "d", 5000, seqs)
	random := rand.New(rand.NewPCG(1, 1)).Perm(len(seqs))[:9000]
	listed := roaring.New()
	for _, row := range random {
		listed.AddInt(row)
	}
	for _, c := range []struct {
		filters []Filter
		keep    func(row int) bool
	}{
		{[]Filter{ByRange(4990, 10_001)}, func(row int) bool { return row >= 4990 && row <= 10_000 }},
		{[]Filter{ByRange(7, 7)}, func(int) bool { return false }},
		{[]Filter{ByRows(random...)}, listed.ContainsInt},
		{[]Filter{ByLabel("1", "2", "1"), ByBitmap(listed)}, func(row int) bool { return row >= 30_000 && listed.ContainsInt(row) }},
	} {
		var want []Sequence
		for row, seq := range seqs {
			if c.keep(row) {
				want = append(want, seq)
			}
		}
		subset := Must(ds.Subset(c.filters...))(t)
		requireDescribes(t, subset, want)
		requireDescribes(t, Must(Must(ds.Subset(c.filters[0]))(t).Subset(c.filters[1:]...))(t), want)
	}
}

func TestImpossibleSubsets(t *testing.T) {
	st := NewStore(t)
	ds := CreateDataset(t, st, "d", Labelled(2, 2))
	for _, filter := range []Filter{{}, ByRange(-1, 2), ByRange(3, 2), ByRange(0, 5), ByRows(4), ByRows(-1), ByBitmap(roaring.BitmapOf(4)), ByLabel("cat")} {
		_, err := ds.Subset(filter)
		require.ErrorIs(t, err, ErrInvalid)
	}
	for _, fraction := range []float64{0, 1, 10, math.NaN()} {
		_, _, err := ds.Split(fraction, 0)
		require.ErrorIs(t, err, ErrInvalid)
	}
	_, err := st.Loader("main", Must(ds.Subset(ByRows()))(t), Shuffled(1, 1), nil)
	require.ErrorIs(t, err, ErrInvalid)
}

func TestSplitIsStableByKey(t *testing.T) {
	st := NewStore(t)
	numbered, keyed := make([]Sequence, 4000), make([]Sequence, 5000)
	for i := range keyed {
		numbered[i%4000], keyed[i] = Sequence{Data: []byte("x")}, Sequence{Key: strconv.Itoa(4999 - i), Data: []byte("y")}
	}
	ds := CreateDataset(t, st, "numbered", numbered)
	split := func(s interface {
		Split(float64, uint64) (*Subset, *Subset, error)
	}, fraction float64, seed uint64,
	) (*Subset, []string) {
		training, validation, err := s.Split(fraction, seed)
		require.NoError(t, err)
		return training, KeysOf(t, validation)
	}
	training, validation := split(ds, 0.1, 7)
	require.InDelta(t, 400, len(validation), 60)
	require.Equal(t, 4000, DistinctKeys(KeysOf(t, training), validation))
	require.Equal(t, 4000, training.Len()+len(validation))
	require.Equal(t, []string{"101", "1010", "1011", "1022"}, validation[:4], "the split must not change between releases")

	_, reordered := split(CreateDataset(t, st, "keyed", keyed), 0.1, 7)
	require.Equal(t, validation, slices.DeleteFunc(reordered, func(key string) bool { return batch.ParseRow(key) >= 4000 }))
	_, larger := split(ds, 0.2, 7)
	require.Subset(t, larger, validation)
	_, reseeded := split(ds, 0.1, 8)
	require.Greater(t, DistinctKeys(validation, reseeded), 650)
	_, test := split(training, 0.1, 7)
	require.InDelta(t, 360, len(test), 60)
}

func TestPositionContinuesOnTheOldRowsAfterAnAppend(t *testing.T) {
	window := sampler.Spec{Order: sampler.Window{Chunks: 2}, Batch: 3, Epochs: 2}
	for _, filters := range [][]Filter{nil, {ByLabel("0", "2")}} {
		st := NewStore(t)
		seqs := Labelled(4, 3, 9)
		var source Source = CreateChunked(t, st, "d", 3, seqs[:11])
		if filters != nil {
			source = Must(Must(st.Dataset("d"))(t).Subset(filters...))(t)
		}
		want := TakeKeys(t, Must(st.Loader("", source, window, nil))(t), -1)
		TakeKeys(t, Must(st.Loader("main", source, window, nil))(t), 1)
		require.NoError(t, CommitAll(t, Must(st.AppendDataset("d"))(t), seqs[11:]))

		st = Reopen(t, st)
		ds := Must(st.Dataset("d"))(t)
		_, err := st.Loader("main", Must(ds.Subset(filters...))(t), window, nil)
		require.ErrorIs(t, err, ErrMismatch)
		require.Equal(t, want[1:], TakeKeys(t, Must(st.CopyLoader("main", nil, nil))(t), len(want)-1))
		old := Must(ds.Subset(append(filters, ByRange(0, 11))...))(t)
		require.Equal(t, want[1:], TakeKeys(t, Must(st.Loader("main", old, window, nil))(t), -1))
	}
}

func TestPositionNeedsTheSameSubsetAndMixture(t *testing.T) {
	st := NewStore(t)
	ds := CreateDataset(t, st, "d", Labelled(6))
	subset := func(rows ...int) Source { return Must(ds.Subset(ByRows(rows...)))(t) }
	mixture := func(weight float64) Source { return Must(Mix(Part{ds, 1}, Part{ds, weight}))(t) }
	for _, pair := range [][2]Source{{subset(0, 1, 5), subset(0, 2, 5)}, {subset(0, 1), subset(1, 2)}, {mixture(1), mixture(2)}} {
		Must(st.Loader("main", pair[0], Shuffled(1, 1), &LoaderOptions{Restart: true}))(t)
		_, err := st.Loader("main", pair[1], Shuffled(1, 1), nil)
		require.ErrorIs(t, err, ErrMismatch)
	}
}

func TestMixtureOfTwoStores(t *testing.T) {
	run, other := NewStore(t), NewStore(t)
	first, second := Labelled(3, 4), Sequences(0, 5)
	second[2].Label = "1"
	inner := Must(Mix(Part{CreateDataset(t, other, "e", second), 1}))(t)
	m := Must(Mix(Part{CreateChunked(t, run, "d", 3, first), 3}, Part{inner, 1}))(t)
	requireDescribes(t, m, slices.Concat(first, second))

	classes := Must(m.Classes())(t)
	for b, err := range Must(run.Loader("main", m, Shuffled(4, 2), nil))(t).Batches(t.Context()) {
		require.NoError(t, err)
		var joined []byte
		fromSecond := 0
		for i := range b.Len() {
			want := [][]Sequence{first, second}[b.Part(i)][b.Row(i)]
			require.Equal(t, want, b.Sequence(i))
			require.Equal(t, want.Label, classes[b.Class(i)])
			joined, fromSecond = append(joined, want.Data...), fromSecond+b.Part(i)
		}
		require.Equal(t, joined, b.Bytes())
		require.Equal(t, 1, fromSecond)
	}
}

func TestCopyLoaderFindsItsDataInAnotherStore(t *testing.T) {
	data, run := NewStore(t), NewStore(t)
	subset := Must(CreateDataset(t, data, "d", Labelled(4, 4)).Subset(ByLabel("1")))(t)
	want := TakeKeys(t, Must(run.Loader("main", subset, Shuffled(3, 2), nil))(t), -1)
	run = Reopen(t, run)
	_, err := run.CopyLoader("main", nil, nil)
	require.ErrorIs(t, err, ErrNotFound)
	l := Must(run.CopyLoader("main", data, nil))(t)
	require.NoError(t, l.Seek(1))
	require.Equal(t, want[1:], TakeKeys(t, l, 3))
}

func TestSubsetsAndMixturesReadWithoutAllocating(t *testing.T) {
	ds := CreateDataset(t, NewStore(t), "d", Labelled(20, 20))
	m := Must(Mix(Part{Must(ds.Subset(ByRows(1, 5, 9)))(t), 1}, Part{ds, 1}))(t)
	var b Batch
	rows := []int{0, 30, 2, 3}
	require.Zero(t, testing.AllocsPerRun(10, func() {
		if err := m.ReadIndexes(&b, rows); err != nil || len(b.Bytes()) != 40 {
			t.Fatal(err)
		}
	}))
}

func TestFingerprintsIgnoreCommitBoundaries(t *testing.T) {
	st := NewStore(t)
	seqs := Sequences(0, 60)
	for i := range seqs {
		seqs[i].Data = slices.Repeat(seqs[i].Data, 2000) // a dozen to a block
	}
	whole := CreateDataset(t, st, "whole", seqs)
	CreateDataset(t, st, "pieces", nil)
	for from := 0; from < len(seqs); from += 5 {
		old := Must(st.Dataset("pieces"))(t)
		require.Equal(t, Must(dataset.Fingerprint(old))(t), Must(dataset.Fingerprint(Must(whole.Subset(ByRange(0, from)))(t)))(t))
		require.NoError(t, CommitAll(t, Must(st.AppendDataset("pieces"))(t), seqs[from:from+5]))
	}
	pieces := Must(st.Dataset("pieces"))(t)
	seqs[29].Label = "class-0"
	other := CreateDataset(t, st, "other", seqs)
	for end := 3; end <= len(seqs); end++ {
		of := func(ds *Dataset) Source {
			return Must(Mix(Part{Must(ds.Subset(ByRows(1, end-1)))(t), 1}, Part{Must(ds.Subset(ByRange(0, 2)))(t), 1}))(t)
		}
		state := Must(st.Loader("", of(whole), Shuffled(1, 1), nil))(t).State()
		require.NoError(t, Must(st.Loader("", of(pieces), Shuffled(1, 1), nil))(t).SetState(state))
		err := Must(st.Loader("", of(other), Shuffled(1, 1), nil))(t).SetState(state)
		require.Equal(t, end > 29, errors.Is(err, ErrMismatch), "rows up to %d", end)
	}
}

func TestNilSourcesAreRefused(t *testing.T) {
	st := NewStore(t)
	for _, source := range []Source{nil, (*Dataset)(nil), (*Subset)(nil), (*Mixture)(nil)} {
		_, err := st.Loader("main", source, Shuffled(1, 1), nil)
		require.ErrorIs(t, err, ErrInvalid)
		_, err = Mix(Part{source, 1})
		require.ErrorIs(t, err, ErrInvalid)
	}
	_, err := CreateDataset(t, st, "d", nil).Subset(ByBitmap(nil))
	require.ErrorIs(t, err, ErrInvalid)
}

func TestASubsetReadsItsBatchesRows(t *testing.T) {
	ds := CreateDataset(t, NewStore(t), "d", Sequences(0, 20))
	some := Must(ds.Subset(ByRows(2, 3, 7, 11, 19)))(t)
	var b, again Batch
	require.NoError(t, some.ReadIndexes(&b, []int{1, 0}))
	require.NoError(t, some.ReadRows(&again, []int{b.Row(0), b.Row(1)}))
	require.Equal(t, []string{"key-3", "key-2"}, []string{again.Key(0), again.Key(1)})
	for _, outside := range []int{-1, 0, 4, 20, 1<<32 + 3} {
		require.ErrorIs(t, some.ReadRows(&again, []int{outside}), ErrNotFound)
		require.Zero(t, again.Len())
	}
}

func TestPartsOfAMixtureHaveOneElementType(t *testing.T) {
	st := NewStore(t)
	part := func(name, dtype string, shape ...int) Part {
		w := Must(st.CreateDataset(name, &DatasetOptions{Schema: Schema{DType: dtype, Shape: shape}}))(t)
		require.NoError(t, CommitAll(t, w, []Sequence{{Data: make([]byte, 8)}}))
		return Part{Must(st.Dataset(name))(t), 1}
	}
	tokens := Part{Must(Mix(part("a", "uint16", -1), part("b", "uint16", -1)))(t), 1}
	for _, other := range []Part{part("wide", "int32", -1), part("square", "uint16", 2, 2), part("plain", "")} {
		_, err := Mix(tokens, other)
		require.ErrorIs(t, err, ErrInvalid)
		require.ErrorContains(t, err, "uint16 of shape [-1]")
	}
}
