package dataset

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/samplestore/samplestore/internal/batch"
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/internal/state"
)

// An Extent says that Size bytes of a sequence's data, from index At, are those at Offset in a file.
type Extent struct {
	Offset   int64
	At, Size int
}

// UseFile names the file that the following calls of AppendInPlace refer to.
// On the writer of a new dataset that has no rows yet, it makes the dataset one in place.
func UseFile(w *Writer, path string) error {
	if w.err != nil {
		return w.err
	}
	if !w.m.InPlace && (w.base != nil || w.m.Rows > 0) {
		return errs.Invalidf("dataset %q holds its own data, so nothing can be added to it in place", w.name)
	}
	file, err := w.library.describeSource(path)
	if err != nil {
		return errs.About(state.KindDataset, w.name, err)
	}
	w.m.InPlace = true
	w.m.Files = append(w.m.Files, file)
	return nil
}

// AppendInPlace adds a sequence. What the extents cover of its data is not stored: each read
// fetches it from the file. The extents are in the order of the data, and do not overlap there.
func AppendInPlace(w *Writer, seq batch.Sequence, extents []Extent) error {
	if len(w.m.Files) == 0 {
		return errs.Invalidf("no file was named for the data")
	}
	at, file := 0, &w.m.Files[len(w.m.Files)-1]
	for _, e := range extents {
		if e.At < at || e.Size < 0 || e.Size > len(seq.Data)-e.At || e.Offset < 0 || e.Offset > file.Size-int64(e.Size) {
			return errs.Invalidf("extent %+v is out of order, or outside the data or the %d bytes of %s", e, file.Size, file.Absolute)
		}
		at = e.At + e.Size
	}
	return w.append(&seq, extents)
}

// A locator stands for a record's data in a dataset that is in place:
//
//	sum u32 | file*2 + pieced | size | offset              the data is one range of the file
//	sum u32 | file*2 + pieced | size | piece...            or is made of pieces, each
//	literal length | literal bytes | range length | offset
//
// All but the sum, which is the one that the record would have had, are uvarints.
type locatorWriter struct {
	locator   []byte
	sum       uint32
	blockData int // that the locators in the open block stand for
}

// next returns a record's locator, and whether that should start a new block.
func (l *locatorWriter) next(file int, meta, data []byte, extents []Extent) (locator []byte, full bool) {
	const mostBlockData = 8 << 20 // Scan reads a block at a time
	l.blockData += len(data)
	if l.blockData > mostBlockData {
		l.blockData, full = len(data), true
	}
	l.sum = ondisk.RecordSum(meta, data)
	out := binary.LittleEndian.AppendUint32(l.locator[:0], l.sum)
	if len(extents) == 1 && extents[0].Size == len(data) {
		out = binary.AppendUvarint(binary.AppendUvarint(out, uint64(2*file)), uint64(len(data)))
		l.locator = binary.AppendUvarint(out, uint64(extents[0].Offset))
		return l.locator, full
	}
	out, at := appendUvarints(out, int64(2*max(file, 0)+1), int64(len(data))), 0
	piece := func(e Extent) {
		out = append(appendUvarints(out, int64(e.At-at)), data[at:e.At]...)
		out, at = appendUvarints(out, int64(e.Size), e.Offset), e.At+e.Size
	}
	for _, e := range extents {
		piece(e)
	}
	if at < len(data) {
		piece(Extent{At: len(data)})
	}
	l.locator = out
	return out, full
}

func appendUvarints(dst []byte, values ...int64) []byte {
	for _, v := range values {
		dst = binary.AppendUvarint(dst, uint64(v))
	}
	return dst
}

// A locator reads what locatorWriter wrote. After a fault, all its numbers are 0.
type locator struct {
	rest         []byte
	sum          uint32
	file, size   int
	pieced, isOK bool
}

func parseLocator(b []byte) (l locator) {
	if len(b) > 4 {
		l = locator{rest: b[4:], sum: binary.LittleEndian.Uint32(b), isOK: true}
	}
	file := int(l.number(math.MaxInt32))
	l.file, l.pieced, l.size = file/2, file%2 == 1, int(l.number(MaxDataSize))
	return l
}

