// Package inplace lets package ingest write a dataset whose data stays in the user's
// files. It keeps that out of the public API of package store.
package inplace

// An Extent says that Size bytes of a sequence's data, from index At, are those at Offset in a file.
type Extent struct {
	Offset   int64
	At, Size int
}

// Package store sets these when it is initialised. A writer is a *store.DatasetWriter.
var (
	// UseFile names the file that the following calls of Append refer to.
	// On the writer of a new dataset that has no rows yet, it makes the dataset one in place.
	UseFile func(writer any, path string) error
	// Append adds a *store.Sequence. What the extents cover of its data is not stored: each read
	// fetches it from the file. The extents are in the order of the data, and do not overlap there.
	Append func(writer, seq any, extents []Extent) error
)
