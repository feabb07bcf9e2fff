package batch

import (
	"errors"
	"iter"
	"slices"

	"github.com/samplestore/samplestore/internal/errs"
)

// ReadIntact fills b with those of the rows that can be read, and tells lost of each other.
func ReadIntact(b *Batch, rows []int, read func(*Batch, []int) error, lost func(row int, why error)) error {
	if err := read(b, rows); !errors.Is(err, errs.ErrCorrupt) {
		return err
	}
	var intact []int
	for i, row := range rows {
		if err := read(b, rows[i:i+1]); errors.Is(err, errs.ErrCorrupt) {
			lost(row, err)
		} else if err != nil {
			return err
		} else {
			intact = append(intact, row)
		}
	}
	return read(b, intact)
}

// Span returns the numbers from to to-1, in buf.
func Span(buf []int, from, to int) []int {
	buf = slices.Grow(buf[:0], to-from)[:to-from]
	for i := range buf {
		buf[i] = from + i
	}
	return buf
}

// UpTo yields the numbers below n.
func UpTo(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range n {
			if !yield(i) {
				return
			}
		}
	}
}

// Each visits the samples of slots, reading about a megabyte at a time.
func Each(slots iter.Seq[int], read func(*Batch, []int) error, visit func(b *Batch, i int) error) error {
	var b Batch
	defer b.Release()
	var some []int
	limit := 1
	flush := func() error {
		err := read(&b, some)
		for i := 0; err == nil && i < b.Len(); i++ {
			err = visit(&b, i)
		}
		limit, some = max(1, min(2*limit, 1024, limit<<20/(len(b.Bytes())+1))), some[:0]
		return err
	}
	for slot := range slots {
		some = append(some, slot)
		if len(some) == limit {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	return flush()
}

// Resized returns s with length n, and any contents.
func Resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }
