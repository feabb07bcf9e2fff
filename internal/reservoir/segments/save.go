package segments

import (
	"github.com/samplestore/samplestore/internal/ondisk"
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
		s.live[g.handle] = int32(list.Live[i])
		s.sealed = append(s.sealed, g)
		s.size = s.size + g.size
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
