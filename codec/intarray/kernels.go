package intarray

import (
	"encoding/binary"
	"math/bits"
	"unsafe"
)

// Each kernel here hands as many whole vectors as it can to assembly and finishes in a
// plain loop. Without assembly that loop does it all, and so is the portable twin.

// vectorPart returns how many of n elements to leave to a kernel that takes step at a time.
func vectorPart(n, step int) int {
	if !vectorized {
		return 0
	}
	return n &^ (step - 1)
}

// narrowPart is vectorPart for the kernels that exist only for 32-bit lanes.
func narrowPart[L lane](n, step int) int {
	if unsafe.Sizeof(L(0)) != 4 {
		return 0
	}
	return vectorPart(n, step)
}

func start[T any](s []T) unsafe.Pointer { return unsafe.Pointer(unsafe.SliceData(s)) }

// minMax returns the bounds of values, which is not empty.
func minMax[T Integer](values []T) (least, greatest T) {
	least, greatest = values[0], values[0]
	size := sizeOf[T]()
	n := vectorPart(len(values), 64/size)
	if n > 0 {
		// The kernels compare as signed, so unsigned values have their top bit flipped.
		var flip T
		if ^flip > 0 {
			flip = 1 << (8*size - 1)
		}
		var found [8]uint64
		minMaxVector(&found, start(values), n*size, uint64(flip), size)
		lanes := unsafe.Slice((*T)(unsafe.Pointer(&found)), 64/size)
		for _, v := range lanes {
			least, greatest = min(least, v^flip), max(greatest, v^flip)
		}
	}
	for _, v := range values[n:] {
		least, greatest = min(least, v), max(greatest, v)
	}
	return least, greatest
}

// toOffsets sets dst to values less base. The differences fit 32 bits.
func toOffsets[T Integer](dst []uint32, values []T, base T) {
	dst = dst[:len(values)]
	n := vectorPart(len(values), 8)
	if n > 0 {
		toOffsetsVector(start(dst), start(values), n, uint32(base), sizeOf[T]())
	}
	for i := n; i < len(values); i++ {
		dst[i] = uint32(values[i]) - uint32(base)
	}
}

// fromOffsets sets dst to base plus offsets.
func fromOffsets[T Integer](dst []T, offsets []uint32, base T) {
	dst = dst[:len(offsets)]
	n := vectorPart(len(offsets), 32)
	if n > 0 {
		fromOffsetsVector(start(dst), start(offsets), n, uint64(base), sizeOf[T]())
	}
	for i := n; i < len(offsets); i++ {
		dst[i] = base + T(offsets[i])
	}
}

// add sets dst to src plus c. They may be the same slice.
func add[L lane](dst, src []L, c L) {
	dst = dst[:len(src)]
	n := narrowPart[L](len(src), 8)
	if n > 0 {
		addVector(start(dst), start(src), n, uint32(c))
	}
	for i := n; i < len(src); i++ {
		dst[i] = src[i] + c
	}
}

func fill[L lane](dst []L, v L) {
	n := narrowPart[L](len(dst), 8)
	if n > 0 {
		fillVector(start(dst), n, uint32(v))
	}
	for i := n; i < len(dst); i++ {
		dst[i] = v
	}
}

// differences sets dst[i] to src[i+1]-src[i], and the last to 0.
func differences[L lane](dst, src []L) {
	dst = dst[:len(src)]
	last := len(src) - 1
	n := narrowPart[L](last, 8)
	if n > 0 {
		differencesVector(start(dst), start(src), n)
	}
	for i := n; i < last; i++ {
		dst[i] = src[i+1] - src[i]
	}
	dst[last] = 0
}

// runningSums replaces each step by sum plus the steps before it.
func runningSums[L lane](steps []L, sum L) {
	n := narrowPart[L](len(steps), 64)
	if n > 0 && vectorized512 {
		sum = L(runningSums512(start(steps), n, uint32(sum)))
	} else if n > 0 {
		sum = L(runningSumsVector(start(steps), n, uint32(sum)))
	}
	for i := n; i < len(steps); i++ {
		steps[i], sum = sum, sum+steps[i]
	}
}

// markOutside sets a bit of marks for each value that is not within [from, from+span],
// and returns how many those are.
func markOutside[L lane](marks []uint64, values []L, from, span L) (count int) {
	marks = marks[:(len(values)+63)/64]
	n := vectorPart(len(values), 64)
	switch {
	case n == 0:
	case sizeOf[L]() == 8:
		count = markOutsideWideVector(start(marks), start(values), n, uint64(from), uint64(span))
	case vectorized512:
		count = markOutside512(start(marks), start(values), n, uint32(from), uint32(span))
	default:
		count = markOutsideVector(start(marks), start(values), n, uint32(from), uint32(span))
	}
	for ; n < len(values); n += 64 {
		var word uint64
		for i := min(n+64, len(values)) - 1; i >= n; i-- {
			_, outside := bits.Sub64(uint64(span), uint64(values[i]-from), 0)
			word += word + outside
		}
		marks[n/64] = word
		count += bits.OnesCount64(word)
	}
	return count
}

