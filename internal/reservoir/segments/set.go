// Package segments stores the slots of a reservoir as a log, so that saving costs only what changed.
//
// A put appends its record to the open segment, which is one record block with the list of slots
// that its records fill. A table of 4 bytes a slot points at each slot's newest record. Segments
// are immutable once sealed, and are written when enough have built up or at a cut. The live records
// of mostly dead segments are put again, after which those segments are dropped.
package segments

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/pool"
)

// MaxSlots is the largest capacity: a location must be able to name every record, dead ones included.
const MaxSlots = 1 << 30

const (
	placeBits      = 14
	maxRecords     = 1 << placeBits
	maxSegments    = 1 << (32 - placeBits)
	segmentSize    = 1 << 20
	minSegmentSize = 32 << 10
)

// A location is a segment's handle and a place in it. Handle 0 is no segment's.
type location uint32

func locate(handle, place int) location { return location(handle<<placeBits | place) }
func (l location) handle() int          { return int(l >> placeBits) }
func (l location) place() int           { return int(l % maxRecords) }

type segment struct {
	Entry  // once it is stored, it pins these blocks
	handle int
	size   int
	// Until the segment is stored, its records are in loan and its slots are listed here.
	loan    pool.Buffer[byte]
	slots   []uint32
	damaged bool
}

func (g *segment) stored() bool { return !g.Slots.IsZero() }

// A Set is the slots of one reservoir. It is safe for concurrent use.
type Set struct {
	space     *Space
	file      *blocks.File
	capacity  int
	residency blocks.Residency

	// saving is held while segments are cleaned, written or dropped. Puts and reads go on meanwhile.
	saving sync.Mutex
	saved  List // as last saved; the set pins its pages

	mu       sync.RWMutex
	released bool
	table    []location
	views    []ondisk.Records // by handle
	live     []int32          // by handle: how many of its records the table points at
	spare    []int            // handles
	sealed   []*segment       // oldest first
	open     *segment
	builder  ondisk.Builder
	size     int          // of the sealed segments
	buffered atomic.Int64 // the memory of those that are not stored
}

// Put fills or overwrites a slot. New slots are filled in order. Call MakeRoom first.
func (s *Set) Put(slot int, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return errs.ErrClosed
	}
	return s.put(slot, data)
}

// PutAll is Put for each of the slots, with data(i) for slots[i]. A read sees all of them or none.
func (s *Set) PutAll(slots []int, data func(i int) []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.released {
		return errs.ErrClosed
	}
	if !s.hasHandles(len(slots), data) {
		return errTooManySegments
	}
	const ahead = 8 // slots whose cache misses overlap
	for i, slot := range slots {
		if i+ahead < len(slots) {
			s.Expect(slots[i+ahead])
		}
		if err := s.put(slot, data(i)); err != nil {
			return err
		}
	}
	return nil
}

var errTooManySegments = errors.New("the reservoir has too many segments")

// hasHandles reports whether n records are sure to find segments. Any two segments in a row hold more than the least size.
func (s *Set) hasHandles(n int, data func(i int) []byte) bool {
	free := maxSegments - len(s.views) + len(s.spare)
	if n <= free {
		return true
	}
	size := 0
	for i := range n {
		size += ondisk.RecordSize(0, len(data(i))) + 4 // with its offset
	}
	least := max(minSegmentSize, s.size/(maxSegments/16))
	return 3*size/least+n/maxRecords+2 <= free
}

// Expect starts the cache miss that overwriting a slot would have. It must not run beside Put or Release.
func (s *Set) Expect(slot int) {
	if uint(slot) < uint(len(s.table)) {
		ondisk.Prefetch(unsafe.Slice((*byte)(unsafe.Pointer(&s.table[slot])), 1))
	}
}

func (s *Set) put(slot int, data []byte) error {
	if s.open == nil || !s.builder.Fits(0, len(data)) || s.builder.Len() == maxRecords {
		s.seal()
		if err := s.begin(len(data)); err != nil {
			return err
		}
	}
	if slot == len(s.table) {
		s.table = append(s.grown(slot+1), 0)
	}
	at := locate(s.open.handle, s.builder.Len())
	s.builder.Append(nil, data)
	s.open.slots = append(s.open.slots, uint32(slot))
	s.live[s.table[slot].handle()]--
	s.live[s.open.handle]++
	s.table[slot] = at
	return nil
}

// grown returns the table with room for n slots. It grows in steps that end exactly at the capacity.
func (s *Set) grown(n int) []location {
	if n <= cap(s.table) {
		return s.table
	}
	room := s.capacity
	for room/4 >= n {
		room /= 4
	}
	return append(make([]location, 0, room), s.table...)
}

