// Package formats lends storectl the parts of package ingest that only the command
// needs, and so keeps them out of the public API.
package formats

import (
	"context"
	"io"

	"github.com/samplestore/samplestore/store"
)

// Package ingest sets these when it is initialised.
var (
	// AppendEnvelope appends a sequence as "export --json" shows it, with no final newline.
	AppendEnvelope func(dst []byte, schema store.Schema, seq store.Sequence) []byte
	// ReadNumbers returns the numbers of any file that "array import" takes, a missing
	// one as NaN, and the notes of that import.
	ReadNumbers func(ctx context.Context, path, column string, stdin io.Reader) (numbers []float64, notes []string, err error)
)
