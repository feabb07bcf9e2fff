package intarray

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"slices"
	"sync"
)

// Encode compresses values, choosing the form of each block by its size.
func Encode[T Integer](values []T) Array { return EncodeAs(values, Auto) }

// EncodeAs compresses values with every block in the given form.
// Anything but the seven stored forms leaves the choice to the encoder.
func EncodeAs[T Integer](values []T, form Form) Array {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	b := builder[T]{form: form, out: w.out[:0]}
	for part := range slices.Chunk(values, blockRows) {
		b.appendBlock(w, part)
	}
	w.out = b.out
	return b.finish()
}

// A builder sets its output aside in pieces of about pieceSize, since growing one slice would copy it many times.
const pieceSize = 1 << 20

// workspace is the scratch memory of one encoding.
type workspace struct {
	narrow encoder[uint32]
	wide   *encoder[uint64] // made on first use
	out    []byte
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

// builder makes an array a block at a time.
type builder[T Integer] struct {
	form     Form
	pieces   [][]byte
	out      []byte // what follows them
	n        int
	min, max T
	base     uint64 // of the previous block
	pending  []T    // less than a block
}

// add appends any number of values.
func (b *builder[T]) add(values []T) {
	for len(values) > 0 {
		n := min(len(values), blockRows-len(b.pending))
		b.pending, values = append(b.pending, values[:n]...), values[n:]
		if len(b.pending) == blockRows {
			b.flush()
		}
	}
}

func (b *builder[T]) flush() {
	w := workspaces.Get().(*workspace)
	defer workspaces.Put(w)
	b.appendBlock(w, b.pending)
	b.pending = b.pending[:0]
}

// extend accounts for n more values within these bounds.
func (b *builder[T]) extend(n int, least, greatest T) {
	if b.n == 0 {
		b.out = append(append(b.out, magic...), version)
		b.min, b.max = least, greatest
	}
	b.n += n
	b.min, b.max = min(b.min, least), max(b.max, greatest)
}

func (b *builder[T]) appendBlock(w *workspace, values []T) {
	if len(b.out) >= pieceSize {
		b.pieces, b.out = append(b.pieces, slices.Clone(b.out)), b.out[:0]
	}
	least, greatest := minMax(values)
	b.extend(len(values), least, greatest)
	rise, width := uint64(least)-b.base, uint8(bits.Len64(uint64(greatest)-uint64(least)))
	b.base = uint64(least)

	switch {
	case width == 0 && (b.form <= Dense || b.form >= Mixed):
		if rise == 0 {
			b.out = append(b.out, tagRepeat)
		} else {
			b.out = appendHeader(b.out, shape{form: Dense}, rise)
		}
	case width <= narrowWidth:
		offsets := w.narrow.offsets[:len(values)]
		toOffsets(offsets, values, least)
		b.out = w.narrow.appendBlock(b.out, offsets, width, rise, b.form)
	default:
		if w.wide == nil {
			w.wide = new(encoder[uint64])
		}
		offsets := w.wide.offsets[:len(values)]
		add(offsets, recast[uint64](values), -uint64(least))
		b.out = w.wide.appendBlock(b.out, offsets, width, rise, b.form)
	}
}

func (b *builder[T]) finish() Array {
	if len(b.pending) > 0 {
		b.flush()
	}
	if b.n == 0 {
		return Array{}
	}
	data := bytes.Join(append(b.pieces, b.out, make([]byte, trailerSize)), nil)
	a, err := parse(seal(data[:len(data)-trailerSize], b.n, bounds{uint64(b.min), uint64(b.max), b.min < 0}), false)
	if err != nil {
		panic("intarray: the encoder wrote what the parser refuses: " + err.Error())
	}
	return a
}

// encoder lays out blocks whose offsets fit L.
type encoder[L lane] struct {
	offsets [blockRows]L
	steps   [blockRows]L // from each offset to the next
	kept    [blockRows]L // by a Padded block
	scratch [blockRows]L
	listed  [blockRows]uint32
	marks   [blockRows / 64]uint64
	widths  [blockRows >> minSegmentShift]uint8
	table   []byte // of a Padded block's ranges; it comes last, so that the arrays start at cache lines
}

// appendBlock appends offsets, the least of which is 0. It overwrites them.
func (e *encoder[L]) appendBlock(out []byte, offsets []L, width uint8, rise uint64, form Form) []byte {
	switch {
	case form == Dense:
		return e.appendPlain(out, offsets, shape{form: Dense, width: width}, rise)
	case form == Padded:
		return e.appendPadded(out, e.planPadded(offsets, width, true), rise)
	case form == Delta:
		return e.appendDelta(out, offsets, e.planDelta(offsets, width), rise)
	case isPlain(form):
		return e.appendPlain(out, offsets, e.choose(offsets, width, form).shape, rise)
	}
	if rises(offsets) {
		if delta := e.planDelta(offsets, width); delta.size < packedSize(len(offsets), width)/2 {
			return e.appendDelta(out, offsets, delta, rise)
		}
	}
	plain := e.choose(offsets, width, Auto)
	padded := e.planPadded(offsets, width, false)
	best := plain
	if padded.size < plain.size-plain.size/denseMargin {
		best = padded.plan
	}
	if stepsMayPay(offsets, best) {
		if delta := e.planDelta(offsets, width); delta.size < best.toBeat() {
			return e.appendDelta(out, offsets, delta, rise)
		}
	}
	if best.form == Padded {
		return e.appendPadded(out, padded, rise)
	}
	return e.appendPlain(out, offsets, plain.shape, rise)
}

// nestedPlan is the plan of a block that has an inner one, whose offsets wait in the encoder.
type nestedPlan struct {
	plan
	inner     shape
	innerRows int
	innerBase uint64
}

// planDelta leaves the steps in e.steps.
func (e *encoder[L]) planDelta(offsets []L, width uint8) nestedPlan {
	steps := e.steps[:len(offsets)]
	differences(steps, offsets)
	least, stepWidth := normalizeSteps(steps)
	inner := e.choose(steps, stepWidth, Auto)
	size := inner.size + headerBytes(inner.shape, least) + packedSize(inner.anchors(len(steps)), width)
	return nestedPlan{plan{shape{form: Delta, width: width}, size}, inner.shape, len(steps), least}
}

func (e *encoder[L]) appendDelta(out []byte, offsets []L, p nestedPlan, rise uint64) []byte {
	out = e.appendPlain(appendHeader(out, p.shape, rise), e.steps[:p.innerRows], p.inner, p.innerBase)
	anchors := offsets[:p.inner.anchors(len(offsets))]
	for i := range anchors {
		anchors[i] = offsets[i<<stretchShift]
	}
	return appendPacked(out, anchors, p.width)
}

func isPlain(form Form) bool { return Dense <= form && form < Delta }

// normalizeSteps turns signed steps into offsets from the least, which it returns sign-extended.
func normalizeSteps[L lane](steps []L) (least uint64, width uint8) {
	if n := len(steps); n > 1 {
		steps[n-1] = steps[n-2] // never read back, so any value that is no outlier will do
	}
	var lo, hi int64
	if sizeOf[L]() == 4 {
		lo32, hi32 := minMax(recast[int32](steps))
		lo, hi = int64(lo32), int64(hi32)
	} else {
		lo, hi = minMax(recast[int64](steps))
	}
	add(steps, steps, -L(lo))
	return uint64(lo), uint8(bits.Len64(uint64(hi - lo)))
}

// headerBytes is the size of the header fields that all forms have.
func headerBytes(s shape, rise uint64) int {
	var buf [2 + binary.MaxVarintLen64]byte
	return len(appendHeader(buf[:0], s, rise))
}

func appendHeader(out []byte, s shape, rise uint64) []byte {
	return binary.AppendUvarint(append(out, byte(s.form), s.width), zigzag(rise))
}

// appendPlain appends a block of a form that has no inner block. It overwrites offsets.
func (e *encoder[L]) appendPlain(out []byte, offsets []L, s shape, rise uint64) []byte {
	out = appendHeader(out, s, rise)
	switch s.form {
	case Sparse:
		return e.appendSparse(out, offsets, s)
	case Patched:
		return e.appendPatched(out, offsets, s)
	case RunLength:
		return e.appendRuns(out, offsets, s)
	case Segmented:
		return e.appendSegments(out, offsets, s)
	default:
		return appendPacked(out, offsets, s.width)
	}
}

// appendOutside appends the count and the set of the rows whose value is not within
// [from, from+span]. It leaves their bits in e.marks.
func (e *encoder[L]) appendOutside(out []byte, values []L, from, span L) []byte {
	count := markOutside(e.marks[:], values, from, span)
	out = binary.AppendUvarint(out, uint64(count))
	s := layRowSet(len(values), count)
	if s.plain {
		return s.appendBitmap(out, e.marks[:(len(values)+63)/64])
	}
	return s.appendBuckets(out, keepMarked(e.listed[:], rowNumbers()[:len(values)], e.marks[:]))
}

var rowNumbers = sync.OnceValue(func() []uint32 {
	rows := make([]uint32, blockRows)
	for i := range rows {
		rows[i] = uint32(i)
	}
	return rows
})

func (e *encoder[L]) appendSparse(out []byte, offsets []L, s shape) []byte {
	out = binary.AppendUvarint(append(out, s.low), s.fill)
	out = e.appendOutside(out, offsets, L(s.fill), L(lowMask(s.low)))
	out = appendPacked(out, keepMarked(e.scratch[:], offsets, e.marks[:]), s.width)
	if s.low > 0 {
		add(offsets, offsets, -L(s.fill))
	}
	return appendPacked(out, offsets, s.low)
}

func (e *encoder[L]) appendRuns(out []byte, offsets []L, s shape) []byte {
	n := len(offsets)
	differences(e.scratch[:n], offsets)
	out = e.appendOutside(out, e.scratch[:n], 0, 0)
	return appendPacked(out, append(keepMarked(e.scratch[:], offsets, e.marks[:]), offsets[n-1]), s.width)
}

func (e *encoder[L]) appendSegments(out []byte, offsets []L, s shape) []byte {
	widths := segmentWidths(e.widths[:], offsets)
	for range s.shift - minSegmentShift {
		widths = mergePairs(widths)
	}
	out = append(out, s.shift, 0, 0)
	var total uint16
	for _, width := range widths {
		total += uint16(width)
		out = binary.LittleEndian.AppendUint16(out, total)
	}
	for i, width := range widths {
		out = appendPacked(out, offsets[i<<s.shift:min((i+1)<<s.shift, len(offsets))], width)
	}
	return out
}
