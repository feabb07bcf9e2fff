package store_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/samplestore/samplestore/store"
)

func ExampleStore_CreateArray() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("", "arrays")
	check(err)
	defer os.RemoveAll(dir)
	st, err := store.Open(filepath.Join(dir, "data.db"), nil)
	check(err)
	defer st.Close()

	w, err := st.CreateArray("tokens", nil)
	check(err)
	check(store.AppendArray(w, []uint16{101, 7592, 2088, 102}))
	check(w.Commit())

	tokens, err := st.Array("tokens")
	check(err)
	window, err := store.DecodeArrayRange[int32](nil, tokens, 1, 3)
	check(err)
	fmt.Println(tokens.Len(), window)
	// Output: 4 [7592 2088]
}
