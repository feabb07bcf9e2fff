package store

import (
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/samplestore/samplestore/internal/index"
	"github.com/samplestore/samplestore/sampler"
)

// A datasetTally is what a writer would have made of the rows so far.
type datasetTally struct {
	sum, keySum             uint64
	rows, classes, versions int
	chunker                 index.Chunker
	chunks                  []index.Chunk
}

// count adds the next block's rows to the tally.
func (c *datasetCheck) count(r *blockResult) []Damage {
	t, versions := &c.tally, c.d.m.Versions
	names, _ := c.d.classNames()
	sum, chunker, due := t.sum, t.chunker, -1 // due is the place of the row that ends a version
	if t.versions < len(versions) {
		due = versions[t.versions].Rows - 1 - t.rows
	}
	sums, samples, classes := r.sums[:len(r.sizes)], r.samples[:len(r.sizes)], r.classes[:len(r.sizes)]
	for i, size := range r.sizes {
		if class := int(classes[i]); class >= t.classes {
			if class > t.classes || class >= len(names) {
				return []Damage{broken(invariantTotals, "row %d has class %d, after %d classes of %d", t.rows+i, class, t.classes, len(names))}
			}
			sum, t.classes = fold(sum, xxh3.HashString(names[class])), class+1
		}
		sum = fold(sum, uint64(sums[i])<<32|uint64(size))
		if closed, ok := chunker.Add(int(samples[i]), int(size)); ok {
			t.chunks = append(t.chunks, closed)
		}
		if i == due && versions[t.versions].Sum == sum {
			if t.versions++; t.versions < len(versions) {
				due = versions[t.versions].Rows - 1 - t.rows
			}
		}
	}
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
		disagree(invariantTotals, "the number of classes", m.Classes, t.classes),
		disagree(invariantTotals, "the number of class names", m.Classes, len(names)),
		disagree(invariantTotals, "the length of each column", [3]int{m.Sizes.Len, m.SampleCounts.Len, m.Labels.Len}, [3]int{m.Rows, m.Rows, m.Rows}))
	if t.versions != len(m.Versions) || m.version().Rows != m.Rows {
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
