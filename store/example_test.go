package store_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// scratchStore opens a new store, which the returned function closes and deletes.
func scratchStore() (*store.Store, func()) {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	st, err := store.Open(filepath.Join(dir, "run.db"), nil)
	check(err)
	return st, func() {
		check(st.Close())
		check(os.RemoveAll(dir))
	}
}

// The first run dies after step 2, with a checkpoint after step 1. The second goes on from there.
func Example() {
	st, done := scratchStore()
	defer done()

	w, err := st.CreateDataset("train", nil)
	check(err)
	for _, word := range strings.Fields("a b c d e f g h") {
		check(w.Append(store.Sequence{Data: []byte(word)}))
	}
	check(w.Commit())

	train := func(dieAt int) {
		cp, err := st.Resume()
		check(err)
		fmt.Println("resuming at step", cp.Step)
		ds, err := st.Dataset("train")
		check(err)
		loader, err := st.Loader("main", ds, sampler.Spec{Order: sampler.Sequential{}, Batch: 2, Epochs: 1}, nil)
		check(err)
		for batch, err := range loader.Batches(context.Background()) {
			check(err)
			fmt.Printf("step %d: %s\n", batch.Step, batch.Bytes())
			if batch.Step == dieAt {
				return
			}
			blobs := map[string]io.Reader{"model": strings.NewReader("weights")}
			_, err = st.Checkpoint(store.CheckpointOptions{Step: batch.Step + 1, Blobs: blobs})
			check(err)
		}
	}
	train(2)
	train(-1)
	// Output:
	// resuming at step 0
	// step 0: ab
	// step 1: cd
	// step 2: ef
	// resuming at step 2
	// step 2: ef
	// step 3: gh
}

func ExampleDataset_Get() {
	st, done := scratchStore()
	defer done()

	w, err := st.CreateDataset("pets", nil)
	check(err)
	check(w.Append(store.Sequence{Key: "img-7", Data: []byte("whiskers"), Label: "cat"}))
	check(w.Commit())

	ds, err := st.Dataset("pets")
	check(err)
	seq, err := ds.Get("img-7")
	check(err)
	fmt.Printf("%s: %s\n", seq.Label, seq.Data)
	_, err = ds.Get("img-8")
	fmt.Println(err)
	// Output:
	// cat: whiskers
	// dataset "pets" has no key "img-8"
}

// A rollback takes the replay buffer back together with the model.
func ExampleStore_Rollback() {
	st, done := scratchStore()
	defer done()

	replay, err := store.OpenReservoir(st, "replay", codec.Numbers[float32]{}, store.ReservoirOptions{Capacity: 100, Seed: 7})
	check(err)
	for i := range 1000 {
		check(replay.Add([]float32{float32(i), 0.5}))
	}
	good, err := st.Checkpoint(store.CheckpointOptions{Step: 1000})
	check(err)

	check(replay.AddBatch(make([][]float32, 500)))
	fmt.Println(replay.Len(), "held of", replay.Seen())
	_, err = st.Rollback(good.ID)
	check(err)
	fmt.Println(replay.Len(), "held of", replay.Seen())
	// Output:
	// 100 held of 1500
	// 100 held of 1000
}