func (s *Set) begin(first int) error {
	handle, err := s.newHandle()
	if err != nil {
		return err
	}
	// Segments shrink while many are open, and grow with a huge reservoir so that handles do not run out.
	share := min(segmentSize, spillSize/int(s.space.open.Add(1)))
	size := max(blocks.Fill(max(share, minSegmentSize, s.size/(maxSegments/16))), ondisk.BlockSize(0, first))
	s.open = &segment{handle: handle, loan: blocks.Buffer(size)}
	s.open.slots = make([]uint32, 0, min(maxRecords, size/ondisk.RecordSize(0, first)))
	s.builder.Reset(s.open.loan.Data())
	return nil
}

func (s *Set) newHandle() (handle int, err error) {
	if n := len(s.spare); n > 0 {
		handle, s.spare = s.spare[n-1], s.spare[:n-1]
		return handle, nil
	}
	if len(s.views) == maxSegments {
		return 0, errTooManySegments
	}
	s.views = append(s.views, ondisk.Records{})
	s.live = append(s.live, 0)
	return len(s.views) - 1, nil
}

func (s *Set) seal() {
	g := s.open
	if g == nil {
		return
	}
	block := s.builder.Finish(ondisk.KindReservoir)
	g.Layout, g.size = ondisk.LayoutOf(block), len(block)
	s.views[g.handle], _ = ondisk.ViewRecords(block, g.Layout) // a builder's block is sound
	s.open = nil
	s.sealed = append(s.sealed, g)
	s.size += g.size
	s.space.open.Add(-1)
	s.buffer(len(g.loan.Data()))
}

// unbuffer gives back the memory of a sealed segment.
func (s *Set) unbuffer(g *segment) {
	s.buffer(-len(g.loan.Data()))
	_ = g.loan.Release()
	g.loan, g.slots = pool.Buffer[byte]{}, nil
}

// Snapshot returns the slots as they are now, only to be read and released. It shares the records.
func (s *Set) Snapshot() *Set {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seal()
	c := &Set{space: NewSpace(s.file), file: s.file, released: s.released, table: slices.Clone(s.table), views: slices.Clone(s.views), live: slices.Clone(s.live)}
	for _, g := range s.sealed {
		loan, _ := g.loan.Share() // the set still has it
		s.file.Pin(g.Records, g.Slots)
		c.sealed = append(c.sealed, &segment{handle: g.handle, loan: loan, Entry: g.Entry})
	}
	return c
}

// Len returns the number of filled slots.
func (s *Set) Len() int {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return len(s.table)
}

// Read gathers the records of filled slots into an empty gather and its buffer.
func (s *Set) Read(g *ondisk.Gather, buf *pool.Buffer[byte], slots []int) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.released {
		return errs.ErrClosed
	}
	var found [256]location
	for rest := slots; len(rest) > 0; {
		some := found[:min(len(rest), len(found))]
		for i := range some {
			some[i] = s.table[rest[i]] // in a loop of its own, so that the cache misses overlap
		}
		for i, at := range some {
			if view := &s.views[at.handle()]; at.place() < view.Len() {
				g.Add(view, at.place())
			} else if s.open != nil && at.handle() == s.open.handle {
				g.AddUnfinished(&s.builder, at.place())
			} else {
				return fmt.Errorf("slot %d: its segment is missing: %w", rest[i], errs.ErrCorrupt)
			}
		}
		rest = rest[len(some):]
	}
	err := s.file.Guard(func() error { return s.residency.Copy(g, buf) })
	if bad, ok := errors.AsType[*ondisk.RecordError](err); ok {
		return fmt.Errorf("slot %d: %w", slots[bad.Index], err)
	}
	return err
}

// Release gives up the set's memory and pins.
func (s *Set) Release() {
	s.saving.Lock()
	defer s.saving.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.seal()
	clear(s.live)
	s.dropDead()
	s.setSaved(List{})
	s.released, s.table = true, nil
}

// dropDead drops the sealed segments that no slot points at. The caller holds both locks.
func (s *Set) dropDead() {
	kept := s.sealed[:0]
	for _, g := range s.sealed {
		if s.live[g.handle] > 0 {
			kept = append(kept, g)
			continue
		}
		s.size -= g.size
		if g.stored() {
			s.file.Unpin(g.Records, g.Slots)
		} else {
			s.unbuffer(g)
		}
		s.views[g.handle] = ondisk.Records{}
		s.spare = append(s.spare, g.handle)
	}
	clear(s.sealed[len(kept):])
	s.sealed = kept
}
