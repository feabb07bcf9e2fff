package intarray

import (
	"cmp"
	"math"
)

const (
	blockShift = 14
	blockRows  = 1 << blockShift

	// tagRepeat is a whole block: every value equals the previous block's base.
	tagRepeat = 0

	minSegmentShift = 6
	maxSegmentShift = 11

	// A stretch is the most rows that a read of one has to look at. A Patched block stores the rank of
	// each, and a Delta block its first value, unless the steps are all equal but for at most maxJumps.
	stretchShift = 6
	stretchRows  = 1 << stretchShift
	maxJumps     = 32
)

// shape is what a block's header says, and all that its size depends on.
type shape struct {
	form    Form
	width   uint8  // bits of the greatest offset from the base
	low     uint8  // Sparse, Patched: bits stored for every row
	carried uint8  // Patched: bits of an outlier that its escape holds
	shift   uint8  // Segmented: log2 of the rows in a segment
	count   int32  // Sparse, Patched: outliers. RunLength: runs, less one. Padded: ranges
	fill    uint64 // Sparse, Patched: the offset of code 0. Padded: that of the padding
}

// block is a parsed block. Its slices run on to the end of the array, which pads them.
type block struct {
	packed []byte // Dense, Segmented: offsets. Sparse, Patched: codes. Delta: anchors
	base   uint64
	shape
	inner  *block // Delta: the step from each row to the next. Padded: the offsets that are kept
	rows   int
	values []byte // Sparse, RunLength: offsets. Patched: outliers' high bits. Segmented: running widths. Padded: ranges
	listed rowSet // Sparse: outliers. RunLength: the last row of each run but the final one. Patched: ranks, in its data
}

// hasAnchors reports whether a Delta block whose differences have this shape stores anchors.
func (s *shape) hasAnchors() bool {
	return (s.form != Dense || s.width > 0) && (s.form != Sparse || s.low > 0 || s.count > maxJumps)
}

func (s *shape) anchors(n int) int {
	if s.hasAnchors() {
		return stretches(n)
	}
	return 1
}

// parse reads a block of n rows. Its base is stored as a difference from previous.
func (b *block) parse(r *reader, n int, previous uint64, nested bool) {
	b.rows, b.base = n, previous
	b.form = Form(r.small(uint8(Padded)))
	r.require(!nested || b.form < Delta)
	if r.failed {
		return
	}
	if b.form == tagRepeat {
		b.form, b.packed = Dense, r.take(0)
		return
	}
	b.width = r.small(64)
	b.base += unzigzag(r.uvarint(math.MaxUint64))
	switch b.form {
	case Sparse:
		b.low = r.small(b.width)
		b.fill = r.uvarint(lowMask(b.width))
		b.count = int32(r.uvarint(uint64(n)))
		b.listed = parseRowSet(r, n, int(b.count))
		b.values = r.take(packedSize(int(b.count), b.width))
		b.packed = r.take(packedSize(n, b.low))
	case Patched:
		b.parsePatched(r)
	case Padded:
		b.parsePadded(r)
	case RunLength:
		b.count = int32(r.uvarint(uint64(n - 1)))
		b.listed = parseRowSet(r, n, int(b.count))
		b.values = r.take(packedSize(int(b.count)+1, b.width))
	case Segmented:
		b.parseSegments(r)
	case Delta:
		b.parseInner(r, n)
		r.require(b.width > narrowWidth || b.inner.width <= narrowWidth)
		b.packed = r.take(packedSize(b.inner.anchors(n), b.width))
	default:
		b.packed = r.take(packedSize(n, b.width))
	}
}

func (b *block) parseInner(r *reader, n int) {
	b.inner = new(block)
	b.inner.parse(r, n, 0, true)
}

func (b *block) parseSegments(r *reader) {
	b.shift = r.small(maxSegmentShift)
	r.require(b.shift >= minSegmentShift)
	segments := (b.rows-1)>>b.shift + 1
	b.values = r.take(2 * (segments + 1))
	size, total := 0, 0
	for i := 0; i < segments && !r.failed; i++ {
		width := uint16At(b.values, i+1) - total
		r.require(uint16At(b.values, i) == total && 0 <= width && width <= int(b.width))
		size += packedSize(min(1<<b.shift, b.rows-i<<b.shift), uint8(width))
		total += width
	}
	b.packed = r.take(size)
}

