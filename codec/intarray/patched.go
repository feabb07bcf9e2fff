package intarray

import (
	"encoding/binary"
	"math/bits"
)

// A Patched block has a field of low bits for each row. The greatest codes are escapes: they mark
// an outlier and carry its lowest bits. So any other row is read with one load, as a Dense row is.

// escape returns the least code that marks an outlier.
func (s *shape) escape() uint64 { return 1<<(s.low&63) - 1<<(s.carried&63) }

// highWidth returns how many bits of an outlier are stored apart.
func (s *shape) highWidth() uint8 { return s.width - s.carried }

// rankWidth returns the bits of an entry in the table of ranks.
func (s *shape) rankWidth() uint8 { return uint8(bits.Len32(uint32(s.count))) }

func stretches(n int) int { return (n-1)>>stretchShift + 1 }

func (s *shape) patchedSize(n int) int {
	return 2 + uvarintSize(s.fill) + uvarintSize(uint64(s.count)) +
		packedSize(stretches(n), s.rankWidth()) + packedSize(int(s.count), s.highWidth()) + packedSize(n, s.low)
}

// parsePatched does not compare the ranks with the escapes, so readers bound what they take from either.
func (b *block) parsePatched(r *reader) {
	b.low = r.small(max(b.width, 1) - 1)
	b.carried = r.small(b.low)
	b.fill = r.uvarint(lowMask(b.width))
	b.count = int32(r.uvarint(uint64(b.rows)))
	b.listed.data = r.take(packedSize(stretches(b.rows), b.rankWidth()))
	b.values = r.take(packedSize(int(b.count), b.highWidth()))
	b.packed = r.take(packedSize(b.rows, b.low))
}

// stretchRank returns the number of outliers before the stretch that row is in.
func (b *block) stretchRank(row int) int {
	bit := uint(row) >> stretchShift * uint(b.rankWidth())
	return int(min(binary.LittleEndian.Uint32(b.listed.data[bit>>3:])>>(bit&7)&(1<<(b.rankWidth()&31)-1), uint32(b.count)))
}

// outliersBefore returns the number of outliers below row.
func (b *block) outliersBefore(row int) int {
	if row&(stretchRows-1) == 0 {
		return b.stretchRank(row)
	}
	_, escapes := sumFields(b.packed, row&^(stretchRows-1), row&(stretchRows-1), b.low, b.escape())
	return min(b.stretchRank(row)+escapes, int(b.count))
}

func (b *block) patchedOffset(row int) uint64 {
	code := field(b.packed, row, b.low)
	if code < b.escape() {
		return b.fill + code
	}
	return code - b.escape() + field(b.values, b.outliersBefore(row), b.highWidth())<<b.carried
}

// patchedSum returns the sum of the offsets from the start of row's stretch up to row.
func (b *block) patchedSum(row int) uint64 {
	n, j := row&(stretchRows-1), b.stretchRank(row)
	codes, escapes := sumFields(b.packed, row-n, n, b.low, b.escape())
	highs, _ := sumFields(b.values, j, min(escapes, int(b.count)-j), b.highWidth(), 0)
	return codes + uint64(n)*b.fill + highs<<(b.carried&63) - uint64(escapes)*(b.escape()+b.fill)
}

func decodePatched[L lane](dst []L, b *block, from int, base L) {
	var highs [stagedRows]L
	escape, count := L(b.escape()), int(b.count)
	for j := b.outliersBefore(from); len(dst) > 0; {
		n, end := min(len(dst), stagedRows), count
		if next := from + n + stretchRows - 1; next < b.rows {
			end = b.stretchRank(next)
		}
		m := min((max(end-j, 0)+31)&^31, count-j, stagedRows) // whole vectors, where there are as many
		unpack(highs[:m], b.values, j, b.highWidth(), 0)
		shiftAndAdd(highs[:m], b.carried, base-escape)
		j = min(j+unpackPatched(dst[:n], b.packed, from, b.low, base+L(b.fill), escape, highs[:]), count)
		dst, from = dst[n:], from+n
	}
}

// appendPatched overwrites offsets.
func (e *encoder[L]) appendPatched(out []byte, offsets []L, s shape) []byte {
	out = binary.AppendUvarint(append(out, s.low, s.carried), s.fill)
	out = binary.AppendUvarint(out, uint64(s.count))
	e.markOutliers(offsets, s)
	ranks, before := e.listed[:stretches(len(offsets))], 0
	for i := range ranks {
		ranks[i] = uint32(before)
		before += bits.OnesCount64(e.marks[i])
	}
	out = appendPacked(out, ranks, s.rankWidth())
	highs := keepMarked(e.scratch[:], offsets, e.marks[:])
	if s.carried > 0 {
		for j := range highs {
			highs[j] >>= s.carried & 63
		}
	}
	out = appendPacked(out, highs, s.highWidth())
	toCodes(offsets, L(s.fill), L(s.escape()), L(lowMask(s.carried)))
	return appendPacked(out, offsets, s.low)
}

