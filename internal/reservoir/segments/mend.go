package segments

import (
	"context"
	"errors"
	"slices"

	"github.com/samplestore/samplestore/internal/blocks"
	"github.com/samplestore/samplestore/internal/errs"
	"github.com/samplestore/samplestore/internal/ondisk"
)

// A Mender copies the intact samples of damaged lists to another file. The lists
// still share their record blocks there, since only the slots are numbered anew.
type Mender struct {
	From    *blocks.File
	To      *blocks.Stage
	Damaged func(records blocks.Ref) bool

	repairs map[blocks.Ref]repair
}

// A repair is what is left of a damaged record block.
type repair struct {
	Entry         // with no slots
	intact []bool // by place in the damaged block
}

// Mend returns a list of the kept samples that can be read, in the order of their slots going round from first.
// Of those, stale had been overwritten by records whose slot list is lost.
func (m *Mender) Mend(ctx context.Context, l List, held, first int) (mended List, kept, stale int, err error) {
	set, stale, err := l.Remains(m.From, held)
	if err != nil {
		return List{}, 0, 0, err
	}
	repairs := make([]repair, len(set.views)) // by handle
	for i, e := range l.Entries {
		repairs[i+1].Entry = e
		if m.Damaged(e.Records) {
			if repairs[i+1], err = m.repair(e.Records, &set.views[i+1]); err != nil {
				return List{}, 0, 0, err
			}
		}
	}
	// The records of lost slots name slot 0, whose own sample is therefore put again at the end.
	renumbered, live := make([]uint32, held), make([]uint32, len(repairs))
	var last []byte
	for i := range held {
		slot := (first + i) % held
		at := set.table[slot]
		if r := &repairs[at.handle()]; at.place() >= set.views[at.handle()].Len() || r.intact != nil && !r.intact[at.place()] {
			continue
		}
		if kept == 0 {
			if last, err = m.record(&set.views[at.handle()], at.place()); err != nil {
				return List{}, 0, 0, err
			}
		} else {
			live[at.handle()]++
		}
		renumbered[slot], kept = uint32(kept), kept+1
	}
	for i, e := range l.Entries {
		if live[i+1] == 0 {
			continue
		}
		if e, err = m.renumber(ctx, e, repairs[i+1], renumbered); err != nil {
			return List{}, 0, 0, err
		}
		mended.Entries = append(mended.Entries, e)
		mended.Live = append(mended.Live, live[i+1])
	}
	if kept > 0 {
		var e Entry
		e, err = m.put([][]byte{last})
		if err == nil {
			e.Slots, err = putSlots(m.To, []uint32{0})
		}
		mended.Entries = append(mended.Entries, e)
		mended.Live = append(mended.Live, 1)
	}
	return mended, kept, stale, err
}

// renumber copies a segment, or takes its repair, with the new number of each slot.
func (m *Mender) renumber(ctx context.Context, e Entry, r repair, renumbered []uint32) (_ Entry, err error) {
	slots, err := e.readSlots(m.From, nil, len(renumbered))
	if err != nil {
		return Entry{}, err
	}
	kept := slots[:0]
	for place, slot := range slots {
		if r.intact == nil || r.intact[place] {
			kept = append(kept, renumbered[slot])
		}
	}
	r.Slots, err = putSlots(m.To, kept)
	if err == nil && r.intact == nil {
		err = m.To.Copy(ctx, m.From, e.Records, nil)
	}
	return r.Entry, err
}

func (m *Mender) repair(records blocks.Ref, view *ondisk.Records) (r repair, err error) {
	if r, known := m.repairs[records]; known && len(r.intact) == view.Len() {
		return r, nil
	}
	var samples [][]byte
	r.intact = make([]bool, view.Len())
	for place := range r.intact {
		sample, err := m.record(view, place)
		r.intact[place] = err == nil
		if err == nil {
			samples = append(samples, sample)
		} else if !errors.Is(err, errs.ErrCorrupt) {
			return r, err
		}
	}
	if len(samples) > 0 {
		r.Entry, err = m.put(samples)
	}
	if m.repairs == nil {
		m.repairs = map[blocks.Ref]repair{}
	}
	m.repairs[records] = r
	return r, err
}

// record returns a checked copy of a sample.
func (m *Mender) record(view *ondisk.Records, place int) (sample []byte, err error) {
	err = m.From.Guard(func() error {
		if record, ok := view.Record(place); ok {
			_, data := record.Parts()
			sample = slices.Clone(data)
			if record.Matches(nil, sample) {
				return nil
			}
		}
		return errs.ErrCorrupt
	})
	return sample, err
}

func (m *Mender) put(samples [][]byte) (Entry, error) {
	size := 0
	for _, sample := range samples {
		size += ondisk.BlockSize(0, len(sample))
	}
	return putRecords(m.To, size, len(samples), func(i int) []byte { return samples[i] })
}
