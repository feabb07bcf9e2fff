package main

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

// sampleStore has "train", with keys k0 to k23 in the classes c0 to c3, and "extra", with 3 unlabelled rows.
func sampleStore(t *testing.T) string {
	t.Helper()
	path := storePath(t)
	editStore(t, path, func(st *store.Store) {
		train, err := st.CreateDataset("train", &store.DatasetOptions{ChunkSize: 3})
		require.NoError(t, err)
		for i := range 24 {
			require.NoError(t, train.Append(store.Sequence{Key: fmt.Sprint("k", i), Data: []byte("x"), Samples: 1 + i%5, Label: fmt.Sprint("c", i%4)}))
		}
		require.NoError(t, train.Commit())
		extra, err := st.CreateDataset("extra", nil)
		require.NoError(t, err)
		for _, key := range []string{"a b", "tab\there", "é"} {
			require.NoError(t, extra.Append(store.Sequence{Key: key, Data: []byte("y")}))
		}
		require.NoError(t, extra.Commit())
	})
	return path
}

// sampled runs sample with --json, and flags that are split at spaces.
func sampled(t *testing.T, path, flags string) []batchLine {
	t.Helper()
	return jsonLines[batchLine](t, append([]string{"sample", path}, strings.Fields(flags)...)...)
}

func keysIn(lines []batchLine) (keys []string) {
	for _, line := range lines {
		keys = append(keys, line.Keys...)
	}
	return keys
}

func TestSampleGivesTheLibrarysBatches(t *testing.T) {
	path := sampleStore(t)
	weights := make([]float64, 24)
	weights[3], weights[7] = 0.5, 2
	weightFile := tempFile(t, "w.csv", "id,w\n"+strings.Repeat("x,0\n", 3)+"x,.5\n"+strings.Repeat("x,0\n", 3)+"x,2\n"+strings.Repeat("x,0\n", 16))
	chain := `{"order":[{"list":{"rows":[3,1,1]}},{"shuffle":{}}],"batch":2}`
	chained := sampler.Spec{Order: sampler.Chain{sampler.List{Rows: []int{3, 1, 1}}, sampler.Shuffle{}}, Batch: 2}
	for flags, spec := range map[string]sampler.Spec{
		"--batch 5 --seed 7 --last drop":                  {Order: sampler.Shuffle{}, Batch: 5, Seed: 7, Last: sampler.Drop},
		"--batch 5 --once --count 9":                      {Order: sampler.Shuffle{Once: true, Count: 9}, Batch: 5},
		"--batch 5 --order Sequential":                    {Order: sampler.Sequential{}, Batch: 5},
		"--batch 5 --order random --count 30":             {Order: sampler.Random{Count: 30}, Batch: 5},
		"--batch 5 --order window":                        {Order: sampler.Window{}, Batch: 5},
		"--batch 5 --window 2":                            {Order: sampler.Window{Chunks: 2}, Batch: 5},
		"--batch 5 --window-samples 20":                   {Order: sampler.Window{Samples: 20}, Batch: 5},
		"--p 2 --k 3":                                     {Order: sampler.PK{P: 2, K: 3}},
		"--order pk --p 2 --k 3 --batch 6":                {Order: sampler.PK{P: 2, K: 3}},
		"--batch 5 --order per-class --k 3":               {Order: sampler.PerClass{K: 3}, Batch: 5},
		"--batch 5 --k 3 --sorted":                        {Order: sampler.PerClass{K: 3, Sorted: true}, Batch: 5},
		"--batch 5 --order weighted":                      {Order: sampler.Weighted{Balanced: true}, Batch: 5},
		"--batch 5 --class-weight c1=9 --balanced":        {Order: sampler.Weighted{Classes: map[string]float64{"c1": 9}, Balanced: true}, Batch: 5},
		"--batch 5 --distinct --count 7":                  {Order: sampler.Weighted{Balanced: true, Distinct: true, Count: 7}, Batch: 5},
		"--batch 5 --column w --weights " + weightFile:    {Order: sampler.Weighted{Rows: weights}, Batch: 5},
		"--max-samples 12 --group-by-length":              {Order: sampler.Shuffle{}, MaxSamples: 12, GroupByLength: true},
		"--spec " + chain:                                 chained,
		"--spec " + tempFile(t, "s.json", "\ufeff"+chain): chained,
	} {
		var want []batchLine
		editStore(t, path, func(st *store.Store) {
			ds, err := st.Dataset("train")
			require.NoError(t, err)
			spec.Epochs = 2
			loader, err := st.Loader("", ds, spec, nil)
			require.NoError(t, err)
			for b, err := range loader.Batches(t.Context()) {
				require.NoError(t, err)
				line := batchLine{Step: b.Step, Epoch: b.Epoch}
				for i := range b.Len() {
					line.Keys, line.Labels = append(line.Keys, b.Key(i)), append(line.Labels, b.Label(i))
				}
				want = append(want, line)
			}
		})
		require.Equal(t, want, sampled(t, path, "train --epochs 2 "+flags), flags)
		require.Equal(t, want[1:3], sampled(t, path, "train --from-step 1 --steps 2 "+flags), flags)
	}
}

