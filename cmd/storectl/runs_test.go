package main

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

// numberedLines returns the lines "<prefix><from>" up to but not including "<prefix><to>".
func numberedLines(prefix string, from, to int) string {
	var b strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&b, "%s%d\n", prefix, i)
	}
	return b.String()
}

// newRun returns a store that has a dataset "train" of 40 sequences, ready for trainTo.
func newRun(t *testing.T) string {
	t.Helper()
	sequences := make([]store.Sequence, 40)
	for i := range sequences {
		sequences[i].Data = fmt.Appendf(nil, "row %d", i)
	}
	return storeWith(t, sequences...)
}

// trainTo is a training program. At each step it adds a batch of 4 from loader "main" to reservoir
// "replay", draws 3 samples, and makes a checkpoint; that of step 2 is named "early". It returns
// the draws. On a new run the checkpoint of step n has id n+1.
func trainTo(t *testing.T, path string, lastStep int) (drawn []string) {
	t.Helper()
	editStore(t, path, func(st *store.Store) {
		_, err := st.Resume()
		require.NoError(t, err)
		ds, err := st.Dataset("train")
		require.NoError(t, err)
		loader, err := st.Loader("main", ds, sampler.Spec{Order: sampler.Shuffle{}, Batch: 4, Seed: 7}, nil)
		require.NoError(t, err)
		replay, err := store.OpenReservoir(st, "replay", codec.Bytes{}, store.ReservoirOptions{Capacity: 10, Seed: 7})
		require.NoError(t, err)
		for batch, err := range loader.Batches(t.Context()) {
			require.NoError(t, err)
			for i := range batch.Len() {
				require.NoError(t, replay.Add(batch.Data(i)))
			}
			samples := make([][]byte, 3)
			require.NoError(t, replay.Sample(samples))
			for _, sample := range samples {
				drawn = append(drawn, string(sample))
			}
			o := store.CheckpointOptions{Step: batch.Step + 1, Blobs: map[string]io.Reader{
				"model": strings.NewReader(fmt.Sprint("weights ", batch.Step+1)), "config": strings.NewReader("lr=1"),
			}}
			if o.Step == 2 {
				o.Name = "early"
			}
			_, err = st.Checkpoint(o)
			require.NoError(t, err)
			if o.Step >= lastStep {
				break
			}
		}
	})
	return drawn
}

// trainedRun returns a run that has made this many steps.
func trainedRun(t *testing.T, steps int) string {
	t.Helper()
	path := newRun(t)
	trainTo(t, path, steps)
	return path
}

func linesOf(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }
