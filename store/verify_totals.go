package store

import (
	"slices"

	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/sampler"
)

// A datasetTally is what a writer would have made of the rows so far.
type datasetTally struct {
	sum, keySum uint64
	rows        int
	labels      []uint64 // the hash of each class's
	blockSums   []uint64
	chunker     index.Chunker
	chunks      []index.Chunk
}

// count adds the next block's rows to the tally.
func (c *datasetCheck) count(r *blockResult) []Damage {
	t := &c.tally
	names, _ := c.d.classNames()
	sum, chunker := t.sum, t.chunker
	sums, samples, classes := r.sums[:len(r.sizes)], r.samples[:len(r.sizes)], r.classes[:len(r.sizes)]
	for i, size := range r.sizes {
		class, label := int(classes[i]), uint64(0)
		if class >= len(t.labels) {
			if class > len(t.labels) || class >= len(names) {
				return []Damage{broken(invariantTotals, "row %d has class %d, after %d classes of %d", t.rows+i, class, len(t.labels), len(names))}
			}
			t.labels = append(t.labels, hashLabel(names[class]))
		}
		if class >= 0 {
			label = t.labels[class]
		}
		sum = foldRow(sum, sums[i], size, label)
		if closed, ok := chunker.Add(int(samples[i]), int(size)); ok {
			t.chunks = append(t.chunks, closed)
		}
	}
	t.blockSums = append(t.blockSums, sum)
	t.sum, t.chunker, t.rows, t.keySum = sum, chunker, t.rows+len(sums), t.keySum+r.keySum
	return nil
}

func (c *datasetCheck) compareTotals() []Damage {
	m, t := &c.d.m, &c.tally
	var chunks []sampler.Chunk
	var total index.Chunk
	for _, chunk := range append(t.chunks, t.chunker.Open)[:len(t.chunks)+min(m.Rows, 1)] {
		chunks = append(chunks, sampler.Chunk{First: total.Rows, Rows: chunk.Rows, Samples: chunk.Samples, Bytes: chunk.Bytes})
		total = index.Chunk{Rows: total.Rows + chunk.Rows, Samples: total.Samples + chunk.Samples, Bytes: total.Bytes + chunk.Bytes}
	}
	names, _ := c.d.classNames()
	damage := slices.Concat(
		disagree(invariantTotals, "the number of samples", m.Samples, total.Samples),
		disagree(invariantTotals, "the number of bytes", m.Bytes, total.Bytes),
		disagree(invariantTotals, "the number of classes", m.Classes, len(t.labels)),
		disagree(invariantTotals, "the number of class names", m.Classes, len(names)),
		disagree(invariantTotals, "the length of each column", [3]int{m.Sizes.Len, m.SampleCounts.Len, m.Labels.Len}, [3]int{m.Rows, m.Rows, m.Rows}))
	if _, err := numberingOf(m.Schema); err != nil {
		damage = append(damage, broken(invariantTotals, "%v", err))
	}
	blockSums := make([]uint64, len(t.blockSums))
	if m.Fingerprint != t.sum || m.BlockFingerprints.Len != len(blockSums) ||
		c.damaged(column.Read(&column.Reader{Column: m.BlockFingerprints, File: c.file}, blockSums, 0)) || !slices.Equal(blockSums, t.blockSums) {
		damage = append(damage, broken(invariantTotals, "its fingerprint is not that of its records"))
	}
	if m.Chunks.Len%3 != 0 {
		return append(damage, broken(invariantTotals, "its list of chunks is cut short"))
	}
	if stated, err := c.d.Chunks(); c.damaged(err) || !slices.Equal(stated, chunks) {
		damage = append(damage, broken(invariantTotals, "its chunks are not those of its records"))
	}
	return damage
}