func TestSampleStops(t *testing.T) {
	path := sampleStore(t)
	for flags, steps := range map[string]int{"": 3, "--steps 7": 7, "--epochs 2": 6, "--epochs 2 --steps 7": 6, "--from-step 4": 2, "--from-step 3 --epochs 1": 0} {
		require.Len(t, sampled(t, path, "train --batch 10 "+flags), steps, flags)
	}
}

func TestSampleText(t *testing.T) {
	path := sampleStore(t)
	require.Equal(t, "0\tk0\tc0\n0\tk1\tc1\n", storectl.ok(t, "sample", path, "train", "--order", "sequential", "--batch", "2", "--steps", "1"))
	require.Equal(t, "0\ta b\n0\ttab\\u0009here\n1\té\n1\ta b\tpadding\n",
		storectl.ok(t, "sample", path, "extra", "--order", "sequential", "--batch", "2", "--last", "pad"))
	require.Equal(t, `{"step":1,"epoch":0,"keys":[]}`+"\n",
		storectl.ok(t, "sample", path, "extra", "--json", "--batch", "2", "--rank", "1", "--world", "2", "--from-step", "1"))
}

func TestSampleSubsetsAndMixtures(t *testing.T) {
	path := sampleStore(t)
	keys := func(flags string) []string {
		return keysIn(sampled(t, path, "train --order sequential --batch 4 "+flags))
	}
	require.Equal(t, []string{"k17", "k18", "k21", "k22"}, keys("--label c1 --label c2 --range 16:"))
	require.Equal(t, []string{"k2", "k9"}, keys("--range :10 --rows "+tempFile(t, "rows.txt", "9\r\n2\r\n20\r\n")))
	training, validation := keys("--split training --split-fraction 0.4"), keys("--split validation --split-fraction 0.4")
	require.ElementsMatch(t, keys(""), append(training, validation...))
	require.Greater(t, len(training), len(validation))

	line := sampled(t, path, "train --order sequential --batch 3 --mix extra=1 --mix train=2")[0]
	require.Equal(t, batchLine{Keys: []string{"k0", "a b", "k1"}, Labels: []string{"c0", "", "c1"}, Datasets: []string{"train", "extra", "train"}}, line)
}

func TestSampleCursor(t *testing.T) {
	path := sampleStore(t)
	const flags = "train --batch 5 --label c1 --label c2 "
	want := sampled(t, path, flags+"--epochs 3")
	require.Equal(t, want[:2], sampled(t, path, flags+"--cursor mine --steps 2"))
	require.Equal(t, want[2:3], sampled(t, path, flags+"--cursor mine"), "to the end of the epoch")
	require.Equal(t, want[3:4], sampled(t, path, "train --cursor mine --steps 1"), "with the saved settings")
	require.Contains(t, storectl.fails(t, exitBadInput, "sample", path, "train", "--cursor", "mine", "--batch", "6"), "batch was 5, is now 6")
	storectl.fails(t, exitBadInput, "sample", path, "extra", "--cursor", "mine")
	require.Equal(t, want[4:], sampled(t, path, "train --cursor mine --epochs 3"))
	require.Empty(t, sampled(t, path, "train --cursor mine --epochs 3"))
	require.Equal(t, want[:1], sampled(t, path, flags+"--cursor mine --restart --steps 1"))
}

func TestSampleATrainersLoader(t *testing.T) {
	data, run := sampleStore(t), storePath(t)
	want := sampled(t, data, "train --p 2 --k 2 --seed 3 --range 4: --epochs 2")
	editStore(t, data, func(dataStore *store.Store) {
		editStore(t, run, func(st *store.Store) {
			ds, err := dataStore.Dataset("train")
			require.NoError(t, err)
			subset, err := ds.Subset(store.ByRange(4, 24))
			require.NoError(t, err)
			loader, err := st.Loader("main", subset, sampler.Spec{Order: sampler.PK{P: 2, K: 2}, Seed: 3}, nil)
			require.NoError(t, err)
			require.NoError(t, loader.Seek(2))
			_, err = st.Checkpoint(store.CheckpointOptions{Step: 2})
			require.NoError(t, err)
			require.NoError(t, loader.Seek(4))
		})
	})
	before, err := os.ReadFile(run)
	require.NoError(t, err)
	with := "--steps 1 --data-store " + data
	require.Equal(t, want[4:5], sampled(t, run, "main "+with))
	require.Equal(t, want[2:3], sampled(t, run, "main --at latest "+with))
	require.Equal(t, want[7:8], sampled(t, run, "main --from-step 7 "+with))
	require.Equal(t, want[:1], sampled(t, run, "train --cursor main --from-step 0 "+with))
	require.Contains(t, storectl.fails(t, exitNotFound, "sample", run, "main"), "--data-store")
	storectl.fails(t, exitBadInput, "sample", run, "main", "--seed", "4")
	require.Contains(t, storectl.fails(t, exitBadInput, "sample", run, "train", "--cursor", "main", "--data-store", data), "--checkpoint")
	after, err := os.ReadFile(run)
	require.NoError(t, err)
	require.Equal(t, before, after)

	require.Equal(t, want[2:3], sampled(t, run, "train --cursor main --checkpoint "+with))
	require.Equal(t, want[3:4], sampled(t, run, "main --at latest "+with))
}