// segmentWidths returns the bits that each 64 offsets need, in the memory of widths.
func segmentWidths[L lane](widths []uint8, offsets []L) []uint8 {
	widths = widths[:(len(offsets)+63)/64]
	n := narrowPart[L](len(offsets), 64)
	if n > 0 {
		segmentWidthsVector(start(widths), start(offsets), n)
	}
	for ; n < len(offsets); n += 64 {
		var union L
		for _, v := range offsets[n:min(n+64, len(offsets))] {
			union |= v
		}
		widths[n/64] = uint8(bits.Len64(uint64(union)))
	}
	return widths
}

// fillRuns fills dst from at on with each value up to its end, and returns where it stopped.
// It may overwrite what follows in dst. Ends that are out of order or beyond dst do no harm.
func fillRuns[L lane](dst []L, at int, values []L, ends []uint32) int {
	ends = ends[:len(values)]
	run := 0
	if narrowPart[L](len(dst)-at, 16) > 0 {
		run, at = fillRunsVector(start(dst), len(dst)-16, at, start(values), start(ends), len(values))
	}
	for ; run < len(values); run++ {
		end := max(at, int(min(ends[run], uint32(len(dst)))))
		fill(dst[at:end], values[run])
		at = end
	}
	return at
}

// findOnes fills dst with the places of the ones of bitmap from the given bit on, which must
// exist, and returns the bit after the last.
func findOnes(dst []uint32, bitmap []byte, bit int) int {
	if len(dst) == 0 {
		return bit
	}
	switch {
	case vectorized512:
		findOnes512(start(dst), len(dst), start(bitmap), bit)
	default:
		at := bit &^ 63
		word := binary.LittleEndian.Uint64(bitmap[at>>3:]) >> (bit & 63) << (bit & 63)
		for i := range dst {
			for word == 0 {
				at += 64
				word = binary.LittleEndian.Uint64(bitmap[at>>3:])
			}
			dst[i] = uint32(at + bits.TrailingZeros64(word))
			word &= word - 1
		}
	}
	return int(dst[len(dst)-1]) + 1
}

// joinBuckets turns the places of ones in a rowSet's bitmap, from member j on, into rows plus offset.
func joinBuckets(ones []uint32, packedLows []byte, j int, lowWidth uint8, offset uint32) {
	var buf [listChunk]uint32
	lows := buf[:len(ones)]
	unpack(lows, packedLows, j, lowWidth, offset)
	for i := range ones {
		ones[i] = (ones[i]-uint32(j+i))<<(lowWidth&31) + lows[i]
	}
}

// spread sets the rows of dst whose bit is set, from the given bit of bitmap on, to the values in turn,
// and the others to common. There are more values than rows, though not all are used.
func spread[L lane](dst []L, bitmap []byte, bit int, values []L, common L) {
	values = values[:len(dst)+1]
	n, used := 0, 0
	if bit&7 == 0 {
		n = narrowPart[L](len(dst), 64)
	}
	if n > 0 && vectorized512 {
		used = spread512(start(dst), n, start(bitmap[bit>>3:]), start(values), uint32(common))
	} else if n > 0 {
		used = spreadVector(start(dst), n, start(bitmap[bit>>3:]), start(values), uint32(common))
	}
	for i := n; i < len(dst); i++ {
		set := bitmap[(bit+i)>>3] >> ((bit + i) & 7) & 1
		dst[i] = common + (values[used]-common)&-L(set)
		used += int(set)
	}
}

// unpackPatched is unpack, but to each field that is not below escape it adds the next of highs
// and not base. There are as many highs as fields, and it returns how many it used.
func unpackPatched[L lane](dst []L, packed []byte, from int, width uint8, base, escape L, highs []L) (used int) {
	highs = highs[:len(dst)]
	if n := narrowPart[L](len(dst), 64); n > 0 && width <= maxVectorWidth {
		bit := from * int(width)
		src := start(packed[bit>>3 : packedSize(from+n, width)])
		if vectorized512 && width <= maxHalfLoadWidth {
			used = unpackPatched512(start(dst), n, src, bit&7, int(width), uint32(base), uint32(escape), start(highs))
		} else {
			used = unpackPatchedVector(start(dst), n, src, bit&7, int(width), uint32(base), uint32(escape), start(highs))
		}
		dst, from = dst[n:], from+n
		if len(dst) == 0 {
			return used
		}
	}
	unpack(dst, packed, from, width, 0)
	for i, code := range dst { // without a branch, since escapes cannot be predicted
		_, common := bits.Sub64(uint64(code), uint64(escape), 0)
		high := highs[used]
		dst[i] = code + high + (base-high)&-L(common)
		used += 1 - int(common)
	}
	return used
}

