package main

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"strconv"

	"github.com/samplestore/samplestore/codec/intarray"
)

type table struct {
	columns           []intarray.Array
	hists             [][]intarray.Sums // room for each column's histogram
	labels            []float64         // 0 or 1
	training, heldOut []int
}

// readTable bins each column by the quantiles of its training rows.
func readTable(path string) (*table, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.TrimLeadingSpace = true
	records, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(records) < 2 {
		return nil, fmt.Errorf("%s has no rows", path)
	}
	records, last := records[1:], len(records[0])-1

	t := &table{labels: categories(records, last)}
	for row, label := range t.labels {
		if label != 0 && label != 1 {
			return nil, fmt.Errorf("%s: row %d has the label %q, and the last column must have two values", path, row+1, records[row][last])
		}
		if (row+1)%holdOutEvery == 0 {
			t.heldOut = append(t.heldOut, row)
		} else {
			t.training = append(t.training, row)
		}
	}
	for field := range last {
		values := numbers(records, field)
		var seen []float64
		for _, row := range t.training {
			seen = append(seen, values[row])
		}
		edges, err := intarray.FindEdges(seen, intarray.DefaultBins)
		if err != nil {
			return nil, err
		}
		t.columns = append(t.columns, edges.Encode(values))
		t.hists = append(t.hists, make([]intarray.Sums, edges.HistogramLen()))
	}
	return t, nil
}

func missing(text string) bool { return text == "" || text == "?" }

// numbers reads a column as numbers, or as categories if it has other text.
func numbers(records [][]string, field int) []float64 {
	values := make([]float64, len(records))
	for row, record := range records {
		var err error
		if missing(record[field]) {
			values[row] = math.NaN()
		} else if values[row], err = strconv.ParseFloat(record[field], 64); err != nil {
			return categories(records, field)
		}
	}
	return values
}

// categories numbers a column's texts in order of first appearance.
func categories(records [][]string, field int) []float64 {
	values, ids := make([]float64, len(records)), map[string]float64{}
	for row, record := range records {
		id, seen := ids[record[field]]
		if missing(record[field]) {
			id = math.NaN()
		} else if !seen {
			id = float64(len(ids))
			ids[record[field]] = id
		}
		values[row] = id
	}
	return values
}
