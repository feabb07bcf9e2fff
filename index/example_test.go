package index_test

import (
	"fmt"
	"slices"

	"github.com/samplestore/samplestore/index"
)

func ExamplePlaces() {
	linesOfEachFile := []uint32{1000, 20, 500}
	places := index.NewPlaces(linesOfEachFile)
	file, line := places.Find(1025)
	fmt.Println(places.Rows(), file, line)
	// Output: 1520 2 5
}

func ExampleChunker() {
	chunker := index.Chunker{Limit: 100}
	for _, size := range []int{60, 40, 70, 20} {
		if closed, ok := chunker.Add(1, size); ok {
			fmt.Println("closed:", closed.Rows, "rows of", closed.Bytes, "bytes")
		}
	}
	fmt.Println("open:", chunker.Open.Rows, "rows of", chunker.Open.Bytes, "bytes")
	// Output:
	// closed: 2 rows of 100 bytes
	// open: 2 rows of 90 bytes
}

func ExampleKeyBuffer() {
	words := []string{"ant", "bee", "cat"}
	var buffer index.KeyBuffer
	for row, word := range words {
		buffer.Add(index.HashKey(word), row)
	}
	var pages [][]byte
	run, err := buffer.Merge(nil, nil, func(page []byte) error {
		pages = append(pages, slices.Clone(page))
		return nil
	})
	if err != nil {
		panic(err)
	}

	// The table has only hashes, so the key in a row confirms it.
	find := func(word string) int {
		hash := index.HashKey(word)
		page, offset := run.Home(hash)
		row, rest := index.Probe(pages[page][offset:], hash)
		for row >= 0 && words[row] != word {
			row, rest = index.Probe(rest, hash)
		}
		return row
	}
	fmt.Println(find("cat"), find("dog"))
	// Output: 2 -1
}
