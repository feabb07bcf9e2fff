package dataset

import (
	"slices"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/errs"
)

const tensorFormat = "tensor"

// A tensorLayout says what sizes a typed dataset's records may have. The zero value allows any.
type tensorLayout struct {
	value  int // bytes
	record int // bytes, or -1 for any number of values
}

func tensorLayoutOf(s codec.Schema) (tensorLayout, error) {
	value := codec.ElementNamed(s.DType).Size
	switch {
	case s.DType == "" && s.Format != tensorFormat:
		return tensorLayout{}, nil
	case value == 0:
		var names []string
		for _, e := range codec.Elements() {
			names = append(names, e.Name)
		}
		slices.Sort(names)
		return tensorLayout{}, errs.Invalidf("the DType %q is none of %v", s.DType, names)
	case s.Format != tensorFormat:
		return tensorLayout{}, errs.Invalidf("the format %q cannot have a DType", s.Format)
	case slices.Equal(s.Shape, []int{-1}):
		return tensorLayout{value, -1}, nil
	}
	record := value
	for _, extent := range s.Shape {
		if extent < 0 || extent > MaxDataSize/max(record, 1) {
			return tensorLayout{}, errs.Invalidf("the shape %v is neither [-1] nor that of up to %d bytes", s.Shape, MaxDataSize)
		}
		record *= extent
	}
	return tensorLayout{value, record}, nil
}

// fitTensor checks the size of a typed record, and gives a list without a sample count its length.
func (w *Writer) fitTensor(seq *batch.Sequence) error {
	switch t, s, size := w.tensor, &w.m.Schema, len(seq.Data); {
	case t.record >= 0 && size != t.record:
		return errs.Invalidf("row %d has %d bytes, and %s of shape %v takes %d; the shape [-1] allows any length",
			w.m.Rows, size, s.DType, s.Shape, t.record)
	case size%t.value != 0:
		return errs.Invalidf("row %d has %d bytes, which is not a whole number of %s", w.m.Rows, size, s.DType)
	case t.record < 0 && seq.Samples == 0:
		seq.Samples = size / t.value
	}
	return nil
}
