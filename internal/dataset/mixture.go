package dataset

import (
	"fmt"
	"math"
	"slices"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/errs"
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

// Mix is store.Mix.
func Mix(parts ...Part) (*Mixture, error) {
	m, err := MixAny(parts)
	if err != nil {
		return nil, err
	}
	all := m.datasets()
	for _, d := range all {
		if a, b := valuesOf(all[0]), valuesOf(d); !a.Equal(b) {
			return nil, errs.Invalidf("datasets %q and %q cannot share a batch, since their schemas differ: one holds %s, and the other %s",
				all[0].name, d.name, describeValues(a), describeValues(b))
		}
	}
	return m, nil
}

// valuesOf returns the part of a dataset's schema that lays out its values.
func valuesOf(d *Dataset) codec.Schema {
	return codec.Schema{DType: d.m.Schema.DType, Shape: d.m.Schema.Shape}
}

func describeValues(s codec.Schema) string {
	if s.DType == "" {
		return "no typed values"
	}
	return fmt.Sprintf("%s of shape %v", s.DType, s.Shape)
}

// MixAny is Mix, whatever the schemas.
func MixAny(parts []Part) (*Mixture, error) {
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
func (m *Mixture) ReadIndexes(b *batch.Batch, indexes []int) error {
	err := m.read(b, indexes)
	if err != nil {
		batch.Clear(b)
	}
	return err
}

func (m *Mixture) read(b *batch.Batch, indexes []int) error {
	labels, ids, err := m.MergeClasses()
	if err != nil {
		return err
	}
	c := batch.Start(b, nil, labels, indexes)
	c.StartMixed(len(m.parts), ids)
	for _, index := range indexes {
		if uint(index) >= uint(m.Len()) {
			return errs.NotFoundf("there is no index %d among the mixture's %d", index, m.Len())
		}
		c.Pick(m.Locate(index))
	}
	return c.ReadMixed(func(part int, into *batch.Batch, indexes []int) error {
		return m.parts[part].Source.ReadIndexes(into, indexes)
	})
}

func (m *Mixture) self() Source { return m }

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

func (m *Mixture) warmUp(p *Preloader) {
	for _, part := range m.parts {
		part.Source.warmUp(p)
	}
}

func (m *Mixture) addBlocks(set blockSet, from, to int) {
	part, row := m.Locate(from)
	m.parts[part].Source.addBlocks(set, row, row+to-from)
}
