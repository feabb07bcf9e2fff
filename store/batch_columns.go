package store

import (
	"slices"

	"github.com/samplestore/samplestore/internal/index"
)

// Columns hold what some sequences have besides their data, as a list for each thing, laid out as
// Arrow would. To fill them is several times faster than to ask a Batch about each sequence.
type Columns struct {
	Rows, Samples  []int64
	Classes, Parts []int32
	// Keys has the keys back to back, but nothing for one that is its row number.
	Keys []byte
	// Key i is from KeyEnds[i] to KeyEnds[i+1]. DataEnds says the same of the batches' Bytes, back to back.
	KeyEnds, DataEnds []int64
}

// Reset empties the columns, and keeps their memory.
func (c *Columns) Reset() {
	*c = Columns{c.Rows[:0], c.Samples[:0], c.Classes[:0], c.Parts[:0], c.Keys[:0], append(c.KeyEnds[:0], 0), append(c.DataEnds[:0], 0)}
}

// Append adds the sequences of a batch.
func (c *Columns) Append(b *Batch) {
	if len(c.KeyEnds) == 0 {
		c.Reset()
	}
	n, dataEnd := b.Len(), c.DataEnds[len(c.DataEnds)-1]
	rows, samples, classes, parts := extend(&c.Rows, n), extend(&c.Samples, n), extend(&c.Classes, n), extend(&c.Parts, n)
	keyEnds, dataEnds, keys := extend(&c.KeyEnds, n), extend(&c.DataEnds, n), c.Keys
	set := func(i int, e index.Entry) {
		classes[i], samples[i], keys = int32(e.Class), int64(e.Samples), append(keys, e.Key...)
	}
	mixed := b.isMixed()
	clear(parts)
	for i, row := range b.rows {
		if mixed {
			set(i, b.mixedEntry(i))
			parts[i], dataEnd = int32(b.Part(i)), dataEnd+int64(len(b.mixedData(i)))
		} else {
			classes[i], samples[i] = -1, 1
			if meta := b.gather.Meta(i); len(meta) > 0 {
				set(i, index.ParseEntry(meta))
			}
			dataEnd += int64(len(b.gather.Data(i, i+1)))
		}
		rows[i], keyEnds[i], dataEnds[i] = int64(row), int64(len(keys)), dataEnd
	}
	c.Keys = keys
}

// extend lengthens a list by n, and returns the new part.
func extend[T any](list *[]T, n int) []T {
	from := len(*list)
	*list = slices.Grow(*list, n)[:from+n]
	return (*list)[from:]
}