// shiftAndAdd shifts each value left, and adds c.
func shiftAndAdd[L lane](values []L, shift uint8, c L) {
	n := narrowPart[L](len(values), 8)
	if n > 0 {
		shiftAndAddVector(start(values), n, uint32(shift), uint32(c))
	}
	for i := n; i < len(values); i++ {
		values[i] = values[i]<<(shift&63) + c
	}
}

// toCodes replaces each offset by its distance above fill, or if that is not below escape,
// by escape plus its bits in mask.
func toCodes[L lane](offsets []L, fill, escape, mask L) {
	n := narrowPart[L](len(offsets), 8)
	if n > 0 {
		toCodesVector(start(offsets), n, uint32(fill), uint32(escape), uint32(mask))
	}
	for i := n; i < len(offsets); i++ {
		code := offsets[i] - fill
		if escaped := escape + offsets[i]&mask; code >= escape {
			code = escaped
		}
		offsets[i] = code
	}
}

// sumFields returns the sum of n fields of packed from the given one on, and how many are not below limit.
// n is at most 64.
func sumFields(packed []byte, from, n int, width uint8, limit uint64) (sum uint64, reaching int) {
	if bit := uint(from) * uint(width); vectorized512 && width <= maxHalfLoadWidth && packed != nil {
		return sumFields512(start(packed[bit>>3:]), int(bit&7), n, int(width), limit)
	}
	for i := from; i < from+n; i++ {
		v := field(packed, i, width)
		_, below := bits.Sub64(v, limit, 0)
		sum, reaching = sum+v, reaching+1-int(below)
	}
	return sum, reaching
}

// keepMarked copies the values whose bit is set in marks to the front of dst, which may be values.
func keepMarked[L lane](dst, values []L, marks []uint64) []L {
	dst = dst[:len(values)]
	n, kept := 0, 0
	if vectorized512 {
		n = narrowPart[L](len(values), 64)
		if n > 0 {
			kept = keepMarked512(start(dst), start(values), start(marks), n)
		}
	}
	for ; n < len(values); n += 64 {
		for word := marks[n/64]; word != 0; word &= word - 1 {
			dst[kept] = values[n+bits.TrailingZeros64(word)]
			kept++
		}
	}
	return dst[:kept]
}

// markListed sets a bit of marks, which is clear, for each of rows whose bit is set in listed.
func markListed(marks []uint64, rows []uint32, listed *[blockRows / 64]uint64) {
	marks = marks[:(len(rows)+63)/64]
	for i, row := range rows {
		marks[i/64] |= listed[row%blockRows/64] >> (row % 64) & 1 << (i & 63)
	}
}

// cell holds one bin's sums in a cache line, several times over, so that neighbouring rows
// of one bin need not wait for each other. Without weights it is four times {target, count},
// and with them twice {target, count, weight, unused}.
type cell [8]float64

// accumulate adds each target and weight to the cell of its bin, which is bins[i], or
// bins[rows[i]] if rows is not nil. Bytes need rows, and rows must be within bins.
// Bins wrap at len(cells), which is
// a power of two and at least 256. weights may be nil.
func accumulate[B uint8 | uint32](cells []cell, bins []B, rows []uint16, targets, weights []float64) {
	mask := len(cells) - 1
	n := vectorPart(len(targets), 8)
	if n > 0 {
		accumulateVector(start(cells), mask, start(bins), sizeOf[B](), start(rows), start(targets), start(weights), n)
	}
	for i := n; i < len(targets); i++ {
		row := i
		if rows != nil {
			row = int(rows[i])
		}
		c, k := &cells[int(bins[row])&mask], i&3*2
		if weights != nil {
			k = i & 1 * 4
			c[k+2] += weights[i]
		}
		c[k] += targets[i]
		c[k+1]++
	}
}

// accumulatePacked is accumulate for bins that are fields of at most 8 bits. It does only whole vectors,
// and returns how many rows those are.
func accumulatePacked(cells *[256]cell, packed []byte, width uint8, targets, weights []float64) int {
	n := vectorPart(len(targets), 8)
	if n > 0 {
		accumulatePackedVector(unsafe.Pointer(cells), start(packed), int(width), start(targets), start(weights), n)
	}
	return n
}
