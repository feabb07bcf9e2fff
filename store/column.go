package store

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

const columnPage = 1 << 16

// A column is a list of integers of any length, as it stands in a manifest: full pages
// in blocks of their own, and the rest inline, so that an append rewrites no block.
type column struct {
	Len   int         `msgpack:"len"`
	Pages blocks.Refs `msgpack:"pages"`
	Tail  []byte      `msgpack:"tail"`
}

// A columnReader reads a column whose manifest the caller has pinned. It keeps the last page read.
type columnReader struct {
	column
	file *blocks.File
	last atomic.Pointer[numberedPage]
}

type numberedPage struct {
	number int
	values intarray.Array
}

// page returns the values from number*columnPage on, checked.
func (r *columnReader) page(number int) (values intarray.Array, err error) {
	if last := r.last.Load(); last != nil && last.number == number {
		return last.values, nil
	}
	encoded := r.Tail
	if number < len(r.Pages) {
		if encoded, err = r.file.Payload(r.Pages[number]); err != nil {
			return values, err
		}
	}
	if values, err = intarray.Parse(encoded); err != nil {
		return values, fmt.Errorf("%w: %w", err, ErrCorrupt)
	}
	r.last.Store(&numberedPage{number, values})
	return values, nil
}

// readColumn fills dst with the values that start at from.
func readColumn[T intarray.Integer](r *columnReader, dst []T, from int) error {
	if from < 0 || from > r.Len-len(dst) {
		return errs.NotFoundf("rows %d to %d are not all among the %d", from, from+len(dst)-1, r.Len)
	}
	for len(dst) > 0 {
		values, err := r.page(from / columnPage)
		if err != nil {
			return err
		}
		at := from % columnPage
		n := min(len(dst), columnPage-at)
		if _, err := intarray.DecodeRange(dst[:0:n], values, at, at+n); err != nil {
			return inPage(from/columnPage, err)
		}
		dst, from = dst[n:], from+n
	}
	return nil
}

// inPage says where the rows that an error names are counted from.
func inPage(number int, err error) error {
	if number == 0 {
		return err
	}
	return fmt.Errorf("counting from row %d, %w", number*columnPage, err)
}

// A columnWriter appends to a column. A failed write is reported by the stage.
type columnWriter[T intarray.Integer] struct {
	stage *blocks.Stage
	kind  ondisk.Kind
	pages blocks.Refs
	tail  []T
}

// start continues from old, which may be the zero column.
func (w *columnWriter[T]) start(stage *blocks.Stage, kind ondisk.Kind, old column) error {
	*w = columnWriter[T]{stage, kind, slices.Clone(old.Pages), make([]T, old.Len%columnPage)}
	return readColumn(&columnReader{column: old}, w.tail, old.Len-len(w.tail))
}

func (w *columnWriter[T]) add(value T) {
	if w.tail = append(w.tail, value); len(w.tail) == columnPage {
		w.putPage()
	}
}

// dropLast takes back a value that is not in a page yet.
func (w *columnWriter[T]) dropLast() { w.tail = w.tail[:max(len(w.tail)-1, 0)] }

func (w *columnWriter[T]) putPage() {
	ref, _ := w.stage.PutPayload(w.kind, intarray.Encode(w.tail).Bytes())
	w.pages, w.tail = append(w.pages, ref), w.tail[:0]
}

func (w *columnWriter[T]) finish() column {
	return column{len(w.pages)*columnPage + len(w.tail), w.pages, intarray.Encode(w.tail).Bytes()}
}
