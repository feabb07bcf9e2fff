package intarray

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math/bits"
)

// Integer is any Go integer type.
type Integer interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~uintptr
}

// Errors, for use with [errors.Is].
var (
	// ErrCorrupt means that bytes are not an encoded array.
	ErrCorrupt = errors.New("damaged integer array")
	// ErrVersion means that an array was written in a format that this release does not know.
	ErrVersion = errors.New("unknown integer array version")
	// ErrRange means that a row, a bin or another argument is outside what is allowed.
	ErrRange = errors.New("out of range")
	// ErrOverflow means that a value does not fit the type asked for.
	ErrOverflow = errors.New("value does not fit the type")
)

const (
	magic   = "IA"
	version = 1

	headerSize = len(magic) + 1
	// The trailer doubles as the padding that lets unpackers read past the last block.
	trailerSize  = 32
	checksumSize = 4

	flagSigned = 1
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Array is an immutable compressed array of integers. It is cheap to copy,
// and its zero value is empty.
type Array struct {
	_ [0]func() // == would compare identity; use Equal
	p *parsed
}

type parsed struct {
	n      int
	direct []directBlock
	blocks []block
	bounds
	data []byte
}

// bounds are an array's least and greatest value. If signed is set the least is negative,
// and all 64-bit values of the array are to be read as int64; otherwise as uint64.
type bounds struct {
	min, max uint64
	signed   bool
}

var empty parsed

func (a Array) get() *parsed {
	if a.p == nil {
		return &empty
	}
	return a.p
}

// Len returns the number of values.
func (a Array) Len() int { return a.get().n }

// Size returns the number of encoded bytes.
func (a Array) Size() int { return len(a.get().data) }

// Bytes returns the encoded array, which the caller must not change. An empty array has no bytes.
func (a Array) Bytes() []byte { return a.get().data }

// Signed reports whether any value is negative. If so all values fit an int64,
// and otherwise a uint64.
func (a Array) Signed() bool { return a.get().signed }

// Form returns the form of the array's blocks, or [Mixed] if they differ.
func (a Array) Form() Form {
	form := Dense
	blocks := a.get().blocks
	for i := range blocks {
		if i > 0 && blocks[i].form != form {
			return Mixed
		}
		form = blocks[i].form
	}
	return form
}

// String describes the array without listing its values.
func (a Array) String() string {
	return fmt.Sprintf("%d integers in %d bytes (%s)", a.Len(), a.Size(), a.Form())
}

// Bounds returns the least and the greatest value without reading the others.
// Both are 0 for an empty array.
func Bounds[T Integer](a Array) (least, greatest T, err error) {
	p := a.get()
	for _, v := range [...]uint64{p.min, p.max} {
		if !fits[T](v, p.signed) {
			return 0, 0, overflow[T](v, p.signed)
		}
	}
	return T(p.min), T(p.max), nil
}

// Parse returns the array that b holds, after checking its checksum and structure.
// The array aliases b, which must not change while the array is in use.
//
// Once the checksum holds, Parse allocates about 150 bytes for each block of 16,384 values.
// A block of equal values is one byte, so look at Len before decoding the whole of an array
// from an untrusted source.
func Parse(b []byte) (Array, error) { return parse(b, true) }

// parse without the checksum reads only block headers and indexes. Damaged bytes may then give
// wrong values, but never a panic.
func parse(b []byte, checksum bool) (Array, error) {
	if len(b) == 0 {
		return Array{}, nil
	}
	if len(b) < headerSize+trailerSize || string(b[:len(magic)]) != magic {
		return Array{}, fmt.Errorf("%w: no header", ErrCorrupt)
	}
	if v := b[len(magic)]; v != version {
		return Array{}, fmt.Errorf("%w %d", ErrVersion, v)
	}
	if end := len(b) - checksumSize; checksum && crc32.Checksum(b[:end], castagnoli) != binary.LittleEndian.Uint32(b[end:]) {
		return Array{}, fmt.Errorf("%w: wrong checksum", ErrCorrupt)
	}
	r := reader{data: b, at: headerSize, end: len(b) - trailerSize}
	trailer := b[r.end:]
	n, flags := binary.LittleEndian.Uint64(trailer), binary.LittleEndian.Uint32(trailer[24:])
	p := &parsed{n: int(n), data: b, bounds: bounds{
		min:    binary.LittleEndian.Uint64(trailer[8:]),
		max:    binary.LittleEndian.Uint64(trailer[16:]),
		signed: flags == flagSigned,
	}}
	if p.n <= 0 || uint64(p.n) != n || (p.n-1)>>blockShift >= r.end-r.at {
		return Array{}, fmt.Errorf("%w: %d bytes claim %d values", ErrCorrupt, len(b), n)
	}
	if flags > flagSigned || !p.ordered() {
		return Array{}, fmt.Errorf("%w: impossible bounds", ErrCorrupt)
	}
	p.blocks = make([]block, (p.n-1)>>blockShift+1)
	base, maxWidth := uint64(0), bits.Len64(p.max-p.min)
	for i := range p.blocks {
		b := &p.blocks[i]
		b.parse(&r, min(blockRows, p.n-i<<blockShift), base, false)
		if r.failed || int(b.width) > maxWidth {
			return Array{}, fmt.Errorf("%w: block %d is malformed", ErrCorrupt, i)
		}
		base = b.base
	}
	if r.at != r.end {
		return Array{}, fmt.Errorf("%w: %d bytes follow the last block", ErrCorrupt, r.end-r.at)
	}
	p.direct = p.directTable()
	return Array{p: p}, nil
}

func (b bounds) ordered() bool {
	if b.signed {
		return int64(b.min) < 0 && int64(b.min) <= int64(b.max)
	}
	return b.min <= b.max
}

// seal appends the trailer to an array's header and blocks.
func seal(data []byte, n int, b bounds) []byte {
	var flags uint32
	if b.signed {
		flags = flagSigned
	}
	data = binary.LittleEndian.AppendUint64(data, uint64(n))
	data = binary.LittleEndian.AppendUint64(data, b.min)
	data = binary.LittleEndian.AppendUint64(data, b.max)
	data = binary.LittleEndian.AppendUint32(data, flags)
	return binary.LittleEndian.AppendUint32(data, crc32.Checksum(data, castagnoli))
}

// fits reports whether T holds v, which is an int64 if signed is set.
func fits[T Integer](v uint64, signed bool) bool {
	return uint64(T(v)) == v && (T(v) < 0) == (signed && int64(v) < 0)
}

func overflow[T Integer](v uint64, signed bool) error {
	if signed {
		return fmt.Errorf("%w: %d as %T", ErrOverflow, int64(v), T(0))
	}
	return fmt.Errorf("%w: %d as %T", ErrOverflow, v, T(0))
}
