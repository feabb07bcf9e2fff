package store

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/column"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// ArrayOptions describe a new array.
type ArrayOptions struct {
	// Form, if set, is used for every block. By default each takes the form that is smallest.
	Form intarray.Form
}

// An ArrayWriter stores a stream of integers as an array, all of them or none, in bounded
// memory. It is for one goroutine, and must end with Commit or Abort.
type ArrayWriter struct {
	store *Store
	name  string
	stage *blocks.Stage
	form  intarray.Form
	m     arrayManifest
	err   error

	tail     []int64 // uint64 in disguise if unsigned is set
	unsigned bool    // a value is beyond int64
}

// CreateArray starts a new array, which appears when the writer commits. A name in use is ErrExists.
func (s *Store) CreateArray(name string, options *ArrayOptions) (*ArrayWriter, error) {
	form := cmp.Or(options, &ArrayOptions{}).Form
	if form >= intarray.Mixed {
		return nil, errs.Invalidf("an array cannot be given the form %s", form)
	}
	stage, err := s.keeper.BeginObject(name)
	if err != nil {
		return nil, err
	}
	return &ArrayWriter{store: s, name: name, stage: stage, form: form, m: arrayManifest{Form: intarray.Dense}}, nil
}

// Len returns the number of values so far.
func (w *ArrayWriter) Len() int { return w.m.Values.Len + len(w.tail) }

// AppendArray adds values of any integer type to w. No type holds both a negative value and
// one beyond int64, so no array does: such a call is ErrInvalid, and adds nothing.
func AppendArray[T intarray.Integer](w *ArrayWriter, values []T) error {
	if w.err != nil {
		return w.err
	}
	var union T
	for _, v := range values {
		union |= v
	}
	signed, unsigned := w.m.Signed || union < 0, w.unsigned || union > 0 && uint64(union) > math.MaxInt64
	if signed && unsigned {
		return errs.Invalidf("array %q cannot hold both negative values and values above %d", w.name, int64(math.MaxInt64))
	}
	w.m.Signed, w.unsigned = signed, unsigned
	for len(values) > 0 {
		held, n := len(w.tail), min(len(values), column.PageLen-len(w.tail))
		w.tail = slices.Grow(w.tail, n)[:held+n]
		for i, tail := 0, w.tail[held:]; i < len(tail); i++ {
			tail[i] = int64(values[i])
		}
		if values = values[n:]; len(w.tail) == column.PageLen {
			if err := w.putPage(); err != nil {
				return w.fail(err)
			}
		}
	}
	return nil
}

func (w *ArrayWriter) putPage() error {
	var page intarray.Array
	if w.unsigned {
		values := make([]uint64, len(w.tail))
		for i, v := range w.tail {
			values[i] = uint64(v)
		}
		page = intarray.EncodeAs(values, w.form)
		widenBounds[uint64](&w.m, page)
	} else {
		page = intarray.EncodeAs(w.tail, w.form)
		widenBounds[int64](&w.m, page)
	}
	if w.m.Values.Len == 0 {
		w.m.Form = page.Form()
	} else if w.m.Form != page.Form() {
		w.m.Form = intarray.Mixed
	}
	ref, err := w.stage.PutPayload(ondisk.KindArray, page.Bytes())
	w.m.Values.Pages = append(w.m.Values.Pages, ref)
	w.m.Values.Len, w.tail = w.Len(), w.tail[:0]
	return err
}

// widenBounds takes in the next page. T holds its values, and those before it.
func widenBounds[T int64 | uint64](m *arrayManifest, page intarray.Array) {
	least, greatest, _ := intarray.Bounds[T](page)
	if m.Values.Len > 0 {
		least, greatest = min(least, T(m.Min)), max(greatest, T(m.Max))
	}
	m.Min, m.Max = uint64(least), uint64(greatest)
}

// Commit makes the array visible and durable, and ends the writer.
func (w *ArrayWriter) Commit() error { return w.CommitContext(context.Background()) }

// CommitContext is Commit, but leaves the store unchanged if ctx has ended.
func (w *ArrayWriter) CommitContext(ctx context.Context) error {
	if w.err != nil {
		return w.err
	}
	if err := ctx.Err(); err != nil {
		return w.fail(err)
	}
	if len(w.tail) > 0 {
		if err := w.putPage(); err != nil {
			return w.fail(err)
		}
	}
	if err := w.store.keeper.CommitObject(w.stage, KindArray, w.name, &w.m, blocks.Ref{}); err != nil {
		return w.fail(err)
	}
	return w.Abort()
}

func (w *ArrayWriter) fail(err error) error {
	_ = w.Abort()
	w.err = errs.About(KindArray, w.name, err)
	return w.err
}

// Abort drops the values and ends the writer. After Commit it does nothing, so it can be deferred.
func (w *ArrayWriter) Abort() error {
	w.stage.Release()
	w.err = errs.Errorf(errs.ErrClosed, "the writer of array %q has ended", w.name)
	return nil
}