func (l *locator) number(most int) int64 {
	value, n := binary.Uvarint(l.rest)
	l.isOK = l.isOK && n > 0 && value <= uint64(most)
	if !l.isOK {
		return 0
	}
	l.rest = l.rest[n:]
	return int64(value)
}

// A sourceRead is one range of a file that a batch needs.
type sourceRead struct {
	source *openSource
	offset int64
	dst    []byte
	row    int
}

// A sourceReader is the scratch space of sourceSet.fill.
type sourceReader struct {
	locators [][]byte
	sizes    []int
	reads    []sourceRead
	span     []byte
}

var sourceReaders = sync.Pool{New: func() any { return new(sourceReader) }}

// fill replaces the locators in a gathered batch by their data.
func (set *sourceSet) fill(b *batch.Batch) error {
	r := sourceReaders.Get().(*sourceReader)
	defer func() {
		clear(r.locators)
		clear(r.reads)
		r.locators, r.sizes, r.reads = r.locators[:0], r.sizes[:0], r.reads[:0]
		sourceReaders.Put(r)
	}()
	total := 0
	for i := range b.Len() {
		size := parseLocator(b.Data(i)).size
		r.locators = append(r.locators, b.Data(i))
		r.sizes = append(r.sizes, size)
		total = total + size
	}
	c := batch.Of(b)
	old := c.Buf
	defer old.Release()
	c.Buf = blocks.Buffer(total + c.Gather.Size())
	c.Gather.Resize(c.Buf.Data(), r.sizes)

	for i, stored := range r.locators {
		if err := r.plan(set, parseLocator(stored), b.Data(i), b.Row(i)); err != nil {
			return err
		}
	}
	if err := r.read(); err != nil {
		return err
	}
	for i, stored := range r.locators {
		l := parseLocator(stored)
		if ondisk.RecordSum(c.Gather.Meta(i), b.Data(i)) == l.sum {
			continue
		} else if l.file >= len(set.sources) {
			return errLocator(b.Row(i))
		}
		return set.sources[l.file].changed(b.Row(i))
	}
	return nil
}

// plan copies a locator's literals to data, and queues the reads for the rest.
func (r *sourceReader) plan(set *sourceSet, l locator, data []byte, row int) error {
	for l.isOK && len(l.rest) > 0 {
		size := len(data)
		if l.pieced {
			n := int(l.number(len(data)))
			l.isOK = l.isOK && n <= len(l.rest)
			if !l.isOK {
				break
			}
			copy(data, l.rest[:n])
			data, l.rest = data[n:], l.rest[n:]
			size = int(l.number(len(data)))
		}
		offset := l.number(math.MaxInt - MaxDataSize)
		l.isOK = l.isOK && (size == 0 || l.file < len(set.sources))
		if l.isOK && size > 0 {
			r.reads = append(r.reads, sourceRead{&set.sources[l.file], offset, data[:size], row})
			data = data[size:]
		}
	}
	if !l.isOK || len(data) > 0 {
		return errLocator(row)
	}
	return nil
}

func errLocator(row int) error {
	return fmt.Errorf("row %d has an impossible locator: %w", row, errs.ErrCorrupt)
}

// read does the queued reads, those that lie close together in one system call.
func (r *sourceReader) read() error {
	const mostGap, mostSpan = 4 << 10, 256 << 10
	for reads := r.reads; len(reads) > 0; {
		first, n := reads[0], 1
		end := first.offset + int64(len(first.dst))
		for ; n < len(reads); n++ {
			next := reads[n]
			if next.source != first.source || next.offset < end || next.offset > end+mostGap ||
				next.offset+int64(len(next.dst)) > first.offset+mostSpan {
				break
			}
			end = next.offset + int64(len(next.dst))
		}
		span := first.dst
		if n > 1 {
			r.span = slices.Grow(r.span[:0], mostSpan)
			span = r.span[:end-first.offset]
		}
		if err := first.source.readAt(span, first.offset, first.row); err != nil {
			return err
		}
		for i := 0; n > 1 && i < n; i++ {
			copy(reads[i].dst, span[reads[i].offset-first.offset:])
		}
		reads = reads[n:]
	}
	return nil
}
