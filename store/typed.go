package store

import (
	"encoding/binary"
	"maps"
	"reflect"
	"slices"
	"unsafe"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/errs"
)

const tensorFormat = "tensor"

var valueSizes = map[string]int{
	"bool": 1, "int8": 1, "uint8": 1, "int16": 2, "uint16": 2, "int32": 4, "uint32": 4, "int64": 8, "uint64": 8,
	"float16": 2, "float32": 4, "float64": 8, "complex64": 8, "complex128": 16,
}

// A tensorLayout says what sizes a typed dataset's records may have. The zero value allows any.
type tensorLayout struct {
	value  int // bytes
	record int // bytes, or -1 for any number of values
}

func tensorLayoutOf(s Schema) (tensorLayout, error) {
	value := valueSizes[s.DType]
	switch {
	case s.DType == "" && s.Format != tensorFormat:
		return tensorLayout{}, nil
	case value == 0:
		return tensorLayout{}, errs.Invalidf("the DType %q is none of %v", s.DType, slices.Sorted(maps.Keys(valueSizes)))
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
func (w *DatasetWriter) fitTensor(seq *Sequence) error {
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

// A Tensors reads the data of one dataset's sequences as numbers, without copying.
type Tensors[T codec.Number] struct {
	shape []int
}

// TensorsOf returns typed access to the batches of a dataset whose schema has a DType, such as
// one from a .npy file or from lists of token ids. It is ErrInvalid unless T is that type;
// bool is read as uint8, and float16 as the uint16 that holds its bits.
func TensorsOf[T codec.Number](schema Schema) (Tensors[T], error) {
	want := reflect.TypeFor[T]().Kind().String()
	switch have := schema.DType; {
	case have == "":
		return Tensors[T]{}, errs.Invalidf("the dataset holds no typed values, so it cannot be read as %s", want)
	case have != want && (have != "bool" || want != "uint8") && (have != "float16" || want != "uint16"):
		return Tensors[T]{}, errs.Invalidf("the dataset holds %s, and not %s", have, want)
	case binary.NativeEndian.Uint16([]byte{1, 0}) != 1:
		return Tensors[T]{}, errs.Invalidf("typed access needs a little-endian processor")
	}
	return Tensors[T]{schema.clone().Shape}, nil
}

// At returns the values of sequence i, in C order. They are valid as long as the batch's data is.
func (Tensors[T]) At(b *Batch, i int) []T { return asValues[T](b.Data(i)) }

// All returns the values of the whole batch back to back, aligned to 64 bytes.
// If the sequences have one shape, that is an array with b.Len() rows of it.
func (Tensors[T]) All(b *Batch) []T { return asValues[T](b.Bytes()) }

// Shape returns the shape of one sequence. [-1] means that each has a length of its own.
// The caller must not change it.
func (t Tensors[T]) Shape() []int { return t.shape }

func asValues[T codec.Number](data []byte) []T {
	n := len(data) / int(unsafe.Sizeof(T(0)))
	if n == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), n)
}
