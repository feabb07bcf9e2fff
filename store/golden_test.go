package store_test

import (
	"bytes"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/dataset"
	"github.com/samplestore/samplestore/internal/reservoir"
	"github.com/samplestore/samplestore/internal/state"
	. "github.com/samplestore/samplestore/internal/storetest"
	"github.com/samplestore/samplestore/sampler"
	. "github.com/samplestore/samplestore/store"
)

var addGolden = flag.String("add-golden", "", "write a golden store in this new folder of testdata")

const (
	goldenRows   = 48
	goldenCopies = 64 // of a dataset and of a checkpoint, which take their lists past one page
	// goldenPaged is a number of slots whose list ends a page of segments.
	goldenPaged  = 149
	goldenSource = "alpha\nbeta\ngamma\n"
)

// goldenLoaders has a spec in every order, and a source of every kind.
func goldenLoaders(t *testing.T, st *Store) map[string]func() *Loader {
	d, plain := Must(st.Dataset("keyed"))(t), Must(st.Dataset("plain"))(t)
	weights := make([]float64, goldenRows)
	for row := range weights {
		weights[row] = float64(row % 7)
	}
	loaders := map[string]func() *Loader{}
	add := func(name string, source Source, spec sampler.Spec) {
		spec.Seed = 7
		loaders[name] = func() *Loader { return Must(st.Loader(name, source, spec, nil))(t) }
	}
	for name, order := range map[string]sampler.Order{
		"sequential": sampler.Sequential{Start: 2},
		"shuffle":    sampler.Shuffle{},
		"random":     sampler.Random{Count: 30},
		"list":       sampler.List{Rows: []int{5, 5, 0, 40, 7, 1, 2, 9, 9, 47}},
		"window":     sampler.Window{Chunks: 2},
		"pk":         sampler.PK{P: 2, K: 3},
		"per-class":  sampler.PerClass{K: 5},
		"weighted":   sampler.Weighted{Rows: weights},
		"balanced":   sampler.Weighted{Balanced: true, Distinct: true},
		"chain":      sampler.Chain{sampler.Shuffle{}, sampler.Sequential{Count: 20}},
	} {
		add(name, d, sampler.Spec{Order: order, Batch: 6})
	}
	add("budget", d, sampler.Spec{Order: sampler.Shuffle{}, MaxSamples: 16, GroupByLength: true})
	subset := Must(d.Subset(ByLabel("class-1")))(t)
	add("subset", subset, Shuffled(6, 0))
	add("mixture", Must(Mix(Part{Source: subset, Weight: 2}, Part{Source: plain, Weight: 1}))(t), Shuffled(6, 0))
	return loaders
}

// goldenValues has padding, runs and outliers, so that each form uses all its parts.
func goldenValues() (values []int64) {
	for i := range 1500 {
		switch {
		case i%250 >= 40+i/25:
			values = append(values, 0)
		case i%53 == 7:
			values = append(values, int64(i)*1001)
		default:
			values = append(values, int64(i*i%97-20))
		}
	}
	return values
}

