package dataset

import (
	"slices"

	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/audit"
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
func (c *datasetCheck) count(r *blockResult) []audit.Damage {
	t := &c.tally
	names, _ := c.d.classNames()
	sum, chunker := t.sum, t.chunker
	sums, samples, classes := r.sums[:len(r.sizes)], r.samples[:len(r.sizes)], r.classes[:len(r.sizes)]
	for i, size := range r.sizes {
		class, label := int(classes[i]), uint64(0)
		if class >= len(t.labels) {
			if class > len(t.labels) || class >= len(names) {
				return []audit.Damage{audit.Broken(audit.InvariantTotals, "row %d has class %d, after %d classes of %d", t.rows+i, class, len(t.labels), len(names))}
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

func (c *datasetCheck) compareTotals() []audit.Damage {
	m, t := &c.d.m, &c.tally
	var chunks []sampler.Chunk
	var total index.Chunk
	for _, chunk := range append(t.chunks, t.chunker.Open)[:len(t.chunks)+min(m.Rows, 1)] {
		chunks = append(chunks, sampler.Chunk{First: total.Rows, Rows: chunk.Rows, Samples: chunk.Samples, Bytes: chunk.Bytes})
		total = index.Chunk{Rows: total.Rows + chunk.Rows, Samples: total.Samples + chunk.Samples, Bytes: total.Bytes + chunk.Bytes}
	}
	names, _ := c.d.classNames()
	damage := slices.Concat(
		audit.Disagree(audit.InvariantTotals, "the number of samples", m.Samples, total.Samples),
		audit.Disagree(audit.InvariantTotals, "the number of bytes", m.Bytes, total.Bytes),
		audit.Disagree(audit.InvariantTotals, "the number of classes", m.Classes, len(t.labels)),
		audit.Disagree(audit.InvariantTotals, "the number of class names", m.Classes, len(names)),
		audit.Disagree(audit.InvariantTotals, "the length of each column", [3]int{m.Sizes.Len, m.SampleCounts.Len, m.Labels.Len}, [3]int{m.Rows, m.Rows, m.Rows}))
	if _, err := numberingOf(m.Schema); err != nil {
		damage = append(damage, audit.Broken(audit.InvariantTotals, "%v", err))
	}
	blockSums := make([]uint64, len(t.blockSums))
	if m.Fingerprint != t.sum || m.BlockFingerprints.Len != len(blockSums) ||
		c.Damaged(column.Read(&column.Reader{Column: m.BlockFingerprints, File: c.File}, blockSums, 0)) || !slices.Equal(blockSums, t.blockSums) {
		damage = append(damage, audit.Broken(audit.InvariantTotals, "its fingerprint is not that of its records"))
	}
	if stated, err := c.d.Chunks(); c.Damaged(err) || !slices.Equal(stated, chunks) {
		damage = append(damage, audit.Broken(audit.InvariantTotals, "its chunks are not those of its records"))
	}
	return damage
}
