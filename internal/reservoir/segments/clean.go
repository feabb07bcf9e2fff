package segments

import (
	"cmp"
	"slices"

	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/pool"
)

// maxSpace is the most bytes kept for each live one. With uniform overwrites the segments that
// are cleaned are then about 30% live, so that 1.4 bytes are written for each byte put.
const maxSpace = 1.7

func (s *Set) liveBytes(g *segment) int { return g.size * int(s.live[g.handle]) / int(g.Layout.Count) }

// victims returns the emptiest segments, enough to bring the set within maxSpace.
func (s *Set) victims() []*segment {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropDead()
	excess := float64(s.size)
	for _, g := range s.sealed {
		excess -= maxSpace * float64(s.liveBytes(g))
	}
	if excess <= 0 {
		return nil
	}
	emptiest := slices.DeleteFunc(slices.Clone(s.sealed), func(g *segment) bool { return g.damaged })
	slices.SortFunc(emptiest, func(a, b *segment) int {
		return cmp.Compare(int(s.live[a.handle])*int(b.Layout.Count), int(s.live[b.handle])*int(a.Layout.Count))
	})
	n := 0
	for ; n < len(emptiest) && excess > 0; n++ {
		excess -= float64(emptiest[n].size - s.liveBytes(emptiest[n]))
	}
	return emptiest[:n]
}

// smallNeighbour returns the newest sealed segment if it should join the open one. It must not
// be much larger, so that frequent small cuts rewrite a record only a logarithmic number of times.
func (s *Set) smallNeighbour() *segment {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropDead()
	if s.open == nil || len(s.sealed) == 0 {
		return nil
	}
	g, small := s.sealed[len(s.sealed)-1], len(s.open.loan.Data())/4
	if g.damaged || g.size >= small || s.builder.Size() >= small || s.liveBytes(g) > 2*s.builder.Size() {
		return nil
	}
	if int(s.live[g.handle])+s.builder.Len() > maxRecords {
		return nil // joining would leave a small segment again, without end
	}
	return g
}

// A cleaner moves live records out of segments. Its user holds s.saving.
type cleaner struct {
	*Set
	slots  []uint32
	moving []int
	gather ondisk.Gather
	buf    pool.Buffer[byte]
}

// clean puts a segment's live records again. If it cannot read them it leaves the segment
// alone from then on: whoever reads those slots is told, and checkpoints go on working.
func (c *cleaner) clean(g *segment) (err error) {
	slots := g.slots
	if g.stored() {
		if c.slots, err = g.readSlots(c.file, c.slots, c.Len()); err != nil {
			g.damaged = true
			return nil
		}
		slots = c.slots
	}
	c.moving = c.moving[:0]
	c.mu.RLock()
	for place, slot := range slots {
		if c.table[slot] == locate(g.handle, place) {
			c.moving = append(c.moving, int(slot))
		}
	}
	c.mu.RUnlock()
	c.gather.Reset()
	g.damaged = c.Read(&c.gather, &c.buf, c.moving) != nil
	if g.damaged {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for i, slot := range c.moving {
		if c.table[slot].handle() != g.handle {
			continue // overwritten meanwhile
		}
		if err := c.put(slot, c.gather.Data(i, i+1)); err != nil {
			return err
		}
	}
	return nil
}

// tidy reclaims dead space, and before a cut also joins small segments. The caller holds s.saving.
func (s *Set) tidy(cutting bool) error {
	c := cleaner{Set: s}
	defer func() { _ = c.buf.Release() }()
	for _, g := range s.victims() {
		if err := c.clean(g); err != nil {
			return err
		}
	}
	for g := s.smallNeighbour(); g != nil && cutting; g = s.smallNeighbour() {
		if err := c.clean(g); err != nil {
			return err
		}
	}
	return nil
}
