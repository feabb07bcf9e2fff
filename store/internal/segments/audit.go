package segments

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/samplestore/samplestore/internal/ondisk"
	"github.com/samplestore/samplestore/store/internal/blocks"
)

func (v Saved) facts() ([]uint32, error) {
	facts, err := decodeInts(nil, v.Facts)
	if n := len(v.Records); err == nil && (len(v.Slots) != n || len(facts) != 4*n || n >= maxSegments) {
		err = fmt.Errorf("the segment lists differ in length: %w", ondisk.ErrCorrupt)
	}
	return facts, err
}

// Layouts returns the layout of each block of Records.
func (v Saved) Layouts() (layouts []ondisk.Layout, _ error) {
	facts, err := v.facts()
	if err != nil {
		return nil, err
	}
	for f := range slices.Chunk(facts, 4) {
		layouts = append(layouts, ondisk.Layout{Count: f[0], Stride: f[1], Salt: f[2]})
	}
	return layouts, nil
}

// Newest returns the blocks of the last segments, about size bytes of them.
func (v Saved) Newest(size int) (refs blocks.Refs) {
	for i := len(v.Records) - 1; i >= 0 && size > 0; i-- {
		refs, size = append(refs, v.Records[i], v.Slots[i]), size-int(v.Records[i].Size)
	}
	return refs
}

// Audit checks that the slot lists fill exactly held slots, and agree with the live counts.
func (v Saved) Audit(file *blocks.File, held int) error { return v.trace(file, held, nil) }

// trace goes from the newest segment back, and tells found of the last record that names each slot.
// It passes over a damaged slot list.
func (v Saved) trace(file *blocks.File, held int, found func(segment, place int, slot uint32)) (damage error) {
	facts, err := v.facts()
	if err != nil {
		return err
	}
	taken := make([]uint64, held/64+1)
	var slots []uint32
	var live [maxRecords + 1]uint16
	total := 0
	for i, ref := range slices.Backward(v.Slots) {
		if slots, err = readSlots(file, slots[:0], ref); err != nil && !errors.Is(err, ondisk.ErrCorrupt) {
			return err
		} else if err == nil && (len(slots) != int(facts[4*i]) || len(slots) > maxRecords || len(slots) == 0 || int(slices.Max(slots)) >= held) {
			err = fmt.Errorf("%v does not fit its segment: %w", ref, ondisk.ErrCorrupt)
		}
		if err != nil {
			damage = cmp.Or(damage, err)
			continue
		}
		n := 0
		for place := len(slots) - 1; place >= 0; place-- {
			word, bit := &taken[slots[place]/64], slots[place]%64
			live[n] = uint16(place)
			n += int(^*word >> bit & 1)
			*word |= 1 << bit
		}
		if total += n; n != int(facts[4*i+3]) {
			damage = cmp.Or(damage, fmt.Errorf("segment %d has %d live records, not %d: %w", i, n, facts[4*i+3], ondisk.ErrCorrupt))
		}
		if found != nil {
			for _, place := range live[:n] {
				found(i, int(place), slots[place])
			}
		}
	}
	if damage == nil && total != held {
		return fmt.Errorf("its segments fill %d slots, not %d: %w", total, held, ondisk.ErrCorrupt)
	}
	return damage
}

// Remains is Load for a set that may be damaged, and will only be read. It pins nothing. Where a slot list is lost,
// its slots give ondisk.ErrCorrupt, or else the records that they had before. Those cannot be told, but are counted.
func (v Saved) Remains(file *blocks.File, held int) (s *Set, stale int, err error) {
	facts, err := v.facts()
	if err != nil {
		return nil, 0, err
	}
	layouts, _ := v.Layouts()
	s = New(file, held)
	s.table = make([]location, held)
	for i, mapped := range file.Map(v.Records...) {
		view, _ := ondisk.ViewRecords(mapped, layouts[i])
		s.views = append(s.views, view)
	}
	err = v.trace(file, held, func(segment, place int, slot uint32) {
		s.table[slot] = locate(segment+1, place)
		if live := &facts[4*segment+3]; *live > 0 {
			*live--
		} else {
			stale++
		}
	})
	if errors.Is(err, ondisk.ErrCorrupt) {
		err = nil
	}
	return s, stale, err
}
