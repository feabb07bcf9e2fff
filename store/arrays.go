package store

import (
	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/array"
)

// An Array is a stored, immutable array of integers, which may be larger than memory.
// It is safe for concurrent use, and needs no closing.
//
// A read checks the whole page of 65,536 values that it touches. Pages that are read a second
// time stay in memory, compressed, up to 256 MiB for each Array.
type Array = array.Array

// ArrayStats describe an array.
type ArrayStats = array.Stats

// BinOptions describe a new binned array.
type BinOptions = array.BinOptions

// A BinWriter stores a stream of floats as an array of their bins, with the edges beside it.
// NaN is a missing value. It is for one goroutine, and must end with Commit or Abort.
//
// Unless edges are given, values wait for Commit, when the quantiles are known. If there are
// over 1,048,576 they wait in a temporary file beside the store, and the quantiles are those of
// a uniform sample of that size.
type BinWriter = array.BinWriter

// ArrayOptions describe a new array.
type ArrayOptions = array.Options

// An ArrayWriter stores a stream of integers as an array, all of them or none, in bounded
// memory. It is for one goroutine, and must end with Commit or Abort.
type ArrayWriter = array.Writer

// Array opens an array. It reads no values.
func (s *Store) Array(name string) (*Array, error) {
	return array.Open(s.keeper, name)
}

// BinnedArray opens an array that was binned with a limit of maxBins. Any other is ErrMismatch,
// since its numbers stand for other ranges.
func (s *Store) BinnedArray(name string, maxBins int) (*Array, error) {
	return array.OpenBinned(s.keeper, name, maxBins)
}

// CreateArray starts a new array, which appears when the writer commits. A name in use is ErrExists.
func (s *Store) CreateArray(name string, options *ArrayOptions) (*ArrayWriter, error) {
	return array.Create(s.keeper, name, options)
}

// CreateBinnedArray starts a new array of bins, which appears when the writer commits.
func (s *Store) CreateBinnedArray(name string, options *BinOptions) (*BinWriter, error) {
	return array.CreateBinned(s.keeper, name, options)
}

// AppendArray adds values of any integer type to w. No type holds both a negative value and
// one beyond int64, so no array does: such a call is ErrInvalid, and adds nothing.
func AppendArray[T intarray.Integer](w *ArrayWriter, values []T) error {
	return array.Append(w, values)
}

// DecodeArrayRange appends the values of rows [from, to) to dst. A row that does not exist
// is ErrNotFound, and a value that does not fit T is [intarray.ErrOverflow].
func DecodeArrayRange[T intarray.Integer](dst []T, a *Array, from, to int) ([]T, error) {
	return array.DecodeRange(dst, a, from, to)
}

// GatherArray appends the values of rows, which may come in any order, to dst. It reads each
// page that they touch at most once. Its errors are those of [DecodeArrayRange].
func GatherArray[T intarray.Integer](dst []T, a *Array, rows []int) ([]T, error) {
	return array.Gather(dst, a, rows)
}
