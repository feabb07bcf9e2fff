package batch

import (
	"slices"

	"github.com/samplestore/samplestore/internal/ondisk"
)

// Append adds the sequences of a batch.
func (c *Columns) Append(b *Batch) {
	n := b.Len()
	rows, samples, classes, parts := extend(&c.Rows, n), extend(&c.Samples, n), extend(&c.Classes, n), extend(&c.Parts, n)
	keyEnds, sizes, keys := extend(&c.KeyEnds, n), extend(&c.Sizes, n), c.Keys
	set := func(i int, e ondisk.Entry) {
		classes[i] = int32(Renumber(b.contents.ClassIDs, e.Class))
		samples[i] = int64(e.Samples)
		keys = append(keys, e.Key...)
	}
	mixed := b.isMixed()
	clear(parts)
	for i, row := range b.contents.Rows {
		if mixed {
			set(i, b.mixedEntry(i))
			data := b.mixedData(i)
			parts[i] = int32(b.Part(i))
			sizes[i] = int64(len(data))
			c.Data = append(c.Data, data...)
		} else {
			classes[i], samples[i] = -1, 1
			if meta := b.contents.Gather.Meta(i); len(meta) > 0 {
				set(i, ondisk.ParseEntry(meta))
			}
			sizes[i] = int64(len(b.contents.Gather.Data(i, i+1)))
		}
		rows[i], keyEnds[i] = int64(row), int64(len(keys))
	}
	c.Keys = keys
	if mixed || n == 0 {
		return
	}
	data, spare := b.Bytes(), c.Data[len(c.Data):cap(c.Data)]
	if len(data) > 0 && len(data) <= len(spare) && &data[0] == &spare[0] {
		c.Data = c.Data[:len(c.Data)+len(data)]
	} else {
		c.Data = append(c.Data, data...)
	}
}

// extend lengthens a list by n, and returns the new part.
func extend[T any](list *[]T, n int) []T {
	from := len(*list)
	*list = slices.Grow(*list, n)[:from+n]
	return (*list)[from:]
}

// Columns hold sequences as a list for each thing, laid out as Arrow would.
// To fill them is several times faster than to ask a batch about each sequence.
type Columns struct {
	// Data is back to back. What was read into its spare capacity is not copied.
	Data                 []byte
	Sizes, Rows, Samples []int64
	Classes, Parts       []int32
	// Key i is Keys[KeyEnds[i]:KeyEnds[i+1]], and empty if it is its row number.
	Keys    []byte
	KeyEnds []int64
}

// Reset empties the columns, and gives them memory for the data. It comes before the first Append.
func (c *Columns) Reset(memory []byte) {
	*c = Columns{memory[:0], c.Sizes[:0], c.Rows[:0], c.Samples[:0], c.Classes[:0], c.Parts[:0], c.Keys[:0], append(c.KeyEnds[:0], 0)}
}
