// Command gbdt trains gradient-boosted trees on binned columns, and reports their accuracy
// on rows that it held out.
//
//	go run ./examples/gbdt adult.csv
//
// The file is a CSV table with a header, whose last column has two values, such as the
// UCI Adult census table. Every fifth row is held out.
package main

import (
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"os"
)

const (
	trees        = 100
	holdOutEvery = 5
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: gbdt TABLE.csv")
	}
	if _, err := run(os.Stdout, os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

// run returns the accuracy on the held-out rows.
func run(out io.Writer, path string) (accuracy float64, err error) {
	t, err := readTable(path)
	if err != nil {
		return 0, err
	}
	if len(t.heldOut) == 0 {
		return 0, errors.New("the table has too few rows")
	}
	size := 0
	for _, column := range t.columns {
		size += column.Size()
	}
	fmt.Fprintf(out, "%d rows, %d columns, %d bytes binned\n", len(t.labels), len(t.columns), size)

	b := &booster{table: t, scores: make([]float64, len(t.labels))}
	for tree := 1; tree <= trees; tree++ {
		if err := b.grow(t.training, t.heldOut, maxDepth); err != nil {
			return 0, err
		}
		if tree%20 == 0 {
			accuracy = b.accuracy(t.heldOut)
			fmt.Fprintf(out, "%3d trees: %.2f%% on %d held-out rows\n", tree, 100*accuracy, len(t.heldOut))
		}
	}
	return accuracy, nil
}

func (b *booster) accuracy(rows []int) float64 {
	right := 0
	for _, row := range rows {
		if math.Round(b.probability(row)) == b.labels[row] {
			right++
		}
	}
	return float64(right) / float64(len(rows))
}
