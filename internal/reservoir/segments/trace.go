package segments

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// A Tracer finds the last record that names each slot, in one saved list of a reservoir after
// another. A list that continues the one before costs only its new segments. The zero value is ready.
type Tracer struct {
	table   []location
	live    []int32 // by handle
	entries []Entry
	handles []int // of the entries
	fresh   int   // the first entry that the list before did not have
	slots   []uint32
}

// Audit checks that the slot lists fill exactly held slots, and agree with the live counts.
func (t *Tracer) Audit(file *blocks.File, l List, held int) error {
	err := t.trace(file, l.Entries, held)
	if err != nil {
		t.entries = nil // so that the next list is traced from its start
		return err
	}
	total := 0
	for i, handle := range t.handles {
		total += int(t.live[handle])
		if t.live[handle] != int32(l.Live[i]) {
			return fmt.Errorf("segment %d has %d live records, not %d: %w", i, t.live[handle], l.Live[i], errs.ErrCorrupt)
		}
	}
	if total != held {
		return fmt.Errorf("its segments fill %d slots, not %d: %w", total, held, errs.ErrCorrupt)
	}
	return nil
}

// trace passes over a damaged slot list, and returns the first such damage.
func (t *Tracer) trace(file *blocks.File, entries []Entry, held int) (damage error) {
	var kept, dropped []int
	for i := range t.entries {
		if len(kept) < len(entries) && t.entries[i] == entries[len(kept)] {
			kept = append(kept, t.handles[i])
		} else {
			dropped = append(dropped, t.handles[i])
		}
	}
	if len(kept) == 0 || held < len(t.table) || len(t.live)+len(entries) > maxSegments {
		kept, dropped, t.table, t.live = nil, nil, t.table[:0], make([]int32, 1)
	}
	t.table = append(t.table, make([]location, held-len(t.table))...)
	t.entries, t.handles, t.fresh = entries, kept, len(kept)
	for i := t.fresh; i < len(entries); i++ {
		slots, err := entries[i].readSlots(file, t.slots, held)
		if err != nil && !errors.Is(err, errs.ErrCorrupt) {
			return err
		}
		damage = cmp.Or(damage, err)
		t.slots = slots
		t.handles = append(t.handles, len(t.live))
		first := locate(len(t.live), 0)
		t.live = append(t.live, int32(len(slots)))
		table, live := t.table, t.live
		for place, slot := range slots {
			if old := table[slot]; old != 0 {
				live[old.handle()]--
			}
			table[slot] = first + location(place)
		}
	}
	if slices.ContainsFunc(dropped, func(handle int) bool { return t.live[handle] > 0 }) {
		t.entries = nil // the run went back
		return t.trace(file, entries, held)
	}
	return damage
}

// Remains is Load for a set that may be damaged, and will only be read. It pins nothing. Where a slot list is lost,
// its slots give ErrCorrupt, or else the records that they had before. Those cannot be told, but are counted.
func (l List) Remains(file *blocks.File, held int) (s *Set, stale int, err error) {
	var t Tracer
	if err := t.trace(file, l.Entries, held); err != nil && !errors.Is(err, errs.ErrCorrupt) {
		return nil, 0, err
	}
	s = NewSpace(file).New(held)
	s.table = t.table
	for i, e := range l.Entries {
		view, _ := ondisk.ViewRecords(file.Map(e.Records)[0], e.Layout)
		s.views = append(s.views, view)
		stale = stale + max(0, int(t.live[i+1])-int(l.Live[i]))
	}
	return s, stale, nil
}

// Suspects yields, in order, the slots of what Remains returned that have no record, or have it in a damaged block.
func (l List) Suspects(remains *Set, damaged func(blocks.Ref) bool) iter.Seq[int] {
	suspect := []bool{true} // by handle
	for _, e := range l.Entries {
		suspect = append(suspect, damaged(e.Records))
	}
	return func(yield func(int) bool) {
		for slot, at := range remains.table {
			if suspect[at.handle()] && !yield(slot) {
				return
			}
		}
	}
}
