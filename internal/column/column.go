// Package column stores a list of integers of any length in pages, for a manifest to name.
package column

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// PageLen is the number of values in a full page.
const PageLen = 1 << 16

// A Column is a list of integers of any length, as it stands in a manifest: full pages
// in blocks of their own, and the rest inline, so that an append rewrites no block.
type Column struct {
	Len   int         `msgpack:"len"`
	Pages blocks.Refs `msgpack:"pages"`
	Tail  []byte      `msgpack:"tail"`
}

// A Reader reads a column whose manifest the caller has pinned. It keeps the last page read.
type Reader struct {
	Column
	File *blocks.File
	last atomic.Pointer[numberedPage]
}

type numberedPage struct {
	number int
	values intarray.Array
}

// Page returns the values from number*PageLen on, checked.
func (r *Reader) Page(number int) (values intarray.Array, err error) {
	if last := r.last.Load(); last != nil && last.number == number {
		return last.values, nil
	}
	encoded := r.Tail
	if number < len(r.Pages) {
		if encoded, err = r.File.Payload(r.Pages[number]); err != nil {
			return values, err
		}
	}
	if values, err = intarray.Parse(encoded); err != nil {
		return values, fmt.Errorf("%w: %w", err, errs.ErrCorrupt)
	}
	r.last.Store(&numberedPage{number, values})
	return values, nil
}

// Read fills dst with the values that start at from.
func Read[T intarray.Integer](r *Reader, dst []T, from int) error {
	if from < 0 || from > r.Len-len(dst) {
		return errs.NotFoundf("rows %d to %d are not all among the %d", from, from+len(dst)-1, r.Len)
	}
	for len(dst) > 0 {
		values, err := r.Page(from / PageLen)
		if err != nil {
			return err
		}
		at := from % PageLen
		n := min(len(dst), PageLen-at)
		if _, err := intarray.DecodeRange(dst[:0:n], values, at, at+n); err != nil {
			return InPage(from/PageLen, err)
		}
		dst, from = dst[n:], from+n
	}
	return nil
}

// InPage says where the rows that an error names are counted from.
func InPage(number int, err error) error {
	if number == 0 {
		return err
	}
	return fmt.Errorf("counting from row %d, %w", number*PageLen, err)
}

// A Writer appends to a column. A failed write is reported by the stage.
type Writer[T intarray.Integer] struct {
	stage *blocks.Stage
	kind  ondisk.Kind
	pages blocks.Refs
	Tail  []T
}

// Start continues from old, which may be the zero column.
func (w *Writer[T]) Start(stage *blocks.Stage, kind ondisk.Kind, old Column) error {
	*w = Writer[T]{stage, kind, slices.Clone(old.Pages), make([]T, old.Len%PageLen)}
	return Read(&Reader{Column: old}, w.Tail, old.Len-len(w.Tail))
}

// Add appends a value.
func (w *Writer[T]) Add(value T) {
	w.Tail = append(w.Tail, value)
	if len(w.Tail) == PageLen {
		w.putPage()
	}
}

// DropLast takes back a value that is not in a page yet.
func (w *Writer[T]) DropLast() { w.Tail = w.Tail[:max(len(w.Tail)-1, 0)] }

func (w *Writer[T]) putPage() {
	ref, _ := w.stage.PutPayload(w.kind, intarray.Encode(w.Tail).Bytes())
	w.pages = append(w.pages, ref)
	w.Tail = w.Tail[:0]
}

// Finish returns the column so far.
func (w *Writer[T]) Finish() Column {
	return Column{len(w.pages)*PageLen + len(w.Tail), w.pages, intarray.Encode(w.Tail).Bytes()}
}
