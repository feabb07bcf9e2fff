// Package batch holds the records that a read gives, whatever they are read from.
//
// Package store publishes Batch with all its methods. So what only readers need is a function, or is in [Contents].
package batch

import (
	"slices"
	"strconv"
	"sync"

	"github.com/samplestore/samplestore/index"
	"github.com/samplestore/samplestore/internal/blocks"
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

	contents Contents
}

// Contents are the inside of a Batch, which a reader fills.
type Contents struct {
	Rows     []int
	Gather   ondisk.Gather
	Buf      pool.Buffer[byte]
	ClassIDs []int32 // by the class of an entry; nil if that is the id

	// Scratch space of subsets, and of reads by key.
	Picked, Guesses []int
	Hashes          []index.KeyHash
	Touched         byte

	pin     *blocks.Pin // keeps the records in the file during a read
	classes []string    // by the class of an entry
	mixed   mixedBatch  // in place of Gather, for a mixture
}

// Of returns the inside of a batch.
func Of(b *Batch) *Contents { return &b.contents }

// Start readies a batch for the records of these rows, which pin holds and whose labels are among classes.
func Start(b *Batch, pin *blocks.Pin, classes []string, rows []int) *Contents {
	b.Step, b.Epoch, b.Padding, b.Total, b.EndsEpoch = 0, 0, 0, 0, false
	c := &b.contents
	c.pin, c.classes, c.ClassIDs = pin, classes, nil
	c.Rows = append(c.Rows[:0], rows...)
	c.mixed.picks = c.mixed.picks[:0]
	c.Gather.Reset()
	return c
}

// Clear empties a batch, and keeps its memory.
func Clear(b *Batch) { Start(b, nil, nil, nil) }

var scratch = sync.Pool{New: func() any { return new(Batch) }}

// Borrow returns a batch for a short use, which ends with Return.
func Borrow() *Batch { return scratch.Get().(*Batch) }

// Return undoes Borrow. It keeps a small buffer for the next use.
func Return(b *Batch) {
	c := &b.contents
	c.pin, c.classes, c.ClassIDs = nil, nil, nil
	if len(c.Buf.Data()) > 64<<10 {
		b.Release()
	}
	scratch.Put(b)
}

// Release empties the batch and gives its memory back for reuse. It is optional.
func (b *Batch) Release() {
	Clear(b)
	_ = b.contents.Buf.Release()
	b.contents.Buf = pool.Buffer[byte]{}
	for _, part := range b.contents.mixed.parts {
		part.Release()
	}
}

// Memory returns the size of the batch's buffers.
func (c *Contents) Memory() int {
	size := len(c.Buf.Data())
	for _, part := range c.mixed.parts {
		size += part.contents.Memory()
	}
	return size
}

// Len returns the number of sequences.
func (b *Batch) Len() int { return len(b.contents.Rows) }

// Row returns the row of sequence i in its dataset, or its slot in a reservoir.
func (b *Batch) Row(i int) int { return b.contents.Rows[i] }

// Data returns the bytes of sequence i.
func (b *Batch) Data(i int) []byte {
	if b.isMixed() {
		return b.mixedData(i)
	}
	return b.contents.Gather.Data(i, i+1)
}

// Bytes returns the data of all the sequences back to back, aligned to 64 bytes.
func (b *Batch) Bytes() []byte {
	if b.Len() == 0 {
		return nil
	}
	if b.isMixed() {
		return b.mixedBytes()
	}
	return b.contents.Gather.Data(0, b.Len())
}

func (b *Batch) entry(i int) ondisk.Entry {
	if b.isMixed() {
		return b.mixedEntry(i)
	}
	return ondisk.ParseEntry(b.contents.Gather.Meta(i))
}

// Key returns the key of sequence i, as a new string.
func (b *Batch) Key(i int) string { return KeyOf(b.entry(i), b.contents.Rows[i]) }

// KeyOf returns the key of the record in a row.
func KeyOf(e ondisk.Entry, row int) string {
	if len(e.Key) > 0 {
		return string(e.Key)
	}
	return strconv.Itoa(row)
}

// HasKey reports whether keyOf would give key.
func HasKey(e ondisk.Entry, row int, key string) bool {
	if len(e.Key) > 0 {
		return string(e.Key) == key
	}
	return ParseRow(key) == row
}

// AppendKey appends the key of sequence i to dst.
func (b *Batch) AppendKey(dst []byte, i int) []byte {
	if key := b.entry(i).Key; len(key) > 0 {
		return append(dst, key...)
	}
	return strconv.AppendInt(dst, int64(b.contents.Rows[i]), 10)
}

// HasKeys reports whether a batch starts with sequences of these keys.
func HasKeys(b *Batch, keys []string) bool {
	for i, key := range keys {
		if !HasKey(b.entry(i), b.contents.Rows[i], key) {
			return false
		}
	}
	return true
}

// Class returns the class id of sequence i, its label's place in the source's Classes, or -1.
func (b *Batch) Class(i int) int { return Renumber(b.contents.ClassIDs, b.entryClass(i)) }

func (b *Batch) entryClass(i int) int {
	if b.isMixed() {
		return b.mixedEntry(i).Class
	}
	return ondisk.ClassOf(b.contents.Gather.Meta(i))
}

// Label returns the label of sequence i, or "".
func (b *Batch) Label(i int) string { return LabelOf(b.contents.classes, b.entryClass(i)) }

// LabelOf returns the label of a class, or "".
func LabelOf(classes []string, class int) string {
	if uint(class) >= uint(len(classes)) {
		return ""
	}
	return classes[class]
}

// Samples returns the sample count of sequence i.
func (b *Batch) Samples(i int) int { return b.entry(i).Samples }

// Sequence returns a copy of sequence i, which the caller owns.
func (b *Batch) Sequence(i int) Sequence {
	return SequenceWith(b, i, b.Key(i), slices.Clone(b.Data(i)))
}

// SequenceWith returns sequence i with this key and data.
func SequenceWith(b *Batch, i int, key string, data []byte) Sequence {
	e := b.entry(i)
	return Sequence{key, data, e.Samples, LabelOf(b.contents.classes, e.Class)}
}

// A Sequence is one record of a dataset.
type Sequence struct {
	Key     string // unique in the dataset; "" stands for the row number in decimal
	Data    []byte
	Samples int    // such as its tokens or frames; 0 stands for 1, or for a typed list's length
	Label   string // "" for none
}

// ParseRow returns the row whose number is spelled exactly as key, or -1.
func ParseRow(key string) int {
	if key == "" || key[0] < '0' || key[0] > '9' || key[0] == '0' && len(key) > 1 {
		return -1
	}
	if row, err := strconv.Atoi(key); err == nil {
		return row
	}
	return -1
}

// Renumber returns the class id that stands for a stored one.
func Renumber(ids []int32, stored int) int {
	if uint(stored) < uint(len(ids)) {
		return int(ids[stored])
	}
	return stored
}
