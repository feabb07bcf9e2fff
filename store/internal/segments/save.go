package segments

import (
	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/store/internal/blocks"
)

// Load rebuilds a set with held filled slots. It reads the slot lists and no record.
func (sp *Space) Load(capacity, held int, saved Saved) (*Set, error) {
	list, err := saved.List(sp.file)
	if err != nil {
		return nil, err
	}
	s := sp.New(capacity)
	s.table, s.saved = s.grown(held)[:held], list
	var slots []uint32
	refs := list.pageRefs()
	for i, e := range list.Entries {
		g := &segment{Entry: e, size: int(e.Records.Size)}
		g.handle, _ = s.newHandle()
		if slots, err = e.readAnySlots(s.file, slots); err != nil {
			return nil, err
		}
		if !point(s.table, slots, locate(g.handle, 0)) {
			return nil, e.misfit()
		}
		s.view(g)
		s.live[g.handle], s.sealed, s.size = int32(list.Live[i]), append(s.sealed, g), s.size+g.size
		refs = append(refs, e.Records, e.Slots)
	}
	s.file.Pin(refs...)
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
func (s *Set) view(g *segment) {
	s.views[g.handle], _ = ondisk.ViewRecords(s.file.Map(g.Records)[0], g.Layout)
}

// A Cut saves a set as it was at one instant, while puts and reads go on. Its
// steps are BeginCut, Take, Put, Stored if the stage was written, and always End.
type Cut struct {
	set      *Set
	list     List
	unstored []unstored
}

type unstored struct {
	*segment
	block []byte
	entry *Entry // in the cut's list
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
func (c *Cut) Take() { c.take(true) }

func (c *Cut) take(withOpen bool) {
	s := c.set
	s.mu.Lock()
	defer s.mu.Unlock()
	if withOpen {
		s.seal()
	}
	s.dropDead()
	c.list = List{Entries: make([]Entry, len(s.sealed)), Live: make([]uint32, len(s.sealed))}
	for i, g := range s.sealed {
		if c.list.Entries[i], c.list.Live[i] = g.Entry, uint32(s.live[g.handle]); !g.stored() {
			c.unstored = append(c.unstored, unstored{g, s.views[g.handle].Block(), &c.list.Entries[i]})
		}
	}
}

// Put adds the new segments and pages to a stage, which must be done with them before End.
func (c *Cut) Put(stage *blocks.Stage) (Saved, error) {
	if err := c.putSegments(stage); err != nil {
		return Saved{}, err
	}
	return c.list.Save(stage, c.set.saved)
}

func (c *Cut) putSegments(stage *blocks.Stage) (err error) {
	for _, g := range c.unstored {
		if g.entry.Records, err = stage.Put(g.block); err != nil {
			return err
		}
		if g.entry.Slots, err = putSlots(stage, g.slots); err != nil {
			return err
		}
	}
	return nil
}

// Stored moves the new segments from memory to the file. Call it before releasing the stage.
func (c *Cut) Stored() {
	c.segmentsStored()
	c.set.setSaved(c.list)
}

func (c *Cut) segmentsStored() {
	s := c.set
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range c.unstored {
		g.Entry = *g.entry
		s.file.Pin(g.Records, g.Slots)
		s.view(g.segment)
		s.unbuffer(g.segment)
	}
}

func (s *Set) setSaved(l List) {
	s.file.Pin(l.pageRefs()...)
	s.file.Unpin(s.saved.pageRefs()...)
	s.saved = l
}

// End lets the next cut begin.
func (c *Cut) End() { c.set.saving.Unlock() }
