package segments

import (
	"fmt"
	"slices"

	"github.com/samplestore/samplestore/codec/intarray"
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/store/internal/blocks"
)

// Sealed segments are written in the background once they pass spillSize, and puts wait at three times that.
const spillSize = 16 << 20

// Saved is a set as it stands in a manifest.
type Saved struct {
	Records blocks.Refs `msgpack:"records"` // oldest first
	Slots   blocks.Refs `msgpack:"slots"`   // for each, the slots that its records fill
	// Facts has four integers for each segment: its count, stride, salt and live records.
	Facts []byte `msgpack:"facts"`
}

// Size returns the stored bytes of the segments.
func (v Saved) Size() (size int) {
	for i := range v.Records {
		size += int(v.Records[i].Size) + int(v.Slots[i].Size)
	}
	return size
}

func decodeInts(dst []uint32, encoded []byte) ([]uint32, error) {
	a, err := intarray.Parse(encoded)
	if err == nil {
		dst, err = intarray.Decode(dst, a)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", err, ondisk.ErrCorrupt)
	}
	return dst, nil
}

func readSlots(file *blocks.File, dst []uint32, ref blocks.Ref) ([]uint32, error) {
	buf := blocks.Buffer(int(ref.Size))
	defer buf.Release()
	block, err := file.Read(buf.Data(), ref)
	if err != nil {
		return nil, err
	}
	return decodeInts(dst, block[ondisk.HeaderSize:])
}

// Load rebuilds a set with held filled slots. It reads the slot lists and no record.
func Load(file *blocks.File, capacity, held int, saved Saved) (*Set, error) {
	facts, err := saved.facts()
	if err != nil {
		return nil, err
	}
	s := New(file, capacity)
	s.table = s.grown(held)[:held]
	var slots []uint32
	for i, mapped := range file.Map(saved.Records...) {
		f := facts[4*i:]
		g := &segment{
			layout: ondisk.Layout{Count: f[0], Stride: f[1], Salt: f[2]}, size: int(saved.Records[i].Size),
			recordsRef: saved.Records[i], slotsRef: saved.Slots[i],
		}
		g.handle, _ = s.newHandle()
		if slots, err = readSlots(file, slots[:0], g.slotsRef); err != nil {
			return nil, err
		}
		if len(slots) != int(f[0]) || len(slots) > maxRecords || !point(s.table, slots, locate(g.handle, 0)) {
			return nil, fmt.Errorf("%v does not fit its segment: %w", g.slotsRef, ondisk.ErrCorrupt)
		}
		s.view(g, mapped)
		s.live[g.handle], s.sealed, s.size = int32(f[3]), append(s.sealed, g), s.size+g.size
	}
	file.Pin(slices.Concat(saved.Records, saved.Slots)...)
	return s, nil
}

// point aims slots at the consecutive records from first, and reports whether all are in the table.
func point(table []location, slots []uint32, first location) bool {
	for place, slot := range slots {
		if int(slot) >= len(table) {
			return false
		}
		table[slot] = first + location(place)
	}
	return true
}

// view reads a stored segment from the mapped file. A missing block gives an empty view.
func (s *Set) view(g *segment, mapped []byte) {
	s.views[g.handle], _ = ondisk.ViewRecords(mapped, g.layout)
}

// Full reports whether MakeRoom has work to do.
func (s *Set) Full() bool {
	n := s.buffered.Load()
	return n > 3*spillSize || n > spillSize && !s.spilling.Load()
}

// MakeRoom keeps the set's memory bounded, by writing sealed segments when enough have built up.
func (s *Set) MakeRoom() error {
	if s.buffered.Load() > 3*spillSize {
		return s.spill()
	}
	if s.Full() && !s.spilling.Swap(true) {
		go func() {
			defer s.spilling.Store(false)
			_ = s.spill() // the segments stay in memory, and a lasting failure reaches the put that has to wait
		}()
	}
	return nil
}

func (s *Set) spill() error {
	s.saving.Lock()
	c := &Cut{set: s}
	defer c.End()
	if err := s.tidy(false); err != nil {
		return err
	}
	s.mu.Lock()
	if s.dropDead(); s.buffered.Load() > spillSize/2 {
		c.note()
	}
	s.mu.Unlock()
	stage := s.file.Stage()
	defer stage.Release()
	if _, err := c.Put(stage); err != nil {
		return err
	}
	if err := stage.Flush(); err != nil {
		return err
	}
	c.Stored()
	return nil
}

// A Cut saves a set as it was at one instant, while puts and reads go on. Its
// steps are BeginCut, Take, Put, Stored if the stage was written, and always End.
type Cut struct {
	set      *Set
	segments []*segment
	blocks   [][]byte // of the segments that are not stored
	facts    []uint32
	saved    Saved
}

// BeginCut does the slow part that need not be at the instant: reclaiming space.
func (s *Set) BeginCut() (*Cut, error) {
	s.saving.Lock()
	s.mu.RLock()
	changed := s.open != nil || s.buffered.Load() > 0
	s.mu.RUnlock()
	if changed {
		if err := s.tidy(true); err != nil {
			s.saving.Unlock()
			return nil, err
		}
	}
	return &Cut{set: s}, nil
}

// Take fixes the instant.
func (c *Cut) Take() {
	c.set.mu.Lock()
	defer c.set.mu.Unlock()
	c.set.seal()
	c.set.dropDead()
	c.note()
}

func (c *Cut) note() {
	s := c.set
	c.segments, c.blocks = slices.Clone(s.sealed), make([][]byte, len(s.sealed))
	for i, g := range c.segments {
		c.facts = append(c.facts, g.layout.Count, g.layout.Stride, g.layout.Salt, uint32(s.live[g.handle]))
		if !g.stored() {
			c.blocks[i] = s.views[g.handle].Block()
		}
	}
}

// Put adds the new segments to a stage, which must be done with them before End.
func (c *Cut) Put(stage *blocks.Stage) (_ Saved, err error) {
	for i, g := range c.segments {
		records, slots := g.recordsRef, g.slotsRef
		if !g.stored() {
			if records, err = stage.Put(c.blocks[i]); err != nil {
				return Saved{}, err
			}
			if slots, err = stage.PutPayload(ondisk.KindReservoir, intarray.Encode(g.slots).Bytes()); err != nil {
				return Saved{}, err
			}
		}
		c.saved.Records, c.saved.Slots = append(c.saved.Records, records), append(c.saved.Slots, slots)
	}
	c.saved.Facts = intarray.Encode(c.facts).Bytes()
	return c.saved, nil
}

// Stored moves the new segments from memory to the file. Call it before releasing the stage.
func (c *Cut) Stored() {
	s := c.set
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, g := range c.segments {
		if g.stored() {
			continue
		}
		g.recordsRef, g.slotsRef = c.saved.Records[i], c.saved.Slots[i]
		s.file.Pin(g.recordsRef, g.slotsRef)
		s.view(g, s.file.Map(g.recordsRef)[0])
		s.unbuffer(g)
	}
}

// End lets the next cut begin.
func (c *Cut) End() { c.set.saving.Unlock() }
