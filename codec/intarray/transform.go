package intarray

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/zeebo/xxh3"
)

// tiles yields the array's values a few at a time as 64-bit patterns, with the row of the first.
func (a Array) tiles() iter.Seq2[int, []uint64] {
	return func(yield func(int, []uint64) bool) {
		p := a.get()
		buf := make([]uint64, min(p.n, tileRows))
		for from := 0; from < p.n; from += tileRows {
			tile := buf[:min(tileRows, p.n-from)]
			decodeInto(tile, p, from)
			if !yield(from, tile) {
				return
			}
		}
	}
}

// patternBuilder builds an array from 64-bit patterns, which are int64 if signed is set.
type patternBuilder struct {
	signed bool
	ints   builder[int64]
	uints  builder[uint64]
}

func newPatternBuilder(signed bool, form Form) patternBuilder {
	return patternBuilder{signed, builder[int64]{form: form}, builder[uint64]{form: form}}
}

func (b *patternBuilder) add(values []uint64) {
	if b.signed {
		b.ints.add(recast[int64](values))
	} else {
		b.uints.add(values)
	}
}

func (b *patternBuilder) finish() Array {
	if b.signed {
		return b.ints.finish()
	}
	return b.uints.finish()
}

// Convert returns the same values in another form, as [EncodeAs] would give them.
func Convert(a Array, form Form) Array {
	b := newPatternBuilder(a.Signed(), form)
	for _, tile := range a.tiles() {
		b.add(tile)
	}
	return b.finish()
}

// Concat joins arrays end to end. It fails with [ErrOverflow] if no Go type holds all values:
// some are negative and some beyond int64. If the length of each but the last is a multiple
// of 16,384, blocks are copied as they are.
func Concat(arrays ...Array) (Array, error) {
	arrays = slices.DeleteFunc(slices.Clone(arrays), func(a Array) bool { return a.Len() == 0 })
	if slices.ContainsFunc(arrays, Array.Signed) {
		return concatAs[int64](arrays)
	}
	return concatAs[uint64](arrays)
}

func concatAs[T int64 | uint64](arrays []Array) (Array, error) {
	aligned := true
	for i, a := range arrays {
		if _, _, err := Bounds[T](a); err != nil {
			return Array{}, fmt.Errorf("joining negative values to others: %w", err)
		}
		aligned = aligned && (a.Len()%blockRows == 0 || i == len(arrays)-1)
	}
	var b builder[T]
	for _, a := range arrays {
		if aligned {
			b.splice(a.get())
			continue
		}
		for _, tile := range a.tiles() {
			b.add(recast[T](tile))
		}
	}
	return b.finish(), nil
}

// splice takes the blocks of p. Only the first has to change: its base was stored as a rise from 0.
func (b *builder[T]) splice(p *parsed) {
	first := &p.blocks[0]
	r := reader{data: p.data, at: headerSize, end: len(p.data) - trailerSize}
	if r.small(uint8(Padded)) != tagRepeat {
		r.small(64)
		r.uvarint(math.MaxUint64)
	}
	b.extend(p.n, T(p.min), T(p.max))
	b.pieces, b.out = append(b.pieces, appendHeader(b.out, first.shape, first.base-b.base), p.data[r.at:r.end]), nil
	b.base = p.blocks[len(p.blocks)-1].base
}

// Split deals the rows out to a number of arrays, keeping their order: row i goes to assignment[i].
func Split[T Integer](a Array, assignment []T, parts int) ([]Array, error) {
	if len(assignment) != a.Len() || parts < 0 {
		return nil, fmt.Errorf("%d assignments of %d rows to %d parts: %w", len(assignment), a.Len(), parts, ErrRange)
	}
	builders := slices.Repeat([]patternBuilder{newPatternBuilder(a.Signed(), Auto)}, parts)
	dealt := make([][]uint64, parts)
	for from, tile := range a.tiles() {
		for i, v := range tile {
			part := assignment[from+i]
			if uint64(part) >= uint64(parts) {
				return nil, fmt.Errorf("row %d is assigned to part %d of %d: %w", from+i, part, parts, ErrRange)
			}
			dealt[part] = append(dealt[part], v)
			if len(dealt[part]) == windowRows {
				builders[part].add(dealt[part])
				dealt[part] = dealt[part][:0]
			}
		}
	}
	arrays := make([]Array, parts)
	for part := range arrays {
		builders[part].add(dealt[part])
		arrays[part] = builders[part].finish()
		builders[part], dealt[part] = patternBuilder{}, nil
	}
	return arrays, nil
}

// Equal reports whether two arrays hold the same values in the same order, whatever their forms.
func (a Array) Equal(other Array) bool {
	p, q := a.get(), other.get()
	if p.n != q.n || p.bounds != q.bounds {
		return false
	}
	if bytes.Equal(p.data, q.data) {
		return true
	}
	theirs := make([]uint64, min(p.n, tileRows))
	for from, tile := range a.tiles() {
		decodeInto(theirs[:len(tile)], q, from)
		if !slices.Equal(tile, theirs[:len(tile)]) {
			return false
		}
	}
	return true
}

// Hash returns a hash of the values and their order. Arrays that are [Array.Equal] have the
// same hash, on every machine.
func (a Array) Hash() uint64 {
	var seed uint64
	if a.Signed() {
		seed = 1
	}
	h := xxh3.NewSeed(seed)
	buf := make([]byte, 8*min(a.Len(), tileRows))
	for _, tile := range a.tiles() {
		for i, v := range tile {
			binary.LittleEndian.PutUint64(buf[8*i:], v)
		}
		_, _ = h.Write(buf[:8*len(tile)]) // a hash's Write never fails
	}
	return h.Sum64()
}
