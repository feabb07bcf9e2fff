package store_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/samplestore/samplestore/sampler"
	"github.com/samplestore/samplestore/store"
)

// Two parts fruit to one part tree, though the dataset has more trees.
func ExampleMix() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	st, err := store.Open(filepath.Join(dir, "run.db"), nil)
	check(err)
	defer st.Close()
	w, err := st.CreateDataset("words", nil)
	check(err)
	for _, word := range strings.Fields("tree:ash tree:elm fruit:fig tree:oak fruit:pear tree:yew") {
		label, text, _ := strings.Cut(word, ":")
		check(w.Append(store.Sequence{Data: []byte(text), Label: label}))
	}
	check(w.Commit())
	words, err := st.Dataset("words")
	check(err)

	fruit, err := words.Subset(store.ByLabel("fruit"))
	check(err)
	trees, err := words.Subset(store.ByLabel("tree"))
	check(err)
	mixture, err := store.Mix(store.Part{Source: fruit, Weight: 2}, store.Part{Source: trees, Weight: 1})
	check(err)
	loader, err := st.Loader("main", mixture, sampler.Spec{Order: sampler.Sequential{}, Batch: 3, Epochs: 1}, nil)
	check(err)
	for batch, err := range loader.Batches(context.Background()) {
		check(err)
		fmt.Printf("%s %s %s\n", batch.Data(0), batch.Data(1), batch.Data(2))
	}
	// Output:
	// fig ash pear
	// fig elm pear
}
