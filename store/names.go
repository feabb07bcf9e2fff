package store

import (
	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/batch"
)

// A Schema says how to read the Data of a dataset's sequences. The zero Schema is plain bytes.
type Schema = codec.Schema

// A Sequence is one record of a dataset: its Key, Data, count of Samples and Label.
type Sequence = batch.Sequence

// A Batch holds checked copies of some sequences. The zero Batch is empty and ready to be read
// into, and reading into a used one allocates nothing. Slices that it returns are valid until then.
type Batch = batch.Batch

// A Tensors reads the data of one dataset's sequences as numbers, without copying.
type Tensors[T codec.Number] = batch.Tensors[T]

// TensorsOf returns typed access to the batches of a dataset whose schema has a DType, such as
// one from a .npy file or from lists of token ids. It is ErrInvalid unless T is that type;
// bool is read as uint8, and float16 as the uint16 that holds its bits.
func TensorsOf[T codec.Number](schema Schema) (Tensors[T], error) { return batch.TensorsOf[T](schema) }