func writeGolden(t *testing.T, path string) {
	st := OpenStore(t, path, nil)
	schema := Schema{Format: "csv", Columns: []string{"text"}}
	require.NoError(t, CommitAll(t, Must(st.CreateDataset("keyed", &DatasetOptions{ChunkSize: 64, Schema: schema}))(t), Sequences(0, 40)))
	require.NoError(t, CommitAll(t, Must(st.AppendDataset("keyed"))(t), Sequences(40, goldenRows)))
	plain := []Sequence{{Data: []byte("ab")}, {Data: []byte("cd")}, {Data: []byte("ef")}}
	CreateDataset(t, st, "plain", plain)
	for i := range goldenCopies {
		CreateDataset(t, st, fmt.Sprint("copy-", i), plain)
	}

	source := filepath.Join(filepath.Dir(path), "source.txt")
	require.NoError(t, os.WriteFile(source, []byte(goldenSource), 0o600))
	w := Must(st.CreateDataset("in-place", nil))(t)
	require.NoError(t, dataset.UseFile(w, source))
	require.NoError(t, dataset.AppendInPlace(w, Sequence{Data: []byte("alpha")}, []dataset.Extent{{Size: 5}}))
	require.NoError(t, dataset.AppendInPlace(w, Sequence{Data: []byte("<beta>")}, []dataset.Extent{{Offset: 6, At: 1, Size: 4}}))
	require.NoError(t, w.Commit())
	EditObject(t, st, "in-place", func(m *dataset.Manifest) { m.Files[0].Absolute = "/source.txt" }) // no machine's path belongs in the file

	for form := range intarray.Mixed {
		a := Must(st.CreateArray(fmt.Sprint("array-", int(form)), &ArrayOptions{Form: form}))(t)
		require.NoError(t, AppendArray(a, goldenValues()))
		require.NoError(t, a.Commit())
	}
	bins := Must(st.CreateBinnedArray("binned", &BinOptions{MaxBins: 4}))(t)
	require.NoError(t, bins.Append(0.5, 1.5, 2.5, 3.5, 0.5))
	require.NoError(t, bins.Commit())

	uniform := OpenNumbers(t, st, "uniform", ReservoirOptions{Capacity: 10, Seed: 7, Stream: 1})
	other := OpenNumbers(t, st, "other", ReservoirOptions{Capacity: 10, Seed: 7, Stream: 2})
	AddRange(t, other, 1000, 1050)
	AddRange(t, OpenNumbers(t, st, "newest", ReservoirOptions{Capacity: 4, Policy: Newest}), 0, 6)
	AddRange(t, uniform, 0, 50)
	paged := OpenNumbers(t, st, "paged", ReservoirOptions{Capacity: goldenPaged, Policy: Newest})
	AddRange(t, paged, 0, goldenPaged)
	Must(MergeReservoirs(t.Context(), st, "merged", ReservoirOptions{Seed: 8}, uniform, other))(t)
	Must(st.Checkpoint(CheckpointOptions{Step: 1, Name: "first", Blobs: map[string]io.Reader{"model": strings.NewReader("model 1")}}))(t)
	AddRange(t, uniform, 50, 60)
	CheckpointWith(t, st, 2, "model 2")
	AddRange(t, uniform, 60, 70)
	Must(st.Rollback(1))(t)
	AddRange(t, uniform, 50, 100)
	AddRange(t, paged, goldenPaged, goldenPaged+2)
	require.NoError(t, uniform.Sample(make([]int, 3)))
	for _, open := range goldenLoaders(t, st) {
		TakeKeys(t, open(), 3)
	}
	CheckpointWith(t, st, 3, "model 3")
	for i := range goldenCopies {
		Must(st.Checkpoint(CheckpointOptions{Step: 3, Name: fmt.Sprint("copy-", i), Blobs: map[string]io.Reader{"model": strings.NewReader("model 3")}}))(t)
	}

	// What follows comes from handles that never stopped, so the test compares a resumed run with an unbroken one.
	backup := path + ".backup"
	require.NoError(t, st.Backup(t.Context(), backup, nil))
	next := goldenFuture(t, st)
	require.NoError(t, st.Close())
	require.NoError(t, os.Rename(backup, path))
	useFeatures(t, path)
	leaveSpareBlocks(t, path)
	require.NoError(t, os.WriteFile(filepath.Join(filepath.Dir(path), "next.txt"), []byte(next), 0o600))
}

// useFeatures adds those of format 2 that the store lacks so far.
func useFeatures(t *testing.T, path string) {
	defer func(usual int) { state.MaxLineage = usual }(state.MaxLineage)
	state.MaxLineage = 2
	for range 2 {
		st := OpenStore(t, path, &Options{Keep: 100})
		AddRange(t, OpenNumbers(t, st, "demos", ReservoirOptions{Capacity: 9}), 0, 2)
		TakeKeys(t, Must(st.Loader("prompts", Must(st.Dataset("keyed"))(t), Shuffled(2, 0), nil))(t), 2)
		require.NoError(t, st.Close())
	}
	st := OpenStore(t, path, nil)
	w := Must(st.CreateDataset("pets", &DatasetOptions{Classes: []string{"cat", "dog", "owl"}}))(t)
	require.NoError(t, CommitAll(t, w, []Sequence{{Data: []byte("a"), Label: "owl"}, {Data: []byte("b"), Label: "cat"}}))
	require.NoError(t, st.Close())
}

