package batch

import (
	"encoding/binary"
	"reflect"
	"unsafe"

	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/errs"
)

// A Tensors reads the data of one dataset's sequences as numbers, without copying.
type Tensors[T codec.Number] struct {
	shape []int
}

// TensorsOf is store.TensorsOf.
func TensorsOf[T codec.Number](schema codec.Schema) (Tensors[T], error) {
	want := reflect.TypeFor[T]().Kind().String()
	switch have := schema.DType; {
	case have == "":
		return Tensors[T]{}, errs.Invalidf("the dataset holds no typed values, so it cannot be read as %s", want)
	case have != want && (have != "bool" || want != "uint8") && (have != "float16" || want != "uint16"):
		return Tensors[T]{}, errs.Invalidf("the dataset holds %s, and not %s", have, want)
	case binary.NativeEndian.Uint16([]byte{1, 0}) != 1:
		return Tensors[T]{}, errs.Invalidf("typed access needs a little-endian processor")
	}
	return Tensors[T]{schema.Clone().Shape}, nil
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
