// Package table joins package ingest to package columnar, which alone depends on
// the Arrow libraries.
package table

import (
	"context"
	"io"
	"iter"
)

// A Table is a file of typed columns.
type Table interface {
	// Columns returns the names of the top-level columns.
	Columns() []string
	// IsBinary reports whether the field at a dotted path holds bytes.
	IsBinary(path string) bool
	// Rows yields each row as a JSON object, valid until the next, with bytes in
	// base64. It may leave out all but the given columns, unless those are nil.
	Rows(ctx context.Context, columns []string) iter.Seq2[[]byte, error]
}

// These are nil unless the program imports package columnar. A table reads its file as it goes.
var (
	OpenParquet func(file *io.SectionReader) (Table, error)
	OpenArrow   func(file *io.SectionReader) (Table, error)
)
