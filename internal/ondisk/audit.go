package ondisk

import (
	"slices"
	"unsafe"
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

// Describe fills in, for each copied record, the checksum that Builder.Append gave and the
// size of its data. It reports whether any has meta bytes. It reads the records' blocks again.
func (g *Gather) Describe(sums, sizes []uint32) (anyMeta bool) {
	ends := g.ends[:len(g.jobs)+1]
	for i, j := range g.jobs {
		sums[i], sizes[i] = le.Uint32((*[4]byte)(j.src)[:])^j.mask, uint32(ends[i+1].data-ends[i].data)
	}
	return ends[0].meta-ends[len(g.jobs)].meta > slack*len(g.jobs)
}

// UncheckedMeta returns the meta bytes of the record at a place in [0, r.Len()),
// which may be damaged, or nil if they cannot be there.
func (r *Records) UncheckedMeta(place int) []byte {
	record, ok := r.Record(place)
	if !ok {
		return nil
	}
	meta, _ := record.Parts()
	return meta
}
