package batch

import (
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// A mixedBatch holds a mixture's batch as one batch for each part.
type mixedBatch struct {
	picks   []pick // empty unless the batch is a mixture's
	parts   []*Batch
	indexes [][]int // to read from each part
	ids     [][]int32
	joined  []byte // nil until Bytes is called
}

// A pick says where a sequence of a mixedBatch is.
type pick struct{ part, place int }

// StartMixed makes the batch one of several parts. Part p has the class id ids[p][c] in place of its own c.
func (c *Contents) StartMixed(parts int, ids [][]int32) {
	m := &c.mixed
	m.ids, m.joined = ids, nil
	for len(m.parts) < parts {
		m.parts = append(m.parts, new(Batch))
		m.indexes = append(m.indexes, nil)
	}
	for part := range m.indexes {
		m.indexes[part] = m.indexes[part][:0]
	}
}

// Pick says where the next sequence is to come from.
func (c *Contents) Pick(part, index int) {
	m := &c.mixed
	m.picks = append(m.picks, pick{part, len(m.indexes[part])})
	m.indexes[part] = append(m.indexes[part], index)
}

// ReadMixed has read fill a batch for each part that was picked.
func (c *Contents) ReadMixed(read func(part int, into *Batch, indexes []int) error) error {
	m := &c.mixed
	for part, indexes := range m.indexes {
		if len(indexes) == 0 {
			continue
		}
		if err := read(part, m.parts[part], indexes); err != nil {
			return err
		}
	}
	for i, p := range m.picks {
		c.Rows[i] = m.parts[p.part].Row(p.place)
	}
	return nil
}

func (b *Batch) isMixed() bool { return len(b.contents.mixed.picks) > 0 }

// Part returns which part of a Mixture sequence i is from. For other sources it is 0.
func (b *Batch) Part(i int) int {
	if !b.isMixed() {
		return 0
	}
	return b.contents.mixed.picks[i].part
}

func (b *Batch) mixedData(i int) []byte {
	p := b.contents.mixed.picks[i]
	return b.contents.mixed.parts[p.part].Data(p.place)
}

func (b *Batch) mixedEntry(i int) ondisk.Entry {
	p := b.contents.mixed.picks[i]
	part := b.contents.mixed.parts[p.part]
	e := part.entry(p.place)
	e.Class = Renumber(b.contents.mixed.ids[p.part], Renumber(part.contents.ClassIDs, e.Class))
	return e
}

func (b *Batch) mixedBytes() []byte {
	if b.contents.mixed.joined != nil {
		return b.contents.mixed.joined
	}
	size := 0
	for i := range b.Len() {
		size += len(b.mixedData(i))
	}
	if len(b.contents.Buf.Data()) < size {
		b.contents.Buf.Release()
		b.contents.Buf = blocks.Buffer(size + size/4)
	}
	joined := b.contents.Buf.Data()[:0:size]
	for i := range b.Len() {
		joined = append(joined, b.mixedData(i)...)
	}
	b.contents.mixed.joined = joined
	return joined
}
