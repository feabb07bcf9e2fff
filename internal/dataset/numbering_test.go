package dataset_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/internal/batch"
	. "github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/sampler"
	. "github.com/samplestore/samplestore/store"
)

// withLabels returns a sequence for each word.
func withLabels(labels string) (seqs []Sequence) {
	for i, label := range strings.Fields(labels) {
		seqs = append(seqs, Sequence{Data: fmt.Appendf(nil, "row %d of %s", i, label), Label: label})
	}
	return seqs
}

func createWithClasses(t *testing.T, st *Store, name, labels, classes string) *Dataset {
	t.Helper()
	w := Must(st.CreateDataset(name, &DatasetOptions{Classes: strings.Fields(classes)}))(t)
	require.NoError(t, CommitAll(t, w, withLabels(labels)))
	return Must(st.Dataset(name))(t)
}

func appendLabels(t *testing.T, st *Store, name, labels string) *Dataset {
	t.Helper()
	require.NoError(t, CommitAll(t, Must(st.AppendDataset(name))(t), withLabels(labels)))
	return Must(st.Dataset(name))(t)
}

// requireClasses checks a source's classes, and that each row's id is its label's place among them.
func requireClasses(t *testing.T, source Source, want string) {
	t.Helper()
	classes := Must(source.Classes())(t)
	require.Equal(t, strings.Fields(want), classes)
	var b Batch
	require.NoError(t, source.ReadIndexes(&b, batch.Span(nil, 0, source.Len())))
	column := make([]int32, source.Len())
	require.NoError(t, source.ReadClasses(column, 0))
	for i, id := range column {
		require.Equal(t, int(id), b.Class(i))
		require.Equal(t, classes[id], b.Label(i))
		require.True(t, strings.HasSuffix(string(b.Data(i)), " of "+classes[id]))
	}
}

func TestGivenClassesAreTheIDs(t *testing.T) {
	st := NewStore(t)
	ds := createWithClasses(t, st, "pets", "owl cat owl", "cat dog owl")
	requireClasses(t, ds, "cat dog owl")
	requireClasses(t, Must(ds.Subset(ByLabel("cat")))(t), "cat dog owl")
	require.Equal(t, 3, ds.Stats().Classes)
	require.Equal(t, Schema{}, ds.Schema())
	require.Equal(t, "owl", Must(ds.At(0))(t).Label)

	st = Reopen(t, st)
	requireClasses(t, appendLabels(t, st, "pets", "dog"), "cat dog owl")
	w := Must(st.AppendDataset("pets"))(t)
	err := w.Append(Sequence{Label: "fox"})
	require.ErrorIs(t, err, ErrInvalid)
	require.ErrorContains(t, err, `row 4 has the label "fox"`)
	require.NoError(t, CommitAll(t, w, []Sequence{{}}))

	for _, bad := range [][]string{{}, {"a", ""}, {"a", "b", "a"}, {"\xff"}} {
		_, err := st.CreateDataset("bad", &DatasetOptions{Classes: bad})
		require.ErrorIs(t, err, ErrInvalid)
	}
}

func TestRelatedDatasetsShareIDs(t *testing.T) {
	for _, c := range []struct{ firstName, first, secondName, second, want string }{
		{"train", "cat dog owl", "val", "owl cat dog", "cat dog owl"},
		{"a", "cat dog owl", "b", "owl", "cat dog owl"},
		{"a", "cat dog owl", "b", "fox owl", "cat dog owl fox"},
		{"a", "owl", "b", "cat dog owl", "owl cat dog"},
		{"train", "2 0 1", "val", "1 0", "2 0 1"},
		{"Val2017", "1", "train2017", "2 0 1", "1 2 0"},
		{"a", "1 0", "b", "0 1", "1 0"},
		{"a", "4 3 2 1 0", "b", "0 1 2 3", "4 3 2 1 0"},

		{"mnli_train", "2 0 1", "sst2_val", "1 0", "1 0"},
		{"train", "5 0 4 1 9", "sentiment", "1 0", "1 0"},
		{"mail", "ham spam other", "pets", "other cat dog", "other cat dog"},
		{"train", "cat dog", "val", "ham spam", "ham spam"},
	} {
		t.Run(c.firstName+" "+c.first+", "+c.secondName+" "+c.second, func(t *testing.T) {
			st := NewStore(t)
			CreateDataset(t, st, c.firstName, withLabels(c.first))
			requireClasses(t, CreateDataset(t, st, c.secondName, withLabels(c.second)), c.want)
			requireClasses(t, Must(st.Dataset(c.firstName))(t), c.first)
		})
	}
}