// requireFeatures reads what useFeatures wrote, in a store that has resumed.
func requireFeatures(t *testing.T, st *Store) {
	root := state.KeeperOf(st).Saved.Root
	require.Equal(t, map[string]bool{"keep": true, "set_aside": true, "ancestry": true, "prepared": false}, root.Features())
	require.Equal(t, 100, st.Keep())
	require.Equal(t, []int{0, 1, 0, 1}, savedNumbers(t, st, "demos"))
	require.Equal(t, 4, stepOf(t, st, "prompts"))
	require.True(t, HeadOf(t, st).Loader("prompts").Collecting)
	ids := make([]int32, 2)
	require.NoError(t, Must(st.Dataset("pets"))(t).ReadClasses(ids, 0))
	require.Equal(t, []int32{2, 0}, ids)
}

func leaveSpareBlocks(t *testing.T, path string) {
	defer func(usual int) { blocks.TransactionBytes = usual }(blocks.TransactionBytes)
	blocks.TransactionBytes = 1
	st := OpenStore(t, path, nil)
	CreateDataset(t, st, "removed", Sequences(0, 1))
	require.NoError(t, st.Remove("removed", nil))
	require.NoError(t, st.Close())
}

// goldenFuture spells each loader's next batches, and each reservoir's contents, next adds and next draws.
func goldenFuture(t *testing.T, st *Store) string {
	var text bytes.Buffer
	loaders := goldenLoaders(t, st)
	for _, name := range slices.Sorted(maps.Keys(loaders)) {
		for _, keys := range TakeKeys(t, loaders[name](), 8) {
			fmt.Fprintln(&text, name, keys)
		}
	}
	for _, name := range []string{"uniform", "newest", "merged", "paged"} {
		r := OpenNumbers(t, st, name, ReservoirOptions{})
		fmt.Fprintln(&text, name, "holds", NumbersOf(t, r), "of", r.Seen())
		AddRange(t, r, 5000, 5099)
		drawn := make([]int, 8)
		require.NoError(t, r.Sample(drawn))
		fmt.Fprintln(&text, name, "then holds", NumbersOf(t, r), "and draws", drawn)
	}
	return text.String()
}

func TestGoldenStores(t *testing.T) {
	if *addGolden != "" {
		require.NoError(t, os.Mkdir(filepath.Join("../testdata", *addGolden), 0o755))
		writeGolden(t, filepath.Join("../testdata", *addGolden, "store.db"))
	}
	folders := Must(filepath.Glob("../testdata/format-*"))(t)
	require.NotEmpty(t, folders)
	for _, folder := range folders {
		dir := filepath.Join(t.TempDir(), filepath.Base(folder))
		require.NoError(t, os.CopyFS(dir, os.DirFS(folder)))
		path := filepath.Join(dir, "store.db")
		before := Must(os.ReadFile(path))(t)
		reader := OpenStore(t, path, &Options{ReadOnly: true})
		requireGoldenContents(t, reader, dir)
		require.NoError(t, reader.Close())
		require.True(t, bytes.Equal(before, Must(os.ReadFile(path))(t)), "a reader changed the file")

		st := OpenStore(t, path, nil)
		requireGoldenContents(t, OpenStore(t, path, &Options{ReadOnly: true}), dir)
		requireGoldenContents(t, st, dir)
		require.Equal(t, string(Must(os.ReadFile(filepath.Join(dir, "next.txt")))(t)), goldenFuture(t, st))
		require.NoError(t, st.Flush())
		require.Equal(t, reader.Format(), st.Format(), "nothing new was used")
	}
}

