package intarray

import (
	"encoding/binary"
	"fmt"
	"iter"
	"slices"
	"unsafe"
)

const (
	// A window of rows is decoded whole when at least clusterRows of it are wanted.
	windowShift = 9
	windowRows  = 1 << windowShift
	clusterRows = 8
	// Reads of an array over cachedBytes prefetch, lookAhead rows before their turn.
	cachedBytes    = 1 << 20
	denseLookAhead = 256
	lookAhead      = 8
)

// directBlock is all that a read of a Dense block needs. A table of these is small enough to
// stay in cache, which leaves one miss for a read.
type directBlock struct {
	packed     unsafe.Pointer
	base, mask uint64
	width      uint32
	// types has the typeBit of each type that holds the whole array. It is 0 unless the block
	// is Dense, with fields that one load can fetch.
	types uint32
}

func typeBit[T Integer]() uint32 {
	if ^T(0) < 0 {
		return uint32(unsafe.Sizeof(T(0))) << 4
	}
	return uint32(unsafe.Sizeof(T(0)))
}

func typeBitIfHolds[T Integer](p *parsed) uint32 {
	if holds[T](p) {
		return typeBit[T]()
	}
	return 0
}

// directTable returns a directBlock for each block.
func (p *parsed) directTable() []directBlock {
	types := typeBitIfHolds[int8](p) | typeBitIfHolds[int16](p) | typeBitIfHolds[int32](p) | typeBitIfHolds[int64](p) |
		typeBitIfHolds[uint8](p) | typeBitIfHolds[uint16](p) | typeBitIfHolds[uint32](p) | typeBitIfHolds[uint64](p)
	table := make([]directBlock, len(p.blocks))
	for i := range table {
		if b := &p.blocks[i]; b.form == Dense && b.width <= windowBits {
			table[i] = directBlock{start(b.packed), b.base, lowMask(b.width), uint32(b.width), types}
		}
	}
	return table
}

// at takes a row of the array that lies in the block. Parse has checked the bounds.
func (d *directBlock) at(row int) uint64 {
	bit := uint64(row) % blockRows * uint64(d.width)
	return d.base + binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(d.packed, bit>>3))[:])>>(bit&7)&d.mask
}

// At returns the value of row i, in a time that does not depend on the array's length.
func At[T Integer](a Array, i int) (T, error) {
	if p := a.p; p != nil && uint(i) < uint(p.n) {
		if d := &p.direct[i>>blockShift]; d.types&typeBit[T]() != 0 {
			return T(d.at(i)), nil
		}
	}
	return anyAt[T](a, i)
}

func anyAt[T Integer](a Array, i int) (T, error) {
	p := a.get()
	if uint(i) >= uint(p.n) {
		return 0, rowError[T](p, i)
	}
	b, row := &p.blocks[i>>blockShift], i&(blockRows-1)
	if (b.form == Sparse || b.form == RunLength) && len(p.data) > cachedBytes { // which read in several places, one after another
		b.prefetch(row)
	}
	if v := b.at(row); fits[T](v, p.signed) {
		return T(v), nil
	}
	return 0, rowError[T](p, i)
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
		row := rows[i]
		if uint(row) >= uint(p.n) {
			return dst, rowError[T](p, row)
		}
		if !checked && p.blocks[row>>blockShift].form == Dense && p.direct[row>>blockShift].types != 0 {
			i += gatherDense(values[i:], p, rows[i:])
			continue
		}
		if !checked && i+clusterRows <= len(rows) && clustered(rows[i:i+clusterRows]) {
			i += gatherWindow(values[i:], p, rows[i:])
			continue
		}
		if len(p.data) > cachedBytes {
			p.prefetchAhead(rows[i:])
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

// prefetchAhead starts the loads for a row that is to come. The table of a Segmented or Padded block,
// which says where its values are, has arrived by the time that the row is half as far off.
func (p *parsed) prefetchAhead(rows []int) {
	if row := rows[min(lookAhead, len(rows)-1)]; uint(row) < uint(p.n) {
		p.blocks[row>>blockShift].prefetch(row & (blockRows - 1))
	}
	row := rows[min(lookAhead/2, len(rows)-1)]
	if uint(row) >= uint(p.n) {
		return
	}
	switch b := &p.blocks[row>>blockShift]; b.form {
	case Segmented:
		packed, width := b.segment(row & (blockRows - 1) >> b.shift)
		value := uintptr(start(packed)) + uintptr(packedSize(row&(1<<b.shift-1), width))
		prefetch(value, value, value)
	case Padded:
		_, place, _ := b.findKept(row & (blockRows - 1))
		b.inner.prefetch(place)
	}
}

// gatherDense reads rows until it meets one that is not in a dense block, and returns how many it read.
func gatherDense[T Integer](dst []T, p *parsed, rows []int) (done int) {
	n, direct := uint(p.n), p.direct
	for part := range slices.Chunk(rows, denseLookAhead) {
		if len(p.data) > cachedBytes {
			prefetchDense(start(direct), p.n, start(part), len(part))
		}
		values := dst[done:][:len(part)]
		for i, row := range part {
			if uint(row) >= n || direct[row>>blockShift].types == 0 {
				return done + i
			}
			values[i] = T(direct[row>>blockShift].at(row))
		}
		done += len(part)
	}
	return done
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