func TestAppendsKeepIDsAndShareNewOnes(t *testing.T) {
	st := NewStore(t)
	CreateDataset(t, st, "train", withLabels("cat dog"))
	CreateDataset(t, st, "val", nil)
	requireClasses(t, appendLabels(t, st, "val", "dog"), "cat dog")
	requireClasses(t, appendLabels(t, st, "train", "owl fox"), "cat dog owl fox")
	requireClasses(t, appendLabels(t, st, "val", "elk fox"), "cat dog owl fox elk")
	requireClasses(t, appendLabels(t, st, "train", "ant elk"), "cat dog owl fox elk ant")
}

func TestClassIDsChangeNoOrderOrPosition(t *testing.T) {
	const labels = "owl cat dog cat fox owl dog fox cat owl"
	st := NewStore(t)
	plain := CreateDataset(t, st, "plain", withLabels(labels))
	given := createWithClasses(t, st, "given", labels, "fox ant dog cat owl")
	require.Equal(t, plain.Manifest().Fingerprint, given.Manifest().Fingerprint)
	sourcesOf := func(ds *Dataset) []Source {
		tail := Must(ds.Subset(ByRange(3, 10)))(t)
		return []Source{ds, tail, Must(Mix(Part{tail, 1}, Part{ds, 2}))(t)}
	}
	requireClasses(t, Must(Mix(Part{plain, 1}, Part{given, 1}))(t), "owl cat dog fox ant")
	for _, spec := range []sampler.Spec{
		{Order: sampler.PK{P: 2, K: 2}},
		{Order: sampler.PerClass{K: 2}, Batch: 4},
		{Order: sampler.Weighted{Balanced: true, Classes: map[string]float64{"cat": 3}}, Batch: 4},
		{Order: sampler.Chain{sampler.Shuffle{}, sampler.PK{P: 2, K: 2}}},
	} {
		for i, source := range sourcesOf(plain) {
			want, got := Must(st.Loader("", source, spec, nil))(t), Must(st.Loader("", sourcesOf(given)[i], spec, nil))(t)
			require.Equal(t, TakeKeys(t, want, 12), TakeKeys(t, got, 12), "%v of source %d", spec, i)
			require.NoError(t, got.SetState(want.State()))
		}
	}
}

func TestSalvageKeepsClassIDs(t *testing.T) {
	st := OpenStore(t, t.TempDir()+"/doomed", nil)
	CreateDataset(t, st, "plain", withLabels("elk ant bee"))
	createWithClasses(t, st, "given", "owl cat", "cat dog owl")
	require.NoError(t, st.Close())
	FlipBit(t, st.Path(), "row 0 of elk")
	FlipBit(t, st.Path(), "row 0 of owl")

	st, _ = Salvaged(t, st.Path())
	require.Equal(t, 2, Must(st.Dataset("plain"))(t).Len())
	requireClasses(t, Must(st.Dataset("plain"))(t), "elk ant bee")
	requireClasses(t, Must(st.Dataset("given"))(t), "cat dog owl")
	w := Must(st.AppendDataset("given"))(t)
	require.ErrorIs(t, w.Append(Sequence{Label: "fox"}), ErrInvalid)
	require.NoError(t, w.Abort())
}

func TestClassGuard(t *testing.T) {
	var guard ClassGuard
	use := func(source Source) error { return guard.Use(Must(guard.Watch(source))(t)) }
	first, second := NewStore(t), NewStore(t)
	train := CreateDataset(t, first, "train", withLabels("cat dog owl"))
	val := CreateDataset(t, second, "val", withLabels("owl cat"))
	require.NoError(t, use(train))
	require.ErrorIs(t, use(val), ErrMismatch)
	require.ErrorIs(t, use(Must(val.Subset(ByRange(0, 1)))(t)), ErrMismatch)
	require.ErrorIs(t, use(Must(Mix(Part{val, 1}, Part{train, 1}))(t)), ErrMismatch)
	require.NoError(t, use(Must(Mix(Part{train, 1}, Part{val, 1}))(t)))

	view := Must(val.WithClasses(Must(train.Classes())(t)))(t)
	requireClasses(t, view, "cat dog owl")
	require.NoError(t, use(view))
	_, err := val.WithClasses([]string{"cat"})
	require.ErrorIs(t, err, ErrInvalid)

	require.NoError(t, first.Close())
	require.NoError(t, use(val))
}

func TestAHandleNeedsNoClassThatNoRowHas(t *testing.T) {
	ds := createWithClasses(t, NewStore(t), "pets", "owl", "cat dog owl")
	requireClasses(t, Must(ds.WithClasses([]string{"owl"}))(t), "owl")
}
