package blocks

import (
	"math/rand/v2"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/pool"
)

const (
	// longRecord is the size from which telling the kernel costs little beside copying.
	longRecord = 64 << 10
	// coldBatches is how long a Residency keeps telling the kernel after a batch waited for the disk.
	coldBatches = 256
)

// Residency tracks whether some blocks are being read from disk or from memory. Telling the
// kernel what a batch needs lets the disk work on all of it at once, but is a system call a
// record, so it is done only for the first batch, and after one was slow. The zero value is ready.
type Residency struct {
	cold  atomic.Int32
	tried atomic.Bool
}

// Cold reports whether a recent batch waited for the disk.
func (r *Residency) Cold() bool { return r.cold.Load() > 0 }

// Reset notes that the blocks have been brought into memory.
func (r *Residency) Reset() { r.cold.Store(0) }

// Copy finishes a gather of mapped records into *buf, which it replaces if too small.
// The caller is inside Guard.
func (r *Residency) Copy(g *ondisk.Gather, buf *pool.Buffer[byte]) error {
	cold, first := r.Cold(), false
	var start time.Time
	if cold {
		r.cold.Add(-1)
	} else if g.Len() >= 8 || isSampled() {
		start, first = time.Now(), !r.tried.Load() && !r.tried.Swap(true)
	}
	if first {
		cold = true
		waitedForDisk() // forget earlier faults
	}
	if cold && !g.Located() {
		advise(g)
	}
	size, err := g.Locate()
	if err != nil {
		return err
	}
	if cold || size > longRecord*g.Len() {
		advise(g)
	}
	into := g.Lent
	if len(into) < size {
		if len(buf.Data()) < size {
			_ = buf.Release()
			*buf = Buffer(size + min(size/4, 1<<20))
		}
		into = buf.Data()
	}
	err = g.Copy(into)
	r.note(start, first, g.Len(), size)
	return err
}

// Read calls read, which copies the mapped bytes of one record. The caller is inside Guard.
func (r *Residency) Read(record []byte, read func()) {
	var start time.Time
	switch {
	case len(record) <= pageSize/4: // it is seldom on two pages
	case len(record) > longRecord:
		WillNeed(record)
	case r.Cold():
		r.cold.Add(-1)
		WillNeed(record)
	case isSampled():
		start = time.Now()
	}
	read()
	r.note(start, false, 1, len(record))
}

// isSampled picks the few small reads that are timed, since the clock costs as much as one.
func isSampled() bool { return rand.Uint32()%32 == 0 }

// note looks whether a read that was timed from start has waited for the disk.
func (r *Residency) note(start time.Time, first bool, records, size int) {
	// Memory, page faults included, is well under 10 µs a record and 1 ns a byte.
	if !start.IsZero() && (first || time.Since(start) > time.Duration(10_000*records+size)) && waitedForDisk() {
		r.cold.Store(coldBatches)
	}
}

// advise tells the kernel of the gather's next stage, joining ranges that follow each other.
func advise(g *ondisk.Gather) {
	var run []byte
	for b := range g.Next() {
		if gap := uintptr(unsafe.Pointer(&b[0])) - uintptr(unsafe.Pointer(unsafe.SliceData(run))); gap <= uintptr(len(run)) {
			run = unsafe.Slice(&run[0], max(len(run), int(gap)+len(b)))
			continue
		}
		WillNeed(run)
		run = b
	}
	WillNeed(run)
}
