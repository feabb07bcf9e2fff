package segments

import (
	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/pool"
)

// A Cut saves a set as it was at one instant, while puts and reads go on. Its steps
// are BeginCut, Take, Detach, Put, Stored if the stage was written, and Release.
// After BeginCut, Detach and Release must follow.
type Cut struct {
	set      *Set
	list     List
	unstored []unstored

	// What keeps a detached cut whole, whatever becomes of the set.
	earlier List
	pins    blocks.Refs
	loans   []pool.Buffer[byte]
}

type unstored struct {
	segment *segment
	block   []byte
	slots   []uint32
	entry   *Entry // in the cut's list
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
		c.list.Entries[i], c.list.Live[i] = g.Entry, uint32(s.live[g.handle])
		if !g.stored() {
			c.unstored = append(c.unstored, unstored{g, s.views[g.handle].Block(), g.slots, &c.list.Entries[i]})
		}
	}
}

// Detach trades the cut's lock for references. The set may then be cleaned, spilled, cut or released.
func (c *Cut) Detach() {
	s := c.set
	defer s.saving.Unlock()
	c.earlier, c.pins = s.saved, s.saved.pageRefs()
	for _, e := range c.list.Entries {
		c.pins = append(c.pins, e.Records, e.Slots)
	}
	s.file.Pin(c.pins...)
	for _, g := range c.unstored {
		loan, _ := g.segment.loan.Share() // the set still has it
		c.loans = append(c.loans, loan)
	}
}

// Put adds the new segments and pages to a stage, which must be done with them before Release.
func (c *Cut) Put(stage *blocks.Stage) (Saved, error) {
	if err := c.putSegments(stage); err != nil {
		return Saved{}, err
	}
	return c.list.Save(stage, c.earlier)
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
	s := c.set
	s.saving.Lock()
	defer s.saving.Unlock()
	if !s.released {
		c.segmentsStored()
		s.setSaved(c.list)
	}
}

// segmentsStored is for a caller that holds the set's saving lock.
func (c *Cut) segmentsStored() {
	s := c.set
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range c.unstored {
		g := u.segment
		if g.slots == nil {
			continue // spilled or dropped since the cut
		}
		g.Entry = *u.entry
		s.file.Pin(g.Records, g.Slots)
		s.view(g)
		s.unbuffer(g)
	}
}

func (s *Set) setSaved(l List) {
	s.file.Pin(l.pageRefs()...)
	s.file.Unpin(s.saved.pageRefs()...)
	s.saved = l
}

// Release gives up a detached cut's references.
func (c *Cut) Release() {
	c.set.file.Unpin(c.pins...)
	for _, loan := range c.loans {
		_ = loan.Release()
	}
	c.pins, c.loans = nil, nil
}
