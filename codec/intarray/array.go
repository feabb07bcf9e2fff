// Package intarray holds immutable compressed arrays of integers.
package intarray

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

// Integer is any Go integer type.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

// Errors, for use with errors.Is.
var (
	ErrCorrupt  = errors.New("damaged integer array")
	ErrRange    = errors.New("out of range")
	ErrOverflow = errors.New("value does not fit the type")
)

// Form is a way of laying out values.
type Form uint8

// The forms.
const (
	Auto  Form = 0
	Dense Form = 1
)

const headerSize = 18

// Array is an immutable compressed array of integers. The zero value is empty.
type Array struct {
	data []byte
	n    int
}

// Len returns the number of values.
func (a Array) Len() int { return a.n }

// Bytes returns the encoded array, which the caller must not change.
func (a Array) Bytes() []byte { return a.data }

// Encode compresses values.
func Encode[T Integer](values []T) Array { return EncodeAs(values, Auto) }

// EncodeAs compresses values in the given form.
func EncodeAs[T Integer](values []T, _ Form) Array {
	if len(values) == 0 {
		return Array{}
	}
	lo, hi := slices.Min(values), slices.Max(values)
	width := bits.Len64(uint64(hi) - uint64(lo))
	data := make([]byte, headerSize+(len(values)*width+7)/8+9)
	data[0] = byte(width)
	if lo < 0 {
		data[1] = 1
	}
	binary.LittleEndian.PutUint64(data[2:], uint64(len(values)))
	binary.LittleEndian.PutUint64(data[10:], uint64(lo))
	for i, v := range values {
		d, p, shift := uint64(v)-uint64(lo), data[headerSize+i*width/8:], i*width%8
		binary.LittleEndian.PutUint64(p, binary.LittleEndian.Uint64(p)|d<<shift)
		p[8] |= byte(d >> (64 - shift))
	}
	return Array{data, len(values)}
}

// Parse checks b and returns the array that it holds, which aliases b.
func Parse(b []byte) (Array, error) {
	if len(b) == 0 {
		return Array{}, nil
	}
	if len(b) < headerSize || b[0] > 64 {
		return Array{}, ErrCorrupt
	}
	n := binary.LittleEndian.Uint64(b[2:])
	if n > 1<<40 || len(b) != headerSize+(int(n)*int(b[0])+7)/8+9 {
		return Array{}, ErrCorrupt
	}
	return Array{b, int(n)}, nil
}

// At returns the value of row i.
func At[T Integer](a Array, i int) (T, error) {
	if i < 0 || i >= a.n {
		return 0, fmt.Errorf("row %d of %d: %w", i, a.n, ErrRange)
	}
	width := int(a.data[0])
	p, shift := a.data[headerSize+i*width/8:], i*width%8
	v := (binary.LittleEndian.Uint64(p)>>shift | uint64(p[8])<<(64-shift)) & (1<<width - 1)
	v += binary.LittleEndian.Uint64(a.data[10:])
	if uint64(T(v)) != v || (T(v) < 0) != (a.data[1] == 1 && int64(v) < 0) {
		return 0, fmt.Errorf("row %d: %w", i, ErrOverflow)
	}
	return T(v), nil
}

// Decode appends all values to dst.
func Decode[T Integer](dst []T, a Array) ([]T, error) { return DecodeRange(dst, a, 0, a.n) }

// DecodeRange appends the values of rows [from, to) to dst.
func DecodeRange[T Integer](dst []T, a Array, from, to int) ([]T, error) {
	if from < 0 || to < from || to > a.n {
		return dst, fmt.Errorf("rows %d to %d of %d: %w", from, to, a.n, ErrRange)
	}
	out := slices.Grow(dst, to-from)
	for i := from; i < to; i++ {
		v, err := At[T](a, i)
		if err != nil {
			return dst, err
		}
		out = append(out, v)
	}
	return out, nil
}

// Gather appends the values of rows, which may be in any order, to dst.
func Gather[T Integer](dst []T, a Array, rows []int) ([]T, error) {
	out := slices.Grow(dst, len(rows))
	for _, row := range rows {
		v, err := At[T](a, row)
		if err != nil {
			return dst, err
		}
		out = append(out, v)
	}
	return out, nil
}
