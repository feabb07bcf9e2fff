package intarray

import (
	"encoding/binary"
	"math/bits"
)

// A Padded block keeps some ranges of its rows in an inner block; all others hold the fill.
// Its table has an entry for each range, and one for the end of the block.
const rangeEntrySize = 4

// keptRange returns the first row of range r, and how many rows are kept before it.
func (b *block) keptRange(r int) (first, before int) {
	entry := binary.LittleEndian.Uint32(b.values[rangeEntrySize*r:])
	return int(uint16(entry)), int(entry >> 16)
}

func (b *block) parsePadded(r *reader) {
	b.fill = r.uvarint(lowMask(b.width))
	b.count = int32(r.uvarint(uint64(b.rows)))
	b.values = r.take(rangeEntrySize * (int(b.count) + 1))
	if r.failed {
		return
	}
	first, before := b.keptRange(0)
	r.require(first == 0 && before == 0)
	for i := range int(b.count) {
		next, through := b.keptRange(i + 1)
		r.require(before < through && through-before <= next-first)
		first, before = next, through
	}
	r.require(first == b.rows)
	if !r.failed {
		b.parseInner(r, before)
		r.require(b.inner.width <= b.width)
	}
}

// findKept returns the last range that starts at or before row, the number of rows kept
// below row, and whether it is kept itself.
func (b *block) findKept(row int) (r, place int, kept bool) {
	const nearby = 4
	n := int(b.count)
	if n > nearby { // the ranges of a matrix are evenly spaced
		guess := min(max(int(uint32(row*n)/uint32(b.rows))-1, 0), n-nearby)
		low, _ := b.keptRange(guess)
		if high, _ := b.keptRange(guess + nearby); low <= row && row < high {
			r, n = guess, nearby
		}
	}
	for ; n > 1; n -= n / 2 {
		first, _ := b.keptRange(r + n/2)
		r += n / 2 & ((first - row - 1) >> 63)
	}
	first, before := b.keptRange(r)
	_, through := b.keptRange(r + 1)
	return r, min(before+row-first, through), before+row-first < through
}

// decodePadded decodes the kept rows to the front of dst, and moves each range to its place, the last first.
func decodePadded[L lane](dst []L, b *block, from int, base L) {
	_, skipped, _ := b.findKept(from)
	r, end, _ := b.findKept(from + len(dst))
	if end > skipped {
		decodeBlock(dst[:end-skipped], b.inner, skipped, base+L(b.inner.base))
	}
	for ; len(dst) > 0; r-- {
		first, before := b.keptRange(r)
		at, kept := max(first-from, 0), dst[max(before-skipped, 0):end-skipped]
		fill(dst[at+copy(dst[at:], kept):], base+L(b.fill))
		dst, end = dst[:at], before
	}
}

// planPadded returns the plan of a Padded block, or one of noPlan's size if offsets do not look padded.
// It leaves the ranges in e.table, and their offsets in e.kept.
func (e *encoder[L]) planPadded(offsets []L, width uint8, forced bool) nestedPlan {
	pad, found := findPadding(offsets)
	if !found && !forced {
		return nestedPlan{plan: noPlan}
	}
	marks := e.marks[:(len(offsets)+63)/64]
	others := markOutside(marks, offsets, pad, 0)
	marks[0] |= 1
	if ranges := countRanges(marks); !forced && (others < 3*ranges || len(offsets)-others < 2*ranges) {
		return nestedPlan{plan: noPlan}
	}

	kept := e.kept[:0]
	e.table = e.table[:0]
	appendEntry := func(row int) { e.table = binary.LittleEndian.AppendUint32(e.table, uint32(row|len(kept)<<16)) }
	end := 0
	for first := 0; first < len(offsets); first = nextMark(marks, end, 0) {
		if first > 0 && (first-end)*int(width) <= 8*rangeEntrySize { // the gap is cheaper to keep
			kept = append(kept, offsets[end:first]...)
		} else {
			appendEntry(first)
		}
		end = min(nextMark(marks, first, ^uint64(0)), len(offsets))
		kept = append(kept, offsets[first:end]...)
	}
	count := len(e.table) / rangeEntrySize
	appendEntry(len(offsets))

	least, greatest := minMax(kept)
	add(kept, kept, -least)
	inner := e.choose(kept, uint8(bits.Len64(uint64(greatest-least))), Auto)
	size := uvarintSize(uint64(pad)) + uvarintSize(uint64(count)) + len(e.table) + headerBytes(inner.shape, uint64(least)) + inner.size
	return nestedPlan{plan{shape{form: Padded, width: width, count: int32(count), fill: uint64(pad)}, size}, inner.shape, len(kept), uint64(least)}
}

func (e *encoder[L]) appendPadded(out []byte, p nestedPlan, rise uint64) []byte {
	out = binary.AppendUvarint(appendHeader(out, p.shape, rise), p.fill)
	out = append(binary.AppendUvarint(out, uint64(p.count)), e.table...)
	return e.appendPlain(out, e.kept[:p.innerRows], p.inner, p.innerBase)
}

// findPadding returns the value that most runs of a sample hold, if there is one.
func findPadding[L lane](offsets []L) (pad L, found bool) {
	const run = 4
	runs, lead := 0, 0
	for i := range min(stepSamples, len(offsets)-run) {
		v := offsets[sampleRow(i, len(offsets)-run):][:run]
		if (v[0]^v[1])|(v[0]^v[2])|(v[0]^v[3]) != 0 {
			continue
		}
		runs++
		if lead == 0 || v[0] == pad {
			pad, lead = v[0], lead+1
		} else {
			lead--
		}
	}
	return pad, 2*lead > runs
}

// countRanges returns the number of runs of ones.
func countRanges(marks []uint64) (n int) {
	var carry uint64
	for _, word := range marks {
		n += bits.OnesCount64(word &^ (word<<1 | carry))
		carry = word >> 63
	}
	return n
}

// nextMark returns the first bit from a given one on that differs from flip's, or the end of marks.
func nextMark(marks []uint64, bit int, flip uint64) int {
	for ; bit>>6 < len(marks); bit = bit&^63 + 64 {
		if word := (marks[bit>>6] ^ flip) >> (bit & 63); word != 0 {
			return bit + bits.TrailingZeros64(word)
		}
	}
	return bit
}
