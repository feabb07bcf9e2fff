package ingest_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"

	"github.com/samplestore/samplestore/store"
	"github.com/samplestore/samplestore/store/ingest"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// scratchStore opens a store that done removes.
func scratchStore() (st *store.Store, done func()) {
	dir := must(os.MkdirTemp("", "example"))
	st = must(store.Open(filepath.Join(dir, "data.db"), nil))
	return st, func() {
		_ = st.Close()
		_ = os.RemoveAll(dir)
	}
}

func ExampleImport() {
	st, done := scratchStore()
	defer done()

	file := strings.NewReader("ID;Text;Mood\n007;shaken;calm\n008;stirred;cross\n")
	must(ingest.Import(context.Background(), st, "train", []string{"-"}, &ingest.Options{Key: "id", Label: "mood", Stdin: file}))

	ds := must(st.Dataset("train"))
	seq := must(ds.Get("007"))
	fmt.Printf("%s %s\n", seq.Label, must(ingest.Fields(nil, seq.Data))[1])
	fmt.Printf("%s\n", ingest.AppendText(nil, ds.Schema(), seq.Data))
	// Output:
	// calm shaken
	// {"ID":"007","Text":"shaken","Mood":"calm"}
}

func ExampleImport_tokens() {
	st, done := scratchStore()
	defer done()

	file := strings.NewReader(`{"ids": [101, 7592, 102]}` + "\n" + `{"ids": [101, 102]}`)
	must(ingest.Import(context.Background(), st, "train", []string{"-"}, &ingest.Options{Data: "ids", DType: "uint16", Stdin: file}))

	ds := must(st.Dataset("train"))
	tokens := must(store.TensorsOf[uint16](ds.Schema()))
	for batch, err := range ds.Scan() {
		for i := range must(batch, err).Len() {
			fmt.Println(tokens.At(batch, i), batch.Samples(i))
		}
	}
	// Output:
	// [101 7592 102] 3
	// [101 102] 2
}

func ExampleParseCTF() {
	var words ingest.CTFValues[float32]
	record := []byte("7 |word 12:1 |# the\n7 |word 3:0.5 40:0.5\n")
	if err := ingest.ParseCTF(&words, record, ingest.CTFStream{Name: "word", Dim: 100, Sparse: true}); err != nil {
		log.Fatal(err)
	}
	fmt.Println(words.Samples, words.Offsets, words.Indices, words.Values)
	// Output: 2 [0 1 3] [12 3 40] [1 0.5 0.5]
}