// markOutliers sets the bits of the outliers in e.marks, and returns how many they are.
func (e *encoder[L]) markOutliers(offsets []L, s shape) int {
	if s.escape() > 0 {
		return markOutside(e.marks[:], offsets, L(s.fill), L(s.escape()-1))
	}
	for i := range stretches(len(offsets)) {
		e.marks[i] = lowMask(uint8(min(64, len(offsets)-64*i)))
	}
	return len(offsets)
}

// sizePatched plans a block with the given low width, and as many escapes as pay.
func (e *encoder[L]) sizePatched(offsets []L, s shape) plan {
	size := func(carried uint8) plan {
		s.carried = carried
		s.fill = min(s.fill, lowMask(s.width)-lowMask(s.low)) // so that no offset below it wraps into the codes
		s.count = int32(e.markOutliers(offsets, s))
		if int(s.count) > len(offsets)/outlierShare {
			return noPlan
		}
		return plan{s, s.patchedSize(len(offsets))}
	}
	p := size(0)
	if carried := carriedFor(s.low, int(s.count), len(offsets)); p != noPlan && int(s.count)*int(carried) > 8*p.size/carryMargin {
		return p.or(size(carried))
	}
	return p
}

// carriedFor gives the escapes a share of the codes that is about the outliers' share of the rows.
func carriedFor(low uint8, outliers, n int) uint8 {
	return low - min(low, uint8(bits.Len(uint(n/max(outliers, 1)))))
}

// planPatched starts at the width that suits the sample, and moves while the size falls.
func (e *encoder[L]) planPatched(offsets, sample []L, width uint8) plan {
	s := shape{form: Patched, width: width, count: int32(len(offsets))}
	best := plan{s, s.patchedSize(len(offsets))} // every row is an outlier
	if width < 3 {
		return best
	}
	var estimate int
	s.low, estimate = guessLowWidth(sample, 0, len(offsets), width)
	if floor := bulkFloor(sample); floor > 0 {
		if low, size := guessLowWidth(sample, floor, len(offsets), width); size < estimate {
			s.low, s.fill = low, uint64(floor)
		}
	}
	if far := L(lowMask(width - 1)); s.low == width && countAbove(sample, far) > 3*len(sample)/(2*outlierShare) {
		return best // even one bit less would leave too many outliers
	}
	guess := min(s.low, width-1)
	found := noPlan
	for s.low = guess; s.low < width; s.low++ {
		p := e.sizePatched(offsets, s)
		if found != noPlan && p.size >= found.size {
			break
		}
		found = p
		if found.size <= packedSize(len(offsets), s.low+1) {
			break // the codes alone of a wider plan take more
		}
	}
	for s.low = guess - 1; s.low > 0 && found.low == s.low+1; s.low-- {
		found = found.or(e.sizePatched(offsets, s))
	}
	return best.or(found)
}

// bulkFloor returns the least value of the sample that is not far below its quartiles.
func bulkFloor[L lane](sample []L) L {
	sorted := sample[:min(sortedSamples, len(sample))]
	lower, upper := sorted[len(sorted)/4], sorted[len(sorted)*3/4]
	fence := lower
	for range 3 {
		fence -= min(fence, upper-lower+1)
	}
	floor := lower - fence
	for _, v := range sample {
		floor = min(floor, v-fence) // values below the fence wrap, and lose
	}
	return fence + floor
}

// guessLowWidth returns the low width, from 1 up, that is best if n rows are like the sample.
func guessLowWidth[L lane](sample []L, fill L, n int, width uint8) (low uint8, size int) {
	var lengths [65]int // by the low width that a value needs to be no outlier
	for _, v := range sample {
		lengths[min(bits.Len64(uint64(v-fill)|uint64(v-fill+1)), int(width))]++
	}
	low, size = width, packedSize(n, width)
	for w, outliers := width-1, 0; w > 0; w-- {
		outliers += lengths[w+1]
		if outliers > len(sample)/outlierShare {
			break
		}
		if lengths[w] == 0 && w > 1 {
			continue // a narrower width has no more outliers
		}
		s := shape{width: width, low: w, carried: carriedFor(w, outliers, len(sample)), count: int32(outliers * n / len(sample))}
		if estimate := s.patchedSize(n); estimate < size {
			low, size = w, estimate
		}
	}
	return low, size
}
