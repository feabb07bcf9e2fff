package intarray

import (
	"encoding/binary"
	"slices"
	"unsafe"

	"github.com/parquet-go/bitpack"
)

// lane is the type in which a block's offsets are worked on: uint32 unless they need
// more than 32 bits. Arithmetic on lanes wraps, and is exact once the base is added back.
type lane interface{ uint32 | uint64 }

const (
	narrowWidth = 32
	// Fields up to this width lie within four bytes, which is what the vector unpackers read.
	maxVectorWidth = 25
	// Sixteen fields up to this width lie within 32 bytes. The trailer pads a load of that size, so it needs no mask.
	maxHalfLoadWidth = 15
)

func sizeOf[T Integer]() int { return int(unsafe.Sizeof(T(0))) }

// recast views s as another integer type of the same size.
func recast[To, From Integer](s []From) []To {
	return unsafe.Slice((*To)(unsafe.Pointer(unsafe.SliceData(s))), len(s))
}

func lowMask(width uint8) uint64 { return 1<<width - 1 }

func packedSize(n int, width uint8) int { return (n*int(width) + 7) >> 3 }

// field returns the i-th value of the given width in packed, which must be padded.
func field(packed []byte, i int, width uint8) uint64 {
	bit := uint(i) * uint(width)
	p := packed[bit>>3:][:9]
	v := binary.LittleEndian.Uint64(p) >> (bit & 7)
	if width > 57 {
		v |= uint64(p[8]) << (64 - bit&7)
	}
	return v & (1<<width - 1)
}

// unpack fills dst with base plus the fields of packed that start at index from.
func unpack[L lane](dst []L, packed []byte, from int, width uint8, base L) {
	if width == 0 {
		fill(dst, base)
		return
	}
	if vectorized512 && sizeOf[L]() == 4 && width <= maxVectorWidth && len(dst) > 0 {
		bit := from * int(width)
		src := start(packed[bit>>3 : packedSize(from+len(dst), width)])
		unpack512(start(dst), len(dst), src, bit&7, int(width), uint32(base))
		return
	}
	for ; from&7 != 0 && len(dst) > 0; from++ {
		dst[0] = base + L(field(packed, from, width))
		dst = dst[1:]
	}
	if len(dst) == 0 {
		return
	}
	bitpack.Unpack(dst, packed[from>>3*int(width):], uint(width))
	if base != 0 {
		add(dst, dst, base)
	}
}

// appendPacked appends the low width bits of each value, filling up the last byte with zeros.
func appendPacked[L lane](out []byte, values []L, width uint8) []byte {
	size := packedSize(len(values), width)
	if size == 0 {
		return out
	}
	out = slices.Grow(out, size+8)
	dst := out[len(out) : len(out)+size]
	if n := narrowPart[L](len(values), 16); n > 0 && vectorized512 && width <= 8 {
		packBytes512(start(dst), start(values), n, int(width))
		dst, values = dst[packedSize(n, width):], values[n:]
	}
	if len(values) > 0 {
		bitpack.Pack(dst, values, uint(width))
	}
	return out[:len(out)+size]
}

// nearRow returns the address that is as far along size bytes of data as row is in a full
// block. It is a guess, only fit for prefetch.
func nearRow(data []byte, size, row int) uintptr {
	return uintptr(start(data)) + uintptr(size*row>>blockShift)
}

func uint16At(table []byte, i int) int { return int(binary.LittleEndian.Uint16(table[2*i:])) }

// reader walks the blocks of an array. After a failure it returns zeros.
type reader struct {
	data    []byte
	at, end int
	failed  bool
}

func (r *reader) require(ok bool) { r.failed = r.failed || !ok }

// take skips n bytes and returns them, with the rest of the array as padding.
func (r *reader) take(n int) []byte {
	r.require(n <= r.end-r.at)
	if r.failed {
		return nil
	}
	r.at += n
	return r.data[r.at-n:]
}

func (r *reader) uvarint(limit uint64) uint64 {
	v, size := binary.Uvarint(r.data[r.at:r.end])
	r.require(size > 0 && v <= limit)
	if r.failed {
		return 0
	}
	r.at += size
	return v
}

func (r *reader) small(limit uint8) uint8 { return uint8(r.uvarint(uint64(limit))) }

func zigzag(v uint64) uint64   { return v<<1 ^ uint64(int64(v)>>63) }
func unzigzag(v uint64) uint64 { return v>>1 ^ -(v & 1) }
