package sampler_test

import (
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/samplestore/samplestore/sampler"
)

// table is Data in memory.
type table struct {
	labels    []string
	classes   []int32
	samples   []uint32
	chunkRows int
}

// classesOf returns rows grouped into classes "0", "1", ... of the given sizes, in chunks of 3.
func classesOf(sizes ...int) *table {
	d := &table{chunkRows: 3}
	for class, size := range sizes {
		d.labels = append(d.labels, strconv.Itoa(class))
		for range size {
			d.samples = append(d.samples, uint32(1+len(d.samples)*7%11))
			d.classes = append(d.classes, int32(class))
		}
	}
	return d
}

func (d *table) Len() int                   { return len(d.samples) }
func (d *table) Classes() ([]string, error) { return d.labels, nil }

func (d *table) Chunks() (chunks []sampler.Chunk, _ error) {
	for part := range slices.Chunk(d.samples, d.chunkRows) {
		chunk := sampler.Chunk{First: len(chunks) * d.chunkRows, Rows: len(part)}
		for _, n := range part {
			chunk.Samples += int(n)
		}
		chunks = append(chunks, chunk)
	}
	return chunks, nil
}

func (d *table) ReadClasses(dst []int32, from int) error {
	copy(dst, d.classes[from:])
	return nil
}

func (d *table) ReadSamples(dst []uint32, from int) error {
	copy(dst, d.samples[from:])
	return nil
}

func (d *table) classesAt(rows []int) (classes []int) {
	for _, row := range rows {
		classes = append(classes, int(d.classes[row]))
	}
	return classes
}

func mix(t testing.TB, parts ...sampler.Part) *sampler.Mixture {
	t.Helper()
	m, err := sampler.Mix(parts...)
	require.NoError(t, err)
	return m
}

func open(t testing.TB, spec sampler.Spec, data sampler.Data) *sampler.Stream {
	t.Helper()
	stream, err := sampler.New(spec, data)
	require.NoError(t, err)
	return stream
}

// batch is a whole batch and where it was.
type batch struct {
	at sampler.Position
	sampler.Draw
}

// drain returns a shard's batches from a position to the stream's end.
func drain(t testing.TB, stream *sampler.Stream, at sampler.Position, shard sampler.Shard) (batches []batch) {
	t.Helper()
	for {
		b := batch{at: at}
		var ok bool
		if at, ok = stream.Next(&b.Draw, at, shard); !ok {
			require.NoError(t, stream.Err())
			return batches
		}
		batches = append(batches, b)
	}
}

func batchesOf(t testing.TB, spec sampler.Spec, data sampler.Data) []batch {
	t.Helper()
	return drain(t, open(t, spec, data), sampler.Position{}, sampler.Shard{})
}

func rowsIn(batches []batch) (rows []int) {
	for _, b := range batches {
		rows = append(rows, b.Rows...)
	}
	return rows
}

// epochsOf returns the rows of each of an order's first epochs.
func epochsOf(t testing.TB, order sampler.Order, data sampler.Data, epochs int) [][]int {
	t.Helper()
	rows := make([][]int, epochs)
	for _, b := range batchesOf(t, sampler.Spec{Order: order, Batch: 1 << 20, Seed: 1, Epochs: epochs}, data) {
		rows[b.at.Epoch] = append(rows[b.at.Epoch], b.Rows...)
	}
	return rows
}

func upTo(n int) []int {
	rows := make([]int, n)
	for i := range rows {
		rows[i] = i
	}
	return rows
}

func sorted(rows []int) []int { return slices.Sorted(slices.Values(rows)) }

func distinct(rows []int) int { return len(slices.Compact(sorted(rows))) }

func tally(values []int) map[int]int {
	counts := map[int]int{}
	for _, v := range values {
		counts[v]++
	}
	return counts
}
