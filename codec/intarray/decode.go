package intarray

import (
	"fmt"
	"slices"
)

const (
	// tileRows are decoded at a time, so that later passes find them in the first-level cache.
	tileRows = 4096
	// stagedRows are decoded at a time when they go through a buffer on the stack.
	stagedRows = 1024
	// listChunk outliers or runs are unpacked at a time, unless there are under fewListed.
	listChunk = 256
	fewListed = 16
)

// Decode appends all values to dst. If one does not fit T, it returns dst and [ErrOverflow].
func Decode[T Integer](dst []T, a Array) ([]T, error) { return DecodeRange(dst, a, 0, a.Len()) }

// DecodeRange appends the values of rows [from, to) to dst. Only those have to fit T.
func DecodeRange[T Integer](dst []T, a Array, from, to int) ([]T, error) {
	p := a.get()
	if from < 0 || to < from || to > p.n {
		return dst, fmt.Errorf("rows %d to %d of %d: %w", from, to, p.n, ErrRange)
	}
	out := slices.Grow(dst, to-from)[:len(dst)+to-from]
	if holds[T](p) {
		decodeInto(out[len(dst):], p, from)
	} else if err := decodeChecked(out[len(dst):], p, from); err != nil {
		return dst, err
	}
	return out, nil
}

// holds reports whether every value fits T.
func holds[T Integer](p *parsed) bool { return fits[T](p.min, p.signed) && fits[T](p.max, p.signed) }

func decodeChecked[T Integer](dst []T, p *parsed, from int) error {
	var staged [stagedRows]uint64
	for part := range slices.Chunk(dst, stagedRows) {
		decodeInto(staged[:len(part)], p, from)
		for i, v := range staged[:len(part)] {
			if !fits[T](v, p.signed) {
				return fmt.Errorf("row %d: %w", from+i, overflow[T](v, p.signed))
			}
			part[i] = T(v)
		}
		from += len(part)
	}
	return nil
}

// decodeInto fills dst with the values from a row on. T has 64 bits or holds all values.
func decodeInto[T Integer](dst []T, p *parsed, from int) {
	for len(dst) > 0 {
		b, row := &p.blocks[from>>blockShift], from&(blockRows-1)
		tile := dst[:min(len(dst), tileRows-row%tileRows)]
		switch {
		case sizeOf[T]() == 4:
			decodeBlock(recast[uint32](tile), b, row, uint32(b.base))
		case sizeOf[T]() == 8 && b.width > narrowWidth:
			decodeBlock(recast[uint64](tile), b, row, b.base)
		default:
			decodeStaged(tile, b, row)
		}
		dst, from = dst[len(tile):], from+len(tile)
	}
}

func decodeStaged[T Integer](dst []T, b *block, from int) {
	var staged [stagedRows]uint32
	for len(dst) > 0 {
		n := min(len(dst), stagedRows)
		decodeBlock(staged[:n], b, from, 0)
		fromOffsets(dst[:n], staged[:n], T(b.base))
		dst, from = dst[n:], from+n
	}
}

// decodeBlock fills dst, which is not empty, with base plus the offsets of b's rows from a row on.
func decodeBlock[L lane](dst []L, b *block, from int, base L) {
	switch b.form {
	case Sparse:
		decodeSparse(dst, b, from, base)
	case Patched:
		decodePatched(dst, b, from, base)
	case Padded:
		decodePadded(dst, b, from, base)
	case RunLength:
		decodeRuns(dst, b, from, base)
	case Segmented:
		decodeSegments(dst, b, from, base)
	case Delta:
		decodeBlock(dst, b.inner, from, L(b.inner.base))
		runningSums(dst, base+L(b.deltaOffset(from)&lowMask(b.width)))
	default:
		unpack(dst, b.packed, from, b.width, base)
	}
}

func decodeSparse[L lane](dst []L, b *block, from int, base L) {
	j, _ := b.listed.rank(from)
	if b.listed.plain && b.low == 0 {
		spreadOutliers(dst, b, from, j, base)
		return
	}
	unpack(dst, b.packed, from, b.low, base+L(b.fill))
	count := int(b.count)
	if len(dst)*count > fewListed*b.rows {
		scatterOutliers(dst, b, from, j, base)
		return
	}
	for bit := b.listed.firstBit(j, from); j < count; j++ {
		var row int
		row, bit = b.listed.next(j, bit)
		i := uint(row - from)
		if i >= uint(len(dst)) {
			return
		}
		dst[i] = base + L(field(b.values, j, b.width))
	}
}

// scatterOutliers writes the outliers from the j-th on over what dst holds.
func scatterOutliers[L lane](dst []L, b *block, from, j int, base L) {
	var rows [listChunk]uint32
	var values [listChunk]L
	end, _ := b.listed.rank(from + len(dst))
	for bit := b.listed.firstBit(j, from); j < end; {
		n := min(end-j, listChunk-j&7)
		bit = b.listed.members(rows[:n], j, bit, uint32(-from))
		unpack(values[:n], b.values, j, b.width, base)
		for k, row := range rows[:n] {
			if uint(row) < uint(len(dst)) {
				dst[row] = values[k]
			}
		}
		j += n
	}
}

// spreadOutliers writes the fill and the outliers from the j-th on, straight from a plain bitmap.
func spreadOutliers[L lane](dst []L, b *block, from, j int, base L) {
	var values [stagedRows + 1]L
	for len(dst) > 0 {
		n := min(len(dst), stagedRows)
		if from&7 != 0 {
			n = min(n, -from&7)
		}
		end, _ := b.listed.rank(from + n)
		unpack(values[:end-j], b.values, j, b.width, base)
		spread(dst[:n], b.listed.data[b.listed.bitmapAt:], from, values[:], base+L(b.fill))
		dst, from, j = dst[n:], from+n, end
	}
}

func decodeRuns[L lane](dst []L, b *block, from int, base L) {
	var ends [listChunk]uint32
	var values [listChunk]L
	run, _ := b.listed.rank(from)
	last, _ := b.listed.rank(from + len(dst) - 1)
	at := 0
	for bit := b.listed.firstBit(run, from); run < last; {
		n := min(last-run, listChunk-run&7)
		bit = b.listed.members(ends[:n], run, bit, uint32(1-from))
		unpack(values[:n], b.values, run, b.width, base)
		at = fillRuns(dst, at, values[:n], ends[:n])
		run += n
	}
	fill(dst[at:], base+L(field(b.values, last, b.width)))
}

func decodeSegments[L lane](dst []L, b *block, from int, base L) {
	for rest := dst; len(rest) > 0; {
		segment, row := from>>b.shift, from&(1<<b.shift-1)
		packed, width := b.segment(segment)
		n := 1<<b.shift - row
		// Neighbours of one width lie end to end, and are unpacked as one.
		for ; n < len(rest); n += 1 << b.shift {
			segment++
			if uint16At(b.values, segment+1)-uint16At(b.values, segment) != int(width) {
				break
			}
		}
		n = min(n, len(rest))
		unpack(rest[:n], packed, row, width, 0)
		rest, from = rest[n:], from+n
	}
	if base != 0 {
		add(dst, dst, base)
	}
}
