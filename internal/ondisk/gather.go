package ondisk

import (
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
	"unsafe"

	"github.com/samplestore/samplestore/internal/errs"
)

// A Gather copies a batch of records out of their blocks and checks each one. It works in
// stages, so that the cache misses of different records overlap: Add them all, Locate, Copy.
// The zero value is ready, and a reused one allocates nothing.
type Gather struct {
	// Lent, if it is large enough, is the buffer that the gather's owner wants used. Reset keeps it.
	Lent []byte

	jobs     []job
	indirect []indirect
	ends     []end
	size     int
	buf      []byte
}

// job is one record to copy. The kernels know its layout.
type job struct {
	src  unsafe.Pointer
	size uint32
	mask uint32
}

// indirect is a job whose offsets are still to be read. The kernels know its layout.
type indirect struct {
	offsets unsafe.Pointer
	job     uint32
	limit   uint32
}

// end is where a copied record's data ends and its meta starts. Data fills the buffer
// from the front, and metas from the back with slack after each.
type end struct{ data, meta int }

// A RecordError says which record of a Gather is damaged. It wraps ErrCorrupt.
type RecordError struct{ Index int }

func (e *RecordError) Error() string {
	return fmt.Sprintf("record fails its checksum: %v", errs.ErrCorrupt)
}
func (e *RecordError) Unwrap() error { return errs.ErrCorrupt }

// Reset empties the gather.
func (g *Gather) Reset() {
	g.jobs, g.indirect, g.size, g.buf = g.jobs[:0], g.indirect[:0], 0, nil
}

// Len is the number of records added.
func (g *Gather) Len() int { return len(g.jobs) }

// Add queues the record at a place in [0, r.Len()). It does not touch the block.
func (g *Gather) Add(r *Records, place int) {
	if uint(place) >= uint(r.layout.Count) {
		panic("codec: record place out of range")
	}
	j := job{r.base, r.layout.Stride, placeMask(r.layout.Salt, place)}
	if j.size != 0 {
		j.src = unsafe.Add(r.base, firstRecord+place*int(j.size))
		g.size += int(j.size)
	} else {
		offsets := unsafe.Add(r.base, int(r.limit)+slack+4*place)
		g.indirect = append(g.indirect, indirect{offsets, uint32(len(g.jobs)), r.limit})
	}
	g.jobs = append(g.jobs, j)
}

// AddUnfinished queues a record of a block that is still being built.
func (g *Gather) AddUnfinished(b *Builder, place int) {
	start, end := b.offsets[place], b.offsets[place+1]
	g.jobs = append(g.jobs, job{unsafe.Pointer(&b.buf[start]), end - start, 0})
	g.size += int(end - start)
}

// Locate reads the queued records' offsets, and returns the size of buffer that Copy needs.
func (g *Gather) Locate() (int, error) {
	prefetchOffsets(g.indirect)
	for _, in := range g.indirect {
		pair := le.Uint64((*[8]byte)(in.offsets)[:])
		start, end := uint32(pair), uint32(pair>>32)
		if start < firstRecord || end > in.limit || int(end)-int(start) < recordHeader {
			return 0, &RecordError{int(in.job)}
		}
		j := &g.jobs[in.job]
		j.src, j.size = unsafe.Add(j.src, start), end-start
		g.size += int(j.size)
	}
	g.indirect = g.indirect[:0]
	return g.size + (slack-recordHeader)*len(g.jobs) + slack, nil
}

// Next yields, without touching them, the bytes that the next stage will read:
// offsets if Locate has any to read, and otherwise records.
func (g *Gather) Next() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, in := range g.indirect {
			if !yield((*[8]byte)(in.offsets)[:]) {
				return
			}
		}
		if len(g.indirect) > 0 {
			return
		}
		for _, j := range g.jobs {
			if !yield(unsafe.Slice((*byte)(j.src), j.size)) {
				return
			}
		}
	}
}

// Located reports whether Locate has nothing to read.
func (g *Gather) Located() bool { return len(g.indirect) == 0 }

// Copy copies the records into buf, which has at least the size that Locate returned, and
// checks the copies. Their data then lies back to back from the start of buf.
func (g *Gather) Copy(buf []byte) error {
	need, err := g.Locate()
	if err != nil {
		return err
	}
	g.buf = buf[:need]
	g.ends = slices.Grow(g.ends[:0], len(g.jobs)+1)[:len(g.jobs)+1]
	g.ends[0] = end{0, need}
	if good := copyRecords(g.jobs, g.buf, g.ends); good < len(g.jobs) {
		return &RecordError{good}
	}
	return nil
}

// Data returns the data of copied records from to to-1, back to back.
func (g *Gather) Data(from, to int) []byte {
	end := g.ends[to].data
	return g.buf[g.ends[from].data:end:end]
}

// Meta returns the meta bytes of copied record i.
func (g *Gather) Meta(i int) []byte {
	end := g.ends[i].meta - slack
	return g.buf[g.ends[i+1].meta:end:end]
}

// Size is the number of bytes of its buffer that Copy used.
func (g *Gather) Size() int { return len(g.buf) }

// Resize moves the copied records' metas to buf, and gives record i room for sizes[i] bytes
// of new data, which the caller fills. buf has at least Size bytes plus
// the sum of sizes. What Data returned before stays valid as long as the old buffer does.
func (g *Gather) Resize(buf []byte, sizes []int) {
	metas := g.buf[g.ends[len(sizes)].meta:]
	shift := len(buf) - len(g.buf)
	copy(buf[len(buf)-len(metas):], metas)
	g.ends[0].meta += shift
	for i, size := range sizes {
		g.ends[i+1] = end{g.ends[i].data + size, g.ends[i+1].meta + shift}
	}
	g.buf = buf
}

// copyRecordsPortable copies jobs into buf from the places in ends[0], fills the rest of
// ends, and returns the number of records before the first damaged one.
func copyRecordsPortable(jobs []job, buf []byte, ends []end) int {
	at := ends[0]
	for i, j := range jobs {
		record := unsafe.Slice((*byte)(j.src), j.size)
		body := record[recordHeader:]
		metaSize := int(le.Uint16(record[4:]))
		if metaSize > len(body) {
			return i
		}
		at.meta -= metaSize + slack
		// The length goes just before the meta, so that one pass sums both.
		head := buf[at.meta-2 : at.meta+metaSize]
		le.PutUint16(head, uint16(metaSize))
		copy(head[2:], body)
		data := buf[at.data : at.data+len(body)-metaSize]
		at.data += copy(data, body[metaSize:])
		if crc32.Update(crc32.Checksum(head, castagnoli), castagnoli, data)^j.mask != le.Uint32(record) {
			return i
		}
		ends[i+1] = at
	}
	return len(jobs)
}
