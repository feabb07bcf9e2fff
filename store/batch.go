package store

import (
	"slices"
	"strconv"
	"sync"

	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/pool"
)

// A Batch holds checked copies of some sequences. The zero Batch is empty and ready to be read
// into, and reading into a used one allocates nothing. Slices that it returns are valid until then.
type Batch struct {
	// Step and Epoch place a loader's batch in its stream, both from 0.
	Step, Epoch int
	// Padding counts the sequences at the end that are repeats, there only to fill the batch.
	Padding int
	// Total counts the sequences of the step on all ranks together, without padding.
	Total int
	// EndsEpoch is set on the last batch of an epoch.
	EndsEpoch bool

	dataset  *Dataset // keeps it pinned during a read
	classes  []string // by the class of an entry
	classIDs []int32  // the same; nil if that is the id
	rows     []int
	gather   ondisk.Gather
	buf      pool.Buffer[byte]

	mixed  mixedBatch // in place of gather, for a Mixture
	picked []int      // scratch space of a Subset

	// Scratch space of reads by key.
	hashes  []index.KeyHash
	guesses []int
	touched byte
}

var scratchBatches = sync.Pool{New: func() any { return new(Batch) }}

// recycle gives a batch back to scratchBatches. It keeps a small buffer for the next use.
func (b *Batch) recycle() {
	b.dataset, b.classes, b.classIDs = nil, nil, nil
	if len(b.buf.Data()) > 64<<10 {
		b.Release()
	}
	scratchBatches.Put(b)
}

func (b *Batch) reset(d *Dataset, classes []string, rows []int) {
	b.Step, b.Epoch, b.Padding, b.Total, b.EndsEpoch = 0, 0, 0, 0, false
	b.mixed.picks, b.classIDs = b.mixed.picks[:0], nil
	b.dataset, b.classes, b.rows = d, classes, append(b.rows[:0], rows...)
	b.gather.Reset()
}

// Release empties the batch and gives its memory back for reuse. It is optional.
func (b *Batch) Release() {
	b.reset(nil, nil, nil)
	_ = b.buf.Release()
	b.buf = pool.Buffer[byte]{}
	for i := range b.mixed.parts {
		b.mixed.parts[i].Release()
	}
}

// memory returns the size of the batch's buffers.
func (b *Batch) memory() int {
	size := len(b.buf.Data())
	for _, part := range b.mixed.parts {
		size += part.memory()
	}
	return size
}

// Len returns the number of sequences.
func (b *Batch) Len() int { return len(b.rows) }

// Row returns the row of sequence i in its dataset, or its slot in a reservoir.
func (b *Batch) Row(i int) int { return b.rows[i] }

// Data returns the bytes of sequence i.
func (b *Batch) Data(i int) []byte {
	if b.isMixed() {
		return b.mixedData(i)
	}
	return b.gather.Data(i, i+1)
}

// Bytes returns the data of all the sequences back to back, aligned to 64 bytes.
func (b *Batch) Bytes() []byte {
	if b.Len() == 0 {
		return nil
	}
	if b.isMixed() {
		return b.mixedBytes()
	}
	return b.gather.Data(0, b.Len())
}

func (b *Batch) entry(i int) ondisk.Entry {
	if b.isMixed() {
		return b.mixedEntry(i)
	}
	return ondisk.ParseEntry(b.gather.Meta(i))
}

// Key returns the key of sequence i, as a new string.
func (b *Batch) Key(i int) string { return keyOf(b.entry(i), b.rows[i]) }

func keyOf(e ondisk.Entry, row int) string {
	if len(e.Key) > 0 {
		return string(e.Key)
	}
	return strconv.Itoa(row)
}

// hasKey reports whether keyOf would give key.
func hasKey(e ondisk.Entry, row int, key string) bool {
	if len(e.Key) > 0 {
		return string(e.Key) == key
	}
	return parseRow(key) == row
}

// AppendKey appends the key of sequence i to dst.
func (b *Batch) AppendKey(dst []byte, i int) []byte {
	if key := b.entry(i).Key; len(key) > 0 {
		return append(dst, key...)
	}
	return strconv.AppendInt(dst, int64(b.rows[i]), 10)
}

func (b *Batch) hasKeys(keys []string) bool {
	for i, key := range keys {
		if !hasKey(b.entry(i), b.rows[i], key) {
			return false
		}
	}
	return true
}

// Class returns the class id of sequence i, its label's place in the source's Classes, or -1.
func (b *Batch) Class(i int) int { return renumber(b.classIDs, b.entryClass(i)) }

func (b *Batch) entryClass(i int) int {
	if b.isMixed() {
		return b.mixedEntry(i).Class
	}
	return ondisk.ClassOf(b.gather.Meta(i))
}

// Label returns the label of sequence i, or "".
func (b *Batch) Label(i int) string { return labelOf(b.classes, b.entryClass(i)) }

func labelOf(classes []string, class int) string {
	if uint(class) >= uint(len(classes)) {
		return ""
	}
	return classes[class]
}

// Samples returns the sample count of sequence i.
func (b *Batch) Samples(i int) int { return b.entry(i).Samples }

// Sequence returns a copy of sequence i, which the caller owns.
func (b *Batch) Sequence(i int) Sequence { return b.sequence(i, b.Key(i), slices.Clone(b.Data(i))) }

func (b *Batch) sequence(i int, key string, data []byte) Sequence {
	e := b.entry(i)
	return Sequence{key, data, e.Samples, labelOf(b.classes, e.Class)}
}
