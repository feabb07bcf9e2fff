// Command train teaches a small text classifier from a store. Kill it whenever
// you like and start it again: it goes on from its last checkpoint, and ends with
// the very weights of a run that was left alone.
//
//	go run ./examples/train [flags] [FILE]
//
// FILE is JSON Lines, CSV or TSV, with a text and a label in each record. Without
// it the program learns sample.jsonl, 300 requests to a voice assistant that are
// model-written and model-labelled.
package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"

	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

var (
	storePath  = flag.String("store", "", "the store's `file` (default: the data's name with .db, in this folder)")
	textField  = flag.String("text", "text", "the `field` that holds the text")
	labelField = flag.String("label", "label", "the `field` that holds the label")
	epochs     = flag.Int("epochs", 8, "passes over the data; raise it to train a finished run further")
	every      = flag.Int("every", 100, "checkpoint after this many `steps`, and after each epoch")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if flag.NArg() > 1 || *epochs < 1 || *every < 1 {
		log.Fatal("train takes one file at most, after the flags; -epochs and -every must be 1 or more")
	}
	if err := run(context.Background(), flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, file string) (err error) {
	name, err := datasetName(file)
	if err != nil {
		return err
	}
	st, err := store.Open(cmp.Or(*storePath, defaultStore(file)), nil)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, st.Close()) }()

	ds, err := importOnce(ctx, st, name, file)
	if err != nil {
		return err
	}
	classes, err := ds.Classes()
	if err != nil {
		return err
	}
	if len(classes) < 2 {
		return fmt.Errorf("the field %q has %d distinct labels; there must be 2 or more", *labelField, len(classes))
	}
	m := newModel(len(classes))
	if err := train(ctx, st, ds, m); err != nil {
		return err
	}
	return evaluate(ds, m)
}

func train(ctx context.Context, st *store.Store, ds *store.Dataset, m *model) error {
	// Resume puts the loader back where it was when these weights were saved.
	cp, err := st.Resume()
	if err != nil {
		return err
	}
	loader, err := st.Loader("main", ds, sampler.Spec{Order: sampler.Shuffle{}, Batch: 32, Seed: 7, Epochs: *epochs}, nil)
	if err != nil {
		return err
	}
	if cp.Step > 0 {
		weights, err := cp.Blob("weights")
		if err != nil {
			return err
		}
		if err := m.load(weights); err != nil {
			return err
		}
	}
	fmt.Printf("%s: %d texts, %d classes, starting at step %d\n", st.Path(), ds.Len(), m.classes, cp.Step)

	for batch, err := range loader.Batches(ctx) {
		if err != nil {
			return err
		}
		loss := 0.0
		for i := range batch.Len() {
			if !heldOut(batch.Row(i)) && batch.Class(i) >= 0 {
				loss += m.learn(batch.Data(i), batch.Class(i)) / float64(batch.Len())
			}
		}
		if step := batch.Step + 1; step%*every == 0 || batch.EndsEpoch {
			blobs := map[string]io.Reader{"weights": bytes.NewReader(m.save())}
			if _, err := st.Checkpoint(store.CheckpointOptions{Step: step, Blobs: blobs}); err != nil {
				return err
			}
			fmt.Printf("epoch %d  step %4d  loss %.3f  checkpointed\n", batch.Epoch, step, loss)
		}
	}
	return nil
}

// heldOut sets every seventh row aside to be tested on.
func heldOut(row int) bool { return row%7 == 0 }

func evaluate(ds *store.Dataset, m *model) error {
	right, total := 0, 0
	for batch, err := range ds.Scan() {
		if err != nil {
			return err
		}
		for i := range batch.Len() {
			if heldOut(batch.Row(i)) && batch.Class(i) >= 0 {
				total++
				if m.predict(batch.Data(i)) == batch.Class(i) {
					right++
				}
			}
		}
	}
	digest := sha256.Sum256(m.save())
	fmt.Printf("held-out accuracy %.1f%% (%d of %d, chance %.1f%%), weights %x\n",
		100*float64(right)/float64(max(total, 1)), right, total, 100/float64(m.classes), digest[:8])
	return nil
}
