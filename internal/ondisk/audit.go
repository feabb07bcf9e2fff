package ondisk

import (
	"slices"
	"unsafe"

	"github.com/samplestore/samplestore/internal/errs"
)

// AddAll queues every record of a block, in order.
func (g *Gather) AddAll(r *Records) {
	if r.layout.Stride == 0 {
		for place := range r.Len() {
			g.Add(r, place)
		}
		return
	}
	n, stride := len(g.jobs), r.layout.Stride
	g.jobs, g.size = slices.Grow(g.jobs, r.Len())[:n+r.Len()], g.size+r.Len()*int(stride)
	for place := range g.jobs[n:] {
		g.jobs[n+place] = job{unsafe.Add(r.base, firstRecord+place*int(stride)), stride, placeMask(r.layout.Salt, place)}
	}
}

// Check verifies every record where it lies. It fills in the digest that Builder.Append gave for
// each, and the size of its data, and reports whether any has meta bytes. Both slices have r.Len() elements.
func (r *Records) Check(sums, sizes []uint32) (anyMeta bool, err error) {
	if r.Len() == 0 {
		return false, errs.ErrCorrupt // the view of a missing block
	}
	block, sums, sizes := r.Block(), sums[:r.Len()], sizes[:r.Len()]
	if r.layout.Stride != 0 {
		for i := range sizes {
			sizes[i] = r.layout.Stride
		}
	} else {
		start, offsets := uint32(firstRecord), block[r.limit+slack:]
		if le.Uint32(offsets) != start {
			return false, &RecordError{0}
		}
		for i := range sizes {
			end := le.Uint32(offsets[4*i+4:])
			if end > r.limit || end < start+recordHeader {
				return false, &RecordError{i}
			}
			sizes[i], start = end-start, end
		}
	}
	sumRecords(block[firstRecord:r.limit], sizes, sums)
	at, metas, salt := firstRecord, uint32(0), r.layout.Salt
	for i, size := range sizes {
		header := le.Uint64(block[at:]) // slack follows the last
		meta := uint32(uint16(header >> 32))
		if uint32(header)^placeMask(salt, i) != sums[i] || meta > size-recordHeader {
			return false, &RecordError{i}
		}
		at, metas, sizes[i] = at+int(size), metas|meta, size-recordHeader-meta
		sums[i] = digest(sums[i], block[at-int(sizes[i]):at])
	}
	return metas != 0, nil
}

func sumRecordsPortable(records []byte, sizes, sums []uint32) {
	for i, size := range sizes {
		sums[i], records = sumRecordPortable(records[:size]), records[size:]
	}
}

// Unchecked returns the parts of the record at a place in [0, r.Len()). They may be damaged, and are nil if they cannot be there.
func (r *Records) Unchecked(place int) (meta, data []byte) {
	if record, ok := r.Record(place); ok {
		return record.Parts()
	}
	return nil, nil
}

// Prefetch starts bytes on their way from memory, where the CPU can.
func Prefetch(b []byte) { prefetch(b) }
