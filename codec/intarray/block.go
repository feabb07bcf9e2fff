package intarray

import "math"

const (
	blockShift = 14
	blockRows  = 1 << blockShift

	// tagRepeat is a whole block: every value equals the previous block's base.
	tagRepeat = 0

	minSegmentShift = 6
	maxSegmentShift = 11

	// A Delta block stores every 64th value whole, unless its differences are
	// all equal but for at most maxJumps.
	anchorShift = 6
	anchorRows  = 1 << anchorShift
	maxJumps    = 32
)

// shape is what a block's header says, and all that its size depends on.
type shape struct {
	form  Form
	width uint8  // bits of the greatest offset from the base
	low   uint8  // Patched: bits stored for every row
	shift uint8  // Segmented: log2 of the rows in a segment
	count int32  // Sparse, Patched: outliers. RunLength: runs, less one
	fill  uint64 // Sparse, Patched: the offset that a row's low bits are added to
}

// block is a parsed block. Its slices run on to the end of the array, which pads them.
type block struct {
	packed []byte // Dense, Segmented: offsets. Patched: low bits. Delta: anchors
	base   uint64
	shape
	steps  *block // Delta: the difference from each row to the next
	rows   int
	values []byte // Sparse, Patched: outliers' high bits. RunLength: offsets. Segmented: running widths
	listed rowSet // Sparse, Patched: outliers. RunLength: the last row of each run but the final one
}

// hasAnchors reports whether a Delta block whose differences have this shape stores anchors.
func (s *shape) hasAnchors() bool {
	return (s.form != Dense || s.width > 0) && (s.form != Sparse || s.count > maxJumps)
}

func (s *shape) anchors(n int) int {
	if s.hasAnchors() {
		return (n-1)>>anchorShift + 1
	}
	return 1
}

// parse reads a block of n rows. Its base is stored as a difference from previous.
func (b *block) parse(r *reader, n int, previous uint64, nested bool) {
	b.rows, b.base = n, previous
	b.form = Form(r.small(uint8(Delta)))
	if b.form == tagRepeat {
		b.form, b.packed = Dense, r.take(0)
		return
	}
	b.width = r.small(64)
	b.base += unzigzag(r.uvarint(math.MaxUint64))
	switch b.form {
	case Sparse, Patched:
		if b.form == Patched {
			b.low = r.small(b.width)
		}
		b.fill = r.uvarint(lowMask(b.width) - lowMask(b.low))
		b.count = int32(r.uvarint(uint64(n)))
		b.listed = parseRowSet(r, n, int(b.count))
		b.values = r.take(packedSize(int(b.count), b.width-b.low))
		b.packed = r.take(packedSize(n, b.low))
	case RunLength:
		b.count = int32(r.uvarint(uint64(n - 1)))
		b.listed = parseRowSet(r, n, int(b.count))
		b.values = r.take(packedSize(int(b.count)+1, b.width))
	case Segmented:
		b.parseSegments(r)
	case Delta:
		if r.require(!nested); r.failed {
			return
		}
		b.steps = new(block)
		b.steps.parse(r, n, 0, true)
		r.require(b.width > narrowWidth || b.steps.width <= narrowWidth)
		b.packed = r.take(packedSize(b.steps.anchors(n), b.width))
	default:
		b.packed = r.take(packedSize(n, b.width))
	}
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
	case Sparse, Patched, RunLength:
		prefetch(b.listed.near(row))
		lows := nearRow(b.packed, packedSize(blockRows, b.low), row)
		prefetch(lows, lows+8*uintptr(b.low), nearRow(b.values, packedSize(int(b.count), b.width-b.low), row))
	case Segmented:
		table := nearRow(b.values, 2*blockRows>>b.shift, row)
		prefetch(table, table, table)
	case Delta:
		b.steps.prefetch(row &^ (anchorRows - 1))
		anchor := nearRow(b.packed, packedSize(blockRows>>anchorShift, b.width), row)
		prefetch(anchor, anchor, anchor)
	default:
		first := nearRow(b.packed, packedSize(blockRows, b.width), row)
		prefetch(first, first, first)
	}
}

// at returns the value of a row of the block.
func (b *block) at(row int) uint64 {
	switch b.form {
	case Sparse, Patched:
		offset := b.fill + field(b.packed, row, b.low)
		if j, outlier := b.listed.rank(row); outlier {
			offset = (offset + b.high(j)) & lowMask(b.width)
		}
		return b.base + offset
	case RunLength:
		run, _ := b.listed.rank(row)
		return b.base + field(b.values, run, b.width)
	case Segmented:
		packed, width := b.segment(row >> b.shift)
		return b.base + field(packed, row&(1<<b.shift-1), width)
	case Delta:
		return b.base + b.deltaOffset(row)&lowMask(b.width)
	default:
		return b.base + field(b.packed, row, b.width)
	}
}

// high returns what outlier j lacks.
func (b *block) high(j int) uint64 { return field(b.values, j, b.width-b.low) << b.low }

// deltaOffset returns a row's offset in a Delta block, right in its low b.width bits.
func (b *block) deltaOffset(row int) uint64 {
	steps := b.steps
	if !steps.hasAnchors() {
		offset := field(b.packed, 0, b.width) + uint64(row)*(steps.base+steps.fill)
		jumps, _ := steps.listed.rank(row)
		for j := range jumps {
			offset += (steps.fill+steps.high(j))&lowMask(steps.width) - steps.fill
		}
		return offset
	}
	anchor := field(b.packed, row>>anchorShift, b.width)
	switch {
	case row&(anchorRows-1) == 0:
		return anchor
	case b.width <= narrowWidth:
		return anchor + uint64(sumSinceAnchor[uint32](steps, row))
	default:
		return anchor + sumSinceAnchor[uint64](steps, row)
	}
}

// sumSinceAnchor decodes the whole stretch around row, since loops of a fixed length are predicted.
func sumSinceAnchor[L lane](steps *block, row int) L {
	var stretch [anchorRows]L
	from := row &^ (anchorRows - 1)
	decodeBlock(stretch[:min(anchorRows, steps.rows-from)], steps, from, L(steps.base))
	runningSums(stretch[:], 0)
	return stretch[row&(anchorRows-1)]
}
