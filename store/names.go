package store

import (
	"github.com/samplestore/samplestore/codec"
	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/state"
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

// Kind is the kind of a named object.
type Kind = state.Kind

// The kinds of object. Datasets, arrays and reservoirs share one set of names, and loaders have their own.
const (
	KindDataset   = state.KindDataset
	KindArray     = state.KindArray
	KindReservoir = state.KindReservoir
	KindLoader    = state.KindLoader
	// KindBlob is the kind of a checkpoint's blob in a Damage.
	KindBlob = state.KindBlob
)

// MaxNameSize is the longest name of an object, checkpoint or blob, in bytes.
const MaxNameSize = state.MaxNameSize

// An Origin says which call made a checkpoint.
type Origin = state.Origin

// The origins of a checkpoint. Retention counts only the first.
const (
	OriginCheckpoint = state.OriginCheckpoint
	OriginRollback   = state.OriginRollback
	OriginAmend      = state.OriginAmend
	// OriginAutomatic is a run state that Resume, Rollback or Amend set aside. Resume never picks it.
	OriginAutomatic = state.OriginAutomatic
	// OriginSalvaged is what Salvage could keep of a damaged checkpoint. Resume never picks it.
	OriginSalvaged = state.OriginSalvaged
)

// LoaderState is a position, with what gives it meaning. It is
// small, the same on all ranks, and can be sent to them as JSON.
type LoaderState = state.LoaderState
