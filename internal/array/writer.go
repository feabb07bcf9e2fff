package array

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
	"github.com/samplestore/samplestore/internal/state"
)

// Options describe a new array.
type Options struct {
	// Form, if set, is used for every block. By default each takes the form that is smallest.
	Form intarray.Form
}

// An Writer stores a stream of integers as an array, all of them or none, in bounded
// memory. It is for one goroutine, and must end with Commit or Abort.
type Writer struct {
	keeper *state.Keeper
	name   string
	stage  *blocks.Stage
	form   intarray.Form
	m      Manifest
	err    error

	tail     []int64 // uint64 in disguise if unsigned is set
	unsigned bool    // a value is beyond int64
}

// Create is store.Store.CreateArray.
func Create(keeper *state.Keeper, name string, options *Options) (*Writer, error) {
	form := cmp.Or(options, &Options{}).Form
	if form >= intarray.Mixed {
		return nil, errs.Invalidf("an array cannot be given the form %s", form)
	}
	stage, err := keeper.BeginObject(name)
	if err != nil {
		return nil, err
	}
	return &Writer{keeper: keeper, name: name, stage: stage, form: form, m: Manifest{Form: intarray.Dense}}, nil
}

// Len returns the number of values so far.
func (w *Writer) Len() int { return w.m.Values.Len + len(w.tail) }

// Append is store.AppendArray.
func Append[T intarray.Integer](w *Writer, values []T) error {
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
		values = values[n:]
		if len(w.tail) == column.PageLen {
			if err := w.putPage(); err != nil {
				return w.fail(err)
			}
		}
	}
	return nil
}

func (w *Writer) putPage() error {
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
func widenBounds[T int64 | uint64](m *Manifest, page intarray.Array) {
	least, greatest, _ := intarray.Bounds[T](page)
	if m.Values.Len > 0 {
		least, greatest = min(least, T(m.Min)), max(greatest, T(m.Max))
	}
	m.Min, m.Max = uint64(least), uint64(greatest)
}

// Commit makes the array visible and durable, and ends the writer.
func (w *Writer) Commit() error { return w.CommitContext(context.Background()) }

// CommitContext is Commit, but leaves the store unchanged if ctx has ended.
func (w *Writer) CommitContext(ctx context.Context) error {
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
	if err := w.keeper.CommitObject(w.stage, state.KindArray, w.name, &w.m, blocks.Ref{}); err != nil {
		return w.fail(err)
	}
	return w.Abort()
}

func (w *Writer) fail(err error) error {
	_ = w.Abort()
	w.err = errs.About(state.KindArray, w.name, err)
	return w.err
}

// Abort drops the values and ends the writer. After Commit it does nothing, so it can be deferred.
func (w *Writer) Abort() error {
	w.stage.Release()
	w.err = errs.Errorf(errs.ErrClosed, "the writer of array %q has ended", w.name)
	return nil
}