func TestGoldenReservoirStreams(t *testing.T) {
	for _, folder := range Must(filepath.Glob("../testdata/format-*"))(t) {
		stream := Must(os.ReadFile(filepath.Join(folder, "merged.reservoir")))(t)
		imported := Must(ImportReservoir(NewStore(t), "merged", NumberCodec{}, bytes.NewReader(stream)))(t)
		stored := OpenNumbers(t, OpenStore(t, filepath.Join(folder, "store.db"), &Options{ReadOnly: true}), "merged", ReservoirOptions{})
		require.Equal(t, stored.Stats(), imported.Stats())
		require.Equal(t, NumbersOf(t, stored), NumbersOf(t, imported))
		var again bytes.Buffer
		require.NoError(t, imported.Export(&again))
		require.Equal(t, stream, again.Bytes())
	}
}

// requireGoldenContents reads all of a golden store, and resumes it.
func requireGoldenContents(t *testing.T, st *Store, dir string) {
	Must(Verify(t.Context(), st.Path(), nil))(t)
	require.Equal(t, Sequences(0, goldenRows), RowsOf(t, st, "keyed"))
	require.Equal(t, "data of 44", string(Must(Must(st.Dataset("keyed"))(t).Get("key-44"))(t).Data))
	require.Equal(t, []string{"text"}, Must(st.Dataset("keyed"))(t).Schema().Columns)
	require.Equal(t, Sequence{Key: "2", Data: []byte("ef"), Samples: 1, Label: ""}, RowsOf(t, st, "plain")[2])
	require.Equal(t, []Sequence{{Key: "0", Data: []byte("alpha"), Samples: 1, Label: ""}, {Key: "1", Data: []byte("<beta>"), Samples: 1, Label: ""}}, RowsOf(t, st, "in-place"))
	for form := range intarray.Mixed {
		values := Must(DecodeArrayRange[int64](nil, Must(st.Array(fmt.Sprint("array-", int(form))))(t), 0, 1500))(t)
		require.Equal(t, goldenValues(), values)
	}
	require.Len(t, state.KeeperOf(st).Saved.Objects, 2)
	require.Equal(t, RowsOf(t, st, "plain"), RowsOf(t, st, "copy-63"))
	paged := ManifestOf[reservoir.Manifest](t, st, HeadOf(t, st).Reservoir("paged"))
	require.Len(t, paged.Segments.Pages, 1)
	require.Len(t, paged.Segments.Tail.Records, 1)
	binned := Must(st.BinnedArray("binned", 4))(t)
	require.Equal(t, []int64{0, 1, 2, 3, 0}, Must(DecodeArrayRange[int64](nil, binned, 0, 5))(t))
	require.Equal(t, 2, binned.Edges().Bin(2.5))

	var history []string
	require.Len(t, st.Checkpoints(), 5+goldenCopies)
	for _, cp := range st.Checkpoints()[:5] {
		seen := Must(OpenReservoirAt(cp, "uniform", codec.Raw{Stored: "number"}))(t).Seen()
		history = append(history, fmt.Sprintln(cp.ID, cp.Step, cp.Name, cp.Origin, cp.Abandoned, state.KeeperOf(st).Saved.History.Get(cp.ID).Parent, seen))
	}
	require.Equal(t, []string{
		"1 1 first checkpoint false 0 50\n", "2 2  checkpoint true 1 60\n", "3 2  automatic false 2 70\n",
		"4 1  rollback false 1 50\n", "5 3  checkpoint false 4 100\n",
	}, history)
	require.Equal(t, "model 3", ModelOf(t, Must(st.Resume())(t)))
	if filepath.Base(dir) != "format-1" {
		requireFeatures(t, st)
	}

	next := string(Must(os.ReadFile(filepath.Join(dir, "next.txt")))(t))
	for name := range goldenLoaders(t, st) { // from the stored spec, subset and weights alone
		require.Contains(t, next, fmt.Sprintln(name, TakeKeys(t, Must(st.CopyLoader(name, nil, nil))(t), 1)[0]))
	}
}
