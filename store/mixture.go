package store

import (
	"fmt"
	"math"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/sampler"
)

// A Part is one source of a Mixture. Weights need not sum to anything, and 0 is never drawn.
type Part struct {
	Source Source
	Weight float64
}

// A Mixture interleaves sources by weight, each running through epochs of its own; sampler.Mixture
// states the guarantees. The sources may be in different stores. Batch.Part tells them apart.
type Mixture struct {
	*interleaving
	parts []Part
}

type interleaving = sampler.Mixture

// Mix returns the mixture of parts. They share batches, so all must have one element type and shape, or none.
func Mix(parts ...Part) (*Mixture, error) {
	m, err := mix(parts)
	if err != nil {
		return nil, err
	}
	all := m.datasets()
	for _, d := range all {
		if a, b := &all[0].m.Schema, &d.m.Schema; a.DType != b.DType || !slices.Equal(a.Shape, b.Shape) {
			return nil, errs.Invalidf("datasets %q and %q cannot share a batch, since their schemas differ: one holds %s, and the other %s",
				all[0].name, d.name, a.elements(), b.elements())
		}
	}
	return m, nil
}

func (s Schema) elements() string {
	if s.DType == "" {
		return "no typed values"
	}
	return fmt.Sprintf("%s of shape %v", s.DType, s.Shape)
}

func mix(parts []Part) (*Mixture, error) {
	data := make([]sampler.Part, len(parts))
	for i, part := range parts {
		if errs.IsNil(part.Source) {
			return nil, errs.Invalidf("the source of part %d of the mixture is nil; give a dataset, a subset or a mixture", i)
		}
		data[i] = sampler.Part{Data: part.Source, Weight: part.Weight}
	}
	mixed, err := sampler.Mix(data...)
	if err != nil {
		return nil, err
	}
	return &Mixture{mixed, slices.Clone(parts)}, nil
}

// Parts returns the parts, in the order that Batch.Part counts.
func (m *Mixture) Parts() []Part { return slices.Clone(m.parts) }

// ReadIndexes fills b with the sequences at these indexes, which count through one part
// after another. After an error b is empty. To read a batch's rows again, ask their parts.
func (m *Mixture) ReadIndexes(b *Batch, indexes []int) error {
	err := m.readRows(b, indexes)
	if err != nil {
		b.reset(nil, nil, nil)
	}
	return err
}

func (m *Mixture) readRows(b *Batch, rows []int) error {
	labels, ids, err := m.MergeClasses()
	if err != nil {
		return err
	}
	b.reset(nil, labels, rows)
	mixed := &b.mixed
	mixed.ids, mixed.joined = ids, nil
	for len(mixed.parts) < len(m.parts) {
		mixed.parts, mixed.rows = append(mixed.parts, new(Batch)), append(mixed.rows, nil)
	}
	for part := range m.parts {
		mixed.rows[part] = mixed.rows[part][:0]
	}
	for _, row := range rows {
		if uint(row) >= uint(m.Len()) {
			return errs.NotFoundf("there is no index %d among the mixture's %d", row, m.Len())
		}
		part, row := m.Locate(row)
		mixed.picks = append(mixed.picks, pick{part, len(mixed.rows[part])})
		mixed.rows[part] = append(mixed.rows[part], row)
	}
	for i, part := range m.parts {
		if len(mixed.rows[i]) == 0 {
			continue
		}
		if err := part.Source.ReadIndexes(mixed.parts[i], mixed.rows[i]); err != nil {
			return err
		}
	}
	for i, p := range mixed.picks {
		b.rows[i] = mixed.parts[p.part].Row(p.place)
	}
	return nil
}

func (m *Mixture) datasets() (all []*Dataset) {
	for _, part := range m.parts {
		all = append(all, part.Source.datasets()...)
	}
	return all
}

func (m *Mixture) fingerprint() (sum uint64, _ error) {
	for _, part := range m.parts {
		own, err := part.Source.fingerprint()
		if err != nil {
			return 0, err
		}
		sum = fold(fold(sum, own), math.Float64bits(part.Weight))
	}
	return sum, nil
}

func (m *Mixture) recipe(stage *blocks.Stage) (r sourceRecipe, err error) {
	r.Parts = make([]sourceRecipe, len(m.parts))
	for i, part := range m.parts {
		if r.Parts[i], err = part.Source.recipe(stage); err != nil {
			return r, err
		}
		if r.Parts[i].Fingerprint, err = part.Source.fingerprint(); err != nil {
			return r, err
		}
		r.Parts[i].Weight = part.Weight
	}
	return r, nil
}

func (m *Mixture) warmUp(p *preloader) {
	for _, part := range m.parts {
		part.Source.warmUp(p)
	}
}

func (m *Mixture) addBlocks(set blockSet, from, to int) {
	part, row := m.Locate(from)
	m.parts[part].Source.addBlocks(set, row, row+to-from)
}

// A mixedBatch holds a mixture's batch as one batch for each part.
type mixedBatch struct {
	picks  []pick // empty unless the batch is a mixture's
	parts  []*Batch
	rows   [][]int
	ids    [][]int32
	joined []byte // nil until Bytes is called
}

// A pick says where a sequence of a mixedBatch is.
type pick struct{ part, place int }

func (b *Batch) isMixed() bool { return len(b.mixed.picks) > 0 }

// Part returns which part of a Mixture sequence i is from. For other sources it is 0.
func (b *Batch) Part(i int) int {
	if !b.isMixed() {
		return 0
	}
	return b.mixed.picks[i].part
}

func (b *Batch) mixedData(i int) []byte {
	p := b.mixed.picks[i]
	return b.mixed.parts[p.part].Data(p.place)
}

func (b *Batch) mixedEntry(i int) ondisk.Entry {
	p := b.mixed.picks[i]
	part := b.mixed.parts[p.part]
	e := part.entry(p.place)
	e.Class = renumber(b.mixed.ids[p.part], renumber(part.classIDs, e.Class))
	return e
}

func (b *Batch) mixedBytes() []byte {
	if b.mixed.joined != nil {
		return b.mixed.joined
	}
	size := 0
	for i := range b.Len() {
		size += len(b.mixedData(i))
	}
	if len(b.buf.Data()) < size {
		b.buf.Release()
		b.buf = blocks.Buffer(size + size/4)
	}
	joined := b.buf.Data()[:0:size]
	for i := range b.Len() {
		joined = append(joined, b.mixedData(i)...)
	}
	b.mixed.joined = joined
	return joined
}