func TestSampleRefusals(t *testing.T) {
	path := sampleStore(t)
	for flags, advice := range map[string]string{
		"train":                                                           "--batch or --max-samples",
		"train --batch 2 --order shufle":                                  "use one of",
		"train --batch 2 --order window --p 2":                            "--p cannot be used with the order window",
		"train --batch 2 --window 2 --p 2":                                "no order takes all of",
		"train --p 5 --k 2":                                               "lower p",
		"extra --p 1 --k 2":                                               "needs labels",
		"train --batch 2 --rank 2 --world 2":                              "no rank 2",
		"train --batch 2 --steps 0":                                       "at least 1",
		"train --batch 2 --restart":                                       "need --cursor",
		"train --batch 2 --last keep":                                     "short, drop or pad",
		"train --batch 2 --label cat":                                     `"cat"`,
		"train --batch 2 --range 5":                                       "FROM:TO",
		"train --batch 2 --split test":                                    "training or validation",
		"train --batch 2 --split-seed 1":                                  "which side",
		"train --batch 2 --mix extra":                                     "DATASET=WEIGHT",
		"train --batch 2 --mix extra=NaN":                                 "finite",
		"train --batch 2 --class-weight c0=1":                             "has no weight",
		"train --batch 2 --spec {}":                                       "--batch cannot be used with --spec",
		"train --spec {":                                                  "--spec",
		"train --batch 9 --from-step 4 --epochs 1":                        "past the end",
		"train --batch 2 --weights " + tempFile(t, "w.txt", "1\nheavy\n"): "w.txt",
	} {
		require.Contains(t, storectl.fails(t, exitBadInput, append([]string{"sample", path}, strings.Fields(flags)...)...), advice)
	}
}

func TestSampleCursorDoesNotRestartOnStaleRows(t *testing.T) {
	path := storePath(t)
	storectl.ok(t, "import", path, "extra", tempFile(t, "first.txt", "a\nb\nc\n"))
	first := sampled(t, path, "extra --batch 9 --cursor mine")
	require.Equal(t, first, sampled(t, path, "extra --cursor mine --restart"))
	storectl.ok(t, "import", path, "extra", tempFile(t, "more.txt", "more\n"), "--append")
	restart := []string{"sample", path, "extra", "--cursor", "mine", "--restart"}
	require.Contains(t, storectl.fails(t, exitBadInput, restart...), "give its settings again")
	for _, args := range [][]string{restart[:5], append(restart[:5:5], "--batch", "9")} {
		require.Contains(t, storectl.fails(t, exitBadInput, args...), "--range 0:3")
	}
	require.Equal(t, 1, sampled(t, path, "extra --batch 9 --cursor mine --range 0:3")[0].Step)
	require.Len(t, sampled(t, path, "extra --cursor mine")[0].Keys, 3, "the range is now one of its settings")
	require.Len(t, sampled(t, path, "extra --batch 9 --cursor mine --restart")[0].Keys, 4)

	storectl.ok(t, "rm", path, "extra")
	storectl.ok(t, "import", path, "extra", tempFile(t, "other.txt", "other\n"))
	require.Contains(t, storectl.fails(t, exitBadInput, restart...), "give its settings again")
}

func TestSampleALoaderNamedAfterItsDataset(t *testing.T) {
	path := sampleStore(t)
	want := sampled(t, path, "train --batch 5 --seed 3 --cursor train")
	require.Equal(t, want[2:3], sampled(t, path, "train --from-step 2 --steps 1"))
	require.Len(t, sampled(t, path, "train --batch 24"), 1, "settings mean the dataset")
}

func TestMaxSamplesNeedsCounts(t *testing.T) {
	path := storePath(t)
	call{stdin: "one two\nthree\n"}.ok(t, "import", path, "text", "-")
	call{stdin: "1 2\n3\n"}.ok(t, "import", path, "tokens", "-", "--dtype", "uint8")
	require.Contains(t, storectl.fails(t, exitBadInput, "sample", path, "text", "--max-samples", "9", "--range", ":1"), "--samples")
	require.Empty(t, storectl.run(t, "sample", path, "tokens", "--max-samples", "9").stderr)
	require.Contains(t, storectl.fails(t, exitBadInput, "sample", path, "tokens", "--mix", "text=1", "--batch", "2"), "schemas differ")
	call{stdin: "4\n5 \n"}.ok(t, "import", path, "singles", "-", "--dtype", "uint8")
	mixed := storectl.run(t, "sample", path, "tokens", "--mix", "singles=1", "--max-samples", "9")
	require.Equal(t, exitDone, mixed.status)
	require.Contains(t, mixed.stderr, "every sequence of singles")
}