// segment returns the packed offsets of the i-th segment, and their width.
func (b *block) segment(i int) ([]byte, uint8) {
	before := uint16At(b.values, i)
	return b.packed[before<<(b.shift-3):], uint8(uint16At(b.values, i+1) - before)
}

// prefetch starts to load what at will read, so that its cache misses overlap.
func (b *block) prefetch(row int) {
	switch b.form {
	case Sparse, RunLength:
		prefetch(b.listed.near(row))
		value := nearRow(b.values, packedSize(int(b.count), b.width), row)
		prefetch(value, value, nearRow(b.packed, packedSize(blockRows, b.low), row))
	case Patched:
		code := nearRow(b.packed, packedSize(blockRows, b.low), row)
		prefetch(code, code, code)
	case Segmented:
		table := nearRow(b.values, 2*blockRows>>b.shift, row)
		prefetch(table, table, table)
	case Delta:
		steps, anchor := b.inner, nearRow(b.packed, packedSize(blockRows>>stretchShift, b.width), row)
		switch steps.form {
		case Dense, Patched:
			size := packedSize(blockRows, cmp.Or(steps.low, steps.width))
			prefetch(anchor, nearRow(steps.packed, size, row&^(stretchRows-1)), nearRow(steps.packed, size, row&^15)+31)
			high := nearRow(steps.values, packedSize(int(steps.count), steps.highWidth()), row)
			prefetch(nearRow(steps.listed.data, packedSize(blockRows>>stretchShift, steps.rankWidth()), row), high-16, high+47)
		default:
			steps.prefetch(row &^ (stretchRows - 1))
			prefetch(anchor, anchor, anchor)
		}
	case Padded:
		table := nearRow(b.values, rangeEntrySize*int(b.count), row)
		prefetch(table, table, table)
	default:
		first := nearRow(b.packed, packedSize(blockRows, b.width), row)
		prefetch(first, first, first)
	}
}

// at returns the value of a row of the block.
func (b *block) at(row int) uint64 {
	switch b.form {
	case Sparse:
		if j, outlier := b.listed.rank(row); outlier {
			return b.base + field(b.values, j, b.width)
		}
		return b.base + b.fill + field(b.packed, row, b.low)
	case Patched:
		return b.base + b.patchedOffset(row)
	case RunLength:
		run, _ := b.listed.rank(row)
		return b.base + field(b.values, run, b.width)
	case Segmented:
		packed, width := b.segment(row >> b.shift)
		return b.base + field(packed, row&(1<<b.shift-1), width)
	case Delta:
		return b.base + b.deltaOffset(row)&lowMask(b.width)
	case Padded:
		if _, place, kept := b.findKept(row); kept {
			return b.base + b.inner.at(place)
		}
		return b.base + b.fill
	default:
		return b.base + field(b.packed, row, b.width)
	}
}

// deltaOffset returns a row's offset in a Delta block, right in its low b.width bits.
func (b *block) deltaOffset(row int) uint64 {
	steps := b.inner
	if !steps.hasAnchors() {
		jumps, _ := steps.listed.rank(row)
		jumped, _ := sumFields(steps.values, 0, jumps, steps.width, 0)
		return field(b.packed, 0, b.width) + uint64(row)*steps.base + uint64(row-jumps)*steps.fill + jumped
	}
	n := row & (stretchRows - 1)
	var sum uint64
	switch {
	case steps.form == Patched:
		sum = steps.patchedSum(row)
	case steps.form == Dense:
		sum, _ = sumFields(steps.packed, row-n, n, steps.width, 0)
	case n == 0:
	case b.width <= narrowWidth:
		sum = uint64(sumInStretch[uint32](steps, row))
	default:
		sum = sumInStretch[uint64](steps, row)
	}
	return field(b.packed, row>>stretchShift, b.width) + uint64(n)*steps.base + sum
}

// sumInStretch returns the sum of the offsets from the start of row's stretch up to row.
// It decodes the whole stretch, since loops of a fixed length are predicted.
func sumInStretch[L lane](b *block, row int) L {
	var stretch [stretchRows]L
	from := row &^ (stretchRows - 1)
	decodeBlock(stretch[:min(stretchRows, b.rows-from)], b, from, 0)
	runningSums(stretch[:], 0)
	return stretch[row&(stretchRows-1)]
}
