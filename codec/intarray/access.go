package intarray

import (
	"fmt"
	"iter"
	"slices"
)

const (
	// A window of rows is decoded whole when at least clusterRows of it are wanted.
	windowShift = 9
	windowRows  = 1 << windowShift
	clusterRows = 8
)

// At returns the value of row i, in a time that does not depend on the array's length.
func At[T Integer](a Array, i int) (T, error) {
	p := a.get()
	if uint(i) >= uint(p.n) {
		return 0, rowError[T](p, i)
	}
	var v uint64
	if b := &p.blocks[i>>blockShift]; b.form == Dense {
		v = b.base + field(b.packed, i&(blockRows-1), b.width)
	} else {
		v = b.at(i & (blockRows - 1))
	}
	if !fits[T](v, p.signed) {
		return 0, rowError[T](p, i)
	}
	return T(v), nil
}

// rowError explains why a row cannot be read as T.
func rowError[T Integer](p *parsed, row int) error {
	if uint(row) >= uint(p.n) {
		return fmt.Errorf("row %d of %d: %w", row, p.n, ErrRange)
	}
	return fmt.Errorf("row %d: %w", row, overflow[T](p.blocks[row>>blockShift].at(row&(blockRows-1)), p.signed))
}

// Gather appends the values of rows to dst. Rows may repeat and come in any order, and
// those that lie close together are decoded together. It allocates only to grow dst.
func Gather[T Integer](dst []T, a Array, rows []int) ([]T, error) {
	p := a.get()
	out := slices.Grow(dst, len(rows))[:len(dst)+len(rows)]
	values, checked := out[len(dst):], !holds[T](p)
	for i := 0; i < len(rows); {
		if !checked {
			if i += gatherDense(values[i:], p, rows[i:]); i == len(rows) {
				break
			}
		}
		row := rows[i]
		if uint(row) >= uint(p.n) {
			return dst, rowError[T](p, row)
		}
		if !checked && i+clusterRows <= len(rows) && clustered(rows[i:i+clusterRows]) {
			i += gatherWindow(values[i:], p, rows[i:])
			continue
		}
		v := p.blocks[row>>blockShift].at(row & (blockRows - 1))
		if checked && !fits[T](v, p.signed) {
			return dst, rowError[T](p, row)
		}
		values[i] = T(v)
		i++
	}
	return out, nil
}

// gatherDense reads rows until it meets one that is not in a dense block, and returns
// how many it read. Its loop is short, so that many cache misses overlap.
func gatherDense[T Integer](dst []T, p *parsed, rows []int) int {
	n, blocks := uint(p.n), p.blocks
	dst = dst[:len(rows)]
	for i, row := range rows {
		if uint(row) >= n {
			return i
		}
		b := &blocks[row>>blockShift]
		if b.form != Dense {
			return i
		}
		dst[i] = T(b.base + field(b.packed, row&(blockRows-1), b.width))
	}
	return len(rows)
}

func clustered(rows []int) bool {
	for _, row := range slices.Backward(rows) {
		if row>>windowShift != rows[0]>>windowShift {
			return false
		}
	}
	return true
}

// gatherWindow reads rows for as long as they are in the window of the first.
func gatherWindow[T Integer](dst []T, p *parsed, rows []int) int {
	var staged [windowRows]T
	from := rows[0] &^ (windowRows - 1)
	window := staged[:min(windowRows, p.n-from)]
	decodeInto(window, p, from)
	for i, row := range rows {
		if uint(row-from) >= uint(len(window)) {
			return i
		}
		dst[i] = window[row-from]
	}
	return len(rows)
}

// All returns an iterator over rows and their values, or [ErrOverflow] if any value does not fit T.
func All[T Integer](a Array) (iter.Seq2[int, T], error) {
	_, _, err := Bounds[T](a)
	if err != nil {
		return nil, err
	}
	return func(yield func(int, T) bool) {
		var staged [stagedRows]T
		p := a.get()
		for from := 0; from < p.n; from += stagedRows {
			values := staged[:min(stagedRows, p.n-from)]
			decodeInto(values, p, from)
			for i, v := range values {
				if !yield(from+i, v) {
					return
				}
			}
		}
	}, nil
}

// Cursor reads rows in ascending order, and is faster than [At] when they lie close together.
// It is not safe for concurrent use.
type Cursor[T Integer] struct {
	array  Array
	row    int
	from   int
	window []T
	staged [windowRows]T
}

// NewCursor returns a cursor at row 0, or [ErrOverflow] if any value does not fit T.
func NewCursor[T Integer](a Array) (*Cursor[T], error) {
	if _, _, err := Bounds[T](a); err != nil {
		return nil, err
	}
	return &Cursor[T]{array: a}, nil
}

// At moves the cursor to a row and returns its value. A step back is [ErrRange].
func (c *Cursor[T]) At(row int) (T, error) {
	if row < c.row {
		return 0, fmt.Errorf("row %d is behind the cursor at %d: %w", row, c.row, ErrRange)
	}
	if row-c.from >= len(c.window) {
		p := c.array.get()
		if row >= p.n {
			return 0, rowError[T](p, row)
		}
		if row-c.row > windowRows/clusterRows {
			c.row = row
			return At[T](c.array, row)
		}
		c.from = row &^ (windowRows - 1)
		c.window = c.staged[:min(windowRows, p.n-c.from)]
		decodeInto(c.window, p, c.from)
	}
	c.row = row
	return c.window[row-c.from], nil
}
